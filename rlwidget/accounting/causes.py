"""What stands out in a breakdown."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

from .node import Node, Split, known_sum, seconds_of

Path = tuple[Node, ...]
# These hold time that has no name, or that is only a way in which their parent spends it.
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
    def seconds(self) -> float:
        return seconds_of(self.nodes)

    @property
    def split(self) -> Split:
        return known_sum(node.split for node in self.nodes)

    def holds(self, node: Node) -> bool:
        return any(node is own for own in self.nodes)

    def lies_in(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.paths[0])


def _by_key(paths: Collection[Path]) -> dict[Hashable, Cause]:
    found: dict[Hashable, Cause] = {}
    for path in sorted(paths, key=lambda path: -path[-1].seconds):
        found.setdefault(path[-1].key, Cause([])).paths.append(path)
    return found


def every_cause(root: Node) -> dict[Hashable, Cause]:
    """By key. They overlap, but no second counts twice for one of them."""
    paths = (path[1:] for path in root.paths() if len(path) > 1)
    return _by_key([p for p in paths if all(above.key != p[-1].key for above in p[:-1])])


def standing_out(root: Node, kinds: Collection[str], least_s: float) -> list[Cause]:
    """The causes of these kinds that take `least_s`, the largest first. They do not overlap.

    One gives way to those below it if they hold most of its time.
    """
    causes = every_cause(root)
    large = {k for k, one in causes.items() if one.node.kind in kinds and one.seconds >= least_s}

    def is_deeper_than(key: Hashable) -> Callable[[Node], bool]:
        return lambda node: node.key in large and node.key != key and node.kind not in _NOT_DEEPER

    def below_s(key: Hashable) -> float:
        paths = (path for node in causes[key].nodes for path in node.outermost(is_deeper_than(key)))
        return seconds_of(path[-1] for path in paths)

    named = {key for key in large if below_s(key) <= causes[key].seconds / 2}
    found = _by_key(list(root.outermost(lambda node: node.key in named))).values()
    return sorted((one for one in found if one.seconds >= least_s), key=lambda one: -one.seconds)
