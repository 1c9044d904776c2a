"""The cluster that a plan is for: the connected one, or this machine."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import perf_counter, sleep
from typing import Literal

import psutil

from ..adapter import connection, tables
from ..common import words
from ..common.nodes import CpuCounts, Node, node_name
from ..common.resources import Resources, total

_SLURM_VARIABLES = ("SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_PER_TASK")


@dataclass(frozen=True)
class Holder:
    """Something that holds resources now."""

    name: str
    resources: Resources


@dataclass(frozen=True)
class Cluster:
    """The first node is the one that the notebook runs on."""

    nodes: tuple[Node, ...]
    kind: Literal["connected", "machine", "what-if"]
    holders: tuple[Holder, ...] = ()
    can_autoscale: bool = False

    @cached_property
    def total(self) -> dict[str, float]:
        return total(node.total for node in self.nodes)

    @cached_property
    def free(self) -> dict[str, float]:
        return total(node.free for node in self.nodes)

    @cached_property
    def is_busy(self) -> bool:
        return any(node.free != node.total for node in self.nodes)

    @property
    def is_only_this_machine(self) -> bool:
        return self.kind != "what-if" and len(self.nodes) == 1

    def emptied(self) -> Cluster:
        return replace(self, nodes=tuple(node.emptied() for node in self.nodes), holders=())

    @property
    def cores(self) -> float:
        return sum(node.cores for node in self.nodes)

    @property
    def description(self) -> str:
        kind = {
            "connected": "the connected cluster",
            "machine": "this machine, as Ray would count it",
            "what-if": "a what-if cluster",
        }[self.kind]
        has = words.amounts({name: self.total.get(name, 0) for name in ("CPU", "GPU")})
        return f"{kind}: {words.count(len(self.nodes), 'node')}, {has}"


def current_cluster() -> Cluster:
    if connection.is_client():
        raise ValueError(f"{connection.CLIENT_MESSAGE} Or describe it with cluster=[...].")
    with connection.session() as session:
        if session:
            return connected_cluster(
                tables.nodes(),
                tables.ActorTable().living().values(),
                tables.groups(),
                own_node=connection.own_node(),
                can_autoscale=tables.can_autoscale(),
            )
    resources = {name: float(value) for name, value in tables.detected_resources().items() if value}
    memory = psutil.virtual_memory().total
    # Ray keeps three tenths of the memory for its object store.
    resources["memory"] = round(0.7 * memory)
    node = Node(node_name(0), resources, resources, cpus=cpu_counts(), memory=memory)
    return Cluster((node,), "machine")


def settled_cluster(patience_s: float = 1.0) -> Cluster:
    """For a moment after workers are stopped, Ray still counts what they held."""
    deadline = perf_counter() + patience_s
    while (cluster := current_cluster()).is_busy and perf_counter() < deadline:
        sleep(0.05)
    return cluster


def connected_cluster(
    nodes: Mapping[str, Node],
    actors: Iterable[tables.ActorRow],
    groups: Sequence[tables.GroupRow],
    own_node: str,
    can_autoscale: bool = False,
) -> Cluster:
    placed = [actor for actor in actors if actor.node]
    held: list[tuple[str, str | None, Resources]] = [
        (f"{actor.class_name.rpartition('.')[2]} actors of job {actor.job}", actor.node, need)
        for actor in placed
        if not actor.group and (need := actor.resources)
    ]
    heads = {actor.group: actor.class_name for actor in placed if actor.bundle == 0}
    for group in groups:
        inside = f" ({heads[group.id]})" if group.id in heads else ""
        name = f"placement group {group.id[:8]}{inside} of job {group.job}"
        held += [(name, *pair) for pair in zip(group.nodes, group.bundles, strict=True) if pair[0]]

    by_holder, shares = defaultdict(list), defaultdict(list)
    for name, node, resources in held:
        by_holder[name].append(resources)
        if resources.get("GPU"):
            shares[node].append(resources["GPU"])
    alive = [node_id for node_id, node in nodes.items() if node.is_alive]
    named = tuple(
        replace(
            nodes[node_id],
            name=node_name(position),
            gpu_shares=tuple(shares[node_id]),
            cpus=cpu_counts() if node_id == own_node else CpuCounts(),
        )
        for position, node_id in enumerate(alive)
    )
    holders = tuple(Holder(name, total(parts)) for name, parts in by_holder.items())
    return Cluster(named, "connected", holders, can_autoscale)


def cpu_counts() -> CpuCounts:
    """What this process may really use. Ray's count ignores affinity and SLURM."""
    logical = os.cpu_count()
    limits = {
        "the machine": logical,
        "the SLURM allocation": _slurm_cpus(),
        "the cgroup": _cgroup_cpus(Path("/")),
        "CPU affinity": _affinity(),
    }
    known = {source: float(limit) for source, limit in limits.items() if limit}
    tightest = min(known, key=known.__getitem__, default="the machine")
    return CpuCounts(psutil.cpu_count(logical=False), logical, known.get(tightest), tightest)


def _affinity() -> int | None:
    try:
        return len(psutil.Process().cpu_affinity())
    except (AttributeError, psutil.Error):  # macOS has no affinity
        return None


def _slurm_cpus() -> int | None:
    for variable in _SLURM_VARIABLES:
        if digits := re.match(r"\d+", os.environ.get(variable, "")):  # may read "8(x2),4"
            return int(digits[0])
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cgroup_cpus(root: Path) -> float | None:
    """The tightest quota of this process's cgroup and its parents, in version 1 or 2."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for level in (own, *own.parents):
            for mount in {controllers, "cpu"} if controllers else {""}:
                folder = root / "sys/fs/cgroup" / mount / level
                quota, _, period = _read(folder / "cpu.max").partition(" ")
                quota = quota or _read(folder / "cpu.cfs_quota_us")
                period = period or _read(folder / "cpu.cfs_period_us")
                if quota.isdigit() and period.isdigit() and int(period):
                    quotas.append(int(quota) / int(period))
    return min(quotas, default=None)
