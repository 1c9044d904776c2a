"""The first exception behind one that RLlib or Ray raised, and the user's line where it arose."""

import traceback

from ...adapter import failures
from ...common.code import Place
from ...common.signs import Error
from .naming import function_at, function_of

_MOST_CAUSES, _MOST_LETTERS = 20, 300


def _places(error: BaseException) -> list[Place]:
    if remote := failures.remote_frames(error):
        return [Place(function_at(name, path, ""), line) for path, line, name in remote]
    frames = traceback.walk_tb(error.__traceback__)
    found = [(function_of(frame.f_code, frame.f_globals), line) for frame, line in frames]
    return [Place(function, line) for function, line in found if function]


def account_of(error: BaseException) -> tuple[Error, str]:
    """With its message."""
    places = _places(error)
    for _ in range(_MOST_CAUSES):
        is_passed_on = places and places[-1].function.file.startswith("ray/")
        if not (is_passed_on and error.__cause__):
            break
        error = error.__cause__
        places = _places(error)
    own = [place for place in places if place.function.owner == "user"]
    error = failures.remote_cause(error)
    lines = str(error).strip().splitlines()
    message = lines[0][:_MOST_LETTERS] if lines else ""
    return Error(type(error).__name__, own[-1] if own else None), message
