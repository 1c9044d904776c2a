"""A config that the search tries, and what its runs showed."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

from ..common.settings import Settings
from ..common.words import PHASES
from ..remote.bench.results import Timing
from .knobs import Knobs
from .model import Measured, Phases


class TimedRun(NamedTuple):
    phases: Phases  # seconds per env step
    evaluation: float  # its whole length per env step
    batch: float  # env steps per iteration
    iteration_s: float
    env_steps: float
    updates: float
    has_returns: bool


@dataclass
class Candidate:
    knobs: Knobs
    settings: Settings
    status: Literal["measuring", "measured", "failed", "rejected"] = "measuring"
    reason: str = ""  # only to be shown
    predicted: float = math.nan
    runs: list[TimedRun] = field(default_factory=list)

    def record(self, timing: Timing, eval_interval: int) -> None:
        """Adds a run, which evaluated in every iteration."""
        steps, iterations = timing["env_steps"], timing["iterations"]
        phases = {phase: seconds / steps for phase, seconds in timing["phases"].items()}
        phases["evaluate"] /= eval_interval
        run = TimedRun(
            phases,
            evaluation=timing["evaluation_s"] / steps,
            batch=steps / iterations,
            iteration_s=timing["total_s"] / iterations,
            env_steps=steps,
            updates=timing["updates"],
            has_returns=timing["has_returns"],
        )
        self.runs.append(run)
        self.status = "measured"

    @property
    def has_returns(self) -> bool:
        return any(run.has_returns for run in self.runs)

    @property
    def phases(self) -> Phases:
        """Seconds per env step."""
        if not self.runs:
            return dict.fromkeys(PHASES, math.nan)
        return {phase: fmean([run.phases[phase] for run in self.runs]) for phase in PHASES}

    @property
    def rate(self) -> float:
        return 1 / sum(self.phases.values())

    @property
    def measured(self) -> Measured:
        return Measured(self.phases, fmean(run.evaluation for run in self.runs), len(self.runs))
