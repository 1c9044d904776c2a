"""Ray lowers its workers' priority, so a notebook's own process gets a core before they do."""

import contextlib
import os
import sys

import psutil

_RAYS_SETTING, _RAYS_DEFAULT = "RAY_worker_niceness", "15"
_USUAL_NICENESS = "RLWIDGET_USUAL_NICENESS"


def as_a_driver() -> dict[str, object]:
    """Options for an actor that stands in for the notebook. Its own actors inherit them."""
    usual = os.environ.get(_RAYS_SETTING, _RAYS_DEFAULT)
    return {"runtime_env": {"env_vars": {_RAYS_SETTING: "0", _USUAL_NICENESS: usual}}}


def stands_in_for_a_driver() -> bool:
    return _USUAL_NICENESS in os.environ and hasattr(os, "setpriority")


def become_a_worker() -> None:
    """Linux keeps a priority per thread, and other systems one per process."""
    own, niceness = psutil.Process(), int(os.environ[_USUAL_NICENESS])
    for process in (own, *own.children(recursive=True)):
        tasks = [process.pid]
        if sys.platform == "linux":  # elsewhere a thread's id may be another program's pid
            with contextlib.suppress(OSError, psutil.Error):
                tasks += [thread.id for thread in process.threads()]
        for task in tasks:
            with contextlib.suppress(OSError):  # it may have ended
                os.setpriority(os.PRIO_PROCESS, task, niceness)
