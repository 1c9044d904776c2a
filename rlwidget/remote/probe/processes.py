"""CPU, waiting time and memory of worker processes. What a system does not report is NaN."""

import contextlib
import math
import os
from collections import defaultdict
from collections.abc import Collection

import psutil

from ...adapter import connection
from ...common.limits import shared_memory_bytes
from ...common.rows import UsageRow

_THREAD_SCAN_S = 10.0
_FAMILY_SCAN_S = 1.0
_BUSY_THREAD_NS = 50e6  # of running or waiting between two scans


def _schedstat(pid: int, thread: int) -> tuple[int, int] | None:
    """Nanoseconds that a thread has run, and has waited for a core. Linux only."""
    try:
        file = os.open(f"/proc/{pid}/task/{thread}/schedstat", os.O_RDONLY)
        try:
            ran, waited, _ = os.read(file, 128).split()
        finally:
            os.close(file)
    except (OSError, ValueError):
        return None
    return int(ran), int(waited)


def _cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:4]))  # with the children that it has waited for


def _is_ray_itself(process: psutil.Process) -> bool:
    """A notebook that started Ray is the parent of the whole cluster."""
    return any(map(connection.is_rays_own_program, process.cmdline()[:3]))


class _Meter:
    """One worker, with its env's child processes."""

    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)
        self.children: dict[int, psutil.Process | None] = {}  # None: not the worker's work
        self._read_at: float | None = None
        self._cpu_s = 0.0
        self._waited: dict[tuple[int, int], int] = {}
        self._scanned, self._scanned_at = dict[int, int](), -math.inf
        self._busy_threads = [pid]
        self._shared_bytes: dict[int, int] = {}  # of each child

    def adopt(self, children_of: dict[int, list[int]]) -> None:
        parents, family = [self.process.pid], dict[int, psutil.Process | None]()
        while parents:
            # Windows keeps the id of a parent that has ended, and may give it to a descendant.
            for pid in set(children_of.get(parents.pop(), ())) - {self.process.pid, *family}:
                with contextlib.suppress(psutil.Error):
                    family[pid] = self.children[pid] if pid in self.children else self._child(pid)
                    parents += [pid] if family[pid] else []
        self.children = family

    def _child(self, pid: int) -> psutil.Process | None:
        child = psutil.Process(pid)
        if _is_ray_itself(child):
            return None
        self._cpu_s += _cpu_seconds(child)  # what it used before it was found is no spike
        return child

    def _scan_threads(self) -> None:
        # A Ray worker has dozens of threads, and nearly all of them sleep.
        pid = self.process.pid
        with contextlib.suppress(OSError):
            threads = map(int, os.listdir(f"/proc/{pid}/task"))
            now = {thread: sum(_schedstat(pid, thread) or ()) for thread in threads}
            busy = (t for t, ns in now.items() if ns - self._scanned.get(t, 0) > _BUSY_THREAD_NS)
            self._busy_threads, self._scanned = list({pid, *busy}), now

    def _wait_seconds(self, now: float) -> float:
        if now - self._scanned_at > _THREAD_SCAN_S:
            self._scan_threads()
            self._scanned_at, self._shared_bytes = now, {}
        threads = [(self.process.pid, thread) for thread in self._busy_threads]
        threads += [(pid, pid) for pid, child in self.children.items() if child]
        before = self._waited
        self._waited = {key: stat[1] for key in threads if (stat := _schedstat(*key))}
        grown = [waited - before[key] for key, waited in self._waited.items() if key in before]
        return sum(grown) / 1e9 if grown else math.nan

    def _children_bytes(self) -> float:
        """A forked child shares most of its pages with the worker, and those count once."""
        total = 0.0
        for child in filter(None, self.children.values()):
            with contextlib.suppress(psutil.Error):
                resident = child.memory_info().rss
                if child.pid not in self._shared_bytes:  # slow to read, so only with each scan
                    self._shared_bytes[child.pid] = 0
                    self._shared_bytes[child.pid] = resident - child.memory_full_info().uss
                total += max(0, resident - self._shared_bytes[child.pid])
        return total

    def read(self, now: float) -> UsageRow | None:
        """Since the last reading; None the first time."""
        cpu = _cpu_seconds(self.process)
        for child in filter(None, self.children.values()):
            with contextlib.suppress(psutil.Error):
                cpu += _cpu_seconds(child)
        start, used, waited = self._read_at, max(0.0, cpu - self._cpu_s), self._wait_seconds(now)
        self._read_at, self._cpu_s = now, cpu
        if start is None:
            return None
        elapsed, shared = now - start, shared_memory_bytes(self.process.pid)
        # A child that was never found brings all of its time at once, when it is waited for.
        cores = min(used / elapsed, os.cpu_count() or math.inf)
        row = UsageRow(start, now, cores, waited / elapsed, self.process.memory_info().rss)
        row.shared_bytes, row.children_bytes = shared, self._children_bytes()
        row.memory_bytes += row.children_bytes
        return row


class ProcessMeters:
    def __init__(self) -> None:
        self._meters: dict[int, _Meter] = {}
        self._parents: dict[int, int] = {}
        self._scanned_at = -math.inf

    def family(self, pid: int) -> set[int]:
        children = self._meters[pid].children if pid in self._meters else {}
        return {pid, *(child for child, process in children.items() if process)}

    def read(self, pids: Collection[int], now: float) -> dict[int, UsageRow]:
        self._meters = {pid: meter for pid, meter in self._meters.items() if pid in pids}
        if pids and now - self._scanned_at > _FAMILY_SCAN_S:
            self._find_children()
            self._scanned_at = now
        readings = {}
        for pid in pids:
            try:
                if pid not in self._meters:
                    self._meters[pid] = _Meter(pid)
                if reading := self._meters[pid].read(now):
                    readings[pid] = reading
            except psutil.Error:  # it has ended, or is another user's
                self._meters.pop(pid, None)
        return readings

    def _find_children(self) -> None:
        # psutil's own `children()` reads every process of the machine, each time.
        known, self._parents = self._parents, {}
        children_of = defaultdict(list)
        for pid in psutil.pids():
            try:
                parent = known[pid] if pid in known else psutil.Process(pid).ppid()
            except psutil.Error:
                continue
            self._parents[pid] = parent
            children_of[parent].append(pid)
        for meter in self._meters.values():
            meter.adopt(children_of)
