"""The nodes of a file for `ray up`."""

import re
from collections.abc import Mapping
from typing import Any

from .described import INSTEAD, Described, Group, part, whole_number

_USUAL_MOST_WORKERS = 2  # in Ray's own defaults
# Machines with GPUs at AWS, Google and Azure, where Ray adds what `resources` leaves out.
_WITH_GPUS = re.compile(r"'(?:[pg]r?\d\w*[.-]\w|a[2-4]-|Standard_N)|guestAccelerators")


def _resources(name: object, kind: Mapping[str, Any]) -> dict[str, float]:
    stated, machine = part(kind, "resources"), repr(kind.get("node_config"))
    left_open = "CPU" if "CPU" not in stated else ""
    if not left_open and "GPU" not in stated and _WITH_GPUS.search(machine):
        left_open = "GPU"
    if left_open:
        raise ValueError(
            f"The node type {name!r:.60} leaves its {left_open}s to its instance type, which only "
            f"the cloud knows. Add {left_open} to its resources, {INSTEAD}."
        )
    try:
        return {str(resource): float(amount) for resource, amount in stated.items()}
    except (TypeError, ValueError):
        raise ValueError(
            f"The resources of {name!r:.60} must be numbers: {stated!r:.80}."
        ) from None


def read_config(config: Mapping[str, Any]) -> Described:
    kinds, head = part(config, "available_node_types"), str(config.get("head_node_type"))
    if not kinds:
        raise ValueError(
            f"It does not say how large its nodes are. Plan on the running cluster, {INSTEAD}."
        )
    if head not in kinds:
        raise ValueError(
            f"Its head_node_type must be one of available_node_types, not {head!r:.60}."
        )
    in_all = whole_number(config.get("max_workers", _USUAL_MOST_WORKERS), "max_workers")
    groups = [Group(_resources(head, part(kinds, head)), 1, 1)]
    for name in kinds:
        kind = part(kinds, name)
        least = whole_number(kind.get("min_workers", 0), "min_workers")
        most = whole_number(kind.get("max_workers", 0 if name == head else in_all), "max_workers")
        if least > most or least + sum(group.present for group in groups[1:]) > in_all:
            raise ValueError(
                f"Ray would refuse it: min_workers of {name!r:.60} exceeds max_workers."
            )
        if most := min(most, in_all):
            groups.append(Group(_resources(name, kind), least, most))
    return Described(groups, most_nodes=1 + in_all)
