"""Bundles on nodes, as the front end draws them. Its size is bounded however large the cluster."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ...common.nodes import Node
from ...common.resources import Resources
from ...common.words import amounts
from .schema import Chip, NodeMap, ResourceRow

_MOST_NODES, _MOST_CHIPS = 12, 64


class Item(NamedTuple):
    role: str
    number: int  # among its role, from 1; 0 if it has no number
    node: str | None
    resources: Resources
    trial: str = ""
    cards: Sequence[int] = ()


def _continues(run: Chip, chip: Chip) -> bool:
    is_alike = all(run[key] == chip[key] for key in ("role", "trial", "each"))
    next_number = run["first"] + run["count"] if run["first"] else 0
    end = run["at"] + run["count"] * run["each"]
    return is_alike and chip["first"] == next_number and abs(end - chip["at"]) < 1e-5


def _chips(items: list[Item], resource: str, at: float) -> list[Chip]:
    """Runs of equal bundles, each with its place along the node's bar."""
    chips: list[Chip] = []
    on_card: dict[int, float] = defaultdict(float)
    for item in items:
        if not (each := item.resources.get(resource)):
            continue
        places = [(at, each)]
        if resource == "GPU" and item.cards:
            places = [(card + on_card[card], min(each, 1)) for card in item.cards]
            on_card[item.cards[0]] += each
        at += each
        for start, width in places:
            chip = Chip(
                role=item.role,
                trial=item.trial,
                first=item.number,
                at=round(start, 6),
                each=width,
                count=1,
            )
            if chips and _continues(chips[-1], chip):
                chips[-1]["count"] += 1
            else:
                chips.append(chip)
    if len(chips) <= _MOST_CHIPS:
        return chips
    # Too many to tell apart: one run per role and size, without numbers.
    merged, at = [], min(chip["at"] for chip in chips)
    sizes: Counter[tuple[str, float]] = Counter()
    for chip in chips:
        sizes[chip["role"], chip["each"]] += chip["count"]
    for (role, each), count in islice(sizes.items(), _MOST_CHIPS):
        merged.append(Chip(role=role, trial="", first=0, at=at, each=each, count=count))
        at += each * count
    return merged


def _rows(node: Node, items: list[Item], names: list[str]) -> list[ResourceRow]:
    rows = []
    for name in names:
        if has := node.total.get(name):
            busy = round(has - node.free.get(name, 0), 4)
            used = round(sum(item.resources.get(name, 0) for item in items), 4)
            chips = _chips(items, name, busy)
            rows.append(ResourceRow(resource=name, total=has, busy=busy, used=used, chips=chips))
    return rows


def node_map(nodes: Sequence[Node], items: Iterable[Item]) -> NodeMap:
    on_node: Mapping[str | None, list[Item]] = defaultdict(list)
    asked = {"CPU": None, "GPU": None}
    for item in items:
        on_node[item.node].append(item)
        asked |= dict.fromkeys(item.resources)
    alike: dict[object, list[Node]] = defaultdict(list)
    for node in nodes:
        key: object = node.name
        if len(nodes) > 6:
            held = Counter((item.role, *item.resources.values()) for item in on_node[node.name])
            key = (*((node.total.get(n), node.free.get(n)) for n in asked), *held.items())
        alike[key].append(node)
    shown = sorted(alike.values(), key=lambda same: not on_node[same[0].name])[:_MOST_NODES]
    unplaced = Counter((item.role, amounts(item.resources), item.trial) for item in on_node[None])
    return {
        "nodes": [
            {
                "name": same[0].name,
                "alike": len(same) - 1,
                "rows": _rows(same[0], on_node[same[0].name], list(asked)[:8]),
            }
            for same in shown
        ],
        "hidden": len(nodes) - sum(map(len, shown)),
        "unplaced": [
            {"role": role, "needs": needs, "trial": trial, "count": count}
            for (role, needs, trial), count in islice(unplaced.items(), 24)
        ],
    }
