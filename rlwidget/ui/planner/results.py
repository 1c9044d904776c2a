"""What `SpeedUp` gives, of one run's search and of a sweep's."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import pandas as pd

from ...adapter.ray_types import AlgorithmConfig
from ...common.settings import Settings, merged
from ...common.words import PHASES
from ...inputs.clusters import resolve_cluster
from ...planning.outcome import Outcome
from ...planning.resizing import with_runners
from ...planning.source import Source
from ...search import report
from ...search.predicting import Prediction, predict
from ...search.search import Search
from ...search.sweeps import report as sweep_report
from ...search.sweeps.layouts import CONCURRENCY, Layout
from ...search.sweeps.search import SweepSearch
from ..state.search import state_of

_COLUMNS = [
    *("candidate", "status", "reason", "env_steps_per_s", "predicted_env_steps_per_s"),
    *(f"{phase}_s" for phase in PHASES),
    *("num_env_runners", "num_envs_per_env_runner", "settings"),
]
_UNMEASURED = "Nothing was measured, so nothing can be predicted."


@dataclass(frozen=True)
class TradeOff:
    """A faster config that changes what is learned or reported."""

    label: str
    speedup: float  # over the original, from one run
    change: str  # in a sentence
    python: str
    _source: Source = field(repr=False, compare=False)

    @property
    def config(self) -> AlgorithmConfig:
        return self._source.fresh_config()


class OfRun:
    def __init__(self, search: Search) -> None:
        self._search = search

    def changes(self) -> Settings:
        return self._search.changes

    def max_concurrent_trials(self) -> int | None:
        return None

    def duration_s(self) -> float:
        return math.nan

    def speedup(self) -> float:
        return report.speedup(self._search)

    def spread(self) -> tuple[float, float]:
        return report.spread(self._search)

    def candidates(self) -> pd.DataFrame:
        rows = [
            (
                one.knobs.label(self._search.space.original),
                one.status,
                one.reason,
                one.rate,
                one.predicted,
                *(1000 * one.phases[phase] for phase in PHASES),
                one.knobs.runners,
                one.knobs.envs,
                one.settings,
            )
            for one in self._search.candidates
        ]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def trade_offs(self) -> list[TradeOff]:
        search = self._search
        return [
            TradeOff(**state, _source=search.source.changed(merged(search.start_fix, one.settings)))
            for one, state in zip(search.trade_offs, state_of(search)["trade_offs"], strict=True)
        ]

    def predict(self, cluster: object, settings: Settings) -> Prediction:
        space, model = self._search.space, self._search.model
        if model is None:
            raise ValueError(_UNMEASURED)
        base = space.base
        if "num_env_runners" in settings:
            settings = {**with_runners(base, settings["num_env_runners"]), **settings}
        there = base.cluster if cluster is None else resolve_cluster(cluster)
        outcome = Outcome(base.source.changed(settings), there, base.launch)
        return predict(space, model, outcome, is_elsewhere=cluster is not None)


class OfSweep:
    """Its env steps per second are those of all trials, over the sweep's whole time."""

    def __init__(self, search: SweepSearch) -> None:
        self._search, self._layouts = search, search.layouts
        self._steps = search.layouts.trials * search.layouts.steps

    def changes(self) -> Settings:
        return self._layouts.changes(self._search.winner.layout)

    def max_concurrent_trials(self) -> int | None:
        return self._layouts.max_concurrent_trials(self._search.winner.layout)

    def duration_s(self) -> float:
        return sweep_report.duration_s(self._search)

    def speedup(self) -> float:
        return sweep_report.speedup(self._search)

    def spread(self) -> tuple[float, float]:
        return sweep_report.spread(self._search)

    def candidates(self) -> pd.DataFrame:
        search = self._search
        rows = [
            (
                one.layout.label,
                one.status,
                one.reason,
                self._steps / search.seconds(one),
                self._steps / one.predicted_s,
                *[math.nan] * len(PHASES),
                one.layout.runners,
                self._layouts.space.original.envs,
                one.settings,
                one.layout.at_once,
                search.seconds(one) if self._layouts.has_known_length else math.nan,
            )
            for one in search.candidates
        ]
        return pd.DataFrame(rows, columns=[*_COLUMNS, CONCURRENCY, "duration_s"])

    def trade_offs(self) -> list[TradeOff]:
        return []

    def predict(self, cluster: object, settings: Settings) -> Prediction:
        model, original = self._search.model, self._layouts.original
        if model is None:
            raise ValueError(_UNMEASURED)
        if cluster is not None:
            return Prediction(math.nan, False, "a sweep is predicted only for the cluster measured")
        if others := settings.keys() - {CONCURRENCY, "num_env_runners"}:
            raise ValueError(
                f"A sweep's prediction takes num_env_runners and {CONCURRENCY}, not {min(others)}."
            )
        runners = settings.get("num_env_runners", original.runners)
        layout = Layout(settings.get(CONCURRENCY) or original.at_once, runners)
        if not all(isinstance(count, int) and count >= 0 for count in layout):
            raise ValueError(f"These must be whole numbers, 0 or more: {dict(settings)!r:.80}.")
        is_measured = any(one.layout == layout and one.runs for one in self._search.candidates)
        whole = model.duration(layout)
        beyond = "" if is_measured else "this many trials and runners"
        return Prediction.around(self._steps / whole.total_s, whole.doubt, is_measured, beyond)
