"""A node of a breakdown. Its children add up to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..common.code import Place
from ..common.words import PARTS, SPAN_NAMES

NAMES = {
    **SPAN_NAMES,
    **PARTS,
    "wall": "wall time",
    "pending": "waiting for resources",
    "startup": "start-up",
    "checkpoint": "checkpoints",
    "between": "between iterations",
    "idle": "idle",
    "iterations": "iterations",
    "sync": "sending weights",
    "copy": "copying weights",
    "transfer": "sending episodes",
    "episode_copy": "copying episodes",
    "tune": "waiting for Tune",
    "loggers": "Tune's loggers",
    "other": "the main process's other work",
    "learner_connectors": "the learner's connectors",
    "gc": "garbage collection",
    "gpu": "the GPU's work",
    "itself": "its own lines",
    "rest": "RLlib and libraries",
    "unknown": "not accounted for",
}
_NOT_AT_WORK = ("pending", "idle")


class Split(NamedTuple):
    """Seconds, or shares of them. NaN is unknown."""

    computing: float = math.nan
    blocked: float = math.nan
    core_wait: float = math.nan

    @property
    def mostly(self) -> str:
        """The name of its largest part. Empty if none is known."""
        known = {name: part for name, part in self._asdict().items() if part > 0}
        return max(known, key=known.__getitem__, default="")

    def times(self, factor: float) -> Split:
        return Split(*(factor * part for part in self))


def known_sum(splits: Iterable[Split]) -> Split:
    columns = ([part for part in column if not math.isnan(part)] for column in zip(*splits))  # noqa: B905
    return Split(*(sum(known) if known else math.nan for known in columns))


@dataclass
class Node:
    # A key of NAMES; or "function" for the user's, and "class" for RLlib's or Tune's.
    kind: str
    seconds: float
    children: list[Node] = field(default_factory=list)
    split: Split = field(default_factory=Split)  # of a parent, what is known of its children
    name: str = ""
    place: Place | None = None  # the line that has most of its time
    slack_s: float = math.inf  # once this much of it is saved, another path sets the pace
    guessed_s: float = 0.0  # beside it, that a rough profile could not place and may be its own

    def __post_init__(self) -> None:
        self.name = self.name or NAMES[self.kind]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.place})" if self.place else self.name

    @property
    def key(self) -> Hashable:
        """The same for one function or one kind of work, wherever it stands in the tree."""
        if self.place:
            return self.kind, self.place.function
        return (self.kind, self.name) if self.kind == "class" else self.kind

    def times(self, factor: float) -> Node:
        return replace(
            self,
            seconds=factor * self.seconds,
            children=[child.times(factor) for child in self.children],
            split=self.split.times(factor),
            guessed_s=factor * self.guessed_s,
        )

    def outermost(
        self, is_wanted: Callable[[Node], bool], above: tuple[Node, ...] = ()
    ) -> Iterator[tuple[Node, ...]]:
        """The way down to each wanted node below this one that lies in no other."""
        for child in self.children:
            if is_wanted(child):
                yield (*above, child)
            else:
                yield from child.outermost(is_wanted, (*above, child))

    def paths(self, above: tuple[Node, ...] = ()) -> Iterator[tuple[Node, ...]]:
        """The way down to itself and to every node below, each parent before its children."""
        yield (path := (*above, self))
        for child in self.children:
            yield from child.paths(path)

    def saved_s(self, is_removed: Callable[[Node], bool]) -> float:
        """At most, without these nodes."""
        if is_removed(self):
            return min(self.seconds + self.guessed_s, self.slack_s)
        below = sum(child.saved_s(is_removed) for child in self.children)
        return min(below, self.seconds, self.slack_s)


def seconds_of(nodes: Iterable[Node]) -> float:
    return sum(node.seconds for node in nodes)


def whole_of(kind: str, children: Iterable[Node], name: str = "") -> Node:
    kept = sorted((one for one in children if one.seconds > 0), key=lambda one: -one.seconds)
    return Node(kind, seconds_of(kept), kept, known_sum(one.split for one in kept), name)


def branch(kind: str, seconds: float, children: Iterable[Node], rest: str = "unknown") -> Node:
    """Of a measured length. Children that overrun it shrink, and what they leave is `rest`."""
    found = with_children(Node(kind, seconds), children)
    if found.seconds > seconds:
        found = whole_of(kind, found.times(seconds / found.seconds).children)
    elif found.children and seconds - found.seconds > 1e-9:
        found = with_children(found, [*found.children, Node(rest, seconds - found.seconds)])
    only_rest = [child.kind for child in found.children] == ["rest"]
    return replace(found, seconds=seconds, children=[] if only_rest else found.children)


def with_children(node: Node, children: Iterable[Node]) -> Node:
    """Those of one key become one."""
    alike: dict[Hashable, list[Node]] = {}
    for child in children:
        alike.setdefault(child.key, []).append(child)
    whole = whole_of(node.kind, map(_merged, alike.values()), node.name)
    return replace(node, seconds=whole.seconds, children=whole.children, split=whole.split)


def _merged(nodes: list[Node]) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    first = max(nodes, key=lambda one: one.seconds)
    if not any(node.children for node in nodes):
        return replace(first, seconds=seconds_of(nodes), split=known_sum(n.split for n in nodes))
    own = "itself" if first.place else "rest"
    below = (node.children or [replace(node, kind=own, name="")] for node in nodes)
    return with_children(first, [child for children in below for child in children])


def at_work(node: Node) -> Node:
    """Without the time in which the trial had no resources, or nobody asked it to train."""
    if node.kind not in ("wall", "between") or not node.children:
        return node
    return with_children(node, [at_work(c) for c in node.children if c.kind not in _NOT_AT_WORK])
