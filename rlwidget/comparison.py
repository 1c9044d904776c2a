"""Runs side by side, phase by phase."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from .common.words import PHASE_NAMES, PHASES
from .ui.static.summary import bars_summary

if TYPE_CHECKING:
    import altair as alt


def _per_thousand_steps(name: str, iterations: pd.DataFrame) -> dict[str, float]:
    is_first = ~iterations.trial.duplicated()
    warm = iterations if is_first.all() else iterations[~is_first]
    if not warm.env_steps.sum() > 0:
        raise ValueError(f"The run {name!r} has no finished iteration with env steps to compare.")
    return {phase: 1000 * warm[f"{phase}_s"].sum() / warm.env_steps.sum() for phase in PHASES}


class Comparison:
    """Seconds per 1,000 env steps, so batch sizes may differ. First iterations are left out."""

    def __init__(self, iterations: Mapping[str, pd.DataFrame]) -> None:
        self._iterations = dict(iterations)
        self._bars = {name: _per_thousand_steps(name, rows) for name, rows in iterations.items()}

    @property
    def phases(self) -> pd.DataFrame:
        """One row per phase and a total, one column per run."""
        table = pd.DataFrame(self._bars).rename_axis("phase")
        table.loc["total"] = table.sum()
        return table

    @property
    def speedup(self) -> float:
        """How many times as many env steps per second the last run takes as the first."""
        return list(self.speedups.values())[-1]

    @property
    def speedups(self) -> dict[str, float]:
        """Of each run over the first."""
        seconds = {name: sum(bar.values()) for name, bar in self._bars.items()}
        return {name: next(iter(seconds.values())) / own for name, own in seconds.items()}

    def chart(self, kind: str = "phases", x: str = "env_steps") -> alt.Chart:
        """Their "phases", or their "return" against "env_steps" or "time"."""
        from .ui.static.charts import phase_bars
        from .ui.static.return_chart import curve, return_chart

        if kind == "phases":
            return phase_bars(self._bars, "Runs, phase by phase")
        if kind != "return":
            raise ValueError(f"There is no chart {kind!r}. Choose from phases, return.")
        curves = [
            curve(rows, f"{name}: {trial}" if iterations.trial.nunique() > 1 else name)
            for name, iterations in self._iterations.items()
            for trial, rows in iterations.groupby("trial")
        ]
        return return_chart(curves, x)

    def _headline(self) -> str:
        return " ".join(map(self._against_the_first, list(self._bars)[1:]))

    def _against_the_first(self, other: str) -> str:
        (first, before), after = next(iter(self._bars.items())), self._bars[other]
        phase = max(PHASES, key=lambda name: abs(before[name] - after[name]))
        return (
            f"{other} is {self.speedups[other]:.2f}× as fast as {first}. The largest change is in "
            f"{PHASE_NAMES[phase]}: from {before[phase]:.2f} s to {after[phase]:.2f} s "
            "per 1,000 env steps."
        )

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.phases.round(3)}"

    def _repr_html_(self) -> str:
        bars = {
            f"{name}: {sum(bar.values()):.2f} s per 1,000 env steps": bar
            for name, bar in self._bars.items()
        }
        return bars_summary(self._headline(), bars, ())
