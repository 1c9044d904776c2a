"""Which candidate is worth measuring next, and which must not win."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..common.families import Family
from ..common.words import PHASES
from .confirming import LEAST_GAIN
from .knobs import Knobs
from .model import Measured, Model, Phases
from .space import Space

_WORTH_MEASURING = 1.04
_WORTH_CHECKING = 0.07
_CLEAR_LEAD = 1.1
_CHEAP_STEP_S = 0.003
_FEW_ENVS, _MANY_ENVS = 8, 32


@dataclass
class Candidate:
    knobs: Knobs
    settings: dict[str, Any]
    status: str = "measuring"  # then "measured", "failed" or "rejected"
    reason: str = ""
    predicted: float = math.nan
    runs: list[dict[str, Any]] = field(default_factory=list)

    def record(self, result: Mapping[str, float], eval_interval: int) -> None:
        """Adds a run, which evaluated in every iteration."""
        steps = result["env_steps"]
        run = {name: result[f"{name}_s"] / steps for name in (*PHASES, "evaluation")}
        run["evaluate"] /= eval_interval
        run["batch"] = steps / result["iterations"]
        run["iteration_s"] = result["total_s"] / result["iterations"]
        run |= {
            name: result.get(name, math.nan) for name in ("env_steps", "updates", "has_returns")
        }
        self.runs.append(run)
        self.status = "measured"

    def mean(self, name: str) -> float:
        return statistics.fmean(run[name] for run in self.runs) if self.runs else math.nan

    @property
    def phases(self) -> Phases:
        """Seconds per env step."""
        return {phase: self.mean(phase) for phase in PHASES}

    @property
    def rate(self) -> float:
        return 1 / sum(self.phases.values())

    @property
    def measured(self) -> Measured:
        return Measured(self.phases, self.mean("evaluation"), len(self.runs))


def worth_profiling(space: Space, env_step_s: float) -> list[Knobs]:
    """One runner alone: as it is, with few envs, with more, and with more in processes."""
    original = space.original
    if not space.base.needs["enable_rl_module_and_learner"]:
        return []  # the old stack's runners cannot be asked for a number of steps
    # A cheap env's own cost hides behind the model's until there are many.
    most = {False: _MANY_ENVS if env_step_s < _CHEAP_STEP_S else _FEW_ENVS, True: _FEW_ENVS}
    usable = {
        (knobs.is_async, knobs.envs)
        for knobs in space.candidates(original.learner)
        if knobs.envs <= most[knobs.is_async]
        and not space.touches_kept(space.unchecked_settings(knobs))
    }
    plain, piped = (sorted(key for key in usable if key[0] == mode) for mode in (False, True))
    shapes = [(original.is_async, original.envs), *plain[:1], *plain[-1:], *piped[-1:]]
    return [
        original._replace(
            runners=int(is_async or original.runners > 0), envs=envs, is_async=is_async
        )
        for is_async, envs in dict.fromkeys(shapes)
    ]


def _handicap(model: Model, knobs: Knobs) -> float:
    """To decide among equals: for its processes, and for how short its fragments are."""
    size = 0.015 * math.log2(1 + knobs.runners + knobs.eval_runners)
    size += 0.02 * (knobs.is_async + knobs.parallel_eval)
    if not model.is_pipeline:  # which keeps its fragments, however many envs it has
        size += 0.03 * math.log2(knobs.total_envs)
    return 1 + size


def _burden(model: Model, knobs: Knobs) -> float:
    return model.forecast(knobs).seconds * _handicap(model, knobs)


def best_of(model: Model, tried: Sequence[Candidate]) -> Candidate:
    """The original is first. The model weighs each one's short run against those near it."""
    original = tried[0]
    faster = [
        one
        for one in tried
        if one.status == "measured" and model.gain(original.knobs, one.knobs) > LEAST_GAIN
    ]
    return min(faster, key=lambda one: _burden(model, one.knobs), default=original)


def rival_of(model: Model, best: Candidate, tried: Sequence[Candidate]) -> Candidate | None:
    """The fastest by its own runs alone, if it is clearly ahead of the model's choice."""

    def merit(one: Candidate) -> float:
        return one.rate / _handicap(model, one.knobs)

    bar = _CLEAR_LEAD * merit(best)
    ahead = [one for one in tried[1:] if one.status == "measured" and merit(one) > bar]
    return max(ahead, key=merit, default=None)


def untried(space: Space, best: Candidate, tried: Sequence[Candidate]) -> list[Knobs]:
    return _not_ruled_out(space.candidates(best.knobs.learner), tried)


def worth_measuring(
    space: Space, model: Model, best: Candidate, tried: Sequence[Candidate]
) -> list[Knobs]:
    """Those that promise to beat the best, the most promising first."""
    burdens = {knobs: _burden(model, knobs) for knobs in untried(space, best, tried)}
    bar = _burden(model, best.knobs) / _WORTH_MEASURING
    promising = sorted((k for k in burdens if burdens[k] < bar), key=burdens.__getitem__)
    return [*promising, *_not_ruled_out(_other_learners(space, best, tried), tried)]


def worth_checking(
    model: Model, costs_s: Mapping[Knobs, float], tried: Sequence[Candidate]
) -> list[Knobs]:
    """Those that would teach the model most for their time, in case it is wrong about them."""

    def most_envs(is_async: bool) -> int:
        ran = (one.knobs for one in tried if one.runs and one.knobs.is_async >= is_async)
        return max([_FEW_ENVS, *(knobs.total_envs for knobs in ran)])

    # A mere check is no reason to start more of someone's simulators than have run already.
    most = {mode: most_envs(mode) for mode in (False, True)}
    doubts = {k: model.forecast(k).doubt for k in costs_s if k.total_envs <= most[k.is_async]}
    doubtful = [knobs for knobs in doubts if doubts[knobs] > _WORTH_CHECKING]
    return sorted(doubtful, key=lambda knobs: costs_s[knobs] / doubts[knobs] ** 2)


def _not_ruled_out(options: Iterable[Knobs], tried: Sequence[Candidate]) -> list[Knobs]:
    original = tried[0].knobs
    return [k for k in options if not any(_rules_out(other, k, original) for other in tried)]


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
    if space.base.family.is_pipeline:  # a local learner shares the interpreter with the driver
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


def _learns_less(candidate: Candidate, original: Candidate) -> bool:
    """Per env step. A short run may have ended just before an update, or just after one."""
    at_most = (candidate.mean("updates") + 1) / candidate.mean("env_steps")
    return at_most < 0.7 * (original.mean("updates") - 1) / original.mean("env_steps")


def objection(candidate: Candidate, original: Candidate, family: Family) -> str:
    """Why it would learn differently, as its run showed; or nothing."""
    if original.mean("has_returns") and not candidate.mean("has_returns"):
        return "No episode ended, so its returns would be NaN at first."
    if family.splits_batch and abs(candidate.mean("batch") / original.mean("batch") - 1) > 0.1:
        return "Its batches have another size, which changes what is learned."
    if family.is_pipeline and _learns_less(candidate, original):
        return "Its learner cannot keep up, so less is learned from each step."
    return ""
