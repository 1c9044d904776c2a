"""Exact spans of one runner, learner or aggregator."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any

from ...adapter import algorithms
from ...adapter.patching import Patches, StandIn
from .log import EventLog, Lane

_ABSENT = object()


class TimedBlock(StandIn):
    """One of RLlib's timers, which also tells us when its block begins and ends."""

    def __init__(self, timer: Any, begin: Callable[[], Any], end: Callable[[Any], Any]) -> None:
        self._target, self._begin, self._end = timer, begin, end

    def __enter__(self) -> Any:
        entered = self._target.__enter__()
        self._token = self._begin()
        return entered

    def __exit__(self, *exception: Any) -> Any:
        self._end(self._token)
        return self._target.__exit__(*exception)


class _TimedPipeline(StandIn):
    def __init__(self, pipeline: Any, timed: Callable[..., Any]) -> None:
        self._target, self._timed = pipeline, timed

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._timed(*args, **kwargs)


def _counting(call: Callable[..., Any], tally: list[float]) -> Callable[..., Any]:
    def counted(*args: Any, **kwargs: Any) -> Any:
        start = perf_counter()
        result = call(*args, **kwargs)
        tally[0] += perf_counter() - start
        tally[1] += 1
        return result

    return counted


def _time_parts(runner: Any, parts: dict[str, list[float]]) -> list[tuple[Any, str, Any, Any]]:
    """Time the env, the model and the connectors. Returns what `_restore` must put back."""
    swapped = []
    for holder_name, name, part in algorithms.SAMPLING_PARTS:
        holder = getattr(runner, holder_name, None) if holder_name else runner
        if (original := getattr(holder, name, None)) is not None:
            timed = _counting(original, parts.setdefault(part, [0.0, 0]))
            if part == "connectors":
                timed = _TimedPipeline(original, timed)
            attributes = vars(holder)
            swapped.append((attributes, name, timed, attributes.get(name, _ABSENT)))
            attributes[name] = timed
    return swapped


def _restore(swapped: list[tuple[Any, str, Any, Any]]) -> None:
    for attributes, name, timed, before in swapped:
        if attributes.get(name) is timed:
            if before is _ABSENT:
                del attributes[name]
            else:
                attributes[name] = before


def trace_sampling(
    runner: Any, phase: str | None, lane: Lane, log: EventLog, patches: Patches
) -> None:
    """With no `phase`, only the parts are recorded: the main process has its own span."""

    def sample(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # The timing is in place only during the call, so no checkpoint can catch it.
        parts: dict[str, list[float]] = {}
        swapped = log.guarded(_time_parts, runner, parts, lost="The parts of sampling are unknown")
        start = log.begin(lane, phase) if phase else perf_counter()
        try:
            return original(*args, **kwargs)
        finally:
            _restore(swapped or [])
            log.end(lane, phase or "", start, parts if phase != "evaluate" else None)

    patches.wrap(runner, "sample", sample)


def timed_block(timer: Any, phase: str, lane: Lane, log: EventLog) -> TimedBlock:
    return TimedBlock(timer, lambda: log.begin(lane, phase), lambda at: log.end(lane, phase, at))


def trace_work(worker: Any, role: str, lane: Lane, log: EventLog, patches: Patches) -> None:
    method, phase = algorithms.WORK_OF_ROLE[role]

    def work(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        start = log.begin(lane, phase)
        try:
            return original(*args, **kwargs)
        finally:
            log.end(lane, phase, start)

    def log_time(original: Callable[..., Any], key: Any, *args: Any, **kwargs: Any) -> Any:
        timer = original(key, *args, **kwargs)
        is_update = key[-1] == algorithms.LEARNER_THREAD_TIMER
        return timed_block(timer, phase, lane, log) if is_update else timer

    if method == "sample":
        trace_sampling(worker, phase, lane, log, patches)
    elif algorithms.learns_in_a_thread(worker):
        patches.wrap(worker.metrics, "log_time", log_time)  # its `update` only queues a batch
    else:
        patches.wrap(worker, method, work)
