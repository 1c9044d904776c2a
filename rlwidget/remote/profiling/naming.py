"""What a frame is called, whose code it is, and whether a stack only waits for other workers."""

import dis
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath
from types import CodeType

from ...adapter import stacks
from ...common.code import Function, Owner, Place

_OUR_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = PurePath(sysconfig.get_path("stdlib"))
_INSTALLED = {"site-packages", "dist-packages"}
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")
_OUTER_FRAMES, _INNER_FRAMES = 40, 40  # that are kept of a deeper stack
_BLOCKING_FILES = ("threading.py", "queue.py", "selectors.py", "concurrent/", "multiprocessing/")


# Its code, its position in that, and its globals. Unlike a real frame, it keeps no local alive.
Frame = tuple[CodeType, int, dict[str, object]]


def module_of(names: dict[str, object]) -> str:
    return str(names.get("__name__") or "")


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in (_OUR_PACKAGE, "rlwidget")


def _owner(path: str, module: str) -> Owner:
    if stacks.is_rllib(module):
        return "rllib"
    if path.startswith("<"):  # typed in, frozen or generated
        return "user" if module == "__main__" else "library"
    file = PurePath(path)
    is_installed = _INSTALLED.intersection(file.parts) or file.is_relative_to(_STANDARD_LIBRARY)
    # Compiled modules name their sources by relative paths.
    return "library" if is_installed or file.suffix in (".pyx", ".pxi") else "user"


@lru_cache(maxsize=20_000)
def function_at(qualified_name: str, path: str, module: str) -> Function:
    file = PurePath(path)
    depth = module.count(".") + 1 + (file.name == "__init__.py")
    # Only folders that the module's name spells out, so that no part of a home folder is kept.
    kept = [part for part in file.parts[-depth:-1] if part in module.split(".")]
    name = qualified_name.rpartition("<locals>.")[2]
    return Function(name, "/".join([*kept, file.name]), _owner(path, module))


def function_of(code: CodeType, names: dict[str, object]) -> Function | None:
    """None for one that only passes a call on."""
    if is_ours(module := module_of(names)) or stacks.is_rays_wrapper(module):
        return None
    name = getattr(code, "co_qualname", code.co_name)  # Python 3.10 knows only the last part
    return function_at(name, code.co_filename, module)


def _line(code: CodeType, position: int) -> int:
    lines = (line for start, end, line in code.co_lines() if start <= position < end)
    return next(lines, None) or code.co_firstlineno


def _has_just_begun(code: CodeType, position: int) -> bool:
    if position < 0:
        return True
    operation, argument = code.co_code[position : position + 2]
    return dis.opname[operation] == "RESUME" and argument % 4 == 0  # others follow a yield


def places_of(frames: Sequence[Frame]) -> list[Place]:
    """Outermost first, as `frames` are. Of other people's lines, only the last one matters."""
    # Python hands the GIL over as a function begins, so a sample there is of its caller's work.
    if frames and _has_just_begun(*frames[-1][:2]):
        frames = frames[:-1]
    found = [(function_of(code, names), code, position) for code, position, names in frames]
    # A comprehension counts as the function that runs it.
    named = [one for one in found if one[0] and not one[0].name.endswith(_COMPREHENSIONS)]
    del named[_OUTER_FRAMES:-_INNER_FRAMES]
    places = []
    for depth, (function, code, position) in enumerate(named, 1):
        assert function
        is_exact = function.owner == "user" or depth == len(named)
        places.append(Place(function, _line(code, position) if is_exact else code.co_firstlineno))
    return places


def waits_for_workers(stack: Sequence[Function]) -> bool:
    """An env or a callback that waits for its own actors does not: that is its own time."""
    callers = list(stack)
    while callers and callers[-1].owner == "library":
        if not callers[-1].file.startswith(_BLOCKING_FILES):
            break
        callers.pop()
    if not callers:
        return bool(stack)
    if len(callers) < len(stack) and stacks.waits_only_for_workers(callers[-1]):
        return True
    last_of_rllib = [function for function in callers if function.owner == "rllib"][-1:]
    is_own = any(map(stacks.calls_an_env_or_a_callback, last_of_rllib))
    return stacks.is_rays_wait(callers[-1]) and not is_own
