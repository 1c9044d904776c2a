"""Timing around a call or a `with` block, and with it the spans of one worker."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Generic, TypeVar

from ...adapter import algorithms
from ...adapter.patching import Patches, StandIn
from ...adapter.ray_types import EnvRunner
from ...common.rows import SpanRow
from .events import Lane
from .log import EventLog

T = TypeVar("T")
Token = TypeVar("Token")
Timer = AbstractContextManager[object]


@dataclass
class Timing(Generic[Token]):
    """`end` gets what `begin` returned, and is skipped if that is None. Both run guarded."""

    log: EventLog
    begin: Callable[[], Token | None]
    end: Callable[[Token], object]

    def enter(self) -> Token | None:
        return self.log.guarded(self.begin)

    def leave(self, token: Token | None) -> None:
        if token is not None:
            self.log.guarded(self.end, token)

    def around(self, original: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        token = self.enter()
        try:
            return original(*args, **kwargs)
        finally:
            self.leave(token)


def as_span(log: EventLog, lane: Lane, phase: str) -> Timing[float]:
    return Timing(log, partial(log.begin, lane, phase), partial(log.end, lane, phase))


class TimedBlock(StandIn):
    """One of RLlib's timers, which also tells us when its block begins and ends."""

    def __init__(self, timer: Timer, timing: Timing[float]) -> None:
        self._target, self._timing = timer, timing

    def __enter__(self) -> object:
        entered = self._target.__enter__()
        self._token = self._timing.enter()
        return entered

    def __exit__(self, *exception: object) -> bool | None:
        self._timing.leave(self._token)
        return bool(self._target.__exit__(*exception))


class _Tally(SpanRow):
    def around(self, original: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        # Unguarded, since it runs at every env step and only reads the clock and adds.
        start = perf_counter()
        result = original(*args, **kwargs)
        self.busy_s += perf_counter() - start
        self.count += 1
        return result


class _TalliedPipeline(StandIn):
    def __init__(self, pipeline: object, tally: _Tally) -> None:
        self._target, self._tally = pipeline, tally

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._tally.around(self._target, *args, **kwargs)


class _Sample:
    """One call of `sample`. Its parts are timed only meanwhile, so no checkpoint can catch that."""

    def __init__(self) -> None:
        self.patches = Patches()
        self.parts: dict[str, _Tally] = {}
        self.start = 0.0

    def time_parts(self, runner: EnvRunner) -> None:
        for holder, name, part in algorithms.sampling_parts(runner):
            tally = self.parts.setdefault(part, _Tally(0, 0, busy_s=0, count=0))
            if part == "connectors":
                self.patches.stand_in(holder, name, _TalliedPipeline(getattr(holder, name), tally))
            else:
                self.patches.wrap(holder, name, tally.around)


def trace_sampling(
    runner: EnvRunner, phase: str | None, lane: Lane, log: EventLog, patches: Patches
) -> None:
    """With no `phase`, only the parts are recorded: the main process has its own span."""

    def begin() -> _Sample:
        sample = _Sample()
        if phase != "evaluate":
            log.guarded(sample.time_parts, runner, lost="The parts of sampling are unknown")
        sample.start = log.begin(lane, phase) if phase else perf_counter()
        return sample

    def end(sample: _Sample) -> None:
        sample.patches.undo()
        log.end(lane, phase or "", sample.start, sample.parts)

    patches.wrap(runner, "sample", Timing(log, begin, end).around)


def trace_work(worker: object, role: str, lane: Lane, log: EventLog, patches: Patches) -> None:
    method, phase = algorithms.WORK_OF_ROLE[role]
    span = as_span(log, lane, phase)

    def log_time(original: Callable[..., Timer], /, *args: object, **kwargs: object) -> Timer:
        timer = original(*args, **kwargs)
        is_update = algorithms.timer_key(args, kwargs)[-1:] == (algorithms.LEARNER_THREAD_TIMER,)
        return TimedBlock(timer, span) if is_update else timer

    if method == "sample":
        trace_sampling(worker, phase, lane, log, patches)
    elif (metrics := algorithms.learner_thread_metrics(worker)) is not None:
        patches.wrap(metrics, "log_time", log_time)  # its `update` only queues a batch
    else:
        patches.wrap(worker, method, span.around)
