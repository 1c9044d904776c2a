"""`speed_up`: which settings make it faster here?"""

from __future__ import annotations

from collections.abc import Collection
from time import perf_counter
from typing import TYPE_CHECKING

import pandas as pd

from .adapter.configs import is_tuner
from .adapter.ray_types import AlgorithmConfig
from .inputs.configs import read_source
from .planning.sweep import trial_count
from .planning.variants import is_search_space
from .search.predicting import Prediction
from .search.search import Search
from .search.sweeps.search import SweepSearch
from .ui.notebook import hosts
from .ui.planner.results import OfRun, OfSweep, TradeOff
from .ui.state.search import state_of
from .ui.static.summary import search_summary
from .ui.text.search import bars_of, search_text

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
        config: An AlgorithmConfig, or a dict of settings with `algorithm`. For a Tuner's sweep,
            it finds how many trials to run at once, and with how many runners.
        budget_s: The most seconds to spend.
        launch: "tune" or "build". Only what will start that way is proposed.
        keep: Names of settings to leave alone.
        max_envs: The most envs that may exist at once, those for evaluation included.
        algorithm: The algorithm's name or class, which a dict does not tell.
    """
    started = perf_counter()
    source = read_source(config, algorithm)
    is_sweep = is_tuner(config) and (is_search_space(source) or trial_count(source) != 1)
    search: Search | SweepSearch
    if is_sweep and launch == "tune" and source.function is None:
        search = SweepSearch(source, budget_s, keep, max_envs, started=started)
    else:
        search = Search(source, launch, budget_s, keep, max_envs, started=started)
    view = None
    if hosts.shows_widgets():
        from .ui.notebook.search_view import SearchView

        view = SearchView(search)
    search.run()
    return SpeedUp(search, view)


class SpeedUp:
    """What `speed_up` found."""

    def __init__(self, search: Search | SweepSearch, view: SearchView | None = None) -> None:
        self._search, self._view = search, view
        self._found = OfSweep(search) if isinstance(search, SweepSearch) else OfRun(search)

    @property
    def config(self) -> AlgorithmConfig:
        """The fastest config; the original if nothing won beyond the noise."""
        return self._search.source.changed(self._found.changes()).fresh_config()

    @property
    def max_concurrent_trials(self) -> int | None:
        """For the sweep's TuneConfig. None for one run."""
        return self._found.max_concurrent_trials()

    @property
    def duration_s(self) -> float:
        """Predicted for the whole sweep. NaN for one run, and for a sweep of no fixed length."""
        return self._found.duration_s()

    @property
    def speedup(self) -> float:
        """In env steps per second, or in a whole sweep's time. NaN if nothing was measured."""
        return self._found.speedup()

    @property
    def spread(self) -> tuple[float, float]:
        """The lowest and the highest speed-up measured. NaN if it was not measured again."""
        return self._found.spread()

    @property
    def python(self) -> str:
        """The change, as lines to run on the original config."""
        return state_of(self._search)["python"]

    @property
    def notes(self) -> list[str]:
        """The result in a sentence, then what else changes and what limits the speed now."""
        state = state_of(self._search)
        return [state["headline"], *state["notes"]]

    @property
    def candidates(self) -> pd.DataFrame:
        """One row per candidate, the original first. Phases are in seconds per 1,000 env steps."""
        return self._found.candidates()

    @property
    def trade_offs(self) -> list[TradeOff]:
        """Faster configs that change what is learned or reported, the fastest first."""
        return self._found.trade_offs()

    def predict(self, **settings: object) -> Prediction:
        """The speed with these settings changed in the original.

        `cluster=` names another cluster, as for `rlwidget.plan`.
        """
        return self._found.predict(settings.pop("cluster", None), settings)

    def chart(self) -> alt.Chart:
        from .ui.static.charts import phase_bars

        state = state_of(self._search)
        return phase_bars(bars_of(state), state["caption"].capitalize(), state["unit"])

    def __repr__(self) -> str:
        return search_text(state_of(self._search))

    def _repr_html_(self) -> str:
        return search_summary(state_of(self._search))

    def _ipython_display_(self) -> None:
        if self._view:
            self._view._show_once()  # noqa: SLF001  (a widget's public names are its users')
        else:
            hosts.display_static(self._repr_html_(), repr(self))
