"""The search for a sweep's layout as the front end is sent it."""

import time

from ...common.words import rough_duration
from ...search.sweeps import report
from ...search.sweeps.search import SweepSearch, Tried
from .schema import SearchState


def _bar(search: SweepSearch, tried: Tried) -> dict[str, float] | None:
    if not (tried.runs and search.model):
        return None
    whole = search.model.duration(tried.layout)
    return {"build": whole.starting_s, "training": whole.training_s}


def _figure(search: SweepSearch, tried: Tried) -> str:
    if not (tried.runs and search.model):
        return ""
    if search.layouts.has_known_length:
        return f"about {rough_duration(search.seconds(tried))}"
    return f"{search.seconds(search.original) / search.seconds(tried):.2f}×"


def layout_state(search: SweepSearch) -> SearchState:
    return {
        "as_of": time.time(),
        "headline": report.headline(search),
        "done": search.is_done,
        "elapsed": round(search.elapsed_s),
        "budget": search.budget_s,
        "notes": report.notes(search),
        "python": report.python(search) if search.is_done else "",
        "trade_offs": [],
        "unit": "s of the whole sweep",
        "caption": "the whole sweep, predicted from one measured wave",
        "candidates": [
            {
                "label": "original: " * (one is search.original) + one.layout.label,
                "status": one.status,
                "reason": one.reason,
                "best": one is search.winner and bool(one.runs),
                "figure": _figure(search, one),
                "phases": _bar(search, one),
            }
            for one in list(search.candidates)
        ],
    }
