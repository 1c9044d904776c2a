"""One run's breakdown less another's, for the same number of env steps."""

import math
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..common.code import Function
from ..common.words import PARTS
from ..recording.store import Recording
from .causes import LEAST_SHARE, Cause, deepest, every_cause
from .node import Node, branch, with_children
from .stretches import LEAST_RATIO, Stretch, after_warm_up, grown_cause, working_tree

STEPS = 1000
# Two runs of one config differ by this much, however steady each of them is.
_LEAST_DIFFERENCE = 0.1
_STANDARD_ERRORS = 3
_FUNCTION_RATIO = 2  # a function's samples alone do not differ by this much
_FROM_SAMPLES = ("function", "itself", "class", "gc", "gpu", "loggers", "episode_copy")
_LEAST_SHOWN = 0.02  # of the slower run's time
_ONLY_CALLS = 0.9  # a function whose change lies this much in one other adds no more than a row


class Account(NamedTuple):
    """A run's time for `STEPS` env steps, after its warm-up."""

    tree: Node
    error: float  # the relative standard error, by its iterations; NaN if it has only one
    sampler: str  # which one made its profile; empty if it has none
    has_parts: bool
    knows_idle: bool  # or a pause between two cells counts as time between iterations


def _sampler(recording: Recording) -> str:
    workers = (one for trial in recording.trials.values() for one in trial.workers.values())
    profile = next((rows for worker in workers for rows in worker.profile.values()), None)
    if profile is None:
        return ""
    return "earlier" if math.isnan(profile.latest("guessed_s")) else "present"


def account_of(recording: Recording) -> Account | None:
    """Of all its trials together. None if no iteration has counted env steps."""
    trials = [one for one in recording.trials.values() if one.iterations]
    warm = ((trial, one) for trial in trials if (one := after_warm_up(trial)))
    stretches = [(trial, one) for trial, one in warm if np.nansum(one.rows["env_steps"])] or [
        (one, Stretch(one.iterations.earliest("start_s"), one.iterations.rows())) for one in trials
    ]
    steps = sum(float(np.nansum(stretch.rows["env_steps"])) for _, stretch in stretches)
    if not steps > 0:
        return None
    trees = [working_tree(recording, trial, one.start, one.end) for trial, one in stretches]
    tree = with_children(Node("wall", 0.0), [child for one in trees for child in one.children])
    rows = np.concatenate([stretch.rows for _, stretch in stretches])
    # What each iteration took beyond the mean pace, for the steps that it made.
    beyond = rows["total_s"] - np.nan_to_num(rows["env_steps"]) * rows["total_s"].sum() / steps
    error_s = float(beyond.std(ddof=1)) * math.sqrt(len(rows)) if len(rows) > 1 else math.nan
    workers = (worker for trial in trials for worker in trial.workers.values())
    return Account(
        tree.times(STEPS / steps),
        error_s / (tree.seconds or math.nan),
        _sampler(recording),
        any(PARTS.keys() & worker.spans.keys() for worker in workers),
        recording.samples_between_iterations,
    )


def _coarse(node: Node, unknown: Collection[str]) -> Node:
    kept = [_coarse(child, unknown) for child in node.children if child.kind not in unknown]
    if not kept:
        return replace(node, children=[])
    return replace(node, children=branch(node.kind, node.seconds, kept, rest="rest").children)


def _as_far_as_both_know(own: Account, other: Account) -> Node:
    """What only one of them has measured would seem to have come from nowhere."""
    unknown = list(_FROM_SAMPLES) if own.sampler != other.sampler else []
    unknown += PARTS if own.has_parts != other.has_parts else ()
    tree = own.tree
    if own.knows_idle != other.knows_idle:
        tree = with_children(tree, [one for one in tree.children if one.kind != "between"])
    return _coarse(tree, unknown) if unknown else tree


def _functions(tree: Node) -> set[Function]:
    return {path[-1].place.function for path in tree.paths() if path[-1].place}


def _moved(node: Node, new_homes: dict[str, Function], staying: set[Function]) -> Node:
    """A function is the same one after its cell has run again, or its file has been renamed."""
    place = node.place
    if place and place.function not in staying:
        place = replace(place, function=new_homes.get(place.function.name, place.function))
    children = [_moved(child, new_homes, staying) for child in node.children]
    return replace(node, place=place, children=children)


@dataclass
class Change:
    node: Node  # in the slower run, if that has it
    before_s: float
    after_s: float
    children: list["Change"]  # the largest first

    @property
    def size_s(self) -> float:
        return abs(self.after_s - self.before_s)

    def paths(self, above: tuple["Change", ...] = ()) -> Iterator[tuple["Change", ...]]:
        """To every change below it, each parent before its children."""
        for child in self.children:
            yield (path := (*above, child))
            yield from child.paths(path)

    @property
    def only_calls(self) -> bool:
        inner = self.children[0] if self.children else None
        if not (inner and self.node.kind == inner.node.kind == "function"):
            return False
        return inner.size_s >= _ONLY_CALLS * self.size_s


def _children(node: Node | None, other: Node | None) -> dict[Hashable, Node]:
    if node and not node.children and other and other.children:  # all of its time is its own
        own = replace(node, kind="itself" if node.place else "rest", name="")
        return {own.key: own}
    return {child.key: child for child in node.children} if node else {}


def _subtracted(before: Node | None, after: Node | None, is_slower: bool) -> Change:
    earlier, later = _children(before, after), _children(after, before)
    below = (_subtracted(earlier.get(key), later.get(key), is_slower) for key in earlier | later)
    node = (after or before) if is_slower else (before or after)
    assert node
    seconds = (one.seconds if one else 0.0 for one in (before, after))
    return Change(node, next(seconds), next(seconds), sorted(below, key=lambda one: -one.size_s))


class Explanation(NamedTuple):
    cause: Cause  # in the run in which it takes longer
    before_s: float
    after_s: float


def _grown_functions(less: Node, more: Node, earlier: dict[Hashable, Cause]) -> list[Cause]:
    """In seconds and against the rest of their run. A machine's speed changes only one of those."""

    def has_grown(cause: Cause) -> bool:
        was_s, now_s = earlier.get(cause.node.key, Cause([])).seconds, cause.seconds
        return (
            cause.node.kind == "function"
            and now_s > max(LEAST_SHARE * more.seconds, _FUNCTION_RATIO * was_s)
            and now_s * (less.seconds - was_s) > _FUNCTION_RATIO * was_s * (more.seconds - now_s)
        )

    return deepest(more, has_grown)


class Difference:
    def __init__(self, before: Account, after: Account) -> None:
        trees = _as_far_as_both_know(before, after), _as_far_as_both_know(after, before)
        is_slower = trees[1].seconds > trees[0].seconds
        quick, self._slow = trees if is_slower else trees[::-1]
        staying = _functions(self._slow)
        new_homes = {function.name: function for function in staying - _functions(quick)}
        self._quick = _moved(quick, new_homes, staying)
        self._in_order = (self._quick, self._slow) if is_slower else (self._slow, self._quick)
        self.root = _subtracted(*self._in_order, is_slower)
        self.error = math.hypot(before.error, after.error)

    @property
    def speedup(self) -> float:
        return self.root.before_s / self.root.after_s

    @property
    def is_noise(self) -> bool:
        """By ratios: in seconds, a slow and uneven run's noise would cover any quicker run."""
        noise = np.fmax(_STANDARD_ERRORS * self.error, math.log1p(_LEAST_DIFFERENCE))
        return bool(self._slow.seconds <= np.exp(noise) * self._quick.seconds)

    @cached_property
    def explanation(self) -> Explanation | None:
        """None for noise, and where no one node has most of the difference."""
        if self.is_noise or not (found := grown_cause(self._quick, self._slow, LEAST_RATIO)):
            return None
        return self._with_times(found[0])

    @cached_property
    def changed_function(self) -> Explanation | None:
        """The user's that has changed most, even if the machine's speed hides that in the total."""
        (before, after), (earlier, later) = self._in_order, self._causes
        grown = _grown_functions(before, after, earlier) + _grown_functions(after, before, later)
        changed = map(self._with_times, grown)
        return max(changed, key=lambda one: abs(one.after_s - one.before_s), default=None)

    @cached_property
    def _causes(self) -> list[dict[Hashable, Cause]]:
        return [every_cause(tree) for tree in self._in_order]

    def _with_times(self, cause: Cause) -> Explanation:
        before, after = (causes.get(cause.node.key, Cause([])) for causes in self._causes)
        return Explanation(cause, before.seconds, after.seconds)

    def outline(self, most: int) -> list[tuple[int, Change]]:
        """The largest changes, each with its depth and below its parents."""
        every = [path for path in self.root.paths() if not path[-1].only_calls]
        large = (path for path in every if path[-1].size_s >= _LEAST_SHOWN * self._slow.seconds)
        shown = {id(top) for top in self.root.children if top.node.kind == "iterations"}
        for path in sorted(large, key=lambda path: -path[-1].size_s):
            with_it = shown | {id(one) for one in path if not one.only_calls}
            shown = with_it if len(with_it) <= most else shown
        kept = (path for path in every if id(path[-1]) in shown)
        return [(sum(id(one) in shown for one in path[:-1]), path[-1]) for path in kept]
