"""`speed_up`: which settings make it faster here?"""

from __future__ import annotations

from collections.abc import Collection
from time import perf_counter
from typing import TYPE_CHECKING

import pandas as pd

from .adapter.ray_types import AlgorithmConfig
from .common.words import PHASES
from .inputs.configs import read_source
from .search import report
from .search.candidates import Knobs
from .search.model import Estimate
from .search.search import Search
from .ui.notebook import hosts
from .ui.search_state import search_bars, search_summary, search_text

if TYPE_CHECKING:
    import altair as alt

    from .ui.notebook.search_view import SearchView


def speed_up(
    config: object,
    budget_s: float = 120,
    launch: str = "tune",
    keep: Collection[str] = (),
    max_envs: int | None = None,
    algorithm: object = None,
) -> SpeedUp:
    """Time short real runs, and return the fastest config that learns the same way.

    Starts Ray if it is not running. An interrupt ends the search and keeps the best so far.

    Args:
        config: An AlgorithmConfig, or a dict of settings with `algorithm`.
        budget_s: The most seconds to spend.
        launch: "tune" or "build". Only what will start that way is proposed.
        keep: Names of settings to leave alone.
        max_envs: The most envs that may exist at once, those for evaluation included.
        algorithm: The algorithm's name or class, which a dict does not tell.
    """
    started = perf_counter()
    search = Search(
        read_source(config, algorithm), launch, budget_s, keep, max_envs, started=started
    )
    view = None
    if hosts.shows_widgets():
        from .ui.notebook.search_view import SearchView

        view = SearchView(search)
    search.run()
    return SpeedUp(search, view)


class SpeedUp:
    """What `speed_up` found."""

    def __init__(self, search: Search, view: SearchView | None = None) -> None:
        self._search, self._view = search, view

    @property
    def config(self) -> AlgorithmConfig:
        """The fastest config; the original if nothing won beyond the noise."""
        return self._search.source.changed(self._search.changes).fresh_config()

    @property
    def speedup(self) -> float:
        """Its env steps per second over the original's. NaN if nothing could be measured."""
        return report.speedup(self._search)

    @property
    def spread(self) -> tuple[float, float]:
        """The lowest and the highest speed-up measured. NaN if it was not measured again."""
        return report.spread(self._search)

    @property
    def python(self) -> str:
        """The change, as lines to run on the original config."""
        return self._search.python

    @property
    def notes(self) -> list[str]:
        """The result in a sentence, then what else changes and what limits the speed now."""
        return [report.headline(self._search), *report.notes(self._search)]

    @property
    def candidates(self) -> pd.DataFrame:
        """One row per candidate, the original first. Phases are in seconds per 1,000 env steps."""
        search = self._search
        rows = [
            (
                one.knobs.label(search.space.original),
                one.status,
                one.reason,
                one.rate,
                one.predicted,
                *(1000 * one.phases[phase] for phase in PHASES),
                one.knobs.runners,
                one.knobs.envs,
                one.settings,
            )
            for one in search.candidates
        ]
        columns = ["candidate", "status", "reason", "env_steps_per_s", "predicted_env_steps_per_s"]
        columns += [f"{phase}_s" for phase in PHASES]
        columns += ["num_env_runners", "num_envs_per_env_runner", "settings"]
        return pd.DataFrame(rows, columns=columns)

    def predict(self, **settings: object) -> Estimate:
        """The speed on this cluster with these settings changed in the original."""
        base, model = self._search.space.base, self._search.model
        if model is None:
            raise ValueError("Nothing was measured, so nothing can be predicted.")
        return model.estimate(Knobs.of(base.changed(settings).needs, base.launch))

    def chart(self) -> alt.Chart:
        from .ui.static.charts import phase_bars

        return phase_bars(search_bars(self._search), "Candidates, phase by phase")

    def __repr__(self) -> str:
        return search_text(self._search)

    def _repr_html_(self) -> str:
        return search_summary(self._search)

    def _ipython_display_(self) -> None:
        if self._view:
            self._view._show_once()  # noqa: SLF001  (a widget's public names are its users')
        else:
            hosts.display_static(self._repr_html_(), repr(self))
