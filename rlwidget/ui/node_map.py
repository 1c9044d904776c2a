"""Bundles on nodes, as the front end draws them. Its size is bounded however large the cluster."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..common.nodes import Node
from ..common.resources import Resources
from ..common.words import amounts

_MOST_NODES, _MOST_CHIPS = 12, 64


class Item(NamedTuple):
    role: str
    number: int  # among its role, from 1; 0 if it has no number
    node: str | None
    resources: Resources
    trial: str = ""
    cards: Sequence[int] = ()


def _chips(items: list[Item], resource: str, at: float) -> list[dict[str, Any]]:
    """Runs of equal bundles, each with its place along the node's bar."""
    chips: list[dict[str, Any]] = []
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
            last = chips[-1] if chips else None
            if (
                last
                and (last["role"], last["trial"], last["each"]) == (item.role, item.trial, width)
                and last["first"] + last["count"] * bool(item.number) == item.number
                and abs(last["at"] + last["count"] * width - start) < 1e-6
            ):
                last["count"] += 1
            else:
                about = {"role": item.role, "trial": item.trial, "first": item.number}
                chips.append({**about, "at": round(start, 6), "each": width, "count": 1})
    if len(chips) <= _MOST_CHIPS:
        return chips
    # Too many to tell apart: one run per role and size, without numbers.
    merged, at = [], min(chip["at"] for chip in chips)
    sizes: Counter[tuple[str, float]] = Counter()
    for chip in chips:
        sizes[chip["role"], chip["each"]] += chip["count"]
    for (role, each), count in islice(sizes.items(), _MOST_CHIPS):
        merged.append(
            {"role": role, "trial": "", "first": 0, "at": at, "each": each, "count": count}
        )
        at += each * count
    return merged


def _rows(node: Node, items: list[Item], names: list[str]) -> list[dict[str, Any]]:
    rows = []
    for name in names:
        if has := node.total.get(name):
            busy = round(has - node.free.get(name, 0), 4)
            used = round(sum(item.resources.get(name, 0) for item in items), 4)
            chips = _chips(items, name, busy)
            rows.append(
                {"resource": name, "total": has, "busy": busy, "used": used, "chips": chips}
            )
    return rows


def node_map(nodes: Sequence[Node], items: Iterable[Item]) -> dict[str, Any]:
    on_node: Mapping[str | None, list[Item]] = defaultdict(list)
    asked = {"CPU": None, "GPU": None}
    for item in items:
        on_node[item.node].append(item)
        asked |= dict.fromkeys(item.resources)
    alike: dict[Any, list[Node]] = defaultdict(list)
    for node in nodes:
        key: Any = node.name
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
