"""The work of several workers, as far as it holds the main process up."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..common.code import GPU_WORK
from ..common.words import LEARNING_PARTS, SAMPLING_PARTS
from ..recording.calls import CallTree
from ..recording.model import Worker
from ..recording.series import busy_until
from .functions import Sampled, sampled_nodes, samples_of, timed_part
from .node import Node, branch, seconds_of
from .readings import with_split_by_readings

Times = NDArray[np.float64]
_PARTS_OF_PHASE = {"sample": SAMPLING_PARTS, "learn": LEARNING_PARTS}
_MOST_WORKERS = 32  # whose parts and samples are read


@dataclass
class Rounds:
    """Stretches of time. In each, the main process waits for all of a role's workers."""

    starts: Times
    ends: Times

    def busy(self, worker: Worker, phase: str) -> Times:
        opened = worker.open_spans.get(phase, math.inf)
        seconds = np.maximum(0, self.ends - np.maximum(self.starts, opened))
        if phase in worker.spans and len(self.starts):
            spans = worker.spans[phase].after(self.starts[0])
            seconds += busy_until(spans, self.ends) - busy_until(spans, self.starts)
        return np.asarray(seconds)


def rounds_of(main: Worker, phase: str, start: float, end: float) -> Rounds:
    """One for each of the main process's spans. They leave no gap, since clocks may differ."""
    edges = np.array([start, end])
    if phase in main.spans:
        spans = main.spans[phase].after(start)
        middles = (spans["end_s"][:-1] + spans["start_s"][1:]) / 2
        edges = np.unique(np.clip(np.r_[edges, middles], start, end))
    return Rounds(edges[:-1], edges[1:])


@dataclass
class CriticalPath:
    """Follows the slowest worker of each round or, where none waits for another, their mean."""

    calls: CallTree
    workers: list[Worker]
    phase: str
    rounds: Rounds
    follows_slowest: bool = True

    @cached_property
    def busy(self) -> Times:
        """Seconds, by worker and round."""
        return np.array([self.rounds.busy(worker, self.phase) for worker in self.workers])

    @cached_property
    def _weights(self) -> Times:
        if not self.follows_slowest:  # a worker that is gone delivers nothing
            is_working = self.busy > 0
            return np.asarray(is_working / np.maximum(is_working.sum(axis=0), 1))
        return np.asarray(np.arange(len(self.busy))[:, None] == self.busy.argmax(axis=0), float)

    @cached_property
    def by_worker(self) -> Times:
        return np.asarray((self.busy * self._weights).sum(axis=1))

    @property
    def seconds(self) -> float:
        return float(self.by_worker.sum())

    @cached_property
    def _read(self) -> list[int]:
        return [int(at) for at in np.argsort(-self.by_worker, kind="stable")[:_MOST_WORKERS]]

    @property
    def _stretch(self) -> tuple[float, float]:
        return float(self.rounds.starts[0]), float(self.rounds.ends[-1])

    def late_start_s(self, main: Worker) -> float:
        """How long after the main process had asked the slowest worker began, over all rounds."""
        if self.phase not in main.spans:
            return 0.0
        asked = main.spans[self.phase].after(self._stretch[0])
        asked = asked[(asked["count"] == 1) & (asked["end_s"] <= self._stretch[1])]
        round_of = np.searchsorted(self.rounds.ends, asked["end_s"])
        late_s = 0.0
        for at in self._read:
            spans = self.workers[at].spans.get(self.phase)
            if spans is None or not len(own := spans.after(self._stretch[0])):
                continue
            first = own[np.searchsorted(own["end_s"], asked["start_s"]).clip(max=len(own) - 1)]
            is_its_own = (first["count"] == 1) & (first["start_s"] < asked["end_s"])
            delays = np.maximum(first["start_s"] - asked["start_s"], 0)
            late_s += float((delays * is_its_own) @ self._weights[at, round_of])
        return late_s

    def _samples_by_part(self) -> dict[str, list[Sampled]]:
        by_part: dict[str, list[Sampled]] = defaultdict(list)
        for at in self._read:
            if own_s := self.busy[at].sum():
                weight = float(self.by_worker[at] / own_s)
                for sample in samples_of(self.workers[at], self.phase, *self._stretch, weight):
                    by_part[self.calls.part(*sample.stack)[0]].append(sample)
        return by_part

    def _timed_parts(self) -> dict[str, tuple[float, float]]:
        """Each part's seconds on the path, and the most that would be saved without it."""
        busy, weights = self.busy[self._read], self._weights[self._read]
        workers, found = [self.workers[at] for at in self._read], {}
        for part in _PARTS_OF_PHASE.get(self.phase, ()):
            if any(part in worker.spans for worker in workers):
                spent = np.array([self.rounds.busy(worker, part) for worker in workers])
                saved_s = float((busy.max(axis=0) - (busy - spent).max(axis=0)).sum())
                is_limited = self.follows_slowest and 1 < len(self.workers) <= _MOST_WORKERS
                found[part] = float((spent * weights).sum()), saved_s if is_limited else math.inf
        return found

    def _on_gpu(self, part: str, seconds: float, samples: list[Sampled]) -> Node:
        """The card's time for a part is not the host's, so a function gets only its own samples."""
        nodes = sampled_nodes(self.calls, samples, self.phase)
        return branch(part, seconds, [one for one in nodes if one.kind == "function"], rest="rest")

    def _parts(self, read_s: float) -> list[Node]:
        by_part, timed = self._samples_by_part(), self._timed_parts()
        every = [sample for samples in by_part.values() for sample in samples]
        timed_s = sum(seconds for seconds, _ in timed.values())
        if any(self.calls.place(one.stack.call).function == GPU_WORK for one in every):
            return [self._on_gpu(part, took, by_part[part]) for part, (took, _) in timed.items()]
        # Parts are told when their span ends. Until then, and in evaluation, samples tell them.
        is_open = any(
            self.workers[at].open_spans.get(self.phase, math.inf) <= self._stretch[0]
            for at in self._read
        )
        if not timed_s or is_open:
            timed = _by_samples(by_part, read_s)
        else:
            timed |= _of_async_envs(by_part, timed)
        nodes = []
        for part, (seconds, slack_s) in timed.items():
            node = timed_part(self.calls, part, seconds, by_part.pop(part, []), self.phase)
            nodes.append(replace(node, slack_s=slack_s))
        rest = [sample for samples in by_part.values() for sample in samples]
        rest_s = max(0.0, read_s - seconds_of(nodes))
        between_parts = timed_part(self.calls, "rest", rest_s, rest, self.phase)
        return [*nodes, *(between_parts.children or [between_parts])]

    def nodes(self) -> list[Node]:
        """They add up to `seconds`."""
        if not (read_s := float(self.by_worker[self._read].sum())):
            return []
        whole = branch(self.phase, read_s, self._parts(read_s), rest="rest")
        nodes = whole.children or [Node("rest", read_s, split=whole.split)]
        return [node.times(self.seconds / read_s) for node in nodes]

    def with_split(self, phase: Node) -> Node:
        return with_split_by_readings(phase, self.workers[self._read[0]], *self._stretch)


def _by_samples(
    by_part: dict[str, list[Sampled]], whole_s: float
) -> dict[str, tuple[float, float]]:
    def seconds(samples: list[Sampled], in_child: bool) -> float:
        return sum(one.seconds for one in samples if one.stack.in_child == in_child)

    own_s, children_s = (sum(seconds(s, kind) for s in by_part.values()) for kind in (False, True))
    # Async envs run side by side: together they take the time that their runner waits.
    of_own = min(1.0, whole_s / own_s) if children_s and own_s else whole_s / (own_s or math.inf)
    of_children = max(0.0, whole_s - own_s) / (children_s or math.inf)
    return {
        part: (of_own * seconds(samples, False) + of_children * seconds(samples, True), math.inf)
        for part, samples in by_part.items()
        if part
    }


def _of_async_envs(
    by_part: dict[str, list[Sampled]], timed: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """Their runner cannot tell their resets from their steps. Their own samples can."""
    parts = ("env_step", "env_reset")
    sampled = {p: sum(one.seconds for one in by_part[p] if one.stack.in_child) for p in parts}
    if not (sampled_s := sum(sampled.values())):
        return {}
    env_s = sum(timed[part][0] for part in parts if part in timed)
    return {part: (env_s * sampled[part] / sampled_s, math.inf) for part in parts}
