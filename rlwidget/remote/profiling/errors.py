"""The first exception behind one that RLlib or Ray raised, and the user's line where it arose."""

import ast
import linecache
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

from ...adapter import failures
from ...common.code import Place
from ...common.signs import CRASH, Ending, Error
from .naming import function_at, function_of

_MOST_CAUSES, _MOST_LETTERS = 20, 300
_OUR_FOLDER = sys._getframe().f_code.co_filename.rpartition("remote")[0]  # noqa: SLF001
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
}
_FATAL = re.compile(f"Fatal Python error: ({'|'.join(_SIGNALS)})")
_FATAL_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)


def _qualified(path: str, line: int, name: str) -> str:
    """A traceback's text has no class, but the source has."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(path)))):
            for inner in node.body if isinstance(node, ast.ClassDef) else ():
                is_there = inner.lineno <= line <= (inner.end_lineno or 0)
                if is_there and getattr(inner, "name", "") == name:
                    return f"{getattr(node, 'name', '')}.{name}"
    return name


def _installed_module(path: str) -> str:
    parts = PurePath(path).with_suffix("").parts if path.endswith(".py") else ()
    inside = [at + 1 for at, part in enumerate(parts) if part.endswith("-packages")]
    return ".".join(parts[inside[-1] :]) if inside else ""


def _places_in_text(frames: Iterable[tuple[str, int, str]]) -> list[Place]:
    places = []
    for path, line, name in frames:
        module = _installed_module(path)
        if function_at(name, path, module).owner == "user":
            name = _qualified(path, line, name)
        if not path.startswith("<_rlwidget") and not path.startswith(_OUR_FOLDER):
            places.append(Place(function_at(name, path, module), line))
    return places


def _places(error: BaseException) -> list[Place]:
    if remote := failures.remote_frames(error):
        return _places_in_text(remote)
    frames = traceback.walk_tb(error.__traceback__)
    found = [(function_of(frame.f_code, frame.f_globals), line) for frame, line in frames]
    return [Place(function, line) for function, line in found if function]


def _innermost_own(places: list[Place]) -> Place | None:
    return next((one for one in reversed(places) if one.function.owner == "user"), None)


def account_of(error: BaseException) -> tuple[Error, str]:
    """With its message."""
    places = _places(error)
    for _ in range(_MOST_CAUSES):
        is_passed_on = places and places[-1].function.file.startswith("ray/")
        if not (is_passed_on and error.__cause__):
            break
        error = error.__cause__
        places = _places(error)
    first, error = failures.remote_first(error), failures.remote_cause(error)
    name, text = first or (type(error).__name__, str(error))
    lines = text.strip().splitlines()
    message = lines[0][:_MOST_LETTERS] if lines else ""
    return Error(name, _innermost_own(places), failures.kind_of(error, name, text)), message


def crash_in(log: str) -> Error | None:
    """Of the last crash that Python's `faulthandler`, which Ray turns on, has written there."""
    if len(parts := _FATAL.split(log)) == 1:
        return None
    stack = parts[-1].split("Current thread")[-1].partition("\nThread ")[0]
    frames = [(path, int(line), name) for path, line, name in _FATAL_FRAME.findall(stack)]
    places = _places_in_text(reversed(frames))
    place = _innermost_own(places) or next(reversed(places), None)
    return Error(_SIGNALS[parts[-2]], place, CRASH)


def ending_by(raised: BaseException | None) -> Ending:
    if isinstance(raised, KeyboardInterrupt):
        return Ending("interrupted")
    if raised is None or (isinstance(raised, SystemExit) and not raised.code):
        return Ending("finished")
    if not isinstance(raised, SystemExit):
        return Ending("failed", account_of(raised)[0])
    if failures.is_from_sigterm(raised):
        return Ending("killed", Error("SIGTERM", None))
    return Ending("failed", exit_code=raised.code if isinstance(raised.code, int) else 1)
