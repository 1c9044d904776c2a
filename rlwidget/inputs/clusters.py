"""Clusters that a user describes, as a list of nodes or as text."""

import ast
import re
from collections.abc import Mapping
from itertools import groupby

from ..common.nodes import CpuCounts, Node, node_name
from ..common.resources import is_quantity
from ..planning.cluster import Cluster, current_cluster

MAX_NODES = 10_000
MAX_GPUS_PER_NODE = 1024
_MAX_TEXT = 1_000_000
PRESETS = {
    "colab": "CPU=2 GPU=1",
    "laptop": "CPU=8",
    "workstation": "CPU=32 GPU=2",
    "gpu-server": "CPU=64 GPU=8",
    "cpu-cluster": "8 x CPU=32",
    "gpu-cluster": "4 x CPU=64 GPU=8",
}
_HOW = (
    'Give one dict per node, as [{"CPU": 16, "GPU": 1}, {"CPU": 64}], '
    f'text such as "CPU=16 GPU=1; 4 x CPU=64", or one of {", ".join(PRESETS)}.'
)
_REPEAT = re.compile(r"\s*(\d{1,9})\s*(?:[x×*]|nodes?\b(?:\s+(?:with|of)\b)?:?)\s*", re.I)
_NUMBER = r"-?\d*\.?\d+(?:e[+-]?\d+)?"
_AMOUNT = re.compile(
    rf"(?:(?P<name>[^\s=,]+?)\s*(?:=|:(?![^\s=,]*=))\s*(?P<value>{_NUMBER})"
    rf"|(?P<count>{_NUMBER})\s*(?P<unit>[CG]PU)s?)(?:\s*,\s*|\s+and\s+|\s+|$)",
    re.I,
)


def resolve_cluster(cluster: object) -> Cluster:
    """None is the connected cluster, or else this machine."""
    if cluster is None:
        return current_cluster()
    if isinstance(cluster, Cluster):
        return cluster
    if isinstance(cluster, str):
        cluster = _parse(PRESETS.get(cluster.strip().lower(), cluster))
    if not isinstance(cluster, list | tuple):
        raise TypeError(f"cluster cannot be a {type(cluster).__name__}. {_HOW}")
    if not cluster:
        raise ValueError(f"The cluster has no nodes. {_HOW}")
    _check_size(len(cluster))
    return Cluster(tuple(_node(*pair) for pair in enumerate(cluster)), "what-if")


def as_text(cluster: Cluster) -> str:
    """A what-if cluster as it would be typed."""

    def line(node: Node) -> str:
        facts = {"cores": node.cpus.physical, "allowed_cpus": node.cpus.allowed}
        amounts = {**node.total, **facts}
        return " ".join(f"{name}={value:.12g}" for name, value in amounts.items() if value)

    runs = [(text, len(list(same))) for text, same in groupby(map(line, cluster.nodes))]
    return "; ".join(text if times == 1 else f"{times} x {text}" for text, times in runs)


def _check_size(node_count: int) -> None:
    if node_count > MAX_NODES:
        raise ValueError(f"The cluster has {node_count:,} nodes; the limit is {MAX_NODES:,}.")


def _parse(text: str) -> object:
    if len(text) > _MAX_TEXT:
        raise ValueError(f"The cluster's text is longer than {_MAX_TEXT:,} characters.")
    if text.lstrip().startswith(("[", "{")):
        try:
            return ast.literal_eval(text.strip())
        except (SyntaxError, ValueError, TypeError, RecursionError):
            raise ValueError(f"Cannot read the cluster {text[:80]!r}. {_HOW}") from None
    nodes: list[dict[str, float]] = []
    for part in filter(str.strip, re.split(r"[;\r\n]", text)):
        times = 1
        if repeat := _REPEAT.match(part):
            times, part = int(repeat[1]), part[repeat.end() :]
        _check_size(len(nodes) + times)
        nodes += [_parse_node(part.strip())] * times
    return nodes


def _parse_node(text: str) -> dict[str, float]:
    node: dict[str, float] = {}
    while text or not node:
        match = _AMOUNT.match(text[:200])
        if not match:
            raise ValueError(f"Cannot read {text[:80]!r} in the cluster. {_HOW}")
        name = match["name"] or match["unit"]
        name = name[:3].upper() if name.upper() in ("CPU", "GPU", "CPUS", "GPUS") else name
        if name in node:
            raise ValueError(f"A node of the cluster has {name} twice. Put ';' between nodes.")
        node[name] = float(match["value"] or match["count"])
        text = text[match.end() :]
    return node


def _node(position: int, given: object) -> Node:
    name = node_name(position)
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"The cluster's {name} is {given!r:.80}, not a dict of resources. {_HOW}")
    for resource, value in given.items():
        if not isinstance(resource, str) or not resource:
            raise ValueError(f"The cluster's {name} has a resource named {resource!r}.")
        meant = resource.upper().removeprefix("NUM_").removesuffix("S")
        if meant in ("CPU", "GPU") and resource != meant:
            raise ValueError(f"The cluster's {name} has {resource!r}; Ray calls it {meant!r}.")
        if not is_quantity(value) or value > 1e15:
            raise ValueError(
                f"The cluster's {name} has {resource}={value!r}; it must be a number, 0 or more."
            )
    resources = {resource: float(value) for resource, value in given.items() if value}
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
