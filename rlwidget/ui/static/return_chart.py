"""Returns against env steps or time, with a line for each trial or run, and for each module."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from ...recording import frames
from ...recording.model import Trial
from ...recording.store import Recording
from ..text.sweep import settings_text

_MOST_ROWS, _MOST_IN_LEGEND = 4_800, 20
_ACROSS = {"env_steps": "env steps", "time": "time since its first iteration began (s)"}
_COLUMNS = ["line", "iteration", "env_steps", "time", "episode_return"]


def curve(iterations: pd.DataFrame, name: str) -> pd.DataFrame:
    """Of one trial's rows of `run.iterations`."""
    steps, time = iterations.env_steps.cumsum(), iterations.end_s - iterations.start_s.min()
    return iterations.assign(line=name, env_steps=steps, time=time)[_COLUMNS]


def trial_curves(recording: Recording, trials: list[Trial]) -> list[pd.DataFrame]:
    """A lone trial has a line for each of its modules too."""
    rows: Mapping[object, pd.DataFrame] = dict(list(frames.iterations(recording).groupby("trial")))
    labels = [settings_text(trial) for trial in trials]
    curves = [
        curve(rows[trial.name], label if label and labels.count(label) == 1 else trial.name)
        for trial, label in zip(trials, labels, strict=True)
        if trial.name in rows
    ]
    if len(trials) == len(curves) == 1:
        whole = curves[0]
        for module, series in trials[0].returns.items():
            own = pd.DataFrame(series.rows()[["iteration", "episode_return"]]).assign(line=module)
            for name in _ACROSS:
                own[name] = np.interp(own.iteration, whole.iteration, whole[name])
            curves.append(own[_COLUMNS])
        whole["line"] = "all agents" if len(curves) > 1 else whole.line
    return curves


def return_chart(curves: list[pd.DataFrame], x: str) -> alt.Chart:
    if x not in _ACROSS:
        raise ValueError(f'x must be "env_steps" or "time", not {x!r}.')
    each = max(2, _MOST_ROWS // max(len(curves), 1))
    known = [one[np.isfinite(one.episode_return)] for one in curves]
    thinned = [one.iloc[:: -max(1, -(-len(one) // each))] for one in known]  # the last row stays
    data = pd.concat(thinned).head(_MOST_ROWS) if thinned else pd.DataFrame(columns=_COLUMNS)
    legend = alt.Legend(title=None, labelLimit=320) if len(curves) <= _MOST_IN_LEGEND else None
    return (
        alt.Chart(data, title="Return", width=560, height=220)
        .mark_line(strokeWidth=1.5, point=alt.OverlayMarkDef(size=14))
        .encode(
            x=alt.X(f"{x}:Q", title=_ACROSS[x]),
            y=alt.Y("episode_return:Q", title="mean return of recent episodes").scale(zero=False),
            color=alt.Color("line:N", legend=legend, sort=None),
            strokeDash=alt.StrokeDash("line:N", legend=legend, sort=None),
            tooltip=[
                "line:N",
                "iteration:Q",
                f"{x}:Q",
                alt.Tooltip("episode_return:Q", format=".4~g"),
            ],
        )
    )
