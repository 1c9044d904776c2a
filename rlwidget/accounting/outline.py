"""A breakdown in a few rows, as every view shows it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from .node import Node

_LEAST_SHARE = 0.01
_ONLY_CALLS = 0.9  # a function that spends this much in one other adds no more than a row


class Row(NamedTuple):
    depth: int
    node: Node
    share: float  # of the root
    phase: str  # the innermost that it lies in, which gives it its colour
    profiles: tuple[str, ...]  # the phases whose samples tell what it is made of


_PHASES = ("sample", "learn", "sync", "replay", "evaluate", "aggregate", "checkpoint", "other")
_PROFILES = {
    **{phase: (phase,) for phase in (*_PHASES, "tune")},
    "iterations": tuple(phase for phase in _PHASES if phase != "checkpoint"),
    "between": ("outside", "tune"),
    "startup": ("import", "build", "make_env", "make_model", "restore"),
}


def _shortened(node: Node) -> Node:
    children = []
    for child in node.children:
        while child.kind == "function" and child.children:
            inner = child.children[0]
            if inner.kind != "function" or inner.seconds < _ONLY_CALLS * child.seconds:
                break
            child = inner
        children.append(_shortened(child))
    return replace(node, children=sorted(children, key=lambda one: -one.seconds))


def _tells_nothing(path: tuple[Node, ...]) -> bool:
    return path[-1].kind in ("rest", "itself") and len(path[-2].children) == 1


def outline(root: Node, most: int) -> Iterator[Row]:
    """The largest nodes, each below its parent. What a parent has beyond them is small."""
    paths = [path for path in _shortened(root).paths() if path[1:] and not _tells_nothing(path)]
    large = [path for path in paths if path[-1].seconds >= _LEAST_SHARE * root.seconds > 0]
    # No child is larger than its parent, and a parent comes first, so none is shown without it.
    kept = sorted(range(len(large)), key=lambda at: -round(large[at][-1].seconds, 6))[:most]
    for at in sorted(kept):
        kinds = ["sync" if node.kind == "copy" else node.kind for node in large[at]]
        phase = next((kind for kind in reversed(kinds) if kind in _PHASES), "other")
        phase = "build" if "startup" in kinds else phase
        profiles = next((_PROFILES[kind] for kind in reversed(kinds) if kind in _PROFILES), ())
        node = large[at][-1]
        yield Row(len(kinds) - 2, node, node.seconds / root.seconds, phase, profiles)
