"""Altair charts to take away. Long runs are summarised to stay under Altair's 5,000 rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ...accounting.breakdown import breakdown, lifetime
from ...accounting.node import Node
from ...accounting.outline import outline
from ...common.states import RELEASED_STATES
from ...common.words import LEARNING_FIGURES, NOT_DRAWN, PHASES
from ...recording.model import ITERATIONS, SPANS, USAGE, HeldBundle, Trial, Worker
from ...recording.store import Recording
from .assets import PHASE_COLOURS, ROLE_COLOURS
from .flame_chart import flame
from .return_chart import return_chart, trial_curves

_MOST_ROWS, _MOST_LANES, _MOST_TRIALS, _MOST_NODES = 4_800, 60, 12, 30
_WIDTH = 560
_TIME = "time since the start (s)"


def colour(field: str, colours: Mapping[str, str], present: Iterable[str]) -> alt.Color:
    found = set(present)
    names = [name for name in colours if name in found]
    scale = alt.Scale(domain=names, range=[colours[name] for name in names])
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Legend(orient="top", title=None))


def _table(rows: Sequence[tuple[object, ...]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns.split())


def _lanes(trials: list[Trial]) -> list[tuple[str, Worker]]:
    lanes = [
        (f"{trial.name}: {worker.name}" if len(trials) > 1 else worker.name, worker)
        for trial in trials
        for workers in trial.by_role().values()
        for worker in workers[: max(2, _MOST_LANES // 3 // len(trials))]
    ]
    return lanes[:_MOST_LANES]


def _lanes_title(text: str, trials: list[Trial]) -> alt.Title:
    drawn, workers = len(_lanes(trials)), sum(len(trial.workers) for trial in trials)
    return alt.Title(text, subtitle=f"{drawn} of {workers:,} workers" if drawn < workers else "")


def timeline(recording: Recording, trials: list[Trial]) -> alt.Chart:
    lanes = _lanes(trials)
    series = [
        (label, phase, spans)
        for label, worker in lanes
        for phase, spans in worker.spans.items()
        if phase not in NOT_DRAWN
    ]
    series.sort(key=lambda one: one[1].startswith("make_"))  # on top of the build that they are in
    rows = []
    for label, phase, spans in series:
        for span in SPANS.summarise(spans.rows(), _MOST_ROWS // len(series) - 1):
            start, end = span["start_s"], span["end_s"]
            busy_share = min(1.0, span["busy_s"] / max(end - start, 1e-9))
            rows.append((label, phase, start, end, busy_share, int(span["count"])))
    data = _table(rows, "worker phase start_s end_s busy_share count")
    title = _lanes_title("What each worker did", trials)
    return (
        alt.Chart(data, title=title, width=_WIDTH, height=alt.Step(20))
        .mark_bar()
        .encode(
            x=alt.X("start_s:Q", title=_TIME, scale=alt.Scale(zero=False, nice=False)),
            x2="end_s:Q",
            y=alt.Y("worker:N", title=None, sort=[label for label, _ in lanes]),
            color=colour("phase", PHASE_COLOURS, data.phase),
            opacity=alt.Opacity("busy_share:Q", scale=None),
            tooltip=["worker:N", "phase:N", "start_s:Q", "end_s:Q", "busy_share:Q", "count:Q"],
        )
    )


def phases(recording: Recording, trials: list[Trial]) -> alt.Chart:
    rows = []
    for trial in trials:
        most = min(200, _MOST_ROWS // len(PHASES) // len(trials) - 1)
        for row in ITERATIONS.summarise(trial.iterations.rows(), most):
            last, count, below = row["iteration"], row["count"], 0.0
            for phase in PHASES:
                if seconds := row[f"{phase}_s"] / count:
                    edges = (last - count + 0.6, last + 0.4, below, below + seconds)
                    rows.append((trial.name, last, phase, seconds, *edges))
                    below += seconds
    data = _table(rows, "trial iteration phase seconds left right bottom top")
    whole_numbers = alt.Axis(tickMinStep=1, format=",d", grid=False)
    chart: alt.Chart = (
        alt.Chart(data, title="Where each iteration's time went", width=_WIDTH, height=180)
        .mark_rect()
        .encode(
            x=alt.X("left:Q", title="iteration", axis=whole_numbers).scale(zero=False, nice=False),
            x2="right:Q",
            y=alt.Y("bottom:Q", title="time per iteration (s)"),
            y2="top:Q",
            color=colour("phase", PHASE_COLOURS, data.phase),
            tooltip=["iteration:Q", "phase:N", alt.Tooltip("seconds:Q", format=".3f")],
        )
    )
    return chart.encode(row=alt.Row("trial:N", title=None)) if len(trials) > 1 else chart


def usage(recording: Recording, trials: list[Trial]) -> alt.Chart:
    lanes = [(label, worker) for label, worker in _lanes(trials) if len(worker.usage)]
    rows = []
    for label, worker in lanes:
        readings = USAGE.summarise(worker.usage.rows(), min(400, _MOST_ROWS // len(lanes) // 2))
        for row in readings[~np.isnan(readings["cpu_cores"])]:
            rows.append((label, worker.role, row["end_s"], row["cpu_cores"]))
    data = _table(rows, "worker role time_s cpu_cores")
    title = _lanes_title("CPU used by each worker", trials)
    return (
        alt.Chart(data, title=title, width=_WIDTH, height=200)
        .mark_line(strokeWidth=1.5, interpolate="step-before")
        .encode(
            x=alt.X("time_s:Q", title=_TIME, scale=alt.Scale(zero=False, nice=False)),
            y=alt.Y("cpu_cores:Q", title="CPU used (cores)"),
            color=colour("role", ROLE_COLOURS, data.role),
            detail="worker:N",
            tooltip=["worker:N", "time_s:Q", alt.Tooltip("cpu_cores:Q", format=".2f")],
        )
    )


def learning(recording: Recording, trials: list[Trial]) -> alt.FacetChart:
    rows = []
    for trial in trials:
        for module, series in trial.learning.items():
            line = f"{trial.name}: {module}" if len(trials) > 1 else module
            most = _MOST_ROWS // 8 // len(trials) // len(trial.learning)
            for row in series.table.summarise(series.rows(), most):
                known = (name for name in LEARNING_FIGURES if np.isfinite(row[name]))
                rows += [(line, row["iteration"], name, row[name]) for name in known]
    return (
        alt.Chart(_table(rows, "module iteration figure value"), width=_WIDTH // 3, height=90)
        .mark_line(strokeWidth=1.5)
        .encode(
            x="iteration:Q",
            y=alt.Y("value:Q", title=None).scale(zero=False),
            color="module:N",
            strokeDash="module:N",
        )
        .facet(alt.Facet("figure:N", title=None, sort=list(LEARNING_FIGURES)), columns=3)
        .resolve_scale(y="independent")
    )


def tree_label(position: int, depth: int, node: Node) -> str:
    """Its position keeps nodes of one name apart, and the axis of `tree_bars` leaves it out."""
    return f"{position:03} {'· ' * depth}{node.label}"


def tree_bars(data: pd.DataFrame, title: str) -> alt.Chart:
    """A bar for each `node`, below its parent's."""
    names = alt.Axis(orient="right", labelExpr="slice(datum.label, 4)", labelLimit=360, ticks=False)
    bars = alt.Chart(data, title=title, width=420, height=alt.Step(18)).mark_bar()
    return bars.encode(y=alt.Y("node:N", title=None, axis=names))


def breakdown_chart(recording: Recording, trials: list[Trial]) -> alt.Chart:
    rows: list[tuple[object, ...]] = []
    for trial in trials:
        tree = breakdown(recording, trial, *lifetime(recording, trial))
        for row in outline(tree, max(8, _MOST_NODES // len(trials))):
            node = tree_label(len(rows), row.depth, row.node)
            rows.append((trial.name, len(rows), node, row.phase, row.node.seconds, row.share))
    data = _table(rows, "trial position node phase seconds share")
    chart = tree_bars(data, "Where the wall time went").encode(
        x=alt.X("share:Q", title="share of the wall time", axis=alt.Axis(format="%")),
        color=colour("phase", PHASE_COLOURS, data.phase),
        tooltip=[alt.Tooltip("seconds:Q", format=".2f"), alt.Tooltip("share:Q", format=".1%")],
    )
    if len(trials) > 1:
        return chart.encode(row=alt.Row("trial:N", title=None)).resolve_scale(y="independent")
    return chart


def _at_the_fullest(recording: Recording, trials: list[Trial]) -> tuple[float, list[HeldBundle]]:
    """When the most was held, and what. With it, what one trial found no room for."""
    names = {trial.name for trial in trials}
    log = [change for change in recording.bundle_log if change.trial in names]
    amounts: dict[tuple[str, int], float] = {}
    held, fullest = 0.0, (0.0, 0.0)
    for time, changes in groupby(log, lambda change: change.time):
        is_release = True
        for change in changes:
            bundle, is_gone = change.held, change.held.state in RELEASED_STATES
            amount = sum(bundle.resources.get(name, 0) for name in ("CPU", "GPU"))
            amount = amount if bundle.node and not is_gone else 0
            held = round(held + amount - amounts.get((change.trial, change.bundle), 0), 4)
            amounts[change.trial, change.bundle] = amount
            is_release &= is_gone
        fullest = fullest if is_release else max(fullest, (held, time))
    then = {(one.trial, one.bundle): one.held for one in log if one.time <= fullest[1]}
    living = {key: one for key, one in then.items() if one.state not in RELEASED_STATES}
    placed = {trial for (trial, _), one in living.items() if one.node}
    shown = placed or {trial for trial, _ in list(living)[:1]}
    return fullest[1], [one for (trial, _), one in living.items() if trial in shown]


def bundles(recording: Recording, trials: list[Trial]) -> alt.Chart:
    time, held = _at_the_fullest(recording, trials)
    rows = [
        (bundle.node or "pending", bundle.role, name, bundle.resources.get(name, 0.0))
        for bundle in held
        for name in ("CPU", "GPU")
    ]
    long = _table(rows, "node role resource reserved")
    title = alt.Title(
        "What was reserved", subtitle=f"at its fullest, {time:,.0f} s after the start"
    )
    data = long[long.reserved > 0].groupby(["node", "role", "resource"], as_index=False).sum()
    data["place"] = [
        f"{node} · {name}" for node, name in zip(data.node, data.resource, strict=True)
    ]
    return (
        alt.Chart(data.head(_MOST_ROWS), title=title, width=_WIDTH)
        .mark_bar(stroke="white")
        .encode(
            x=alt.X("reserved:Q", title="reserved (CPUs or GPUs)"),
            y=alt.Y("place:N", title=None),
            color=colour("role", ROLE_COLOURS, data.role),
            tooltip=["node:N", "role:N", "resource:N", "reserved:Q"],
        )
    )


_CHARTS: dict[str, Callable[[Recording, list[Trial]], Any]] = {
    "timeline": timeline,
    "phases": phases,
    "usage": usage,
    "learning": learning,
    "bundles": bundles,
    "flame": flame,
    "breakdown": breakdown_chart,
}


def run_chart(recording: Recording, kind: str, trial: str | None, x: str) -> alt.Chart:
    if kind not in (*_CHARTS, "return"):
        raise ValueError(f"There is no chart {kind!r}. Choose from {', '.join(_CHARTS)}, return.")
    if trial is not None and trial not in recording.trials:
        raise ValueError(f"This run has no trial {trial!r}; the names are in run.trials.trial.")
    trials = [recording.trials[trial]] if trial else list(recording.trials.values())
    if kind == "return":
        return return_chart(trial_curves(recording, trials), x)
    started = [one for one in trials if one.workers] or trials
    return _CHARTS[kind](recording, trials if kind == "bundles" else started[-_MOST_TRIALS:])


def phase_bars(
    bars: Mapping[str, Mapping[str, float]], title: str, axis: str = "time per 1,000 env steps (s)"
) -> alt.Chart:
    """One bar per label, of seconds by phase."""
    rows = [
        (label, phase, position, seconds)
        for label, by_phase in bars.items()
        for position, (phase, seconds) in enumerate(by_phase.items())
        if seconds
    ]
    data = _table(rows, "label phase position seconds")
    return (
        alt.Chart(data, title=title, width=_WIDTH, height=alt.Step(24))
        .mark_bar()
        .encode(
            x=alt.X("seconds:Q", title=axis),
            y=alt.Y("label:N", title=None, sort=list(bars), axis=alt.Axis(labelLimit=360)),
            color=colour("phase", PHASE_COLOURS, data.phase),
            order="position:Q",
            tooltip=["label:N", "phase:N", alt.Tooltip("seconds:Q", format=".3f")],
        )
    )
