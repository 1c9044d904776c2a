"""Plan, watch and speed up Ray RLlib training in Jupyter."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .common.findings import Finding, Fix
    from .planner import Planner
    from .plans import Plan, PlanError, plan
    from .runs import Run, load, watch
    from .speed import SpeedUp, speed_up

__all__ = [
    "Finding",
    "Fix",
    "Plan",
    "PlanError",
    "Planner",
    "Run",
    "SpeedUp",
    "load",
    "plan",
    "speed_up",
    "watch",
]

# Imported on first use, so that `%load_ext` waits for neither pandas nor Ray.
_HOMES = {
    "common.findings": ("Finding", "Fix"),
    "planner": ("Planner",),
    "plans": ("Plan", "PlanError", "plan"),
    "runs": ("Run", "load", "watch"),
    "speed": ("SpeedUp", "speed_up"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    from . import extension

    extension.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from . import extension

    extension.unload(shell)
