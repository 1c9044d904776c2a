"""Clusters that a user describes, as a list of nodes or as text."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from numbers import Real

from ..common.nodes import CpuCounts, Node, NodeType, node_name
from ..common.resources import is_quantity
from ..planning.cluster import Cluster, current_cluster
from .cluster_files.described import Described
from .cluster_files.reading import describe
from .cluster_text import HOW, PRESETS, check_node_count, read_text
from .resource_names import BUILT_IN, NODES, SIZES, built_in, resembled
from .sizes import check_size, read_size, size_text

__all__ = ["PRESETS", "as_text", "custom_resources", "resolve_cluster"]

MAX_CPUS_PER_NODE = 100_000
MAX_GPUS_PER_NODE = 1024


def resolve_cluster(cluster: object) -> Cluster:
    """None is the connected cluster, or else this machine."""
    if cluster is None:
        return current_cluster()
    if isinstance(cluster, Cluster):
        return cluster
    if described := describe(cluster):
        return _of_description(*described)
    if isinstance(cluster, str):
        cluster = read_text(cluster)
    if isinstance(cluster, Mapping):
        cluster = [cluster]
    if not isinstance(cluster, list | tuple):
        raise TypeError(f"cluster cannot be a {type(cluster).__name__}. {HOW}")
    if not cluster:
        raise ValueError(f"The cluster has no nodes. {HOW}")
    check_node_count(len(cluster))
    return Cluster(tuple(_node(*pair) for pair in enumerate(cluster)), "what-if")


def _of_description(described: Described, origin: str) -> Cluster:
    nodes = [group.resources for group in described.groups for _ in range(group.present)]
    most_added = described.most_nodes - len(nodes)
    addable = tuple(
        NodeType(_node(0, group.resources).total, min(most_added, group.most - group.present))
        for group in described.groups
        if group.most > group.present and most_added
    )
    return replace(
        resolve_cluster(nodes),
        origin=origin,
        notes=tuple(described.notes),
        assumptions=tuple(described.assumptions),
        can_autoscale=bool(addable),
        addable=addable,
        most_added=most_added,
    )


def as_text(cluster: Cluster) -> str:
    """A what-if cluster as it would be typed."""

    def line(node: Node) -> str:
        facts = {"cores": node.cpus.physical, "allowed_cpus": node.cpus.allowed}
        amounts = {**node.total, **facts}
        figures = [
            f"{name}={size_text(value)}" if name in SIZES else f"{name}={value:.12g}"
            for name, value in amounts.items()
            if value
        ]
        if "CPU" not in node.total and (node.total.keys() != {"GPU"} or any(facts.values())):
            figures.insert(0, "CPU=0")  # left out, it would be taken for a slip
        return " ".join(figures)

    runs = [(text, len(list(same))) for text, same in groupby(map(line, cluster.nodes))]
    return "; ".join(text if times == 1 else f"{times} x {text}" for text, times in runs)


def custom_resources(cluster: Cluster) -> list[str]:
    return [name for name in cluster.total if name not in BUILT_IN]


def _check_names(node: str, given: Mapping[object, object]) -> None:
    for resource in given:
        if not isinstance(resource, str) or not resource:
            raise ValueError(f"The cluster's {node} has a resource named {resource!r}.")
        if resource in BUILT_IN:
            continue
        sure, likely = built_in(resource), resembled(resource)
        has = f"The cluster's {node} has {resource!r}"
        if sure == NODES:
            raise ValueError(f'{has}. A dict is one node; for four, write "4 x CPU=16".')
        if sure:
            raise ValueError(f"{has}; Ray calls it {sure!r}.")
        if likely in BUILT_IN and likely not in given:
            raise ValueError(
                f"{has}. Did you mean {likely!r}? If it is a custom resource, state {likely!r} too."
            )
    if "CPU" not in given and given.keys() & {"cores", "allowed_cpus"}:
        raise ValueError(
            f"The cluster's {node} states its cores but not CPU, which is what Ray counts. "
            "Write CPU=16, say; cores= and allowed_cpus= only go beside it."
        )


def _amount(node: str, resource: str, value: object) -> float:
    if resource in SIZES and isinstance(value, str) and (size := read_size(value)) is not None:
        value = size
    if not isinstance(value, Real) or not is_quantity(value) or not value <= 1e15:
        raise ValueError(
            f"The cluster's {node} has {resource}={value!r:.80}; it must be a number, 0 to 1e15."
        )
    if resource in SIZES:
        check_size(resource, float(value))
    return float(value)


def _node(position: int, given: object) -> Node:
    name = node_name(position)
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"The cluster's {name} is {given!r:.80}, not a dict of resources. {HOW}")
    _check_names(name, given)
    amounts = {resource: _amount(name, resource, value) for resource, value in given.items()}
    resources = {resource: value for resource, value in amounts.items() if value}
    if resources.get("CPU", 0) > MAX_CPUS_PER_NODE:
        raise ValueError(
            f"The cluster's {name} has {resources['CPU']:,.0f} CPUs; "
            f"the limit is {MAX_CPUS_PER_NODE:,} on one node."
        )
    gpus = resources.get("GPU", 0)
    if gpus % 1 or gpus > MAX_GPUS_PER_NODE:
        raise ValueError(
            f"The cluster's {name} has {gpus:g} GPUs; "
            f"it must be a whole number up to {MAX_GPUS_PER_NODE:,}."
        )
    cpus = CpuCounts(
        physical=int(resources.pop("cores", 0)) or None,
        logical=int(resources.get("CPU", 0)) or None,
        allowed=resources.pop("allowed_cpus", None),
        limited_by="the allocation",
    )
    return Node(name, resources, resources, cpus=cpus, memory=resources.get("memory"))
