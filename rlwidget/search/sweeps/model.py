"""Predicts a whole sweep's time: trials that share the cores, corrected by the measurements."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ...planning.schedule import equal_waves
from ...remote.bench.side_by_side import WaveTiming
from ...remote.bench.timing import Profile
from ..costs import StepCosts
from ..residuals import Residual, Residuals
from .layouts import Layout, Layouts

_RUN_NOISE = 0.1
_HAND_OVER_S = 0.4  # from a trial's end until Tune asks for the next one's process
# Trials take somewhat longer than the tighter of two limits allows: this norm of them.
_OVERLAP_NORM = 6


class Duration(NamedTuple):
    """Of a whole sweep."""

    starting_s: float  # with ending
    training_s: float
    doubt: float = 0.0  # the standard deviation of its logarithm

    @property
    def total_s(self) -> float:
        return self.starting_s + self.training_s


def _covariance(a: Layout, b: Layout) -> float:
    apart = (
        math.log2(a.at_once / b.at_once) ** 2 + math.log2((1 + a.runners) / (1 + b.runners)) ** 2
    )
    return 0.3**2 + 0.2**2 * math.exp(-apart / 3)


class SweepModel:
    """`profile` is of one runner alone. Without it, sampling is taken to be half of the time."""

    def __init__(
        self, layouts: Layouts, profile: Profile | None, runs: Mapping[Layout, Sequence[WaveTiming]]
    ) -> None:
        self._layouts, self._runs = layouts, runs
        self._knobs, self._cores = layouts.space.original, max(1, layouts.space.base.cluster.cores)
        first = runs[layouts.original][0]
        guess = first["step_s"] * self._knobs.total_envs / 2
        guess /= max(1, layouts.original.at_once * max(1, self._knobs.runners) / self._cores)
        profile = profile or Profile(wall=guess, cpu=guess, children=0, env_step=0, inference=0)
        self._costs = StepCosts.fit({(self._knobs.envs, self._knobs.is_async): profile})
        self._rest_s = self._rest_that_explains(first["step_s"])
        every = [(layout, run) for layout, some in runs.items() for run in some]
        self._import_s = first["start_s"] / self._imports(layouts.original)
        starts = [
            Residual(at, run["start_s"] / self._imports(at) / self._import_s, _RUN_NOISE)
            for at, run in every
        ]
        steps = [
            Residual(at, run["step_s"] / self._step_s(at, self._rest_s), _RUN_NOISE)
            for at, run in every
        ]
        self._start, self._step = Residuals(_covariance, starts), Residuals(_covariance, steps)
        self._end_s = _HAND_OVER_S + fmean(run["end_s"] for _, run in every)
        self._fit_s = min(run["fit_s"] for _, run in every)  # the first has imported Tune

    def _imports(self, layout: Layout) -> float:
        """In turn: the main processes start, and then the others."""
        counts = layout.at_once, layout.at_once * self._layouts.other_processes(layout)
        return sum(max(1, processes / self._cores) for processes in counts if processes)

    def _step_s(self, layout: Layout, rest_s: float) -> float:
        """`rest_s` is CPU time per env step outside sampling."""
        envs, is_async, runners = self._knobs.envs, self._knobs.is_async, max(1, layout.runners)
        alone = self._costs.cycle(runners, envs, is_async, self._cores) / (runners * envs) + rest_s
        crowded = layout.at_once * (self._costs.cpu(envs, is_async) / envs + rest_s) / self._cores
        return float((alone**_OVERLAP_NORM + crowded**_OVERLAP_NORM) ** (1 / _OVERLAP_NORM))

    def _rest_that_explains(self, step_s: float) -> float:
        tries = (step_s * share / 100 for share in range(2, 100))
        original = self._layouts.original
        return min(tries, key=lambda rest_s: abs(self._step_s(original, rest_s) - step_s))

    def forecast(self, layout: Layout) -> tuple[float, float, float]:
        """A trial's start and its time per env step, and the doubt about them."""
        (start, doubt), (step, _) = self._start.at(layout), self._step.at(layout)
        start_s = start * self._import_s * self._imports(layout)
        return start_s, step * self._step_s(layout, self._rest_s), doubt

    def duration(self, layout: Layout, runs: Sequence[WaveTiming] | None = None) -> Duration:
        """From these runs of it, or its own, or with none from the model alone."""
        start_s, step_s, doubt = self.forecast(layout)
        waves, rest = equal_waves(self._layouts.trials, layout.at_once)
        starts, trainings = float(waves), float(waves)
        if rest:  # a last wave with fewer trials is quicker
            last_start_s, last_step_s, _ = self.forecast(layout._replace(at_once=rest))
            starts += min(1, last_start_s / start_s)
            trainings += min(1, last_step_s / step_s)
        if runs := runs or self._runs.get(layout):
            start_s = fmean(run["start_s"] for run in runs)
            step_s = fmean(run["step_s"] for run in runs)
        starting_s = starts * (start_s + self._end_s) + self._fit_s
        return Duration(starting_s, trainings * self._layouts.steps * step_s, doubt)
