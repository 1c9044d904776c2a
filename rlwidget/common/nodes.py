"""A node, the same in Ray's tables, in a plan, in a recording and on screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .resources import Resources, covers, total


@dataclass(frozen=True)
class CpuCounts:
    physical: int | None = None
    logical: int | None = None
    allowed: float | None = None  # the cores that a process here may really use
    limited_by: str = "the machine"


@dataclass(frozen=True)
class Node:
    name: str
    total: Resources
    free: Resources
    # The GPU shares that are held now. They decide how much is free on each card.
    gpu_shares: tuple[float, ...] = ()
    cpus: CpuCounts = field(default_factory=CpuCounts)
    memory: float | None = None  # bytes
    memory_free: float | None = None
    is_alive: bool = True

    @property
    def cores(self) -> float:
        """How many threads can really run at once, as far as is known."""
        return self.cpus.allowed or self.total.get("CPU", 0)

    def emptied(self) -> "Node":
        return replace(self, free=self.total, gpu_shares=())


class NodeType(NamedTuple):
    """What an autoscaler may add."""

    resources: Resources | None  # None if it does not tell
    most: float


def could_grow_to_hold(
    nodes: Sequence[Node],
    types: Sequence[NodeType],
    bundles: Sequence[Resources],
    most_added: float = math.inf,
) -> bool:
    """False only where no autoscaler could help. Its quotas and its cloud may still refuse."""
    if any(kind.resources is None for kind in types):
        return True
    present, added = [node.total for node in nodes], list[Resources]()
    for resources, most in types:
        added += [resources or {}] * int(min(most, len(bundles)))
    for name, needed in total(bundles).items():
        richest = sorted((size.get(name, 0) for size in added), reverse=True)
        gained = sum(richest[: int(min(most_added, len(added)))])
        if not types or total(present).get(name, 0) + gained < needed:
            return False
    sizes = present + added
    shapes = {tuple(bundle.items()) for bundle in bundles}
    return all(any(covers(size, dict(shape)) for size in sizes) for shape in shapes)


def node_name(position: int) -> str:
    return f"node {position + 1}"
