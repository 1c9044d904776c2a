"""Traces a learner's updates."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from time import perf_counter
from typing import TypeVar

from ...adapter import algorithms, hooks
from ...adapter.hooks import Hooks
from .events import Lane, ThreadsCounted
from .gpu_parts import GpuParts
from .learner_checks import LearnerChecks
from .log import EventLog
from .parts import time_method
from .spans import as_span
from .work import Work

T = TypeVar("T")


class _Learning(Work):
    def __init__(self, learner: object, lane: Lane, log: EventLog, has_span: bool) -> None:
        super().__init__(learner, lane, "learn", log, has_span=has_span)
        self._checks = LearnerChecks(learner, lane, log)
        self._threads = 0
        self._gpu: GpuParts | None = None
        self._is_in_step = False
        self._open: float | None = None  # the start of a span that lasts until that step ends

    def time_parts(self, learner: object, patches: Hooks, *, makes_batch: bool) -> None:
        if algorithms.is_compiled(learner):
            return  # torch would compile a wrapper too
        self._checks.attach(patches)
        if makes_batch and patches.read(hooks.MAKE_BATCH, learner):
            time_method(patches, learner, hooks.MAKE_BATCH.name, self._parts, "learner_connectors")
        device = patches.read(hooks.DEVICE, learner)
        if getattr(device, "type", None) == "cuda":
            self._gpu = GpuParts(device, self._parts)
        for hook, part in hooks.LEARNER_PARTS.items():
            if self._gpu:
                self._parts.tally(part)
                patches.attach(hook, partial(self._on_gpu, self._gpu, part), learner)
            elif patches.read(hook, learner):
                time_method(patches, learner, hook.name, self._parts, part)

    def _on_gpu(self, gpu: GpuParts, part: str, call: Callable[[], T]) -> T:
        self._log.guarded(gpu.enter, part, lost=hooks.DEVICE.lost)
        try:
            return call()
        finally:
            self._log.guarded(gpu.leave, lost=hooks.DEVICE.lost)

    def _begin(self) -> float:
        if (threads := algorithms.torch_threads()) != self._threads:  # it differs between threads
            self._threads = threads
            self._log.add(ThreadsCounted(self._lane, threads))
        self._log.tracks.own().gpu = self._gpu
        return super()._begin()

    def _end(self, start: float) -> None:
        self._log.tracks.own().gpu = None
        if self._gpu:
            self._log.guarded(self._gpu.read, lost=hooks.DEVICE.lost)
        self._checks.report()
        super()._end(start)

    def _checked(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except Exception:
            self._log.guarded(self._checks.check_weights)
            raise

    def around_update(self, call: Callable[[], T]) -> T:
        return self.timing.around(partial(self._checked, call))

    def around_reading(self, call: Callable[[], Iterable[T]]) -> Iterator[T]:
        """An offline algorithm's learner waits for Ray Data inside its update."""
        is_ours = self._log.tracks.own().parts is self._parts
        tally, start = self._parts.tally("read_data"), perf_counter()
        for batch in call():
            if is_ours:
                tally.busy_s += perf_counter() - start
                tally.count += 1
            yield batch
            start = perf_counter()

    def around_step(self, call: Callable[[], T]) -> T:
        """Of a learner's thread: it waits for a batch, updates, and then copies the weights."""
        self._is_in_step = True
        try:
            return call()
        finally:
            start, self._open, self._is_in_step = self._open, None, False
            self.timing.leave(start)

    def around_batch(self, call: Callable[[], T], training_data: object) -> T:
        self._steps = self._log.guarded(algorithms.steps_in, training_data) or math.nan
        if not self._is_in_step:
            return self.around_update(call)
        self._open = self.timing.enter()
        return self.timing.telling_errors(partial(self._checked, call))


def trace_learning(
    learner: object, lane: Lane, log: EventLog, patches: Hooks, *, has_span: bool = True
) -> None:
    learning = _Learning(learner, lane, log, has_span)
    thread = patches.read(hooks.LEARNER_THREAD, learner)
    learning.time_parts(learner, patches, makes_batch=thread is None)
    if thread is not None:  # its `update` only makes a batch and queues it
        patches.attach(hooks.THREAD_UPDATE, learning.around_batch, thread)
        patches.attach(hooks.THREAD_STEP, learning.around_step, thread)
        for loader in algorithms.loader_threads(learner, patches):
            patches.attach(hooks.LOAD_BATCH, as_span(log, lane, "aggregate").around, loader)
    elif not hooks.LEARNER_THREAD.is_expected_in(learner):
        patches.attach(hooks.UPDATE, learning.around_update, learner)
    if algorithms.reads_data(learner):
        patches.attach(hooks.READ_DATA, learning.around_reading)


def trace_remote_learner(learner: object, lane: Lane, log: EventLog, patches: Hooks) -> None:
    trace_learning(learner, lane, log, patches)
    if (thread := patches.read(hooks.LEARNER_THREAD, learner)) is not None:
        batching = as_span(log, lane, "aggregate", tells_errors=True)

        def make_batch(call: Callable[[], T]) -> T:
            is_made_already = threading.current_thread() is thread
            return call() if is_made_already else batching.around(call)

        patches.attach(hooks.MAKE_BATCH, make_batch, learner)
    else:
        log.milestone_s = 0  # an update must be told before its iteration ends
