"""Computing, blocked or waiting for a core, from a process's load, where no profile tells it."""

import math
from dataclasses import replace

import numpy as np

from ..recording.model import Worker
from ..recording.series import busy_until
from .node import Node, Split, known_sum, seconds_of

_AROUND_THE_WORK = ("sync", "transfer")


def _shares(worker: Worker, phase: str, start: float, end: float) -> Split:
    readings = worker.usage.after(start)
    readings = readings[(readings["start_s"] < end) & ~np.isnan(readings["cpu_cores"])]
    if phase not in worker.spans or not len(readings):
        return Split()
    spans = worker.spans[phase].after(start)
    busy_s = busy_until(spans, readings["end_s"]) - busy_until(spans, readings["start_s"])
    inside = busy_s / np.maximum(readings["end_s"] - readings["start_s"], 1e-9)
    weights = busy_s * inside  # a reading that lies wholly in the phase tells the most
    # Outside the phase, the main process does other work, and a worker rests.
    if not (whole := float(weights.sum() if worker.role == "main" else weights @ inside)):
        return Split()
    used, waited = (
        float(readings[one] @ weights) / whole for one in ("cpu_cores", "cpu_wait_cores")
    )
    active = used + (0 if math.isnan(waited) else waited)
    return Split(used, max(0.0, 1 - active), waited).times(1 / max(active, 1))


def _with_sure_part(node: Node, phase: Split, phase_s: float) -> Node:
    """A part of the phase that is all of its rest, and more, must lie in this node too."""
    sure = (part - (phase_s - node.seconds) for part in phase)
    split = Split(*(part if part > node.seconds / 2 else math.nan for part in sure))
    children = [_with_sure_part(child, phase, phase_s) for child in node.children]
    return replace(node, split=split, children=children)


def with_split_by_readings(node: Node, worker: Worker, start: float, end: float) -> Node:
    """`node` is a phase, in which `worker` did most of the work.

    A long part can lack samples too: one that gives its core away uses next to no CPU time.
    """

    def is_untold(part: Node) -> bool:
        return math.isnan(part.split.blocked) and part.kind not in _AROUND_THE_WORK

    if not (untold_s := seconds_of(filter(is_untold, node.children or [node]))):
        return node
    work_s = node.seconds - seconds_of(c for c in node.children if c.kind in _AROUND_THE_WORK)
    split = known_sum([node.split, _shares(worker, node.kind, start, end).times(untold_s)])
    children = [_with_sure_part(c, split, work_s) if is_untold(c) else c for c in node.children]
    return replace(node, split=split, children=children)
