"""What a frame is called, whose code it is, and whether a stack only waits for other workers."""

import dis
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath
from types import CodeType

from ...adapter import stacks
from ...common.code import Function, Owner, Place
from .capture import Frame
from .owners import owner_of

_OUR_PACKAGE = __name__.partition(".")[0]
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")
_OUTER_FRAMES, _INNER_FRAMES = 40, 40  # that are kept of a deeper stack
_BLOCKING_FILES = ("threading.py", "queue.py", "selectors.py", "concurrent/", "multiprocessing/")
_OPERATORS = ("BINARY_", "INPLACE_", "UNARY_", "COMPARE_OP", "CONTAINS_OP", "STORE_S")


def module_of(names: dict[str, object]) -> str:
    return str(names.get("__name__") or "")


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in (_OUR_PACKAGE, "rlwidget")


def is_comprehension(name: str) -> bool:
    """One counts as the function that runs it."""
    return name.endswith(_COMPREHENSIONS)


def function_at(qualified_name: str, path: str, module: str) -> Function:
    return function_in(qualified_name, path, module, owner_of(path, module))


@lru_cache(maxsize=20_000)
def function_in(qualified_name: str, path: str, module: str, owner: Owner) -> Function:
    file = PurePath(path)
    depth = module.count(".") + 1 + (file.name == "__init__.py")
    # Only folders that the module's name spells out, so that no part of a home folder is kept.
    kept = [part for part in file.parts[-depth:-1] if part in module.split(".")]
    name = qualified_name.rpartition("<locals>.")[2]
    return Function(name, "/".join([*kept, file.name]), owner)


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


def _operation(frame: Frame) -> str:
    code, position, _ = frame
    return dis.opname[code.co_code[position]] if position >= 0 else "RESUME"


def is_in_operator(frame: Frame) -> bool:
    return _operation(frame).startswith(_OPERATORS)


def is_between_calls(frame: Frame) -> bool:
    """There a thread lets go of the GIL only if it has kept it for a whole switch interval."""
    operation = _operation(frame)
    return operation == "RESUME" or "JUMP" in operation


def places_of(frames: Sequence[Frame]) -> list[Place]:
    """Outermost first, as `frames` are. Of other people's lines, only the last one matters."""
    # Python lets a sampler in as a function begins, so a sample there is of its caller's work.
    if frames and _has_just_begun(*frames[-1][:2]):
        frames = frames[:-1]
    found = [(function_of(code, names), code, position) for code, position, names in frames]
    named = [one for one in found if one[0] and not is_comprehension(one[0].name)]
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
