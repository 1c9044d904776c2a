"""A native crash leaves no exception, only a Python stack in the worker's log."""

import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from ...adapter import connection
from ..profiling.errors import crash_in

_TAIL_BYTES = 1 << 16
# What a runner raises when the process of an async env is gone. That one shares its log.
_LOST_CHILD = ("EOFError", "ConnectionResetError", "BrokenPipeError")

Written = dict[str, Any]  # an event, as the spool holds it


def _tail(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")
    return ""


class Crashes:
    def __init__(self) -> None:
        self._lanes: dict[int, Written] = {}  # by pid

    def among(self, events: list[Written]) -> list[Written]:
        """Takes note of the workers that have started. Returns the crashes of earlier ones."""
        lost_children = []
        for event in events:
            if event["kind"] == "TracerStarted":
                self._lanes[event["pid"]] = event["lane"]
            elif event["kind"] == "Raised" and event["error"]["type"] in _LOST_CHILD:
                lost_children.append(event["lane"])
        gone = {
            pid: lane
            for pid, lane in self._lanes.items()
            if lane in lost_children or not psutil.pid_exists(pid)
        }
        if not (gone and connection.session_name()):
            return []
        folder, crashes = Path(connection.session_folder(), "logs"), []
        logs = {name.rpartition("-")[2]: name for name in os.listdir(folder) if "worker-" in name}
        for pid, lane in gone.items():
            del self._lanes[pid]
            if (name := logs.get(f"{pid}.err")) and (crash := crash_in(_tail(folder / name))):
                error = asdict(crash)
                crashes.append({"kind": "Raised", "lane": lane, "error": error, "message": ""})
        return crashes
