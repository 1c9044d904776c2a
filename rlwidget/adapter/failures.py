"""What went wrong in another process, which Ray tells only as the text of a traceback."""

import re

from ..common.words import describe_error
from .ray_types import ObjectRef

_FRAME = re.compile(r'^  File "(.+)", line (\d+), in (.+)$', re.MULTILINE)


def last_line(error: Exception) -> str:
    """Of Ray's own account of an error that `actors.result` raised."""
    return str(error.__cause__ or error).splitlines()[-1][:200]


def root_cause(error: BaseException, constructors: list[ObjectRef]) -> str:
    """The first error behind this one. A constructor that raised is behind all later ones."""
    import ray

    try:
        ray.get(constructors, timeout=1)
    except ray.exceptions.RayTaskError as constructor_error:
        error = constructor_error
    except ray.exceptions.RayError:
        pass  # that process is gone, and `error` says why
    while error.__cause__ and not isinstance(error, ray.exceptions.RayError):
        error = error.__cause__
    lines = [line.strip() for line in describe_error(error).splitlines() if line.strip()]
    # The text holds the whole remote traceback, and RLlib wraps an env's error in its own.
    causes = [line for line in lines if line.partition(":")[0].isidentifier() and ": " in line]
    causes = [line for line in causes if not line.startswith(("RayTaskError", "Actor"))]
    causes = [line for line in causes if not line.partition(":")[0].islower()]  # "ip: 127.0.0.1"
    return (causes or lines)[-1][:300]


def _is_remote(error: BaseException) -> bool:
    return type(error).__name__.startswith("RayTaskError")


def remote_cause(error: BaseException) -> BaseException:
    """What the other process raised, if this is Ray's account of it; else the error itself."""
    while _is_remote(error) and isinstance(vars(error).get("cause"), BaseException):
        error = vars(error)["cause"]
    return error


def remote_frames(error: BaseException) -> list[tuple[str, int, str]]:
    """Path, line and function of each frame in the other process's traceback."""
    text = str(error) if _is_remote(error) else ""
    return [(path, int(line), name) for path, line, name in _FRAME.findall(text)]
