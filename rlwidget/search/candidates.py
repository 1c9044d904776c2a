"""A config that the search tries, and what its runs showed."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from ..common.settings import Settings
from ..common.words import PHASES
from ..remote.bench.results import Timing
from .knobs import Knobs
from .model import Measured, Phases


def phases_of(run: Timing) -> Phases:
    """Seconds per env step."""
    return {phase: seconds / run["env_steps"] for phase, seconds in run["phases"].items()}


@dataclass
class Candidate:
    knobs: Knobs
    settings: Settings
    status: Literal["measuring", "measured", "failed", "rejected"] = "measuring"
    reason: str = ""  # only to be shown
    predicted: float = math.nan
    runs: list[Timing] = field(default_factory=list)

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
        """The mean of its runs; NaN without one."""
        runs = [phases_of(run) for run in self.runs]
        return {phase: fmean(run[phase] for run in runs) if runs else math.nan for phase in PHASES}

    @property
    def rate(self) -> float:
        return 1 / sum(self.phases.values())

    @property
    def measured(self) -> Measured:
        evaluation = fmean(run["evaluation_s"] / run["env_steps"] for run in self.runs)
        return Measured(self.phases, evaluation, len(self.runs))
