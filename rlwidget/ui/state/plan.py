"""A plan as the front end is sent it, and as plain text."""

from collections import Counter
from textwrap import shorten
from weakref import WeakKeyDictionary

from ...adapter.configs import env_name
from ...advice.plan.advised import Advised
from ...advice.plan.grids import label_text, values_of
from ...advice.plan.sweeps import invalid_variants
from ...common.resources import shortfall
from ...common.words import ROLE_NAMES, amounts, count, first_line_of, listing, one_line
from ...inputs.clusters import as_text, custom_resources
from ...planning.cluster import Cluster
from ...planning.outcome import Outcome, by_request
from .findings import finding_state
from .node_map import Item, node_map
from .schema import PlanState, VariantState

# Counting further would hold up an edit on a very large cluster.
_MOST_COPIES = 200
_MOST_LINES = 20
_MOST_CLUSTER_TEXT = 600
# While it measures, a planner shows the same plan again twice a second.
_states: WeakKeyDictionary[Advised, PlanState] = WeakKeyDictionary()


def _items(outcome: Outcome) -> list[Item]:
    numbers: Counter[str] = Counter()
    nodes, placement, items = outcome.cluster.nodes, outcome.placement, []
    for position, (role, resources) in enumerate(outcome.bundles):
        if role != "main":
            numbers[role] += 1
        at = placement.nodes[position]
        node = None if at is None else nodes[at].name
        # With others on the node, which cards are free is only an estimate.
        cards = () if outcome.cluster.is_busy else placement.cards.get(position, ())
        items.append(Item(role, numbers[role], node, resources, cards=cards))
    return items


def _left_over(planned: Advised) -> str:
    demand = planned.worst.demand
    if planned.verdict != "fits" or not demand:
        return ""
    left = shortfall(planned.cluster.free, demand)
    shown = {name: left.get(name, 0) for name in ("CPU", "GPU", *demand)}
    if planned.is_sweep:
        return f"One trial reserves {amounts(demand)}, and leaves {amounts(shown)}."
    least, most = planned.copies(_MOST_COPIES)
    fit = count(most, "trial" if planned.launch == "tune" else "such algorithm")
    if most == _MOST_COPIES:
        fit = f"at least {fit}"
    elif least < most:
        fit = f"{least} to {fit}, depending on which nodes Ray picks,"
    return f"Left over: {amounts(shown)}. Room for {fit} at once."


def _cluster_in_words(cluster: Cluster) -> str:
    """With all that was read of a what-if cluster, so that a misreading shows."""
    if cluster.kind != "what-if":
        return cluster.description
    first = cluster.nodes[0]
    has_more = first.total.keys() - {"CPU", "GPU"} or first.cpus.physical or first.cpus.allowed
    if len(cluster.nodes) == 1 and not has_more:
        return cluster.description
    read = shorten(as_text(cluster), _MOST_CLUSTER_TEXT, placeholder=" ...")
    if custom := custom_resources(cluster):
        read += f"; custom resources: {listing(custom, most=12)}"
    return f"{cluster.description} ({read})"


def _read(planned: Advised) -> list[str]:
    return list(filter(None, [planned.source.reading.summary, *planned.cluster.notes]))


def _invalid(planned: Advised) -> list[str]:
    return invalid_variants(planned.every_variant) if planned.is_sweep else []


def _variants(planned: Advised) -> list[VariantState]:
    """A row for each request, with all the variants that make it."""
    alike = by_request(planned.every_variant)
    sweep, rows = planned.waves.sweep if planned.waves else None, list[VariantState]()
    for same in alike if len(alike) > 1 else ():
        share, first = sum(one.share for one in same), same[0]
        trials = f"about {share:.0%} of the trials"
        if sweep and sweep.trials and not first.is_random:
            trials = count(round(share * sweep.trials), "trial")
        label = (
            label_text(first.label) if len(same) == 1 else values_of(same, planned.every_variant)
        )
        rows.append(
            {
                "label": label,
                "verdict": first.verdict,
                "needs": amounts(first.demand),
                "trials": trials,
            }
        )
    return rows


def plan_title(planned: Advised) -> str:
    parts = (planned.source.name, env_name(planned.worst.source.config))
    return " · ".join(filter(None, parts))


def _first_line(planned: Advised) -> tuple[str, str]:
    return first_line_of(*planned.sentences, after=plan_title(planned))


def plan_state(planned: Advised) -> PlanState:
    if planned not in _states:
        headline, details = _first_line(planned)
        _states[planned] = {
            "title": plan_title(planned),
            "headline": headline,
            "details": details,
            "verdict": planned.verdict,
            "launch": planned.launch,
            "cluster": _cluster_in_words(planned.cluster),
            "read": _read(planned),
            "map": node_map(planned.cluster.nodes, _items(planned.worst)),
            "left_over": _left_over(planned),
            "findings": [finding_state(finding) for finding in planned.findings],
            "variants": _variants(planned),
            "invalid": _invalid(planned),
        }
    return _states[planned]


def plan_text(planned: Advised) -> str:
    cluster, worst = planned.cluster, planned.worst
    headline, details = _first_line(planned)
    lines = [f"{plan_title(planned)}: {headline}", *filter(None, [details])]
    lines.append(f"Planned for {_cluster_in_words(cluster)}.")
    lines += _read(planned)
    placed = zip(worst.bundles, worst.placement.nodes, strict=True)
    rows = Counter((role, amounts(resources), at) for (role, resources), at in placed)
    for (role, resources, at), times in list(rows.items())[:_MOST_LINES]:
        where = "pending" if at is None else cluster.nodes[at].name
        lines.append(f"  {times:>4} × {ROLE_NAMES[role]:<18} {resources:<20} {where}")
    if len(rows) > _MOST_LINES:
        lines.append("       ... the rest is in .bundles")
    lines += [
        "  {verdict:<8}{label} ({trials})".format(**v) for v in _variants(planned)[:_MOST_LINES]
    ]
    lines += [f"Invalid: {line}" for line in _invalid(planned)]
    return "\n".join([*map(one_line, lines), *map(str, planned.findings)])
