"""The phases of an algorithm's main process, and what each iteration spent on them."""

import math
from collections.abc import Callable
from functools import partial
from threading import get_ident
from time import perf_counter
from typing import TypeVar

from ...adapter import algorithms, hooks
from ...adapter.hooks import Hooks
from ...adapter.patching import StandIn
from ...adapter.ray_types import Algorithm
from ...common.families import Family
from ...common.words import PHASES
from .events import Lane
from .log import EventLog
from .spans import TimedBlock, Timer, Timing
from .tracks import Activity

T = TypeVar("T")


class _OldStackTimers(StandIn):
    def __init__(self, timers: object, timed: Callable[[str, Timer], Timer]) -> None:
        self._target, self._timed = timers, timed

    def __getitem__(self, key: str) -> Timer:
        return self._timed(key, self._target[key])


class PhaseClock:
    """The outermost phase of each thread counts, so no second is counted twice."""

    def __init__(self, lane: Lane, log: EventLog, family: Family) -> None:
        self._lane, self._log, self._is_pipeline = lane, log, family.is_pipeline
        self._phases = {
            phase: Timing(log, partial(self._begin, phase), partial(self._end, phase))
            for phase in PHASES
        }
        self._training = Timing(log, self._begin_training, self._end_training)
        self.storage = {
            phase: Timing(
                log, partial(self._begin_storage, phase), partial(self._end_storage, phase)
            )
            for phase in ("checkpoint", "restore")
        }
        self._is_storing = False
        self.reset()

    def reset(self) -> None:
        self._busy_threads: set[int] = set()
        self._spent = dict.fromkeys(PHASES, 0.0)
        self._training_start = self._training_end = math.inf
        self._training_thread = 0
        self.evaluated = False

    def spent(self, total: float) -> dict[str, float]:
        """Seconds per phase since `reset`, by their columns' names. They add up to `total`."""
        spent = dict(self._spent)
        if self._is_pipeline and self._training_end < math.inf:
            # Its loop polls the runners, so the rest of the loop is waiting for samples.
            loop = self._training_end - self._training_start
            spent["sample"] = max(0.0, loop - spent["learn"] - spent["sync"] - spent["replay"])
        spent["other"] = max(0.0, total - sum(spent.values()))
        return {f"{phase}_s": seconds for phase, seconds in spent.items()}

    def _begin(self, phase: str) -> float | None:
        if (thread := get_ident()) in self._busy_threads:
            return None
        self._busy_threads.add(thread)
        # A pipeline's main process only hands batches over: the learner's own lane has the work.
        if self._is_pipeline and phase == "learn":
            self._log.tracks.enter(Activity(self._lane, phase))
            return perf_counter()
        return self._log.begin(self._lane, phase)

    def _end(self, phase: str, start: float) -> None:
        self._busy_threads.discard(get_ident())
        end = self._log.end(self._lane, phase, start)
        beside_training = 0.0
        if phase == "evaluate":
            self.evaluated = True
            if self._training_thread != get_ident():
                beside_training = min(end, self._training_end) - max(start, self._training_start)
        self._spent[phase] += end - start - max(0.0, beside_training)

    def _begin_storage(self, phase: str) -> float | None:
        if self._is_storing:
            return None
        self._is_storing = True
        return self._log.begin(self._lane, phase)

    def _end_storage(self, phase: str, start: float) -> None:
        self._is_storing = False
        self._log.end(self._lane, phase, start)

    def _begin_training(self) -> float:
        self._training_start, self._training_end = perf_counter(), math.inf
        self._training_thread = get_ident()
        return self._training_start

    def _end_training(self, _: float) -> None:
        self._training_end = perf_counter()

    def _timed(self, name: str, timer: Timer) -> Timer:
        if name == self._training_timer:
            return TimedBlock(timer, self._training)
        phase = self._phase_of_timer.get(name)
        if phase is None or (self._is_pipeline and phase != "evaluate"):
            return timer  # a pipeline passes its timers thousands of times a second
        return TimedBlock(timer, self._phases[phase])

    def _log_time(self, call: Callable[[], Timer], key: object) -> Timer:
        match key:
            case ("timers", str(name)):
                return self._timed(name, call())
        return call()

    def _foreach_runner(self, call: Callable[[], T]) -> T:
        if self._log.guarded(algorithms.is_called_to_sample):
            return self._phases["sample"].around(call)
        return call()

    def install(self, algo: Algorithm, patches: Hooks) -> None:
        self._training_timer = patches.read(hooks.TRAINING_TIMER)
        self._phase_of_timer = algorithms.phase_of_timer(algo, patches)
        for hook, holder, phase in algorithms.phase_calls(algo, self._is_pipeline):
            patches.attach(hook, self._phases[phase].around, holder)
        if patches.read(hooks.SAMPLE_ALL):
            runners = getattr(algo, "env_runner_group", None)
            patches.attach(hooks.EACH_RUNNER, self._foreach_runner, runners)
        if algorithms.on_new_stack(algo):
            patches.attach(hooks.LOG_TIME, self._log_time, algo.metrics)
        elif (timers := patches.read(hooks.OLD_STACK_TIMERS, algo)) is not None:
            name = hooks.OLD_STACK_TIMERS.name
            patches.stand_in(algo, name, _OldStackTimers(timers, self._timed))
