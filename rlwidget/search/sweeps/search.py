"""The search: time the original's trials side by side, then those layouts that promise more."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from ...common.settings import Settings
from ...planning.source import Source
from ...remote.bench.side_by_side import WaveTiming
from ...remote.bench.timing import Profile
from ..budgeted import Budgeted
from ..candidates import Status
from ..choosing import LEAST_GAIN
from ..measuring import Failed, Measurer
from .layouts import Layout, Layouts
from .model import SweepModel

_HOPE = 0.7  # how many standard deviations of luck a layout is granted, to be worth a try


@dataclass
class Tried:
    layout: Layout
    settings: Settings
    status: Status = "measuring"
    reason: str = ""  # only to be shown
    predicted_s: float = math.nan  # before it was measured
    runs: list[WaveTiming] = field(default_factory=list)


class SweepSearch(Budgeted[Tried]):
    _most_tries = 8

    def __init__(
        self,
        source: Source,
        budget_s: float,
        keep: Collection[str] = (),
        max_envs: int | None = None,
        started: float | None = None,
    ) -> None:
        super().__init__(budget_s, started)
        self.source, self.layouts = source, Layouts(source, keep, max_envs)
        self.original = self.winner = Tried(self.layouts.original, {})
        self.candidates = [self.original]
        self.unaffordable: Layout | None = None
        self.model: SweepModel | None = None
        self._profile: Profile | None = None
        self._measurer = Measurer(self.layouts.space.base, self._cancelled, self._tick)

    def run(self) -> None:
        if self.layouts.stops_by_time:  # any other speed would change what a trial learns from
            self._finish()
        else:
            super().run()

    def seconds(self, tried: Tried) -> float:
        """Of the whole sweep. NaN if it was not measured."""
        return self.model.duration(tried.layout).total_s if self.model and tried.runs else math.nan

    def _run_once(self, candidate: Tried, allowed_s: float) -> None:
        run = self._measurer.wave(candidate.settings, candidate.layout.at_once, allowed_s)
        candidate.status = "measured"
        candidate.runs.append(run)
        self._refit()

    def _refit(self) -> None:
        runs = {tried.layout: list(tried.runs) for tried in self.candidates if tried.runs}
        self.model = SweepModel(self.layouts, self._profile, runs)
        best = min((one for one in self.candidates if one.status == "measured"), key=self.seconds)
        is_faster = LEAST_GAIN * self.seconds(best) < self.seconds(self.original)
        self.winner = best if is_faster else self.original

    def _cost_s(self, layout: Layout) -> float:
        """Its start, an iteration to warm up, those that count, and the wait for the last."""
        assert self.model
        start_s, step_s, _ = self.model.forecast(layout)
        iteration_s = step_s * (self.layouts.space.base.batch_size or 1)
        return 1.1 * start_s + 2 * iteration_s + max(iteration_s, 4) + 2

    def _propose(self) -> tuple[Tried, str, float] | None:
        assert self.model
        tried = {one.layout for one in self.candidates}
        failed = [one.layout for one in self.candidates if one.status == "failed"]
        durations = {
            layout: self.model.duration(layout)
            for layout in self.layouts.options()
            if layout not in tried
            and not any(
                layout.at_once >= bad.at_once and layout.runners >= bad.runners for bad in failed
            )
        }
        bar = self.seconds(self.winner) / LEAST_GAIN
        self.unaffordable = None
        for layout in sorted(durations, key=lambda layout: durations[layout].total_s):
            total_s, doubt = durations[layout].total_s, durations[layout].doubt
            is_promising = total_s * math.exp(-_HOPE * doubt) < bar
            if is_promising and (settings := self.layouts.settings(layout)) is not None:
                if (cost_s := self._cost_s(layout)) < self._left_s:
                    candidate = Tried(layout, settings, predicted_s=total_s)
                    return candidate, layout.label, 20 + 2.5 * cost_s
                self.unaffordable = self.unaffordable or layout
        return None

    def _learn_costs(self) -> None:
        space = self.layouts.space
        if space.base.is_new_stack:  # the old stack's runners cannot be asked for a number of steps
            self.doing = "Timing the env and the model"
            knobs = space.original._replace(runners=0)
            with suppress(Failed):  # it only orders the layouts, and a guess does too
                allowed_s = min(self._left_s, self._cost_s(self.original.layout))
                self._profile = self._measurer.profile(knobs, {"num_env_runners": 0}, allowed_s)
                self._refit()

    def _confirm(self) -> None:
        again = [self.winner] if self.winner is self.original else [self.winner, self.original]
        for one in again:  # singly, since the model gains from either run alone
            self._repeat([one], self._cost_s(one.layout), "Measuring the best again")
