"""Which candidate is worth measuring next, and which must not win."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..common.words import PHASES
from .knobs import Knobs
from .model import Model, Phases
from .space import Space

_WORTH_MEASURING = 1.04
_PROFILED_ENVS = 8


@dataclass
class Candidate:
    knobs: Knobs
    settings: dict[str, Any]
    status: str = "measuring"  # then "measured", "failed" or "rejected"
    reason: str = ""
    predicted: float = math.nan
    runs: list[dict[str, Any]] = field(default_factory=list)
    cost_s: float = 0.0  # of measuring it once more, in warm processes

    def mean(self, name: str) -> float:
        return statistics.fmean(run[name] for run in self.runs) if self.runs else math.nan

    @property
    def phases(self) -> Phases:
        """Seconds per env step."""
        return {phase: self.mean(phase) for phase in PHASES}

    @property
    def rate(self) -> float:
        return 1 / sum(self.phases.values())


def worth_profiling(space: Space) -> list[Knobs]:
    """One runner alone: as it is, with few envs, with more, and with more in processes."""
    original = space.original
    if not space.base.needs["enable_rl_module_and_learner"]:
        return []  # the old stack's runners cannot be asked for a number of steps
    usable = {
        (knobs.is_async, knobs.envs)
        for knobs in space.candidates(original.learner)
        if knobs.envs <= _PROFILED_ENVS and not space.touches_kept(space.unchecked_settings(knobs))
    }
    plain, piped = (sorted(key for key in usable if key[0] == mode) for mode in (False, True))
    shapes = [(original.is_async, original.envs), *plain[:1], *plain[-1:], *piped[-1:]]
    return [
        original._replace(
            runners=int(is_async or original.runners > 0), envs=envs, is_async=is_async
        )
        for is_async, envs in dict.fromkeys(shapes)
    ]


def worth_measuring(
    space: Space, model: Model, best: Candidate, tried: Sequence[Candidate]
) -> list[Knobs]:
    """The most promising first."""

    def burden(knobs: Knobs) -> float:
        # Among equals, the fewest processes and the longest fragments.
        size = 0.015 * math.log2(1 + knobs.runners + knobs.eval_runners)
        size += 0.005 * math.log2(knobs.envs) + 0.02 * (knobs.is_async + knobs.parallel_eval)
        return model.seconds_per_step(knobs) * (1 + size)

    burdens = {knobs: burden(knobs) for knobs in space.candidates(best.knobs.learner)}
    bar = burden(best.knobs) / _WORTH_MEASURING
    promising = sorted((k for k in burdens if burdens[k] < bar), key=burdens.__getitem__)
    return [
        knobs
        for knobs in [*promising, *_other_learners(space, best, tried)]
        if not any(_rules_out(other, knobs, space.original) for other in tried)
    ]


def _rules_out(tried: Candidate, knobs: Knobs, original: Knobs) -> bool:
    """Whether `knobs` was tried, or goes as far as one that failed or was rejected."""
    bad = tried.knobs
    if bad == knobs or tried.status not in ("failed", "rejected"):
        return bad == knobs
    if bad.learner != original.learner:
        return knobs.learner == bad.learner
    if tried.status == "rejected":
        return knobs.total_envs >= bad.total_envs > original.total_envs
    if bad.is_async != original.is_async:
        return knobs.is_async == bad.is_async
    if bad.envs > original.envs:
        return knobs.envs > original.envs and knobs.is_async == bad.is_async
    return knobs.runners >= bad.runners > original.runners or knobs[:3] == bad[:3] != original[:3]


def _other_learners(space: Space, best: Candidate, tried: Sequence[Candidate]) -> list[Knobs]:
    """No model says what threads do for a learner, so try its neighbours where it matters."""
    remote, threads = best.knobs.learner
    if space.base.family == "async":  # a local learner shares the interpreter with the driver
        near = [(1 - remote, 1), (0, 0)]
    elif best.phases["learn"] * best.rate < 0.3:
        near = []
    elif threads:
        near = [(remote, threads * 2), (remote, threads // 2), (0, threads), (0, 0)]
    else:  # the notebook's own process takes every core, which is too many on a large machine
        near = [(1, 4)] * (space.base.cluster.cores > 8)
    untried = set(space.learners()) - {candidate.knobs.learner for candidate in tried}
    return [
        best.knobs._replace(remote_learners=learner[0], learner_threads=learner[1])
        for learner in near
        if learner in untried
    ]


def objection(candidate: Candidate, original: Candidate, family: str) -> str:
    """Why it would learn differently, as its run showed; or nothing."""
    if original.mean("has_returns") and not candidate.mean("has_returns"):
        return "No episode ended, so its returns would be NaN at first."
    if family == "sync" and abs(candidate.mean("batch") / original.mean("batch") - 1) > 0.1:
        return "Its batches have another size, which changes what is learned."
    if family == "async" and candidate.mean("replay_ratio") < 0.7 * original.mean("replay_ratio"):
        return "Its learner cannot keep up, so less is learned from each step."
    return ""
