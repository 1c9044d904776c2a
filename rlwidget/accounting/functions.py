"""Samples -> nodes: the user's functions, and the connector or logger that the rest is in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.code import GARBAGE_COLLECTION, GPU_WORK, Function, Place
from ..recording.calls import CallTree
from ..recording.model import Worker
from ..recording.profiles import Stack
from ..recording.series import share_inside
from .node import Node, Split, branch, whole_of

_FRAMELESS = {GARBAGE_COLLECTION: "gc", GPU_WORK: "gpu"}
_DEEP_COPY = Function("deepcopy", "copy.py", "library")
_RAY_PUT = ("put", "ray/_private/worker.py")
_TUNES_FILES = ("ray/tune/", "ray/train/")
_COLUMNS = ("seconds", "blocked_s", "core_wait_s", "guessed_s")


class Sampled(NamedTuple):
    """The time of one stack."""

    stack: Stack
    seconds: float
    blocked_s: float
    core_wait_s: float
    guessed_s: float


def samples_of(
    worker: Worker, phase: str, start: float, end: float, weight: float = 1.0
) -> list[Sampled]:
    if phase not in worker.profile:
        return []
    rows = worker.profile[phase].after(start)
    inside = weight * share_inside(rows, start, end)
    rows, inside = rows[inside > 0], inside[inside > 0]
    keys, positions = np.unique(2 * rows["call"] + (rows["in_child"] > 0), return_inverse=True)
    sums = np.column_stack([np.bincount(positions, inside * rows[name]) for name in _COLUMNS])
    sums[:, -1] = np.nan_to_num(sums[:, -1])  # an older file marks no guesses
    stacks = (Stack(int(key) // 2, bool(key % 2)) for key in keys)
    return [Sampled(stack, *spent) for stack, spent in zip(stacks, sums.tolist(), strict=True)]


class _Step(NamedTuple):
    """One level of the way from a part down to a sample."""

    kind: str
    name: str = ""
    function: Function | None = None


@dataclass
class _Tally:
    own: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))
    lines: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    own_lines: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    below: dict[_Step, _Tally] = field(default_factory=lambda: defaultdict(_Tally))

    def own_node(self, kind: str, function: Function | None = None) -> Node:
        seconds, blocked_s, core_wait_s = self.own.tolist()
        split = Split(max(seconds - blocked_s - np.nan_to_num(core_wait_s), 0.0), *self.own[1:])
        return Node(kind, seconds, split=split, place=_place(function, self.own_lines))

    def node(self, step: _Step, guessed_s: float) -> Node:
        own = self.own_node("itself" if step.function else "rest", step.function)
        below = [tally.node(inner, guessed_s) for inner, tally in self.below.items()]
        node = whole_of(step.kind, [*below, own], step.name)
        node.children = node.children if below else []
        node.place = _place(step.function, self.lines)
        node.guessed_s = guessed_s if step.function else 0.0
        return node


def _place(function: Function | None, lines: dict[int, float]) -> Place | None:
    return Place(function, Counter(lines).most_common(1)[0][0]) if function and lines else None


def _logger_in(functions: Sequence[Function]) -> str:
    """The class of one of Tune's own loggers, or an empty text."""
    names = (one.name.partition(".")[0] for one in functions if one.file.startswith("ray/"))
    return next((n for n in names if n.endswith("LoggerCallback") and n != "LoggerCallback"), "")


def waits_for_tune(calls: CallTree, stack: Stack) -> bool:
    """As a trial that is a function does in `tune.report`."""
    return any(one.file.startswith(_TUNES_FILES) for one in calls.functions(stack.call))


def _moves_weights(functions: Sequence[Function], phase: str) -> bool:
    """A pipeline's runners fetch them inside `sample`. Its learner copies them, and stores them."""
    if any(one.owner == "rllib" and one.method in ("get_state", "set_state") for one in functions):
        return True
    return phase == "learn" and (functions[0].name, functions[0].file) == _RAY_PUT


def _way_down(calls: CallTree, stack: Stack, phase: str) -> list[tuple[_Step, int]]:
    places = calls.answerable(stack.call)
    if phase == "outside":  # there the user's code answers for RLlib too
        places = [one for one in calls.places(stack.call) if one.function.owner == "user"]
    # By function, so that one which calls itself stands once.
    lines = {place.function: place.line for place in places}
    way = [(_Step("function", _name_of(one), one), line) for one, line in lines.items()]
    if not way and phase == "tune":
        logger = _logger_in(calls.functions(stack.call))
        way = [(_Step("loggers"), 0), (_Step("class", logger), 0)] if logger else []
    elif not way and (connector := calls.part(*stack)[1]):
        way = [(_Step("class", connector), 0)]
    if phase in ("sample", "learn") and _moves_weights(calls.functions(stack.call), phase):
        way.insert(0, (_Step("sync"), 0))
    if phase == "replay" and not way and _DEEP_COPY in calls.functions(stack.call):
        way = [(_Step("episode_copy"), 0)]  # with their infos, which may be large
    if kind := _FRAMELESS.get(calls.place(stack.call).function):
        way.append((_Step(kind), 0))
    return way


def _name_of(function: Function) -> str:
    return "your top-level code" if function.name == "<module>" else function.name


def sampled_nodes(calls: CallTree, samples: Iterable[Sampled], phase: str) -> list[Node]:
    """Of the time that is sure. What a rough profile only guesses is not accounted for."""
    top, guessed_s = _Tally(), 0.0
    for sample in samples:
        guessed_s += sample.guessed_s
        if (sure_s := sample.seconds - sample.guessed_s) <= 0:
            continue
        tally, line = top, 0
        for step, line in _way_down(calls, sample.stack, phase):
            tally = tally.below[step]
            tally.lines[line] += sure_s
        tally.own_lines[line] += sure_s
        tally.own += np.array(sample[1:4]) * (sure_s / sample.seconds)
    nodes = [tally.node(step, guessed_s) for step, tally in top.below.items()]
    return [*nodes, top.own_node("rest")]


def timed_part(
    calls: CallTree, kind: str, seconds: float, samples: list[Sampled], phase: str
) -> Node:
    """The clock tells how long it took, and the samples share that out."""
    sampled_s = sum(sample.seconds for sample in samples)
    nodes = sampled_nodes(calls, samples, phase)
    factor = seconds / sampled_s if sampled_s else 0.0
    has_own = any(node.kind == "function" for node in nodes)
    scaled = (node.times(factor) for node in nodes)
    return branch(kind, seconds, scaled, rest="unknown" if has_own else "rest")
