"""A plan as the front end is sent it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ..common.findings import Finding
from ..common.resources import shortfall
from ..common.words import amounts, count
from ..planning.outcome import Outcome
from .finding_state import finding_state
from .node_map import Item, node_map
from .state import PlanState

# Counting further would hold up an edit on a very large cluster.
_MOST_COPIES = 200


def _items(outcome: Outcome) -> list[Item]:
    numbers: Counter[str] = Counter()
    nodes, placement, items = outcome.cluster.nodes, outcome.placement, []
    for position, (role, resources) in enumerate(outcome.bundles):
        numbers[role] += role != "main"
        at = placement.nodes[position]
        node = None if at is None else nodes[at].name
        # With others on the node, which cards are free is only an estimate.
        cards = () if outcome.cluster.is_busy else placement.cards.get(position, ())
        items.append(Item(role, numbers[role], node, resources, cards=cards))
    return items


def _room(outcome: Outcome, copies: Callable[[int], tuple[int, int]]) -> str:
    if outcome.verdict != "fits" or not outcome.demand:
        return ""
    left = shortfall(outcome.cluster.free, outcome.demand)
    shown = {name: left.get(name, 0) for name in ("CPU", "GPU", *outcome.demand)}
    least, most = copies(_MOST_COPIES)
    fit = count(most, "trial" if outcome.launch == "tune" else "such algorithm")
    if most == _MOST_COPIES:
        fit = f"at least {fit}"
    elif least < most:
        fit = f"{least} to {fit}, as Ray breaks ties between nodes,"
    return f"Left over: {amounts(shown)}. Room for {fit} at once."


def plan_state(
    title: str,
    headline: str,
    shown: Outcome,
    variants: Mapping[str, Outcome],
    findings: Sequence[Finding],
    copies: Callable[[int], tuple[int, int]],
) -> PlanState:
    return {
        "title": title,
        "headline": headline,
        "verdict": shown.verdict,
        "launch": shown.launch,
        "cluster": shown.cluster.description,
        "map": node_map(shown.cluster.nodes, _items(shown)),
        "left_over": _room(shown, copies),
        "findings": [finding_state(finding) for finding in findings],
        "variants": [
            {"label": label, "verdict": outcome.verdict, "needs": amounts(outcome.demand)}
            for label, outcome in variants.items()
            if len(variants) > 1
        ],
    }
