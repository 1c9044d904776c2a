"""What went wrong in another process, which Ray tells only as the text of a traceback."""

import re
import traceback

from ..common.signs import AFTERMATH, OUT_OF_MEMORY, PORT_IN_USE, UNKNOWN_ENV
from ..common.words import describe_error
from .ray_types import ObjectRef

_FRAME = re.compile(r'^  File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_RAISED = re.compile(r"^(?:\w+\.)*(\w+)(?:: (.*))?$", re.MULTILINE)
_CAUSED = "The above exception was the direct cause of the following exception:"
_IN_RAY = re.compile(r"[/\\]ray[/\\](rllib|tune|air)[/\\]")
_DEATHS = {"RayActorError", "OutOfMemoryError", "WorkerCrashedError", "NodeDiedError"}
_NO_MEMORY = re.compile("out of memory|can't allocate memory|cannot allocate memory")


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
    if not isinstance(error, ray.exceptions.RayError):
        return describe_error(error).strip().splitlines()[0][:300]
    first = _first_in(str(error))
    return (": ".join(first) if first else str(error).strip().splitlines()[-1])[:300]


def _first_in(text: str) -> tuple[str, str] | None:
    """Type and message of the exception that ends a traceback, or of the one that RLlib wrapped."""
    *causes, last = text.split(_CAUSED)
    while causes and (frames := _FRAME.findall(last)) and _IN_RAY.search(frames[-1][0]):
        last = causes.pop()
    *above, ending = _FRAME.split(last)
    raised = _RAISED.search(ending) if above else None
    return (raised[1], raised[2] or "") if raised else None


def _is_remote(error: BaseException) -> bool:
    return type(error).__name__.startswith("RayTaskError")


def remote_cause(error: BaseException) -> BaseException:
    """What the other process raised, if this is Ray's account of it; else the error itself."""
    while _is_remote(error) and isinstance(vars(error).get("cause"), BaseException):
        error = vars(error)["cause"]
    return error


def remote_first(error: BaseException) -> tuple[str, str] | None:
    """Type and message of an exception that RLlib has wrapped in its own, in the other process."""
    return _first_in(str(error)) if _is_remote(error) and _CAUSED in str(error) else None


def remote_frames(error: BaseException) -> list[tuple[str, int, str]]:
    """Path, line and function of each frame in the other process's traceback."""
    text = str(error) if _is_remote(error) else ""
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[-1:]:
        if frame.f_globals.get("__name__") == "gymnasium.vector.async_vector_env":
            text = str(frame.f_locals.get("trace", ""))
    return [(path, int(line), name) for path, line, name in _FRAME.findall(text)]


def kind_of(error: BaseException, name: str, message: str) -> str:
    """`name` and `message` are those of the first exception, which `error` may wrap."""
    types = {name, *(base.__name__ for base in type(error).__mro__)}
    text = f"{error} {message}".lower()
    if "RayError" in types and not _is_remote(error):
        return AFTERMATH if types & _DEATHS else ""
    if types & {"UnregisteredEnv", "EnvError"}:
        return UNKNOWN_ENV if "UnregisteredEnv" in types or "registered" in text else ""
    if "address already in use" in text:
        return PORT_IN_USE
    return OUT_OF_MEMORY if "MemoryError" in types or _NO_MEMORY.search(text) else ""


def is_from_sigterm(error: BaseException) -> bool:
    """Ray's handler turns that signal into `sys.exit`."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[-1].f_code.co_name == "sigterm_handler"
