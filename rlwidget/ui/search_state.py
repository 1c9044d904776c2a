"""A search as the front end is sent it."""

from __future__ import annotations

from typing import Any

from ..planning.needs import learner_gpus
from ..planning.outcome import Outcome
from ..search import report
from ..search.knobs import Knobs
from ..search.search import Search


def search_bars(search: Search) -> dict[str, dict[str, float]]:
    """Seconds per 1,000 env steps, by candidate and phase."""
    return {
        row["label"]: row["phases"] for row in search_state(search)["candidates"] if row["phases"]
    }


def search_state(search: Search) -> dict[str, Any]:
    return {
        "headline": report.headline(search),
        "done": search.is_done,
        "elapsed": round(search.elapsed_s),
        "budget": search.budget_s,
        "notes": report.notes(search),
        "python": search.source.python(search.changes) if search.is_done else "",
        "candidates": [
            {
                "label": "original: " * (one is search.original)
                + one.knobs.label(search.space.original),
                "status": one.status,
                "reason": one.reason,
                "best": one is search.winner and bool(one.runs),
                "rate": one.rate if one.runs else None,
                "phases": {p: 1000 * s for p, s in one.phases.items()} if one.runs else None,
            }
            for one in list(search.candidates)
        ],
    }


def estimate_state(search: Search, planned: Outcome) -> dict[str, Any] | None:
    if search.model is None or planned.verdict == "invalid":
        return None
    measured = search.space.base
    rate, is_measured, beyond = search.model.estimate(Knobs.of(planned.needs, planned.launch))

    def unmodelled(outcome: Outcome) -> dict[str, Any]:
        needs = outcome.needs
        return {
            "this share of GPUs": (learner_gpus(needs), needs["num_gpus_per_env_runner"]),
            "this many threads per runner": max(1, int(needs["num_cpus_per_env_runner"])),
            "these aggregators": needs["num_aggregator_actors_per_learner"],
            "this evaluation interval": needs["evaluation_interval"],
            "this batch": outcome.batch_size,
        }

    before = unmodelled(measured)
    others = [name for name, value in unmodelled(planned).items() if value != before[name]]
    return {
        "rate": rate,
        "ratio": rate / search.original.rate,
        "measured": is_measured and not others,
        "beyond": ", ".join(filter(None, [beyond, *others])),
    }
