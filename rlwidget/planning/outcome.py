"""One config on one cluster, launched one way: where it goes and whether it starts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from ..adapter import configs
from ..common.resources import total
from ..common.settings import Settings
from .cluster import Cluster
from .fit import would_fit
from .machine import visible_gpus
from .needs import batch_size, learner_gpus, learner_is_local, read_needs
from .placement import Placer
from .request import Problem, request_of
from .scheduler import Placement
from .source import Source
from .variants import spread_out

Verdict = Literal["fits", "waits", "never", "invalid"]
VERDICTS: tuple[Verdict, ...] = ("fits", "waits", "never", "invalid")
LAUNCHES = ("tune", "build")


class Outcome:
    def __init__(
        self, source: Source, cluster: Cluster, launch: str, label: Settings | None = None
    ) -> None:
        self.source, self.cluster, self.launch = source, cluster, launch
        self.label = label or {}
        self.needs = read_needs(source.config)
        request = request_of(source, self.needs, launch)
        self.bundles, self.strategy = request.bundles, request.strategy
        self.problems = [*request.problems, *self._missing_local_gpu()]
        self.family = configs.family(source.algorithm)
        self.batch_size = batch_size(source.config)

    def _missing_local_gpu(self) -> list[Problem]:
        if self.launch == "tune" or not learner_is_local(self.needs):
            return []
        if not learner_gpus(self.needs):
            return []
        if self.cluster.kind == "what-if":
            visible = int(self.cluster.nodes[0].total.get("GPU", 0))
        else:
            visible = visible_gpus()
        index = self.source.config.local_gpu_idx
        if index < visible:
            return []
        reason = (
            f"The learner runs in the notebook's own process and needs GPU {index}, "
            f"but that process sees {visible or 'no'} GPU{'s' * (visible > 1)}."
        )
        return [Problem("gpu-invisible", reason)]

    @cached_property
    def demand(self) -> dict[str, float]:
        return total(bundle.resources for bundle in self.bundles)

    @cached_property
    def placer(self) -> Placer:
        return Placer.of(self.cluster, [bundle.resources for bundle in self.bundles], self.strategy)

    @cached_property
    def _attempts(self) -> list[Placement]:
        return list(self.placer.attempts())

    @cached_property
    def room(self) -> Verdict:
        """The verdict on room alone, whatever else is wrong with the config."""
        if any(attempt.complete for attempt in self._attempts):
            return "fits"
        emptied = self.placer.attempts(emptied=True) if self.cluster.is_busy else ()
        return "waits" if any(attempt.complete for attempt in emptied) else "never"

    @property
    def placement(self) -> Placement:
        return min(self._attempts, key=lambda attempt: attempt.nodes.count(None))

    @property
    def rests_on_tie(self) -> bool:
        return len({attempt.complete for attempt in self._attempts}) > 1

    @property
    def starves_data_workers(self) -> bool:
        needed = configs.data_worker_cpus(self.source.config)
        left = self.cluster.free.get("CPU", 0) - self.demand.get("CPU", 0)
        return needed > max(left, 0) and self.room == "fits"

    @property
    def verdict(self) -> Verdict:
        if any(not problem.hangs for problem in self.problems):
            return "invalid"
        return "never" if self.problems or self.starves_data_workers else self.room

    def would_fit(self, settings: Settings) -> bool:
        needs = {**self.needs, "placement_strategy": self.strategy}
        own_bundles = [bundle for bundle in self.bundles if bundle.role == "other"]
        spare_cpus = configs.data_worker_cpus(self.source.config)
        return would_fit(needs, settings, self.cluster, self.launch, own_bundles, spare_cpus)


def outcomes_of(source: Source, cluster: Cluster, launch: Any) -> list[Outcome]:
    """One outcome, or for a search space one per distinct request."""
    if launch not in LAUNCHES:
        raise ValueError(f'launch must be "tune" or "build", not {launch!r}.')
    distinct: dict[str, Outcome] = {}
    for label, variant in spread_out(source) or [({}, source)]:
        outcome = Outcome(variant, cluster, launch, label)
        if variant is not source and launch == "build":
            reason = "The config holds a search space, which only Tune can resolve."
            outcome.problems.append(Problem("invalid-config", reason))
        key = "" if variant is source else repr((outcome.bundles, outcome.strategy))
        distinct.setdefault(key + repr(bool(outcome.problems)), outcome)
    return list(distinct.values())


def worst(outcomes: Sequence[Outcome]) -> Outcome:
    """The one that decides the verdict; among equals, the largest."""
    return max(outcomes, key=lambda o: (VERDICTS.index(o.verdict), sum(o.demand.values())))
