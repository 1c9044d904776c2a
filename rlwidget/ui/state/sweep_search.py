"""The search for a sweep's layout as the front end is sent it, and as plain text."""

import time

from ...common.words import rough_duration
from ...search.sweeps import report
from ...search.sweeps.search import SweepSearch, Tried
from ..static.summary import bars_summary
from .schema import SearchState

UNIT = "s of the whole sweep"


def _label(search: SweepSearch, tried: Tried) -> str:
    return f"original: {tried.layout.label}" if tried is search.original else tried.layout.label


def layout_bars(search: SweepSearch) -> dict[str, dict[str, float]]:
    bars = {}
    for tried in list(search.candidates):
        if search.model and tried.runs:
            whole = search.model.duration(tried.layout)
            bars[_label(search, tried)] = {"build": whole.starting_s, "training": whole.training_s}
    return bars


def _figure(search: SweepSearch, tried: Tried) -> str:
    if not (tried.runs and search.model):
        return ""
    if search.layouts.has_known_length:
        return f"about {rough_duration(search.seconds(tried))}"
    return f"{search.seconds(search.original) / search.seconds(tried):.2f}×"


def layout_text(search: SweepSearch) -> str:
    lines = [report.headline(search)]
    for one in list(search.candidates):
        lines.append(f"  {_label(search, one)}: {_figure(search, one) or one.status}. {one.reason}")
    return "\n".join([*lines, *report.notes(search), report.python(search)]).strip()


def layout_summary(search: SweepSearch) -> str:
    bars, notes = layout_bars(search), report.notes(search)
    return bars_summary(report.headline(search), bars, notes, report.python(search))


def layout_state(search: SweepSearch) -> SearchState:
    bars = layout_bars(search)
    return {
        "as_of": time.time(),
        "headline": report.headline(search),
        "done": search.is_done,
        "elapsed": round(search.elapsed_s),
        "budget": search.budget_s,
        "notes": report.notes(search),
        "python": report.python(search) if search.is_done else "",
        "trade_offs": [],
        "unit": UNIT,
        "caption": "the whole sweep, predicted from one measured wave",
        "candidates": [
            {
                "label": _label(search, one),
                "status": one.status,
                "reason": one.reason,
                "best": one is search.winner and bool(one.runs),
                "figure": _figure(search, one),
                "phases": bars.get(_label(search, one)),
            }
            for one in list(search.candidates)
        ],
    }
