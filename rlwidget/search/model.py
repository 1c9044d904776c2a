"""Predicts seconds per env step, by phase: a queueing model, corrected by the measurements."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import mul
from typing import NamedTuple

from ..common.families import Family
from ..common.settings import Launch
from ..common.words import count
from ..remote.bench.timing import Profile
from .candidates import Knobs, Measured
from .costs import Profiles, StepCosts
from .residuals import Residual, Residuals

# A call to a remote runner, until measurements correct it.
_CALL_S, _CALL_PER_RUNNER_S = 0.003, 0.001
# An async runner fetches weights, and sends its state and metrics, with each sample.
_HAND_OVER_S = 0.02
# What an async main process takes when it may: 0.7 of a core, or 0.9 with a local learner.
_POLLING_CORES = 0.8
# How far one short run, and one profile, stray from their mean on a shared machine.
_RUN_NOISE, _PROFILE_NOISE = 0.14, 0.25
# Work that overlaps takes somewhat longer than its longest part: this norm of the parts.
_OVERLAP_NORM = 4
_TINY = 1e-9


class Estimate(NamedTuple):
    env_steps_per_s: float
    is_measured: bool
    beyond: str  # what about it was never measured, or ""


class Forecast(NamedTuple):
    seconds: float  # per env step
    doubt: float  # the standard deviation of its logarithm


@dataclass(frozen=True)
class Workload:
    family: Family
    cores: float
    steps_per_round: float  # between two calls to each runner, at the original settings
    eval_episodes: int | None  # None if evaluation divides evenly among runners
    eval_interval: int
    original: Knobs
    launch: Launch = "tune"

    def cores_for(self, runners: int) -> float:
        """What is left to the runners. An async main process polls without pause."""
        if not self.family.is_pipeline:
            return max(1.0, self.cores)
        if self.launch == "build":  # the notebook's process has priority over Ray's workers
            return max(1.0, self.cores - _POLLING_CORES)
        return max(1.0, self.cores - min(_POLLING_CORES, self.cores / (runners + 1)))


def _doublings(a: float, b: float) -> float:
    """None at all counts as somewhat less than one."""
    return math.log2(max(a, 0.7) / max(b, 0.7))


def _near_in_sampling(a: Knobs, b: Knobs) -> float:
    distance = _doublings(a.runners, b.runners) ** 2 / 4 + _doublings(a.envs, b.envs) ** 2 / 16
    return math.exp(-distance - (a.mode != b.mode))


def _near_in_evaluation(a: Knobs, b: Knobs) -> float:
    return math.exp(-(_doublings(a.eval_runners, b.eval_runners) ** 2) / 4)


def _sampling_covariance(a: Knobs, b: Knobs) -> float:
    return 0.3**2 + 0.15**2 * (a.mode == b.mode != "sync") + 0.18**2 * _near_in_sampling(a, b)


def _learning_covariance(a: Knobs, b: Knobs) -> float:
    return 0.3**2 + 0.3**2 * (a.learner == b.learner) + 0.05**2 * _near_in_sampling(a, b)


def _evaluation_covariance(a: Knobs, b: Knobs) -> float:
    return 0.3**2 + 0.2**2 * _near_in_evaluation(a, b)


def _overlap_covariance(a: Knobs, b: Knobs) -> float:
    return 0.1**2 + 0.12**2 * _near_in_sampling(a, b) * _near_in_evaluation(a, b)


def _pipeline_covariance(a: Knobs, b: Knobs) -> float:
    return _sampling_covariance(a, b) + 0.15**2 * (a.learner == b.learner)


def _residuals(
    measured: Mapping[Knobs, Measured],
    part: Callable[[Measured], float],
    formula: Callable[[Knobs], float],
) -> list[Residual[Knobs]]:
    return [
        Residual(knobs, (part(one) + _TINY) / (formula(knobs) + _TINY), _RUN_NOISE / one.runs**0.5)
        for knobs, one in measured.items()
    ]


class Model:
    def __init__(
        self,
        workload: Workload,
        profiles: Profiles,
        measured: Mapping[Knobs, Measured],
        native: Mapping[int, Profile] | None = None,
    ) -> None:
        """`native` are the profiles of a native vector env that the original does not use."""
        self._native = native
        self._workload, self._measured = workload, dict(measured)
        self._base, original = self._measured[workload.original], workload.original
        # With no profile, all that is known is the original's time for one step of its envs.
        step = self._base.phases["sample"] * original.total_envs
        guess = Profile(wall=step, cpu=step, children=0, env_step=0, inference=math.nan)
        self.costs = StepCosts.fit(profiles or {(original.envs, False): guess})
        self._cycle = cache(self.costs.cycle)
        self.forecast = cache(self._forecast)
        self._original_evaluation_step = self._evaluation_step(original.eval_runners)

        # Phases that overlap trade time with each other, so such runs tell only their sum.
        self.is_pipeline = workload.family.is_pipeline
        apart = {k: one for k, one in measured.items() if not self._overlaps(k)}
        profiled = [
            Residual(
                original._replace(runners=1, envs=envs, is_async=is_async),
                profile["wall"] / self._cycle(1, envs, is_async, workload.cores),
                _PROFILE_NOISE,
            )
            for (envs, is_async), profile in profiles.items()
        ]
        sampled = _residuals(apart, lambda one: one.phases["sample"], self._sampling)
        self._sample = Residuals(_sampling_covariance, profiled + sampled)
        self._learn = Residuals(
            _learning_covariance, _residuals(apart, Measured.learning, self._learning)
        )
        self._evaluate = Residuals(
            _evaluation_covariance, _residuals(apart, lambda one: one.evaluation, self._evaluation)
        )
        self._overlap = Residuals(
            _pipeline_covariance if self.is_pipeline else _overlap_covariance,
            _residuals(
                {k: one for k, one in measured.items() if k not in apart},
                Measured.total,
                lambda knobs: self._composed(knobs).seconds,
            ),
        )

    def with_cores(self, cores: float) -> "Model":
        """For forecasts only. The corrections that were measured here are taken to hold there."""
        other = copy.copy(self)
        vars(other).update(_workload=replace(self._workload, cores=cores))
        other.forecast = cache(partial(Model._forecast, other))
        return other

    @property
    def most_envs_measured(self) -> int:
        return max(knobs.total_envs for knobs in self._measured)

    def _overlaps(self, knobs: Knobs) -> bool:
        return self.is_pipeline or knobs.parallel_eval

    def _sampling(self, knobs: Knobs) -> float:
        work, runners = self._workload, max(1, knobs.runners)
        cores = work.cores_for(runners)
        seconds = self._cycle(runners, knobs.envs, knobs.is_async, cores) / knobs.total_envs
        if knobs.is_native and self._native:
            native = StepCosts.of_native(self._native, knobs.envs)
            seconds = native.cycle(runners, knobs.envs, False, cores) / knobs.total_envs
        if self.is_pipeline:
            fragment = work.steps_per_round / work.original.total_envs
            return seconds + _HAND_OVER_S / (fragment * knobs.envs * min(runners, cores))
        calls = _CALL_S + _CALL_PER_RUNNER_S * runners if knobs.runners else 0
        return seconds + calls / work.steps_per_round

    def _learning(self, knobs: Knobs) -> float:
        more_to_sync = (1 + knobs.runners) / (1 + self._workload.original.runners) - 1
        return self._base.learning() + self._base.phases["sync"] * more_to_sync

    def _evaluation_step(self, runners: int) -> float:
        """Seconds that these runners take per step of the whole evaluation."""
        work, runners = self._workload, max(1, runners)
        share = 1 / runners
        if work.eval_episodes:
            share = math.ceil(work.eval_episodes / runners) / work.eval_episodes
        return share * self._cycle(runners, work.original.envs, work.original.is_async, work.cores)

    def _evaluation_steps(self) -> float:
        """Per env step of training."""
        return self._base.evaluation / self._original_evaluation_step

    def _evaluation(self, knobs: Knobs) -> float:
        return self._evaluation_steps() * self._evaluation_step(knobs.eval_runners)

    def _composed(self, knobs: Knobs) -> Forecast:
        work, original = self._workload, self._workload.original
        corrections = (part.at(knobs) for part in (self._sample, self._learn, self._evaluate))
        factors, doubts = zip(*corrections, strict=True)
        formulas = self._sampling(knobs), self._learning(knobs), self._evaluation(knobs)
        sample, learn, evaluate = map(mul, formulas, factors)
        training = sample + learn
        if self.is_pipeline:  # its iterations last a fixed time, however many steps they take
            evaluate *= training / (self._base.total() - self._base.phases["evaluate"])
        if knobs.parallel_eval:
            cpu = self.costs.cpu(knobs.envs, knobs.is_async) / knobs.envs + learn
            cpu += self._evaluation_steps() * self.costs.cpu(original.envs, original.is_async)
            limits = training, evaluate, cpu / work.cores
            evaluate = sum(s**_OVERLAP_NORM for s in limits) ** (1 / _OVERLAP_NORM) - training
        parts = sample, learn, evaluate / work.eval_interval
        return Forecast(sum(parts), math.hypot(*map(mul, parts, doubts)) / sum(parts))

    def _forecast(self, knobs: Knobs) -> Forecast:
        """For a measured point too, whose own runs are then weighed against the others."""
        if not self._overlaps(knobs):
            return self._composed(knobs)
        factor, doubt = self._overlap.at(knobs)
        return Forecast(self._composed(knobs).seconds * factor, doubt)

    def gain(self, before: Knobs, after: Knobs) -> float:
        """How many times faster `after` is forecast to be."""
        return self.forecast(before).seconds / self.forecast(after).seconds

    def seconds_per_step(self, knobs: Knobs) -> float:
        if knobs in self._measured:
            return self._measured[knobs].total()
        return self.forecast(knobs).seconds

    def estimate(self, knobs: Knobs) -> Estimate:
        seen, beyond = list(self._measured), []
        for noun, value, values in (
            ("runner", knobs.runners, [one.runners for one in seen]),
            ("env", knobs.envs, [one.envs for one in seen]),
            ("eval runner", knobs.eval_runners, [one.eval_runners for one in seen]),
        ):
            if not min(values) <= value <= max(values):
                beyond.append(count(value, noun))
        if all(one.mode != knobs.mode for one in seen):
            beyond.append("this vector mode")
        if all(one.learner != knobs.learner for one in seen):
            beyond.append("this learner")
        if all(one.parallel_eval != knobs.parallel_eval for one in seen):
            beyond.append("this way to evaluate")
        return Estimate(1 / self.seconds_per_step(knobs), knobs in seen, ", ".join(beyond))
