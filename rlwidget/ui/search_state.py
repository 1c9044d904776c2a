"""A search as the front end is sent it, and as plain text."""

from ..planning.needs import learner_gpus
from ..planning.outcome import Outcome
from ..search import report
from ..search.candidates import Candidate, Knobs
from ..search.search import Search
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


def search_state(search: Search) -> SearchState:
    return {
        "headline": report.headline(search),
        "done": search.is_done,
        "elapsed": round(search.elapsed_s),
        "budget": search.budget_s,
        "notes": report.notes(search),
        "python": search.python if search.is_done else "",
        "candidates": [
            {
                "label": _label(search, one),
                "status": one.status,
                "reason": one.reason,
                "best": one is search.winner and bool(one.runs),
                "rate": one.rate if one.runs else None,
                "phases": _bar(one) if one.runs else None,
            }
            for one in list(search.candidates)
        ],
    }


def estimate_state(search: Search, planned: Outcome) -> EstimateState | None:
    if search.model is None or planned.verdict == "invalid":
        return None
    rate, is_measured, beyond = search.model.estimate(Knobs.of(planned.needs, planned.launch))

    def unmodelled(outcome: Outcome) -> dict[str, object]:
        needs = outcome.needs
        return {
            "this share of GPUs": (learner_gpus(needs), needs["num_gpus_per_env_runner"]),
            "this many threads per runner": max(1, int(needs["num_cpus_per_env_runner"])),
            "these aggregators": needs["num_aggregator_actors_per_learner"],
            "this evaluation interval": needs["evaluation_interval"],
            "this batch": outcome.batch_size,
        }

    before = unmodelled(search.space.base)
    others = [name for name, value in unmodelled(planned).items() if value != before[name]]
    return {
        "rate": rate,
        "ratio": rate / search.original.rate,
        "measured": is_measured and not others,
        "beyond": ", ".join(filter(None, [beyond, *others])),
    }


def search_summary(search: Search) -> str:
    return bars_summary(
        report.headline(search), search_bars(search), report.notes(search), search.python
    )
