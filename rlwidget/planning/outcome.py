"""One config on one cluster, launched one way: where it goes and whether it starts."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from ..adapter import configs
from ..adapter.resource_settings import batch_size
from ..common.resources import is_quantity, total
from ..common.settings import LAUNCHES, Launch, Settings
from ..common.states import Verdict
from .axes import rank
from .cluster import Cluster
from .needs import learner_gpus, learner_is_local, read_needs
from .placement import Placer, would_fit
from .problems import Cause, Problem
from .request import Precedents, request_of
from .scheduler import Placement
from .source import Source
from .variants import Variant, variants_of

VERDICTS: tuple[Verdict, ...] = ("fits", "waits", "never", "invalid")


class Outcome:
    """All that a rule may read, facts about this process and its RLlib included."""

    def __init__(
        self,
        source: Source,
        cluster: Cluster,
        launch: Launch,
        label: Settings | None = None,
        precedents: Precedents | None = None,
    ) -> None:
        self.source, self.cluster, self.launch = source, cluster, launch
        self.label = label or {}
        self.share, self.is_random = 1.0, False  # as a variant's
        self.needs = read_needs(source.config)
        self.bundles, self.strategy, self.problems = request_of(
            source, self.needs, launch, set() if precedents is None else precedents
        )
        if cluster.origin:
            self.cluster = cluster.with_cards(self.demand)
        self.problems += self._missing_local_gpu()
        if refusal := source.tuning.refusal:
            self.problems.append(Problem(refusal[0], details=" ".join(refusal[1:])))
        self.family = configs.family(source.algorithm)
        self.batch_size = batch_size(source.config)
        self.is_new_stack = bool(self.needs["enable_rl_module_and_learner"])
        self.learner_gpu_setting = "num_gpus_per_learner" if self.is_new_stack else "num_gpus"
        self.sync_vector_mode = configs.vector_mode("sync")  # as this RLlib spells it

    def changed(self, settings: Settings) -> Outcome:
        return Outcome(self.source.changed(settings), self.cluster, self.launch)

    @property
    def episode_limit(self) -> int | None:
        return configs.episode_limit(self.source.config)

    @property
    def notebook_gpus(self) -> int:
        """How many GPUs torch sees in the notebook's own process."""
        if self.cluster.kind == "what-if":
            return int(self.cluster.nodes[0].total.get("GPU", 0))
        import torch

        return int(torch.cuda.device_count())

    @property
    def notebook_threads(self) -> int:
        """How many threads torch uses in the notebook's own process; 0 if unknown."""
        if self.cluster.kind != "what-if" and "torch" in sys.modules:
            return int(sys.modules["torch"].get_num_threads())
        return self.cluster.nodes[0].cpus.physical or 0

    def _missing_local_gpu(self) -> list[Problem]:
        if self.launch == "tune" or not (learner_is_local(self.needs) and learner_gpus(self.needs)):
            return []
        index, visible = self.source.config.local_gpu_idx, self.notebook_gpus
        if not is_quantity(index) or index < visible:
            return []
        reason = (
            f"The learner runs in the notebook's own process and needs GPU {index}, "
            f"but that process sees {visible or 'no'} {'GPUs' if visible > 1 else 'GPU'}."
        )
        return [Problem(reason, Cause.GPU_INVISIBLE)]

    @cached_property
    def rank(self) -> list[tuple[int, float, str]]:
        """Its place among the variants, whatever order their values were given in."""
        return [rank(self.label[name]) for name in sorted(self.label)]

    @property
    def causes(self) -> set[Cause]:
        return {problem.cause for problem in self.problems}

    def reasons(self, *causes: Cause) -> list[str]:
        """In sentences."""
        return [text for one in self.problems if one.cause in causes for text in one.sentences]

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
    def placement_verdict(self) -> Verdict:
        """Whether Ray can place it, whatever else is wrong with the config."""
        if any(attempt.complete for attempt in self._attempts):
            return "fits"
        is_held = self.cluster.is_busy and self.placer.emptied().fits()
        return "waits" if is_held or self.awaits_autoscaler else "never"

    @cached_property
    def awaits_autoscaler(self) -> bool:
        """Whether it needs more nodes, and may get them."""
        asked = [bundle.resources for bundle in self.bundles]
        if not self.cluster.may_grow_for(asked) or self.placer.emptied().fits():
            return False
        if self.cluster.has_one_largest and (largest := self.cluster.largest):
            return Placer(largest, self.placer.demand, self.strategy).fits()
        return True

    @property
    def placement(self) -> Placement:
        return min(self._attempts, key=lambda attempt: attempt.nodes.count(None))

    @property
    def rests_on_tie(self) -> bool:
        return len({attempt.complete for attempt in self._attempts}) > 1

    @property
    def data_worker_cpus(self) -> float:
        return configs.data_worker_cpus(self.source.config)

    @property
    def cpus_left(self) -> float:
        return self.cluster.free.get("CPU", 0) - self.demand.get("CPU", 0)

    @property
    def starves_data_workers(self) -> bool:
        if self.cluster.may_grow_for([{"CPU": 1}]):
            return False
        return self.data_worker_cpus > max(self.cpus_left, 0) and self.placement_verdict == "fits"

    @cached_property
    def verdict(self) -> Verdict:
        if any(not problem.hangs for problem in self.problems):
            return "invalid"
        return "never" if self.problems or self.starves_data_workers else self.placement_verdict

    def would_fit(self, settings: Settings) -> bool:
        needs = {**self.needs, "placement_strategy": self.strategy}
        changed = {**needs, **settings}
        takes_own_gpu = (
            self.launch == "build" and learner_is_local(changed) and learner_gpus(changed)
        )
        if takes_own_gpu and not self.notebook_gpus:  # it is in no bundle
            return False
        own_bundles = [bundle for bundle in self.bundles if bundle.role == "other"]
        spare_cpus = self.data_worker_cpus
        return would_fit(needs, settings, self.cluster, self.launch, own_bundles, spare_cpus)


def outcomes_of(source: Source, cluster: Cluster, launch: object) -> list[Outcome]:
    """One outcome, or for a search space one per variant."""
    if launch not in LAUNCHES:
        raise ValueError(f'launch must be "tune" or "build", not {launch!r}.')
    if source.is_opaque and launch != "tune":
        raise ValueError(f"Only Tune can launch {source.name}.")
    precedents = Precedents()

    def fate(variant: Variant) -> Verdict:
        return Outcome(variant.source, cluster, launch, None, precedents).verdict

    if not (variants := variants_of(source, fate)):
        return [Outcome(source, cluster, launch)]
    return variant_outcomes(variants, cluster, launch)


def variant_outcomes(
    variants: Sequence[Variant], cluster: Cluster, launch: Launch
) -> list[Outcome]:
    precedents, outcomes = Precedents(), []
    for variant in variants:
        outcome = Outcome(variant.source, cluster, launch, variant.label, precedents)
        outcome.share, outcome.is_random = variant.share, variant.is_random
        if launch == "build":
            reason = "The config holds a search space, which only Tune can resolve."
            outcome.problems.append(Problem(reason))
        outcomes.append(outcome)
    return outcomes


def request_key(outcome: Outcome) -> str:
    runs = [(bundle, len(list(same))) for bundle, same in groupby(outcome.bundles)]
    return repr((runs, outcome.strategy, outcome.verdict, outcome.data_worker_cpus))


def by_request(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """For each request, the variants that make it."""
    alike: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        alike.setdefault(request_key(outcome), []).append(outcome)
    return list(alike.values())


def worst(outcomes: Sequence[Outcome]) -> Outcome:
    """The one that decides the verdict; among equals, the largest."""
    in_order = sorted(outcomes, key=lambda outcome: outcome.rank)
    return max(in_order, key=lambda o: (VERDICTS.index(o.verdict), sum(o.demand.values())))
