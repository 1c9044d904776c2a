"""A sweep's schedule: Tune makes trials while it has places, and Ray starts each that has room."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Generic, Protocol, TypeVar

from ..common.resources import Resources, covers, shortfall, total


class _Demanding(Protocol):
    @property
    def demand(self) -> Resources: ...


Trial = TypeVar("Trial", bound=_Demanding)


def _by_totals(trial: Trial, free: Resources, beside: Sequence[Trial]) -> bool:
    """One that is too large runs alone, so that every trial's time is counted."""
    return not beside or covers(free, trial.demand)


class Schedule(Generic[Trial]):
    """At most `limit` trials run at once. `takes` says whether the cluster has room for one."""

    def __init__(
        self,
        room: Resources,
        limit: float,
        takes: Callable[[Trial, Resources, Sequence[Trial]], bool] = _by_totals,
    ) -> None:
        self._room, self._limit, self._takes = room, limit, takes
        self._free = room
        self._running: list[Trial] = []
        self.pending: list[Trial] = []

    def _offer(self, trial: Trial) -> None:
        if len(self._running) < self._limit and self._takes(trial, self._free, self._running):
            self._free = shortfall(self._free, trial.demand)
            self._running.append(trial)
        else:
            self.pending.append(trial)

    def _start_pending(self) -> list[Trial]:
        """Those that start: in order, but a small one passes a large one that has no room."""
        before = len(self._running)
        waiting, self.pending = self.pending, []
        for trial in waiting:
            self._offer(trial)
        return self._running[before:]

    def waves(self, to_make: Iterator[Trial], most_pending: float) -> Iterator[list[Trial]]:
        """For trials of unknown length: those that run together are taken to end together."""
        while True:
            self._running, self._free = [], self._room
            self._start_pending()
            while len(self.pending) < min(most_pending, self._limit - len(self._running)):
                if (trial := next(to_make, None)) is None:
                    break
                self._offer(trial)
            if not self._running:
                return
            yield self._running

    def duration_s(
        self, running: Sequence[Trial], pending: Sequence[Trial], seconds: Callable[[Trial], float]
    ) -> float:
        """For trials of known length: the time until the last one ends."""
        self._running, self.pending = list(running), list(pending)
        self._free = shortfall(self._room, total(trial.demand for trial in running))
        order = count()  # decides between trials that end at the same time
        ends = sorted((seconds(trial), next(order), trial) for trial in running)
        now = 0.0
        while True:
            for trial in self._start_pending():
                heapq.heappush(ends, (now + seconds(trial), next(order), trial))
            if not ends:
                return now
            now, _, ended = heapq.heappop(ends)
            self._running.remove(ended)
            self._free = total([self._free, ended.demand])


def equal_waves(trials: int, at_once: int) -> tuple[int, int]:
    """`Schedule.waves` for equal trials, without playing them: full waves, and trials left over."""
    return divmod(trials, at_once)
