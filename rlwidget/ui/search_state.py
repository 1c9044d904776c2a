"""A search as the front end is sent it, and as plain text."""

import time

from ..planning.outcome import Outcome
from ..search import report
from ..search.candidates import Candidate
from ..search.search import Search
from .measurements import Measurements, Setup
from .state import EstimateState, SearchState
from .static.summary import bars_summary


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
        lines.append(f"  {_label(search, one)}: {speed}. {one.reason}")
    return "\n".join([*lines, *report.notes(search), search.python]).strip()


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
    if best is latest:
        return said
    if not latest.original.runs:
        return [f"The latest measurement: {report.headline(latest)}", *said]
    ending = "ended early, with" if latest.early_end else "found"
    return [f"The latest measurement {ending} nothing faster than that.", *said]


def search_state(measured: Measurements) -> SearchState:
    latest, best = measured.latest, measured.best
    winner = measured.winner_of(best)
    return {
        "as_of": time.time(),
        "headline": _headline(measured),
        "done": latest.is_done,
        "elapsed": round(latest.elapsed_s),
        "budget": latest.budget_s,
        "notes": _notes(measured),
        "python": best.python if latest.is_done else "",
        "unit": "s per 1,000 env steps",
        "caption": "time per env step",
        "candidates": [
            {
                "label": measured.label(setup),
                "status": one.status,
                "reason": one.reason,
                "best": setup == winner and bool(one.runs),
                "figure": f"{one.rate:,.0f} steps/s" if one.runs else "",
                "phases": _bar(one) if one.runs else None,
            }
            for setup, one in measured.candidates.items()
        ],
    }


def estimate_state(measured: Measurements, planned: Outcome) -> EstimateState | None:
    """What cannot start has no speed."""
    original = measured.candidates.get(measured.original)
    if planned.verdict in ("never", "invalid") or not original or not original.runs:
        return None
    setup = Setup.planned(planned)
    if (known := measured.candidates.get(setup)) and known.status == "failed":
        return None
    if known and known.runs:
        return {"rate": known.rate, "ratio": measured.ratio(setup), "measured": True, "beyond": ""}
    estimates = []
    for search in reversed(measured.searches):
        if search.model:
            rate, _, beyond = search.model.estimate(setup.knobs)
            unlike = setup.unlike(Setup.tried(search, search.original))
            estimates.append((rate, [*filter(None, [beyond]), *unlike]))
    if not estimates:
        return None
    rate, reaches = min(estimates, key=lambda estimate: len(estimate[1]))
    ratio = rate / original.rate
    return {"rate": rate, "ratio": ratio, "measured": False, "beyond": ", ".join(reaches)}


def search_summary(search: Search) -> str:
    return bars_summary(
        report.headline(search), search_bars(search), report.notes(search), search.python
    )
