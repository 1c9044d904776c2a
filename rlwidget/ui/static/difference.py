"""What has changed between two runs, as a tree of bars: in HTML, and as an Altair chart."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from ...accounting.differences import Change, Difference
from ..text.difference import MOST_ROWS, PER, amount
from .summary import block, frame

if TYPE_CHECKING:
    import altair as alt

_COLOURS = {"slower": "#d55e00", "faster": "#0072b2"}
_CELL = "padding:1px 6px;border:0;white-space:nowrap;text-align:right"


def _rows(difference: Difference) -> list[tuple[int, Change]]:
    return [(0, difference.root), *((d + 1, one) for d, one in difference.outline(MOST_ROWS))]


def _direction(change: Change) -> str:
    return "slower" if change.after_s > change.before_s else "faster"


def _html_row(name: str, depth: int, figures: Iterable[str], bar: str = "", hint: str = "") -> str:
    cells = "".join(f'<td style="{_CELL}">{escape(figure)}</td>' for figure in figures)
    style = f"{_CELL};text-align:left;white-space:normal;padding-left:{10 * depth}px"
    first = f'<td style="{style}" title="{escape(hint)}">{escape(name)}</td>'
    return (
        f'<tr style="background:none">{first}{cells}<td style="{_CELL};width:15%">{bar}</td></tr>'
    )


def difference_html(difference: Difference, names: tuple[str, str], lines: list[str]) -> str:
    """The first of the `lines` is its headline."""
    longest_s = max(difference.root.before_s, difference.root.after_s)
    rows = [_html_row(f"Time {PER}", 0, [*names, "change"])]
    for depth, change in _rows(difference):
        width = min(1.0, change.size_s / longest_s)
        bar = (
            f'<div style="height:10px;width:{width:.1%};background:{_COLOURS[_direction(change)]}">'
        )
        sign = "+" if _direction(change) == "slower" else "-"
        figures = amount(change.before_s), amount(change.after_s), sign + amount(change.size_s)
        rows.append(_html_row(change.node.name, depth, figures, f"{bar}</div>", change.node.label))
    style = "width:100%;max-width:760px;margin:6px 0;font:inherit;table-layout:auto"
    table = f'<table style="{style}">{"".join(rows)}</table>'
    return frame([block(lines[0], "font-weight:600"), *map(block, lines[1:]), table])


def difference_chart(difference: Difference, before: str, after: str) -> alt.Chart:
    import altair as alt

    from .charts import colour, tree_bars, tree_label

    rows = [
        (tree_label(at, depth, one.node), one.before_s, one.after_s, _direction(one))
        for at, (depth, one) in enumerate(_rows(difference))
    ]
    data = pd.DataFrame(rows, columns=["node", "before_s", "after_s", "direction"])
    data["change_s"] = data.after_s - data.before_s
    return tree_bars(data, f"From {before} to {after}").encode(
        x=alt.X("change_s:Q", title=f"change in seconds {PER}"),
        color=colour("direction", _COLOURS, present=_COLOURS),
        tooltip=[alt.Tooltip(f"{name}:Q", format=".3f") for name in ("before_s", "after_s")],
    )
