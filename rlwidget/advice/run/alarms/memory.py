"""During the run: memory or a store that fills, and a replay buffer that will not fit."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from ....common import words
from ....common.findings import CHANGES_LEARNING, make_fix
from ....common.signs import GROWING, Leak
from ....common.words import count
from ....recording.model import OBJECT_STORE, Worker
from ....recording.series import Rows, mean_over
from ....recording.store import Recording
from ...diagnosis import Diagnosis
from ..recent import RecentIterations

_LEAST_WINDOW_S, _WINDOW_S, _HORIZON_S = 6.0, 120.0, 3600.0
_MOST_EXTRAPOLATION = 150  # times the window
_LEAST_GROWTH_BYTES = 100e6
_QUEUES_FILL_S = 60.0  # those between a pipeline's runners and its learner
_SAFE_SHARE = 0.7
_DROP_REFS = make_fix("See which code holds references to its objects", python="!ray memory")
_KEEP_FEWER = make_fix(
    "Keep fewer checkpoints, if that is what fills it",
    python="tune.CheckpointConfig(num_to_keep=3)",
)

Window = tuple[float, float]
Rates = list[tuple[float, Worker]]  # in bytes per second


def _room(recording: Recording, node: str, held: float) -> tuple[float, str]:
    """The bytes that are left, where this job holds `held`; and what sets that limit."""
    memory = recording.memory.get(node)
    if memory is None:  # a recording of an earlier release
        free = recording.nodes[node].memory_free if node in recording.nodes else None
        return free or math.inf, "the machine"
    if memory.limited_by != "the machine" and memory.limit - held < memory.free:
        return max(memory.limit - held, 1.0), memory.limited_by
    return max(memory.free, 1.0), "the machine"


def _growth(rows: Rows, column: str, window: Window, least: float = _LEAST_GROWTH_BYTES) -> float:
    """Bytes per second, if it rose from each quarter of the window to the next."""
    if not len(rows) or not rows[column][-1] - rows[column][0] >= least:
        return 0.0
    edges = np.linspace(*window, 5)
    rises = np.diff([mean_over(rows, column, *pair) for pair in pairwise(edges)])
    is_steady = rises.min() > 0.3 * rises.mean() > 0 and rises[-1] > 0.6 * rises[0]
    return float(rises.mean() / (edges[1] - edges[0])) if is_steady else 0.0


def _growth_of(worker: Worker, window: Window) -> float:
    rows = worker.usage.after(window[0]).copy()
    # A process seems to grow as it touches more of the object store, which has its own limit.
    rows["memory_bytes"] -= np.nan_to_num(rows["shared_bytes"])
    return _growth(rows, "memory_bytes", window)


def _steps_per_s(recent: RecentIterations) -> float:
    return max(recent.spent("env_steps"), 1) / recent.training_s


def _grows_for_s(recent: RecentIterations, worker: Worker) -> float:
    """A buffer stops growing when it is full. Anything else may go on forever."""
    buffer = recent.trial.buffer
    if worker.role != "main" or not buffer or buffer.steps >= 0.95 * buffer.capacity:
        return math.inf
    return (buffer.capacity - buffer.steps) / _steps_per_s(recent)


def _horizon_s(window: Window) -> float:
    return min(_HORIZON_S, _MOST_EXTRAPOLATION * (window[1] - window[0]))


def _what_holds(leak: Leak | None) -> str:
    if leak is None:
        return ""
    if not leak.holder:
        return "That is native memory, or inside a library."
    lines = " or ".join(f"{place.function.name} ({place})" for place in leak.places)
    return f"{lines} keeps adding to {leak.holder}." if lines else f"It is kept in {leak.holder}."


def _leak(recent: RecentIterations, node: str, rates: Rates, window: Window) -> Diagnosis | None:
    rate, worker = max(rates, key=lambda pair: (pair[1].leak is not None, pair[0]))
    held = worker.usage.latest("memory_bytes")
    left_s = _room(recent.recording, node, held)[0] / sum(rate for rate, _ in rates)
    horizon_s = min(_horizon_s(window), _grows_for_s(recent, worker))
    if not recent.passes("memory-growth", horizon_s / left_s, 1):
        return None
    in_children = _growth(worker.usage.after(window[0]), "children_bytes", window, 0) > rate / 2
    cause = "That is in a child process." if in_children else _what_holds(worker.leak)
    whose = f"{words.worker_title(worker.name)}'s"
    growth = f"{whose} memory grows by {words.size(60 * rate)} a minute."
    headline, rest = words.first_line_of(growth, cause)
    may_be_buffer = recent.family.replays and worker.role == "main"
    unless = ", unless the replay buffer is full before" if may_be_buffer else ""
    details = (
        f"{rest} It is at {words.size(held)}. At this rate {node} runs out in "
        f"{count(math.ceil(left_s / 60), 'minute')}{unless}."
    ).lstrip()
    if others := [other.name for _, other in rates if other is not worker]:
        details += f" Also growing: {words.listing(others)}."
    code = f'run.usage.query("worker == {worker.name!r}").plot("time_s", "memory_bytes")'
    fixes = [make_fix("See when it grows", python=code)]
    if worker.leak and worker.leak.places:
        bounded = f"{worker.leak.holder.rpartition('.')[2]} = collections.deque(maxlen=1000)"
        fixes.insert(0, make_fix("Keep only the latest items", python=bounded))
    marks = {other.name: GROWING for _, other in rates[:64]}
    found = Diagnosis("memory-growth", "warning", headline, fixes, 1.0, details=details)
    return found._replace(marks=marks, subject=cause)


def _filling(recent: RecentIterations, window: Window) -> Iterator[Diagnosis]:
    for (node, store), series in recent.recording.space.items():
        used, total = series.latest("used_bytes"), series.latest("total_bytes")
        if store == OBJECT_STORE and recent.settings.get("offline"):
            continue  # Ray Data fills it as far as it may
        least = min(_LEAST_GROWTH_BYTES, total / 5)
        rate = _growth(series.after(window[0]), "used_bytes", window, least)
        left_s = max(total - used, 1) / rate if rate else math.inf
        if not recent.passes("memory-growth", _horizon_s(window) / left_s, 1):
            continue
        headline = (
            f"{words.worker_title(store)} fills by {words.size(60 * rate)} a minute on {node}, "
            f"and is full in {count(math.ceil(left_s / 60), 'minute')}."
        )
        details = f"It holds {words.size(used)} of {words.size(total)}."
        fix = _DROP_REFS if store == OBJECT_STORE else _KEEP_FEWER
        yield Diagnosis("memory-growth", "warning", headline, [fix], 1.0, details=details)


def memory_growth(recent: RecentIterations) -> Diagnosis | None:
    warm = recent.trial.iterations.earliest("end_s")
    warm += _QUEUES_FILL_S if recent.family.is_pipeline else 0
    start, end = window = max(warm, recent.end - _WINDOW_S), recent.end
    # Within an iteration memory rises and falls, so each quarter must hold a whole one.
    if end - start < max(_LEAST_WINDOW_S, 3.9 * recent.per_iteration(recent.training_s)):
        return None
    growing: dict[str, Rates] = {}
    for worker in recent.trial.workers.values():
        if worker.process and worker.process.node and (rate := _growth_of(worker, window)):
            growing.setdefault(worker.process.node, []).append((rate, worker))
    leaks = (_leak(recent, node, rates, window) for node, rates in growing.items())
    return next(filter(None, chain(leaks, _filling(recent, window))), None)


def exceeds_memory(recent: RecentIterations) -> Diagnosis | None:
    buffer, main = recent.trial.buffer, recent.trial.workers.get("main")
    if not (buffer and main and main.process and len(main.usage) and len(recent.rows)):
        return None
    node, each = main.process.node or "", buffer.bytes_per_step
    # Processes share their libraries, so the others count only for the size that is advised.
    room, limited_by = _room(recent.recording, node, main.usage.latest("memory_bytes"))
    if not recent.passes("exceeds-memory", (buffer.capacity - buffer.steps) * each / room, 1):
        return None
    beside = [w for w in recent.trial.workers.values() if w.process and w.process.node == node]
    held = float(np.nansum([worker.usage.latest("memory_bytes") for worker in beside]))
    fitting = buffer.steps + _SAFE_SHARE * _room(recent.recording, node, held)[0] / each
    fitting -= fitting % 10 ** max(0, int(math.log10(fitting)) - 1)
    left_s = room / each / _steps_per_s(recent)
    when = count(math.ceil(left_s / 60), "minute")
    when = count(round(left_s / 3600), "hour") if left_s > 2 * 3600 else when
    headline = (
        f"The replay buffer will outgrow the memory in about {when}, at "
        f"{buffer.steps + room / each:,.0f} of its {buffer.capacity:,.0f} steps."
    )
    details = (
        f"At {each:,.0f} bytes a step it needs {words.size(buffer.capacity * each)}, and "
        f"{limited_by} leaves {words.size(room)} more on {node}."
    )
    smaller = make_fix(
        f"A capacity of {fitting:,.0f} steps",
        CHANGES_LEARNING,
        python=f'config.training(replay_buffer_config={{"capacity": {fitting:.0f}}})',
    )
    return Diagnosis(
        "exceeds-memory", "warning", headline, [smaller], 1.0, ("memory-growth",), details=details
    )
