"""The spans of one runner or learner, and the parts inside them."""

import math
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypeVar

from ...adapter import algorithms, envs
from ...adapter.patching import Patches
from ...adapter.ray_types import EnvRunner
from ..profiling.children import EnvChildren
from .events import Lane, ThreadsCounted
from .log import EventLog
from .parts import Parts, TimedMethod, TimedPipeline
from .spans import Timing, as_span

T = TypeVar("T")


class _Work:
    """One worker's repeated call. Without `has_span`, the main process has a span around it."""

    def __init__(self, lane: Lane, phase: str, log: EventLog, *, has_span: bool) -> None:
        self._lane, self._phase, self._log, self._has_span = lane, phase, log, has_span
        self._parts = Parts()
        self.steps = math.nan  # of the call that is under way
        self.around = Timing(log, self._begin, self._end, lane if has_span else None).around

    def _begin(self) -> float:
        self._parts.began = perf_counter()
        self._log.tracks.own().parts = self._parts if self._parts.tallies else None
        return self._log.begin(self._lane, self._phase) if self._has_span else perf_counter()

    def _end(self, start: float) -> None:
        self._log.tracks.own().parts = None
        parts = self._parts.take_rows()
        # Evaluation's parts would be mixed with those of sampling, where one process does both.
        parts = {} if self._phase == "evaluate" else parts
        phase = self._phase if self._has_span else ""
        self._log.end(self._lane, phase, start, parts, self.steps)


class _Sampling(_Work):
    """Its parts are timed only during a call: a runner may replace its envs and its model."""

    def __init__(
        self, runner: EnvRunner, lane: Lane, phase: str, log: EventLog, has_span: bool, peers: int
    ) -> None:
        super().__init__(lane, phase, log, has_span=has_span)
        self._runner, self._meanwhile = runner, Patches()
        self._callbacks: list[tuple[object, str, str]] | None = None
        self.children = EnvChildren(log, lane, phase, peers)

    def _time_parts(self) -> None:
        parts, meanwhile = self._parts, self._meanwhile
        if self._callbacks is None:
            self._callbacks = list(algorithms.callback_calls(self._runner))
        for holder, name, part in [*algorithms.sampling_parts(self._runner), *self._callbacks]:
            if part == "connectors":
                meanwhile.stand_in(holder, name, TimedPipeline(getattr(holder, name), parts, part))
            else:
                meanwhile.install(TimedMethod(holder, name, parts, part))
        # A vector env resets its envs inside its own step.
        for env in envs.sub_envs(self._runner) if "env_step" in parts.tallies else ():
            meanwhile.install(TimedMethod(env, "reset", parts, "env_reset"))
        if hasattr(self._runner, algorithms.NEW_EPISODE):
            self._meanwhile.wrap(
                self._runner, algorithms.NEW_EPISODE, self._parts.around_new_episode
            )

    def _begin(self) -> float:
        self._log.guarded(self._time_parts, lost="The parts of sampling are unknown")
        if self._log.watch_id:
            lost = "The envs' own processes cannot be profiled"
            self._log.guarded(self.children.start, self._runner, lost=lost)
        return super()._begin()

    def _end(self, start: float) -> None:
        self._meanwhile.undo()
        super()._end(start)


class _Learning(_Work):
    def __init__(
        self, learner: object, lane: Lane, log: EventLog, patches: Patches, has_span: bool
    ) -> None:
        super().__init__(lane, "learn", log, has_span=has_span)
        self._threads = 0
        for method, part in algorithms.learning_parts(learner):
            patches.install(TimedMethod(learner, method, self._parts, part))

    def _begin(self) -> float:
        if (threads := algorithms.torch_threads()) != self._threads:  # it differs between threads
            self._threads = threads
            self._log.add(ThreadsCounted(self._lane, threads))
        return super()._begin()

    def around_batch(self, original: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        self.steps = self._log.guarded(algorithms.steps_in_update, kwargs) or math.nan
        return self.around(original, *args, **kwargs)


def trace_sampling(
    runner: EnvRunner,
    phase: str,
    lane: Lane,
    log: EventLog,
    patches: Patches,
    *,
    has_span: bool = True,
    peers: int = 1,
) -> None:
    sampling = _Sampling(runner, lane, phase, log, has_span, peers)
    patches.wrap(runner, "sample", sampling.around)
    patches.on_undo(partial(log.guarded, sampling.children.stop))


def trace_learning(
    learner: object, lane: Lane, log: EventLog, patches: Patches, *, has_span: bool = True
) -> None:
    learning = _Learning(learner, lane, log, patches, has_span)
    if (thread := algorithms.learner_thread(learner)) is None:
        patches.wrap(learner, "update", learning.around)
    else:  # its `update` only makes a batch and queues it
        patches.wrap(thread, algorithms.LEARNER_THREAD_UPDATE, learning.around_batch)


def trace_work(
    worker: object, role: str, lane: Lane, log: EventLog, patches: Patches, peers: int
) -> None:
    method, phase = algorithms.WORK_OF_ROLE[role]
    if method == "sample":
        trace_sampling(worker, phase, lane, log, patches, peers=peers)
    elif role == "learner":
        trace_learning(worker, lane, log, patches)
        if (thread := algorithms.learner_thread(worker)) is not None:
            batching = as_span(log, lane, "aggregate", tells_errors=True)

            def make_batch(original: Callable[..., T], /, *args: object, **kwargs: object) -> T:
                if threading.current_thread() is thread:  # there the batch is made already
                    return original(*args, **kwargs)
                return batching.around(original, *args, **kwargs)

            patches.wrap(worker, algorithms.MAKE_BATCH, make_batch)
    else:
        patches.wrap(worker, method, as_span(log, lane, phase, tells_errors=True).around)
