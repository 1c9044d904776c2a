"""What stands out in a breakdown."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property

from .node import Node, Split, known_sum, seconds_of

Path = tuple[Node, ...]
# Below this, removing a cause gains less than a machine's own swings hide.
LEAST_SHARE = 0.15
_LEAST_S = 0.5  # a shorter time rests on a handful of samples
# A run could do without these, or nearly so.
_REMOVABLE = (
    *("function", "itself", "gc", "sync", "transfer", "episode_copy"),
    *("evaluate", "checkpoint", "between", "tune", "loggers"),
)
# Every run needs these, so one stands out only where it takes more than all else together.
_NEEDED = (
    *("env_step", "env_reset", "inference", "connectors", "callbacks", "class"),
    *("learner_connectors", "read_data", "replay", "copy", "other"),
)
# These are only a way in which their parent spends its time.
_NOT_DEEPER = ("itself", "gc")


@dataclass
class Cause:
    """One function or one kind of work, with every place where it stands in the tree."""

    paths: list[Path]  # from below the root; the one with the most time is the first

    @property
    def node(self) -> Node:
        return self.paths[0][-1]

    @property
    def nodes(self) -> list[Node]:
        return [path[-1] for path in self.paths]

    @property
    def name(self) -> str:
        """It can stand alone, which a node's own name need not."""
        node = self.node
        if node.kind == "itself" and node.place:
            return f"the lines of {node.place.function.name} itself"
        return {"between": "the pause between iterations"}.get(node.kind, node.name)

    @property
    def seconds(self) -> float:
        return seconds_of(self.nodes)

    @property
    def split(self) -> Split:
        return known_sum(node.split for node in self.nodes)

    @cached_property
    def callers_lines(self) -> list[Node]:
        """The own time of a function that mostly calls it, which a fix may remove as well.

        Freeing what it returns counts there, and so do the operators that it ends with.
        """
        callers = (
            path[-2]
            for path in self.paths
            if path[1:] and path[-1].kind == "function" and path[-1].seconds > path[-2].seconds / 2
        )
        return [node for caller in callers for node in caller.children if node.kind == "itself"]

    def holds(self, node: Node) -> bool:
        return any(node is own for own in (*self.nodes, *self.callers_lines))

    def lies_in(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.paths[0])

    def saves(self, root: Node) -> float:
        """The largest share of the time that is saved without it."""
        return root.saved_s(self.holds) / root.seconds


def _by_key(paths: Collection[Path]) -> dict[Hashable, Cause]:
    found: dict[Hashable, Cause] = {}
    for path in sorted(paths, key=lambda path: -path[-1].seconds):
        found.setdefault(path[-1].key, Cause([])).paths.append(path)
    return found


def every_cause(root: Node) -> dict[Hashable, Cause]:
    """By key. They overlap, but no second counts twice for one of them."""
    paths = (path[1:] for path in root.paths() if len(path) > 1)
    return _by_key([p for p in paths if all(above.key != p[-1].key for above in p[:-1])])


def deepest(root: Node, is_large: Callable[[Cause], bool]) -> list[Cause]:
    """The largest is the first. One gives way to those below it, if they hold most of its time."""
    causes = every_cause(root)
    large = {key for key, cause in causes.items() if is_large(cause)}

    def below_s(key: Hashable) -> float:
        def is_deeper(node: Node) -> bool:
            return node.key in large and node.key != key and node.kind not in _NOT_DEEPER

        paths = (path for node in causes[key].nodes for path in node.outermost(is_deeper))
        return seconds_of(path[-1] for path in paths)

    named = {key for key in large if below_s(key) <= causes[key].seconds / 2}
    found = _by_key(list(root.outermost(lambda node: node.key in named))).values()
    return sorted(filter(is_large, found), key=lambda cause: -cause.seconds)


def standing_out(root: Node, least_share: float = LEAST_SHARE) -> list[Cause]:
    """They do not overlap."""

    def is_large(cause: Cause) -> bool:
        if cause.node.kind in _REMOVABLE:
            return cause.seconds >= max(least_share * root.seconds, _LEAST_S)
        # What evaluation needs goes away with evaluation, which is the cause then.
        needed = [path[-1] for path in cause.paths if not Cause([path]).lies_in("evaluate")]
        return cause.node.kind in _NEEDED and seconds_of(needed) >= max(root.seconds / 2, _LEAST_S)

    causes = deepest(root, is_large)
    taken = [node for cause in causes for node in cause.callers_lines]
    return [cause for cause in causes if not any(cause.node is node for node in taken)]


def parts_of(cause: Cause, root: Node) -> list[Cause]:
    """The two largest functions or classes inside it, which are too small to take its place."""

    def is_large(part: Cause) -> bool:
        is_named = part.node.kind in ("function", "class", "gc")
        return is_named and part.seconds >= max(cause.seconds / 5, _LEAST_S)

    return deepest(
        Node("rest", root.seconds, [c for n in cause.nodes for c in n.children]), is_large
    )[:2]


def largest_phase(root: Node) -> Cause | None:
    """Start-up is no part of training, and has a rule of its own."""
    groups = ("iterations", "startup", "unknown")
    paths = root.outermost(lambda node: node.kind not in groups)
    phases = [path for path in paths if path[0].kind != "startup"]
    return Cause([max(phases, key=lambda path: path[-1].seconds)]) if phases else None
