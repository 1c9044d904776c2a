"""Reads one node: its workers' load, its GPUs, and what their tracers have pushed.

The notebook's own process is the probe of its node; other nodes get an actor.
"""

from __future__ import annotations

import contextlib
import math
import shutil
from collections.abc import Collection
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

from ...common.words import describe_error
from ..tracing.spool import read_spool, spool_folder
from .gpus import GpuMeter
from .processes import ProcessMeters

# The kernel counts CPU time in hundredths of a second, so a shorter interval reads as noise.
_LEAST_INTERVAL_S = 0.15
_SLOW_READINGS_S = 0.9


class Probe:
    def __init__(self, watch_id: str | None = None) -> None:
        self.folder: Path | None = spool_folder(watch_id) if watch_id else None
        self._processes = ProcessMeters()
        self._gpus: GpuMeter | None = None
        self._read_at = self._slow_read_at = -math.inf

    def read(self, pids: Collection[int], cursors: dict[str, int]) -> dict[str, Any]:
        now = perf_counter()
        report: dict[str, Any] = {"time": now, "events": [], "cursors": cursors, "faults": []}
        slow_due = now - self._slow_read_at >= _SLOW_READINGS_S
        try:
            if self.folder:
                report["events"], report["cursors"] = read_spool(
                    self.folder, cursors, tidy=slow_due
                )
        except Exception as error:
            report["faults"].append(f"Workers' phases cannot be read ({describe_error(error)})")
        if now - self._read_at >= _LEAST_INTERVAL_S:
            self._read_at = now
            report["usage"] = self._processes.read(pids, now)
            if slow_due:
                self._slow_read_at = now
                report["memory_free"] = psutil.virtual_memory().available
                try:
                    self._gpus = self._gpus or GpuMeter()
                    report["cards"], report["no_cards"] = self._gpus.read(), self._gpus.absent
                    report["families"] = {pid: self._processes.family(pid) for pid in pids}
                except Exception as error:
                    report["faults"].append(f"GPUs cannot be read ({describe_error(error)})")
        return report

    def remove_spool(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
            with contextlib.suppress(OSError):  # nodes on one machine share the watch's folder
                self.folder.parent.rmdir()

    def close(self) -> None:
        self.remove_spool()
        if self._gpus:
            self._gpus.close()
