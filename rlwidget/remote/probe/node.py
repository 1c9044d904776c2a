"""Reads one node: its workers' load, its GPUs, and what their tracers have pushed.

The notebook's own process is the probe of its node; other nodes get an actor.
"""

import contextlib
import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

from ...adapter import connection
from ...common.limits import MemoryLimit, memory_limit
from ...common.rows import UsageRow
from ...common.words import describe_error
from ..leaks.finder import sign_for
from ..tracing.events import Fault
from ..tracing.spool import read_spool, spool_folder
from .crashes import Crashes
from .gpus import CardReading, GpuMeter
from .processes import ProcessMeters
from .spying import Spied, Spy, Wanted

# The kernel counts CPU time in hundredths of a second, so a shorter interval reads as noise.
_LEAST_INTERVAL_S = 0.15
_SLOW_READINGS_S = 0.9


@dataclass
class Asked:
    """Which processes to read."""

    pids: list[int] = field(default_factory=list)
    growing: list[int] = field(default_factory=list)  # they are asked what holds their memory
    stacks: Wanted = field(default_factory=Wanted)


@dataclass
class GpuReport:
    cards: list[CardReading]
    why_none: str
    families: dict[int, set[int]]  # each worker's pid, with those of its child processes


@dataclass
class Report:
    """Times are `time.perf_counter()` on its node, and NaN is unknown."""

    time: float
    cursors: dict[str, int]  # how far each spool file has been read
    events: list[dict[str, object]] = field(default_factory=list)  # as the spool holds them
    faults: list[Fault] = field(default_factory=list)
    usage: dict[int, UsageRow] = field(default_factory=dict)  # by pid
    spied: Spied = field(default_factory=Spied)
    # These are read about once a second.
    memory_free: float | None = None
    memory_limit: MemoryLimit | None = None
    idle_cores: float | None = None  # of the whole machine, since the last such reading
    gpus: GpuReport | None = None
    disks: dict[str, tuple[float, float]] = field(default_factory=dict)  # bytes used, and in all


@contextlib.contextmanager
def _guard(report: Report, lost: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report.faults.append(Fault(lost, describe_error(error)))


class Probe:
    def __init__(self, watch_id: str | None = None) -> None:
        self.folder: Path | None = spool_folder(watch_id) if watch_id else None
        self._processes, self._memory_limit = ProcessMeters(), memory_limit()
        self.folders: dict[str, str] = {}  # that a run writes to, by what they are for
        self._crashes, self._spy = Crashes(), Spy()
        self._gpus: GpuMeter | None = None
        self._idle: tuple[float, float] | None = None  # a time, and the idle seconds until then
        self._read_at = self._slow_read_at = -math.inf

    def read(self, asked: Asked, cursors: dict[str, int]) -> Report:
        pids = asked.pids
        now = perf_counter()
        report = Report(now, cursors)
        slow_due = now - self._slow_read_at >= _SLOW_READINGS_S
        if self.folder:
            with _guard(report, "Workers' phases cannot be read"):
                report.events, report.cursors = read_spool(self.folder, cursors, tidy=slow_due)
            with _guard(report, "Crashes and leaks cannot be explained"):
                report.events += self._crashes.among(report.events)
                for pid in asked.growing:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    sign_for(self.folder, pid).touch()
        with _guard(report, "Stacks cannot be read with py-spy"):
            report.spied = self._spy.read(asked.stacks)
        if now - self._read_at < _LEAST_INTERVAL_S:
            return report
        self._read_at = now
        report.usage = self._processes.read(pids, now)
        if slow_due:
            self._slow_read_at = now
            report.memory_free = psutil.virtual_memory().available
            report.memory_limit = self._memory_limit
            report.idle_cores = self._idle_cores(now)
            report.disks = self._disks()
            with _guard(report, "GPUs cannot be read"):
                self._gpus = self._gpus or GpuMeter()
                families = {pid: self._processes.family(pid) for pid in pids}
                report.gpus = GpuReport(self._gpus.read(), self._gpus.absent, families)
        return report

    def _disks(self) -> dict[str, tuple[float, float]]:
        """Each disk once, under the name of the first folder on it."""
        folders, disks = dict(self.folders), {}
        if connection.session_name():
            folders["Ray's temporary folder"] = connection.session_folder()
        for name, folder in reversed(folders.items()):
            with contextlib.suppress(OSError):
                usage = shutil.disk_usage(folder)
                disks[os.stat(folder).st_dev] = name, (usage.used, usage.used + usage.free)
        return dict(disks.values())

    def _idle_cores(self, now: float) -> float | None:
        before, self._idle = self._idle, (now, psutil.cpu_times().idle)
        return before and (self._idle[1] - before[1]) / (now - before[0])

    def read_plain(self, asked: dict[str, Any], cursors: dict[str, int]) -> dict[str, object]:
        """For another node. The notebook and a shipped copy do not share their classes."""
        stacks = Wanted(**asked.pop("stacks"))
        return asdict(self.read(Asked(stacks=stacks, **asked), cursors))

    def remove_spool(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
            with contextlib.suppress(OSError):  # nodes on one machine share the watch's folder
                self.folder.parent.rmdir()

    def close(self) -> None:
        self.remove_spool()
        self._spy.close()
        if self._gpus:
            self._gpus.close()
