"""The phases of an algorithm's main process, and what each iteration spent on them."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from threading import get_ident
from time import perf_counter
from typing import Any

from ...adapter import algorithms
from ...adapter.patching import Patches, StandIn
from ...common.words import PHASES
from .log import EventLog, Lane
from .workers import TimedBlock


class _OldStackTimers(StandIn):
    def __init__(self, timers: Any, timed: Callable[[str, Any], Any]) -> None:
        self._target, self._timed = timers, timed

    def __getitem__(self, key: str) -> Any:
        return self._timed(key, self._target[key])


class PhaseClock:
    """The outermost phase of each thread counts, so no second is counted twice."""

    def __init__(self, lane: Lane, log: EventLog, *, is_async: bool) -> None:
        self._lane, self._log, self._is_async = lane, log, is_async
        self.reset()

    def reset(self) -> None:
        self._busy_threads: set[int] = set()
        self._spent = dict.fromkeys(PHASES[:-1], 0.0)
        self._training, self._training_thread = [math.inf, math.inf], 0
        self.evaluated = False

    def spent(self, total: float) -> dict[str, float]:
        """Seconds per phase since `reset`. They add up to `total`."""
        spent = dict(self._spent)
        if self._is_async and self._training[1] < math.inf:
            # Its loop polls the runners, so the rest of the loop is waiting for samples.
            loop = self._training[1] - self._training[0]
            spent["sample"] = max(0.0, loop - spent["learn"] - spent["sync"] - spent["replay"])
        spent["other"] = max(0.0, total - sum(spent.values()))
        return {f"{phase}_s": seconds for phase, seconds in spent.items()}

    def _begin(self, phase: str) -> float | None:
        if (thread := get_ident()) in self._busy_threads:
            return None
        self._busy_threads.add(thread)
        # An async driver only hands batches over: the learner's own lane has the work.
        is_dispatch = self._is_async and phase == "learn"
        return perf_counter() if is_dispatch else self._log.begin(self._lane, phase)

    def _end(self, phase: str, start: float | None) -> None:
        if start is None:
            return
        self._busy_threads.discard(get_ident())
        end = self._log.end(self._lane, phase, start)
        beside_training = 0.0
        if phase == "evaluate":
            self.evaluated = True
            if self._training_thread != get_ident():
                beside_training = min(end, self._training[1]) - max(start, self._training[0])
        self._spent[phase] += end - start - max(0.0, beside_training)

    def _begin_training(self) -> None:
        self._training, self._training_thread = [perf_counter(), math.inf], get_ident()

    def _end_training(self, _: None) -> None:
        self._training[1] = perf_counter()

    def _timed(self, name: str, timer: Any) -> Any:
        if name == algorithms.TRAINING_TIMER:
            return TimedBlock(timer, self._begin_training, self._end_training)
        phase = algorithms.PHASE_OF_TIMER.get(name)
        if phase is None or (self._is_async and phase != "evaluate"):
            return timer  # an async driver passes its timers thousands of times a second
        return TimedBlock(timer, partial(self._begin, phase), partial(self._end, phase))

    def _log_time(self, original: Callable[..., Any], key: Any, *args: Any, **kwargs: Any) -> Any:
        timer = original(key, *args, **kwargs)
        is_phase = isinstance(key, tuple) and len(key) == 2 and key[0] == "timers"
        return self._timed(key[1], timer) if is_phase else timer

    def _call(self, phase: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        start = self._begin(phase)
        try:
            return original(*args, **kwargs)
        finally:
            self._end(phase, start)

    def _foreach_runner(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if sys._getframe(2).f_code.co_name == algorithms.SAMPLING_FUNCTION:
            return self._call("sample", original, *args, **kwargs)
        return original(*args, **kwargs)

    def install(self, algo: Any, patches: Patches) -> None:
        patches.wrap(algo, "evaluate", partial(self._call, "evaluate"))
        for holder_name, method, phase in algorithms.PHASE_OF_CALL:
            if hasattr(holder := getattr(algo, holder_name, None), method):
                patches.wrap(holder, method, partial(self._call, phase))
        if (runners := getattr(algo, "env_runner_group", None)) is not None:
            patches.wrap(runners, "foreach_env_runner", self._foreach_runner)
            if self._is_async:
                for method in filter(partial(hasattr, runners), algorithms.ASYNC_SYNC_CALLS):
                    patches.wrap(runners, method, partial(self._call, "sync"))
        if (runner := algorithms.local_runner(algo)) is not None:
            patches.wrap(runner, "sample", partial(self._call, "sample"))
        if algorithms.on_new_stack(algo):
            patches.wrap(algo.metrics, "log_time", self._log_time)
        else:
            patches.stand_in(algo, "_timers", _OldStackTimers(algo._timers, self._timed))
