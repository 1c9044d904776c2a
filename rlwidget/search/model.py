"""Predicts seconds per env step, by phase: a queueing model, corrected by nearby measurements."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..common.words import PHASES, count
from .knobs import Knobs

Profile = Mapping[str, float]
Phases = dict[str, float]
# A call to a remote runner, until measurements correct it.
_CALL_S, _CALL_PER_RUNNER_S = 0.003, 0.001
# Each doubling of busy runners beyond the cores makes their work this much dearer.
_SWITCHING = 1.18
_TINY = 1e-9


class Estimate(NamedTuple):
    env_steps_per_s: float
    is_measured: bool
    beyond: str  # what about it was never measured, or ""


@dataclass(frozen=True)
class StepCosts:
    """Seconds for one step of a runner's envs."""

    per_pass: float  # CPU for inference and connectors, however many envs there are
    per_env: float  # CPU for each env, its own step included
    env_cpu: float
    env_wait: float
    inference: float
    pipe: float  # more CPU in the runner for each env that is a process of its own
    child: float  # more CPU in that process

    @classmethod
    def fit(cls, profiles: Mapping[tuple[int, bool], Profile]) -> StepCosts:
        """From profiles of one runner alone, by its number of envs and whether they are async."""
        plain = sorted((envs, p) for (envs, is_async), p in profiles.items() if not is_async)
        piped = sorted((envs, p) for (envs, is_async), p in profiles.items() if is_async)
        (few, low), (many, high) = (plain or piped)[0], (plain or piped)[-1]
        wait = max(0.0, high["wall"] - high["cpu"]) / (many if plain else 1)
        env_cpu = max(0.0, high["env_step"] / many - wait) if plain else high["children"] / many
        per_env = env_cpu + 0.15 * (low["cpu"] - env_cpu * few * bool(plain)) / few
        if many > few:
            per_env = max(env_cpu, (high["cpu"] - low["cpu"]) / (many - few))
        per_pass = max(_TINY, low["cpu"] - per_env * few)
        pipe = child = 100e-6
        if piped and plain:
            envs, profile = piped[-1]
            pipe = max(0.0, (profile["cpu"] - per_pass) / envs - per_env + env_cpu)
            child = max(0.0, profile["children"] / envs - env_cpu)
        return cls(per_pass, per_env, env_cpu, wait, low["inference"], pipe, child)

    def cpu(self, envs: int, is_async: bool) -> float:
        return self.per_pass + envs * (self.per_env + is_async * (self.pipe + self.child))

    def cycle(self, runners: int, envs: int, is_async: bool, cores: float) -> float:
        """Seconds per step of each runner, when all of them share the cores."""
        cpu, wait, spread = self.cpu(envs, is_async), self.env_wait * envs, 1.0
        if is_async:
            in_children = envs * (self.env_cpu + self.child)
            spread = cpu / (cpu - in_children + in_children / min(envs, cores))
            wait = self.env_wait
        cpu *= math.pow(_SWITCHING, math.log2(max(1.0, runners * cpu / (cpu + wait) / cores)))
        if wait < 0.02 * cpu:
            return runners * cpu / min(runners * spread, cores) + wait
        # A closed queue: each runner is either waiting for its env, or wants a core.
        logs, rates = [0.0], [0.0]
        for active in range(1, runners + 1):
            rates.append(min(active * spread, cores) / cpu)
            logs.append(logs[-1] + math.log((runners - active + 1) / wait / rates[-1]))
        weights = [math.exp(log - max(logs)) for log in logs]
        return (
            runners * sum(weights) / sum(w * rate for w, rate in zip(weights, rates, strict=True))
        )


@dataclass(frozen=True)
class Workload:
    family: str
    cores: float
    steps_per_round: float  # between two calls to each runner, at the original settings
    eval_episodes: int | None  # None if evaluation divides evenly among runners
    original: Knobs


def _distance(a: Knobs, b: Knobs, phase: str) -> float:
    """Squared, over what this phase depends on."""

    def doublings(x: float, y: float) -> float:
        return math.log2((x or 0.25) / (y or 0.25)) ** 2

    sampling = doublings(a.runners, b.runners) + doublings(a.envs, b.envs) / 4
    sampling += 4 * (a.is_async != b.is_async)
    crowding = 4 * (a.parallel_eval != b.parallel_eval)
    if phase == "learn":
        return 100 * (a.learner != b.learner) + sampling / 20 + crowding
    if phase == "evaluate":
        return doublings(a.eval_runners, b.eval_runners) + crowding + sampling / 20
    return sampling + crowding + (a.learner != b.learner)


class Model:
    def __init__(
        self,
        workload: Workload,
        profiles: Mapping[tuple[int, bool], Profile],
        measured: Mapping[Knobs, Phases],
    ) -> None:
        self._workload, self._measured = workload, dict(measured)
        self._base, original = self._measured[workload.original], workload.original
        # With no profile, all that is known is the original's time for one step of its envs.
        step = self._base["sample"] * original.total_envs
        guess = {"wall": step, "cpu": step, "children": 0, "env_step": 0, "inference": math.nan}
        self.costs = StepCosts.fit(profiles or {(original.envs, False): guess})
        self._trend = np.zeros(3)
        self._trend = self._fit_trend(profiles)
        self._priors = {knobs: self._prior(knobs) for knobs in self._measured}

    def _features(self, knobs: Knobs) -> list[float]:
        busy = self.costs.cpu(knobs.envs, False) / self.costs.cycle(1, knobs.envs, False, 1)
        sharing = busy * math.log2(min(max(1, knobs.runners), max(1, self._workload.cores)))
        return [1.0, sharing, float(knobs.is_async)]

    def _fit_trend(self, profiles: Mapping[tuple[int, bool], Profile]) -> Any:
        """What the queue leaves out: cores that slow each other down, and async envs' pipes."""
        work, points = self._workload, []
        if work.family == "async":
            return self._trend  # its driver's phases say nothing about its runners
        for (envs, is_async), profile in profiles.items():
            alone = work.original._replace(runners=1, envs=envs, is_async=is_async)
            points.append(
                (alone, profile["wall"] / self.costs.cycle(1, envs, is_async, work.cores))
            )
        for knobs, phases in self._measured.items():
            if not knobs.parallel_eval:
                points.append((knobs, (phases["sample"] + _TINY) / self._sampling(knobs)))
        # The last rows pull toward no trend, since there are only a few points.
        features = np.vstack([*(self._features(knobs) for knobs, _ in points), 0.3 * np.eye(3)])
        logs = [*(math.log(ratio) for _, ratio in points), 0, 0, 0]
        return np.linalg.lstsq(features, logs, rcond=None)[0]

    def _sampling(self, knobs: Knobs) -> float:
        work, runners = self._workload, max(1, knobs.runners)
        # An async driver polls without pause, and its learner works all the while.
        cores = max(1.0, work.cores - 1) if work.family == "async" else work.cores
        seconds = self.costs.cycle(runners, knobs.envs, knobs.is_async, cores) / knobs.total_envs
        seconds *= math.exp(self._trend @ self._features(knobs))
        steps = work.steps_per_round
        if work.family == "async":
            steps *= knobs.total_envs / work.original.total_envs
        return seconds + bool(knobs.runners) * (_CALL_S + _CALL_PER_RUNNER_S * runners) / steps

    def _evaluation(self, knobs: Knobs) -> float:
        """Its length if it ran alone, scaled from the original's."""
        work, original = self._workload, self._workload.original

        def length(runners: int) -> float:
            runners = max(1, runners)
            share = 1 / runners
            if work.eval_episodes:
                share = math.ceil(work.eval_episodes / runners) / work.eval_episodes
            return share * self.costs.cycle(runners, original.envs, original.is_async, work.cores)

        alone = self._base["evaluate"]
        if original.parallel_eval and alone > 0.02 * sum(self._base.values()):
            alone = sum(self._base.values())
        return alone * length(knobs.eval_runners) / length(original.eval_runners)

    def _prior(self, knobs: Knobs) -> Phases:
        base, original = self._base, self._workload.original
        phases = dict(base, sample=self._sampling(knobs), evaluate=self._evaluation(knobs))
        if self._workload.family == "async":
            return phases | {"sample": phases["sample"] + base["learn"], "learn": 0.0}
        phases["sync"] *= (1 + knobs.runners) / (1 + original.runners)
        if knobs.parallel_eval:
            training = sum(phases.values()) - phases["evaluate"]
            busy = self.costs.cpu(1, False) / self.costs.cycle(1, 1, False, 1)
            cpu = self.costs.cpu(knobs.envs, knobs.is_async) / knobs.envs + base["learn"]
            cpu += phases["evaluate"] * busy * min(knobs.eval_runners, self._workload.cores)
            phases["evaluate"] = max(phases["evaluate"], training, cpu / self._workload.cores)
            phases["evaluate"] -= training
        return phases

    def phases(self, knobs: Knobs) -> Phases:
        if knobs in self._measured:
            return self._measured[knobs]
        prior = self._prior(knobs)
        if self._workload.family == "async" or knobs.parallel_eval:
            # Phases that overlap trade time with each other, so correct only their sum.
            factor = self._correction(knobs, None)
            return {phase: seconds * factor for phase, seconds in prior.items()}
        return {phase: prior[phase] * self._correction(knobs, phase) for phase in PHASES}

    def _correction(self, knobs: Knobs, phase: str | None) -> float:
        def part(phases: Phases) -> float:
            return (phases[phase] if phase else sum(phases.values())) + _TINY

        logs = weights = 0.0
        for other, measured in self._measured.items():
            if phase == "evaluate" and other.parallel_eval and len(self._measured) > 1:
                continue
            weight = 1 / (0.05 + _distance(knobs, other, phase or "sample")) ** 1.5
            if phase is None:
                weight /= 1 + _distance(knobs, other, "evaluate")
            logs += weight * math.log(part(measured) / part(self._priors[other]))
            weights += weight
        return math.exp(logs / weights) if weights else 1.0

    def seconds_per_step(self, knobs: Knobs) -> float:
        return sum(self.phases(knobs).values())

    def estimate(self, knobs: Knobs) -> Estimate:
        seen = list(self._measured)
        beyond = [
            count(value, noun)
            for name, noun in (
                ("runners", "runner"),
                ("envs", "env"),
                ("eval_runners", "eval runner"),
            )
            if not min(v := [getattr(k, name) for k in seen])
            <= (value := getattr(knobs, name))
            <= max(v)
        ]
        for name, what in (
            ("is_async", "this vector mode"),
            ("learner", "this learner"),
            ("parallel_eval", "this way to evaluate"),
        ):
            beyond += [what] * all(getattr(other, name) != getattr(knobs, name) for other in seen)
        return Estimate(
            1 / self.seconds_per_step(knobs), knobs in self._measured, ", ".join(beyond)
        )
