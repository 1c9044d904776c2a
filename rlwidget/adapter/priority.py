"""Ray lowers its workers' priority, so a notebook's own process gets a core before they do."""

from __future__ import annotations

import contextlib
import os

import psutil

_VARIABLE, _WORKER_NICENESS = "RAY_worker_niceness", 15
# For an actor that stands in for the notebook. The actors that it starts inherit this.
AS_A_DRIVER = {"runtime_env": {"env_vars": {_VARIABLE: "0"}}}


def stands_in_for_a_driver() -> bool:
    return os.environ.get(_VARIABLE) == "0" and hasattr(os, "setpriority")


def become_a_worker() -> None:
    """Linux keeps a priority per thread, and other systems one per process."""
    own = psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(OSError, psutil.Error):
            for task in (process.pid, *(thread.id for thread in process.threads())):
                os.setpriority(os.PRIO_PROCESS, task, _WORKER_NICENESS)
