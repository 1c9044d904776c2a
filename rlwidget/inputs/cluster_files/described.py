"""What a reader of a cluster's file gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..cluster_text import check_node_count

INSTEAD = 'or pass the nodes as text, such as "2 x CPU=64 GPU=4"'


class Group(NamedTuple):
    resources: dict[str, float]
    present: int
    most: float


@dataclass
class Described:
    groups: list[Group]  # the first node is the head
    notes: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    most_nodes: float = math.inf

    def __post_init__(self) -> None:
        check_node_count(sum(group.present for group in self.groups))


def whole_number(value: object, name: str) -> int:
    text = str(value).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise ValueError(f"{name} must be a whole number, not {value!r:.60}.")
    return int(text)


def part(tree: object, *keys: str) -> Mapping[Any, Any]:
    """Empty where it is left out."""
    for key in keys:
        tree = tree.get(key) if isinstance(tree, Mapping) else None
        if tree is not None and not isinstance(tree, Mapping):
            raise ValueError(f"{key} must hold names with values, not {tree!r:.60}.")
    return tree if isinstance(tree, Mapping) else {}
