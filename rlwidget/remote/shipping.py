"""Run functions of this package in Ray processes where rlwidget is not installed.

The source travels with the call, and is imported there under a name of its own.
"""

import hashlib
import json
import operator
import pickle
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from ..adapter import actors
from ..adapter.ray_types import ActorHandle, ObjectRef

_SHIPPED = ("common/*.py", "adapter/*.py", "remote/**/*.py")
# Only the driver needs these.
_LEFT_OUT = ("optuna_spaces", "search_spaces", "tuners", "tuning", "bundle_table", "files")
# Tracers go without these too: they ride in an actor's arguments, which Ray keeps up to 100 KiB.
_NOT_FOR_TRACERS = (
    *("remote/bench/*", "remote/probe/*", "adapter/autoscaling.py", "adapter/daemons.py"),
    *("adapter/hardware.py", "adapter/priority.py", "adapter/reuse.py", "adapter/short_fit.py"),
    "adapter/tables.py",
)


@cache
def _parcel(is_tracers: bool = False) -> tuple[str, bytes]:
    root = sys.modules[__name__.partition(".")[0]]
    if hasattr(root, "PARCEL"):  # this is a shipped copy, which passes itself on
        return root.__name__, root.PARCEL
    folder = Path(__file__).parent.parent
    sources = {
        ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): (
            path.read_text(encoding="utf-8")
        )
        for pattern in _SHIPPED
        for path in sorted(folder.glob(pattern))
        if path.stem not in _LEFT_OUT
        and not (is_tracers and any(map(path.match, _NOT_FOR_TRACERS)))
    }
    packed = zlib.compress(json.dumps(sources).encode(), 9)
    return f"_rlwidget_{hashlib.sha256(packed).hexdigest()[:12]}", packed


def _entry(module: str, function: str) -> Callable[..., object]:
    name, packed = _parcel(module.startswith(("tracing.", "profiling.")))

    # Ray pickles a nested function by value, so it may use none of this module's globals.
    def call(*args: object) -> object:
        import importlib.machinery
        import json
        import sys
        import types
        import zlib

        if name not in sys.modules:
            sources = json.loads(zlib.decompress(packed))

            def run(target: types.ModuleType) -> None:
                source = sources[target.__name__.partition(".")[2]]
                exec(compile(source, f"<{target.__name__}>", "exec"), vars(target))

            def find_spec(wanted: str, *_: object) -> object:
                package, _dot, inner = wanted.partition(".")
                if package != name or inner not in sources:
                    return None
                loader: Any = types.SimpleNamespace(create_module=lambda _: None, exec_module=run)
                is_package = any(other.startswith(f"{inner}.") for other in sources)
                return importlib.machinery.ModuleSpec(wanted, loader, is_package=is_package)

            root = types.ModuleType(name)
            vars(root).update(__path__=[], PARCEL=packed)
            sys.meta_path.append(types.SimpleNamespace(find_spec=find_spec))
            sys.modules[name] = root
        return getattr(importlib.import_module(f"{name}.remote.{module}"), function)(*args)

    return call


def call_in(actor: ActorHandle, module: str, function: str, *args: object) -> ObjectRef:
    """Queue `function(the actor's instance, *args)` of `remote/<module>.py`. Returns its ref."""
    return actors.call(actor, _entry(module, function), *args)


class _Unpickled:
    """Stands for what `function(*args)` returns in the process that unpickles it."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[object, ...]:
        return self._call


def carrying(value: object, module: str, function: str, *args: object) -> object:
    """It unpickles as `value`, after a call of `function(*args)` of `remote/<module>.py`."""
    call = _entry(module, function)

    def harmless() -> None:
        try:
            call(*args)
        except Exception:  # raised from here, it would end the user's process
            import logging

            logging.getLogger("rlwidget").warning("A process cannot be watched", exc_info=True)

    rider = _Unpickled(pickle.loads, actors.pickled(_Unpickled(harmless)))
    return _Unpickled(operator.getitem, (rider, value), 1)


def start_actor(node: str, module: str, cls: str, *args: object, **options: object) -> ActorHandle:
    """An actor on `node` around an instance of `cls`. Use: `actor.call.remote(method, ...)`."""
    make = _entry(module, cls)

    def create(self: Any, *args: object) -> None:
        self.instance = make(*args)

    def call(self: Any, method: str, *args: object) -> object:
        return getattr(self.instance, method)(*args)

    members = {"__init__": create, "call": call, "__module__": "__main__"}
    host = type(f"Rlwidget{cls}", (), members)
    return actors.start(host, node, *args, **options)
