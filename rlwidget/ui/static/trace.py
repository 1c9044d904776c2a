"""A recording as Chrome's trace events, in their JSON object format. Times are in microseconds."""

import json
import math
from collections.abc import Iterator
from itertools import count

from ...common.words import PARTS, PHASES, SPAN_NAMES
from ...recording.model import Trial, Worker
from ...recording.series import Rows
from ...recording.store import Recording

TraceEvent = dict[str, object]


def _microseconds(seconds: float) -> int:
    return max(0, round(1e6 * seconds))


def _known(**values: float) -> dict[str, float]:
    """JSON has neither NaN nor infinity."""
    return {name: round(float(value), 6) for name, value in values.items() if math.isfinite(value)}


def _named(what: str, pid: int, tid: int, name: str, position: int) -> Iterator[TraceEvent]:
    about = {"ph": "M", "pid": pid, "tid": tid}
    yield {**about, "name": f"{what}_name", "args": {"name": name}}
    yield {**about, "name": f"{what}_sort_index", "args": {"sort_index": position}}


def _slices(
    rows: Rows, name: str, pid: int, tid: int, columns: tuple[str, ...]
) -> Iterator[TraceEvent]:
    """Slices on one thread must not overlap, as merged rows and two nodes' clocks can."""
    free_at = 0
    for row in rows:
        start = max(free_at, _microseconds(row["start_s"]))
        free_at = max(start, _microseconds(row["end_s"]))
        arguments = _known(**{column: row[column] for column in columns})
        where = {"pid": pid, "tid": tid, "ts": start, "dur": free_at - start}
        yield {"ph": "X", "name": name, "cat": "rllib", **where, "args": arguments}


def _counters(rows: Rows, pid: int, columns: tuple[str, ...]) -> Iterator[TraceEvent]:
    for row in rows:
        for name, value in _known(**{column: row[column] for column in columns}).items():
            time = _microseconds(row["start_s"])
            yield {"ph": "C", "name": name, "pid": pid, "ts": time, "args": {"value": value}}


def _worker_events(
    trial: Trial, worker: Worker, pid: int, tids: Iterator[int]
) -> Iterator[TraceEvent]:
    yield from _named("process", pid, 0, f"{trial.name}: {worker.name}", pid)
    if worker.role == "main" and len(trial.iterations):
        tid, phases = next(tids), [f"{phase}_s" for phase in PHASES]
        yield from _named("thread", pid, tid, "iterations", tid)
        columns = ("iteration", "env_steps", "episode_return", *phases)
        yield from _slices(trial.iterations.rows(), "iteration", pid, tid, columns)
    # A thread for each phase: one worker's phases may overlap without nesting.
    for phase, spans in worker.spans.items():
        if phase not in PARTS:
            tid = next(tids)
            yield from _named("thread", pid, tid, SPAN_NAMES.get(phase, phase), tid)
            yield from _slices(spans.rows(), phase, pid, tid, ("busy_s", "count"))
    # A part is a sum over a span, and has no start of its own. So it is a share, over time.
    for part in filter(worker.spans.__contains__, PARTS):
        for row in worker.spans[part].rows():
            share = _known(value=row["busy_s"] / max(row["end_s"] - row["start_s"], 1e-9))
            for time, args in ((row["start_s"], share), (row["end_s"], {"value": 0})):
                where = {"pid": pid, "ts": _microseconds(time)}
                yield {"ph": "C", "name": f"share of {part}", **where, "args": args}
    yield from _counters(worker.usage.rows(), pid, ("cpu_cores", "memory_bytes", "gpu_util"))


def trace_json(recording: Recording) -> str:
    events: list[TraceEvent] = []
    ids = count(1)  # a viewer takes a thread with its process's id for the main one
    for trial in recording.trials.values():
        for workers in trial.by_role().values():
            for worker in workers:
                events += _worker_events(trial, worker, next(ids), ids)
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, allow_nan=False)
