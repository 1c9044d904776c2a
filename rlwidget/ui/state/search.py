"""A search as the front end is sent it."""

import math
import time

from ...common.settings import merged
from ...planning.outcome import Outcome
from ...search import report
from ...search.candidates import Candidate
from ...search.predicting import predict
from ...search.search import Search
from ...search.sweeps.search import SweepSearch
from ..planner.measurements import Measurements, Setup
from .schema import EstimateState, SearchState, TradeOffState
from .sweep_search import layout_state


def _bar(candidate: Candidate) -> dict[str, float]:
    return {phase: 1000 * seconds for phase, seconds in candidate.phases.items()}


def _headline(measured: Measurements) -> str:
    latest, best = measured.latest, measured.best
    if not latest.is_done or not any(search.original.runs for search in measured.searches[:-1]):
        return report.headline(latest)
    winner, times = measured.winner_of(best), len(measured.searches)
    if winner == measured.original:
        return f"The original is still the fastest, after {times} measurements."
    return (
        f"{measured.ratio(winner):.2f}× the original with {measured.label(winner)}: "
        f"the best of {times} measurements."
    )


def _notes(measured: Measurements) -> list[str]:
    latest, best = measured.latest, measured.best
    if not latest.is_done:
        return report.notes(latest)
    said = report.notes(best)
    if sum(bool(search.original.runs) for search in measured.searches) > 1:
        said.append(
            "Speeds are means of all measurements. Ratios are from runs timed back to back."
        )
    if best is latest:
        return said
    if not latest.original.runs:
        return [f"The latest measurement: {report.headline(latest)}", *said]
    ending = "ended early, with" if latest.early_end else "found"
    return [f"The latest measurement {ending} nothing faster than that.", *said]


def search_state(measured: Measurements) -> SearchState:
    latest, best = measured.latest, measured.best
    winner = measured.winner_of(best)
    traded = {one.knobs for one in best.trade_offs if not one.also and latest.is_done}
    return {
        "as_of": time.time(),
        "headline": _headline(measured),
        "done": latest.is_done,
        "elapsed": round(latest.elapsed_s),
        "budget": latest.budget_s,
        "notes": _notes(measured),
        "python": best.python if latest.is_done else "",
        "trade_offs": _trade_offs(best, measured.start_ratio(best)) if latest.is_done else [],
        "unit": "s per 1,000 env steps",
        "caption": "time per env step",
        "candidates": [
            {
                "label": measured.label(setup),
                "status": one.status,
                "reason": "a trade-off" if one.knobs in traded else one.reason,
                "best": setup == winner and bool(one.runs),
                "figure": f"{one.rate:,.0f} env steps/s" if one.runs else "",
                "phases": _bar(one) if one.runs else None,
            }
            for setup, one in measured.candidates.items()
        ],
    }


def _elsewhere(measured: Measurements, planned: Outcome) -> EstimateState | None:
    for search in reversed(measured.searches):
        if search.is_done and search.model:
            found = predict(search.space, search.model, planned, is_elsewhere=True)
            return {"headline": found.headline, "measured": False, "details": found.details}
    return None


def estimate_state(measured: Measurements, planned: Outcome) -> EstimateState | None:
    """What cannot start has no speed."""
    original = measured.candidates.get(measured.original)
    if planned.verdict in ("never", "invalid") or not original or not original.runs:
        return None
    if planned.cluster.kind == "what-if":
        return _elsewhere(measured, planned)
    setup = Setup.planned(planned)
    if (known := measured.candidates.get(setup)) and known.status == "failed":
        return None
    if known and known.runs:
        text = (
            f"Measured: {known.rate:,.0f} env steps/s, {measured.ratio(setup):.2f}× the original."
        )
        return {"headline": text, "measured": True, "details": []}
    estimates = []
    for search in reversed(measured.searches):
        if search.model:
            found = predict(search.space, search.model, planned, is_elsewhere=False)
            unlike = setup.unlike(Setup.tried(search, search.original))
            estimates.append((found, [*filter(None, [found.beyond]), *unlike]))
    if not estimates:
        return None
    found, reaches = min(
        estimates, key=lambda one: (math.isnan(one[0].env_steps_per_s), len(one[1]))
    )
    details = []
    if not math.isnan(found.env_steps_per_s):
        details = [f"That is {found.env_steps_per_s / original.rate:.1f}× the original."]
        details += [f"This was not measured: {', '.join(reaches)}."] * bool(reaches)
    return {"headline": found.headline, "measured": False, "details": details}


def _trade_offs(search: Search, base_ratio: float) -> list[TradeOffState]:
    """`base_ratio` is of its original to the first one that was measured."""
    return [
        {
            "label": one.label(search.space.original),
            "speedup": base_ratio * report.trade_off_speedup(search, one),
            "change": one.reason,
            "python": search.source.python(merged(search.start_fix, one.settings)),
        }
        for one in search.trade_offs
    ]


def state_of(search: Search | SweepSearch) -> SearchState:
    if isinstance(search, SweepSearch):
        return layout_state(search)
    return search_state(Measurements([search]))
