"""Will these bundles start here? Ray breaks ties at random, so several orders are tried."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from ..common.resources import Bundle, Resources, covers, total
from ..common.settings import Settings
from .cluster import Cluster
from .hazards import is_hazardous
from .needs import changed_needs, expected_bundles
from .scheduler import Demand, Placement, Scheduler

_SHUFFLES = 4
_SMALL = 300


@dataclass(frozen=True)
class Placer:
    """`strategy` is None for the actors of a built algorithm, which have no group."""

    cluster: Cluster
    demand: Demand
    strategy: str | None

    @classmethod
    def of(cls, cluster: Cluster, bundles: Sequence[Resources], strategy: str | None) -> Placer:
        return cls(cluster, Demand(bundles), strategy)

    def emptied(self) -> Placer:
        return replace(self, cluster=self.cluster.emptied())

    def attempts(self) -> Iterator[Placement]:
        """One placement for each way of breaking ties."""
        return (next(copies) for copies in self._ways())

    def fits(self) -> bool:
        return any(placement.complete for placement in self.attempts())

    def copies(self, most: int | None = None) -> tuple[int, int]:
        """How many copies fit at once, at the least and at the most over the ties."""
        if not any(self.demand.shapes):
            return 1, 1  # nothing is reserved, so there is nothing to count
        counts = [
            next(n for n, copy in enumerate(copies) if n == most or not copy.complete)
            for copies in self._ways()
        ]
        return min(counts), max(counts)

    def _ways(self) -> Iterator[Iterator[Placement]]:
        nodes = self.cluster.nodes
        spreads = (False, True) if self.strategy is None and len(nodes) > 1 else (False,)
        for ranks in self._rankings():
            for spread in spreads:
                yield self._place_copies(Scheduler(nodes, ranks), spread)

    def _place_copies(self, scheduler: Scheduler, spread: bool) -> Iterator[Placement]:
        while True:
            if self.strategy:
                yield scheduler.place_group(self.demand, self.strategy)
            else:
                yield scheduler.place_actors(self.demand, spread=spread)

    def _rankings(self) -> Iterable[Sequence[int]]:
        nodes = self.cluster.nodes
        order = range(len(nodes))
        if all(node.free == nodes[0].free and node.total == nodes[0].total for node in nodes):
            return [order]
        if len(nodes) + len(self.demand.shapes) > _SMALL:
            return [order, order[::-1]]
        if len(nodes) <= 3:
            return permutations(order)
        shuffler = random.Random(0)
        return [order, order[::-1], *(shuffler.sample(order, len(order)) for _ in range(_SHUFFLES))]


def would_fit(
    needs: Settings,
    change: Settings,
    cluster: Cluster,
    launch: str,
    own_bundles: Sequence[Bundle] = (),
    spare_cpus: float = 0,
) -> bool:
    """Quick, as RLlib is not asked. A subclass adds `own_bundles`; `spare_cpus` must stay free."""
    changed = changed_needs(needs, change)
    bundles = [*expected_bundles(changed, launch), *own_bundles]
    bundles = [bundle for bundle in bundles if bundle.resources]
    asked = [bundle.resources for bundle in bundles]
    demand = total([*asked, {"CPU": spare_cpus}])
    if not covers(cluster.free, demand) or (cluster.has_foreign_gpu and demand.get("GPU")):
        return False
    strategy = changed["placement_strategy"] if launch == "tune" else None
    placer = Placer.of(cluster, asked, strategy)
    may_share = changed["num_learners"] > 1 and changed["num_gpus_per_learner"] % 1
    if not may_share and not changed["num_aggregator_actors_per_learner"]:
        return placer.fits()
    placements = [attempt for attempt in placer.attempts() if attempt.complete]
    return bool(placements) and not any(is_hazardous(bundles, one) for one in placements)
