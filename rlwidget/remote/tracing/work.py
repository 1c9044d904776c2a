"""The repeated call of one runner or learner, as a span with the parts inside it."""

import math
from time import perf_counter

from ...common.words import worker_name
from ..leaks.finder import LeakFinder
from .events import Lane
from .log import EventLog
from .parts import Parts
from .spans import Timing


class Work:
    """Without `has_span`, the main process has a span around it."""

    def __init__(
        self, worker: object, lane: Lane, phase: str, log: EventLog, *, has_span: bool
    ) -> None:
        self._lane, self._phase, self._log, self._has_span = lane, phase, log, has_span
        self._parts = Parts()
        is_own_process = has_span and lane.worker != worker_name("learner", 0)
        self._leaks = LeakFinder(worker, lane, log) if is_own_process else None
        self._steps = math.nan  # of the call that is under way
        self.timing = Timing(log, self._begin, self._end, lane if has_span else None)

    def _begin(self) -> float:
        if self._leaks:
            self._leaks.look_if_asked()
        self._parts.began = perf_counter()
        self._log.tracks.own().parts = self._parts if self._parts.tallies else None
        return self._log.begin(self._lane, self._phase) if self._has_span else perf_counter()

    def _end(self, start: float) -> None:
        self._log.tracks.own().parts = None
        # Evaluation's parts would be mixed with those of sampling, where one process does both.
        parts = {} if self._phase == "evaluate" else self._parts.tallies
        phase = self._phase if self._has_span else ""
        self._log.end(self._lane, phase, start, parts, self._steps)
        self._parts.clear()
