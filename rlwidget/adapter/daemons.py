"""What Ray's own processes on this node were started with. Use inside `connection.session()`."""

import contextlib
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import psutil

from . import connection

THREADS_VARIABLE = "OMP_NUM_THREADS"


class Daemons(NamedTuple):
    threads: str | None  # the variable, as workers inherit it from the raylet
    monitor: dict[str, str] | None  # its options; None if it runs elsewhere


def _options(command: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (part.partition("=") for part in command)}


@lru_cache(maxsize=1)
def _find(raylet_socket: str, logs: str) -> Daemons:
    threads = monitor = None
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            command = process.cmdline()
            options = _options(command)
            if options.get("--raylet_socket_name") == raylet_socket:
                threads = process.environ().get(THREADS_VARIABLE)
            elif options.get("--logs-dir") == logs and any(
                Path(part).name == "monitor.py" for part in command
            ):
                monitor = options
    return Daemons(threads, monitor)


def _daemons() -> Daemons:
    node = connection.driver().node
    return _find(node.raylet_socket_name, os.path.join(connection.session_folder(), "logs"))


def monitor_options() -> dict[str, str] | None:
    """The monitor is the process that autoscales. Every head has one, unless it runs beside it."""
    return _daemons().monitor


def workers_threads_variable() -> str | None:
    """What this job's workers find in it. Exporting it after Ray has started changes nothing."""
    import ray

    of_job: dict[str, str] = ray.get_runtime_context().runtime_env.get("env_vars") or {}
    return of_job.get(THREADS_VARIABLE, _daemons().threads)
