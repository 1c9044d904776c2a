"""A config that the search tries, and what its runs showed."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

from ..adapter.configs import is_async_mode, mode_name
from ..common.settings import Launch, Settings
from ..common.words import PHASES, count
from ..planning.needs import learner_cpus
from ..remote.bench.timing import Timing

Phases = dict[str, float]
Status = Literal["measuring", "measured", "failed", "rejected"]
_NATIVE = "vector_entry_point"


class Knobs(NamedTuple):
    """The settings that a search turns, none of which changes what is learned."""

    runners: int
    envs: int
    is_async: bool
    remote_learners: int
    learner_threads: int  # 0: as many as the notebook's own process has
    eval_runners: int
    parallel_eval: bool
    is_native: bool = False  # one object of the env's own steps all of a runner's envs

    @classmethod
    def of(cls, needs: Settings, launch: Launch) -> Knobs:
        learners = needs["num_learners"] if needs["enable_rl_module_and_learner"] else 0
        cpus = learner_cpus(needs)
        if not learners:
            cpus = max(cpus, needs["num_cpus_for_main_process"])
        evaluates = bool(needs["evaluation_interval"])
        return cls(
            needs["num_env_runners"],
            needs["num_envs_per_env_runner"],
            is_async_mode(needs["gym_env_vectorize_mode"]),
            learners,
            max(1, int(cpus)) if learners or launch == "tune" else 0,
            needs["evaluation_num_env_runners"] if evaluates else 0,
            bool(evaluates and needs["evaluation_parallel_to_training"]),
            mode_name(needs["gym_env_vectorize_mode"]) == _NATIVE,
        )

    @property
    def mode(self) -> str:
        return "async" if self.is_async else _NATIVE if self.is_native else "sync"

    @property
    def total_envs(self) -> int:
        return max(1, self.runners) * self.envs

    @property
    def sampling(self) -> tuple[int, int, str]:
        return self.runners, self.envs, self.mode

    @property
    def learner(self) -> tuple[int, int]:
        return self.remote_learners, self.learner_threads

    def label(self, original: Knobs) -> str:
        runners = count(self.runners, "runner") if self.runners else "main process"
        mode = " (async)" if self.is_async else " (vector_entry_point)" if self.is_native else ""
        parts = [f"{runners} × {count(self.envs, 'env')}{mode}"]
        if self.learner != original.learner:
            threads = f", {count(self.learner_threads, 'thread')}" if self.learner_threads else ""
            parts.append(f"{'remote' if self.remote_learners else 'local'} learner{threads}")
        if self.eval_runners != original.eval_runners:
            parts.append(count(self.eval_runners, "eval runner"))
        if self.parallel_eval != original.parallel_eval:
            parts.append(f"{'parallel' if self.parallel_eval else 'sequential'} evaluation")
        return ", ".join(parts)


class Measured(NamedTuple):
    phases: Phases
    evaluation: float  # its whole length per env step, also where it ran beside training
    runs: int

    def total(self) -> float:
        return sum(self.phases.values())

    def learning(self) -> float:
        """With syncing, replay and the rest."""
        return self.total() - self.phases["sample"] - self.phases["evaluate"]


def phases_of(run: Timing) -> Phases:
    """Seconds per env step."""
    return {phase: seconds / run["env_steps"] for phase, seconds in run["phases"].items()}


def _mean_phases(runs: list[Timing]) -> Phases:
    each = [phases_of(run) for run in runs]
    return {phase: fmean(run[phase] for run in each) if each else math.nan for phase in PHASES}


def rate_of(run: Timing) -> float:
    return 1 / sum(phases_of(run).values())


@dataclass
class Candidate:
    knobs: Knobs
    settings: Settings
    status: Status = "measuring"
    reason: str = ""  # only to be shown
    predicted: float = math.nan
    runs: list[Timing] = field(default_factory=list)
    also: str = ""  # what it changes beside its knobs
    paired: list[Timing] = field(default_factory=list)  # its runs that confirmed the winner

    def label(self, original: Knobs) -> str:
        return ", ".join(filter(None, [self.knobs.label(original), self.also]))

    def record(self, run: Timing, eval_interval: int) -> None:
        run["phases"]["evaluate"] /= eval_interval  # it evaluated in every iteration
        self.runs.append(run)
        self.status = "measured"

    @property
    def has_returns(self) -> bool:
        return any(run["has_returns"] for run in self.runs)

    @property
    def batch(self) -> float:
        return fmean(run["env_steps"] / run["iterations"] for run in self.runs)

    @property
    def phases(self) -> Phases:
        """As it is shown, so that the winner's speed over the original's is the speed-up."""
        return _mean_phases(self.paired or self.runs)

    @property
    def rate(self) -> float:
        return 1 / sum(self.phases.values())

    @property
    def measured(self) -> Measured:
        evaluation = fmean(run["evaluation_s"] / run["env_steps"] for run in self.runs)
        return Measured(_mean_phases(self.runs), evaluation, len(self.runs))
