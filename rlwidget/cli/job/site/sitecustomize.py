"""Python imports this as it starts, since `rlwidget run` has put its folder on PYTHONPATH.

It starts the watch once the script has imported Tune or RLlib. Until then it imports only what
Python has loaded anyway: a script may have a `json.py` of its own, or set variables that NumPy and
Ray read on import.
"""

import atexit
import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_VARIABLE = "RLWIDGET_JOB"
_HERE = os.path.dirname(os.path.abspath(__file__))
_CHECKOUT = os.path.normpath(os.path.join(_HERE, "../../../.."))  # if it is not installed


def _start_watching(told: str) -> None:
    try:
        sys.path.insert(0, _CHECKOUT)
        try:
            importlib.import_module("rlwidget")
        finally:
            del sys.path[0]
        watch = importlib.import_module("rlwidget.cli.job.watch").JobWatch(told)
        watch.start()
        atexit.register(watch.end)  # last, so that it runs before Ray shuts down
    except Exception as error:
        print("rlwidget has failed, and the script goes on:", file=sys.stderr)
        sys.__excepthook__(type(error), error, error.__traceback__)


class _AfterTune:
    """An import hook. Ray's modules import each other, so it waits for the outermost to end."""

    def __init__(self, told: str) -> None:
        self._told, self._pid, self._depth = told, os.getpid(), 0

    def find_spec(
        self, name: str, path: "Sequence[str] | None", _: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("ray.") else None
        if not (spec and (loader := spec.loader) and hasattr(loader, "get_source")):
            return None

        def exec_module(module: object) -> None:
            del vars(loader)["exec_module"]
            self._depth += 1
            try:
                loader.exec_module(module)  # type: ignore[arg-type]
            finally:
                self._depth -= 1
            if not self._depth and "ray.tune" in sys.modules and self in sys.meta_path:
                sys.meta_path.remove(self)
                if os.getpid() == self._pid:  # and not a fork of the script
                    _start_watching(self._told)

        vars(loader)["exec_module"] = exec_module
        return spec


def _start() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    del os.environ["PYTHONPATH"]
    if (before := os.environ.pop(f"{_VARIABLE}_PYTHONPATH", None)) is not None:
        os.environ["PYTHONPATH"] = before
    sys.meta_path.insert(0, _AfterTune(os.environ.pop(_VARIABLE)))
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this one has hidden
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
