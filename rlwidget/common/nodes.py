"""A node, the same in Ray's tables, in a plan, in a recording and on screen."""

from dataclasses import dataclass, field, replace

from .resources import Resources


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


def node_name(position: int) -> str:
    return f"node {position + 1}"
