"""A search as the front end is sent it, and as plain text."""

import math
import time

from ...common.settings import merged
from ...planning.outcome import Outcome
from ...search import report
from ...search.candidates import Candidate
from ...search.predicting import predict
from ...search.search import Search
from ..planner.measurements import Measurements, Setup
from ..static.summary import bars_summary
from .schema import EstimateState, SearchState, TradeOffState


def _label(search: Search, candidate: Candidate) -> str:
    label = candidate.knobs.label(search.space.original)
    return f"original: {label}" if candidate is search.original else label


def _bar(candidate: Candidate) -> dict[str, float]:
    return {phase: 1000 * seconds for phase, seconds in candidate.phases.items()}


def search_bars(search: Search) -> dict[str, dict[str, float]]:
    """Seconds per 1,000 env steps, by candidate and phase."""
    return {_label(search, one): _bar(one) for one in list(search.candidates) if one.runs}


def search_text(search: Search) -> str:
    lines = [report.headline(search)]
    for one in list(search.candidates):
        speed = f"{one.rate:,.0f} env steps/s" if one.runs else one.status
        reason = "" if one in search.trade_offs else one.reason
        lines.append(f"  {_label(search, one)}: {speed}. {reason}")
    return "\n".join(
        [*lines, *report.notes(search), *_trade_off_lines(search), search.python]
    ).strip()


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
        said.append("Speeds are means of all measurements. Ratios are from runs that took turns.")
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
        "trade_offs": trade_off_states(best, measured.start_ratio(best)) if latest.is_done else [],
        "unit": "s per 1,000 env steps",
        "caption": "time per env step",
        "candidates": [
            {
                "label": measured.label(setup),
                "status": one.status,
                "reason": "a trade-off" if one.knobs in traded else one.reason,
                "best": setup == winner and bool(one.runs),
                "figure": f"{one.rate:,.0f} steps/s" if one.runs else "",
                "phases": _bar(one) if one.runs else None,
            }
            for setup, one in measured.candidates.items()
        ],
    }


def _elsewhere(measured: Measurements, planned: Outcome) -> EstimateState | None:
    modelled = [search for search in measured.searches if search.is_done and search.model]
    if not modelled or not (search := modelled[-1]).model:
        return None
    found = predict(search.space, search.model, planned, is_elsewhere=True)
    return {"headline": found.headline, "measured": False, "details": list(found.assumptions)}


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
        details += [f"It reaches beyond what was measured: {', '.join(reaches)}."] * bool(reaches)
    return {"headline": found.headline, "measured": False, "details": details}


def trade_off_states(search: Search, base_ratio: float = 1.0) -> list[TradeOffState]:
    """`base_ratio` is of its original to the first one that was measured."""
    return [
        {
            "label": one.label(search.space.original),
            "speedup": base_ratio * report.trade_off_speedup(search, one),
            "change": one.reason,
            "python": search.source.python(merged(search.start_fix, one.settings)),
        }
        for one in (search.trade_offs if search.is_done else ())
    ]


def _trade_off_lines(search: Search) -> list[str]:
    lines = "Trade-off, {speedup:.1f}× in one run, with {label}. {change}"
    return [lines.format(**one) for one in trade_off_states(search)]


def search_summary(search: Search) -> str:
    return bars_summary(
        report.headline(search),
        search_bars(search),
        [*report.notes(search), *_trade_off_lines(search)],
        search.python,
    )
