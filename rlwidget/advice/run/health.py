"""During the run: workers whose memory grows, and workers that die."""

import math
from itertools import pairwise

import numpy as np

from ...common import words
from ...common.findings import Fix
from ...common.states import DIED_STATES
from ...common.words import count, listing, seconds
from ...recording.model import Worker
from ...recording.series import mean_over
from ..diagnosis import Diagnosis
from .recent import RecentIterations

_LEAST_GROWTH_WINDOW_S, _GROWTH_WINDOW_S, _GROWTH_HORIZON_S = 6.0, 120.0, 3600.0
_LEAST_GROWTH_BYTES = 100e6


def _growth(worker: Worker, start: float, end: float) -> float:
    """Bytes per second, if memory rose from each quarter of the window to the next."""
    rows = worker.usage.after(start)
    if not len(rows) or rows["memory_bytes"][-1] - rows["memory_bytes"][0] < _LEAST_GROWTH_BYTES:
        return 0.0
    edges = np.linspace(start, end, 5)
    rises = np.diff([mean_over(rows, "memory_bytes", *pair) for pair in pairwise(edges)])
    return (
        float(rises.mean() / (edges[1] - edges[0])) if rises.min() > 0.3 * rises.mean() > 0 else 0.0
    )


def memory_growth(recent: RecentIterations) -> Diagnosis | None:
    warm = recent.trial.iterations.earliest("end_s")
    start, end = max(warm, recent.end - _GROWTH_WINDOW_S), recent.end
    if end - start < _LEAST_GROWTH_WINDOW_S:
        return None
    growing: dict[str, list[tuple[float, Worker]]] = {}
    for worker in recent.trial.workers.values():
        if worker.process and worker.process.node and (rate := _growth(worker, start, end)):
            growing.setdefault(worker.process.node, []).append((rate, worker))
    for node, rates in growing.items():
        free = recent.recording.nodes[node].memory_free if node in recent.recording.nodes else None
        left = free / sum(rate for rate, _ in rates) if free else math.inf
        if recent.passes("memory-growth", _GROWTH_HORIZON_S / left, 1):
            rate, worker = max(rates, key=lambda pair: pair[0])
            is_buffer = recent.family.replays and worker.role == "main"
            message = (
                f"The memory of {worker.name} grows by {words.size(60 * rate)} a minute and is at "
                f"{words.size(worker.usage.latest('memory_bytes'))}. At this rate {node} runs out "
                f"in {count(math.ceil(left / 60), 'minute')}"
                + (", unless the replay buffer is full before." if is_buffer else ".")
            )
            code = f'run.usage.query("worker == {worker.name!r}").plot("time_s", "memory_bytes")'
            summary = "See when it grows; look for a list or cache in the env or a callback"
            return Diagnosis("memory-growth", "warning", message, [Fix(summary, None, code)])
    return None


def worker_restarted(recent: RecentIterations) -> Diagnosis | None:
    deaths = sorted(
        (change, worker.name)
        for worker in recent.trial.workers.values()
        for change in worker.changes
        if change.state in DIED_STATES
    )
    if not deaths:
        return None
    last, name = deaths[-1]
    fate = "and Ray restarts it" if last.state == "restarting" else "for good"
    message = f"{name.capitalize()} died at {seconds(last.time)}, {fate}."
    if len(deaths) > 1:
        message += (
            f" That is {len(deaths)} deaths, of {listing(dict.fromkeys(n for _, n in deaths))}."
        )
    return Diagnosis("worker-restarted", "warning", f"{message} Ray says: {last.reason}")
