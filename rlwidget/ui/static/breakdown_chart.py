"""Each trial's whole breakdown as an Altair chart: a bar for each node, below its parent's."""

import altair as alt
import pandas as pd

from ...accounting.breakdown import breakdown, lifetime
from ...accounting.outline import outline
from ...accounting.table import label
from ...recording.model import Trial
from ...recording.store import Recording
from .assets import PHASE_COLOURS

_MOST_ROWS, _WIDTH = 30, 420
_COLUMNS = ["trial", "position", "node", "phase", "seconds", "share"]


def breakdown_chart(recording: Recording, trials: list[Trial]) -> alt.Chart:
    rows: list[tuple[object, ...]] = []
    for trial in trials:
        tree = breakdown(recording, trial, *lifetime(recording, trial))
        for row in outline(tree, max(8, _MOST_ROWS // len(trials))):
            # Its number keeps nodes of one name apart, and the axis leaves it out.
            node = f"{len(rows):03} {'· ' * row.depth}{label(row.node)}"
            rows.append((trial.name, len(rows), node, row.phase, row.node.seconds, row.share))
    data = pd.DataFrame(rows, columns=_COLUMNS)
    phases = [phase for phase in PHASE_COLOURS if phase in set(data.phase)]
    colours = alt.Scale(domain=phases, range=[PHASE_COLOURS[phase] for phase in phases])
    names = alt.Axis(orient="right", labelExpr="slice(datum.label, 4)", labelLimit=360, ticks=False)
    chart: alt.Chart = (
        alt.Chart(data, title="Where the wall time went", width=_WIDTH, height=alt.Step(18))
        .mark_bar()
        .encode(
            x=alt.X("share:Q", title="share of the wall time", axis=alt.Axis(format="%")),
            y=alt.Y("node:N", title=None, axis=names),
            color=alt.Color("phase:N", scale=colours, legend=alt.Legend(orient="top", title=None)),
            tooltip=[alt.Tooltip("seconds:Q", format=".2f"), alt.Tooltip("share:Q", format=".1%")],
        )
    )
    if len(trials) > 1:
        return chart.encode(row=alt.Row("trial:N", title=None)).resolve_scale(y="independent")
    return chart
