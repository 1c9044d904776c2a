"""The cluster that a plan is for: the connected one, or this machine."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter, sleep
from typing import Literal

import psutil

from ..adapter import algorithms, autoscaling, connection, daemons, hardware, tables
from ..common import words
from ..common.limits import cpu_counts, leading_number, memory_limit
from ..common.nodes import Node, NodeType, could_grow_to_hold, node_name
from ..common.resources import Resources, total
from ..common.words import ROLE_NAMES

# Ray counts these makers' GPUs, but RLlib knows only torch's CUDA devices, which ROCm's are too.
_NOT_FOR_RLLIB = ("Apple", "Intel")
_MOST_GROWN = 1000  # nodes
_CARD = "accelerator_type:"


@dataclass(frozen=True)
class Holder:
    """Something that holds resources now."""

    name: str
    resources: Resources
    is_own_trial: bool = False


@dataclass(frozen=True)
class Cluster:
    """The first node is the one that the notebook runs on."""

    nodes: tuple[Node, ...]
    kind: Literal["connected", "machine", "what-if"]
    holders: tuple[Holder, ...] = ()
    can_autoscale: bool = False
    addable: tuple[NodeType, ...] = (NodeType(None, math.inf),)  # if it can autoscale
    most_added: float = math.inf  # nodes, of all types together
    # For one that was read from a file: which, what to know besides, and what it left open.
    origin: str = ""
    notes: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()  # a sentence each
    # The rest is about the notebook's node, and unknown for a what-if cluster.
    memory_limited_by: str = ""  # if it is less than the node has
    gpu_maker: str = ""
    worker_threads: int = 0  # OMP_NUM_THREADS, if workers inherit it
    was_joined: bool = False  # `ray start` set its resources, not this process
    init_would_join: bool = False  # a plain `ray.init()` would not start a cluster here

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

    @property
    def has_foreign_gpu(self) -> bool:
        """Whether its only GPU is one that RLlib cannot use."""
        return self.is_only_this_machine and self.gpu_maker in _NOT_FOR_RLLIB

    def threads_with(self, cpus: float) -> int:
        """How many threads torch starts in a worker that reserves these CPUs."""
        return self.worker_threads or max(1, int(cpus))

    def may_grow_for(self, bundles: Sequence[Resources]) -> bool:
        if not self.can_autoscale:
            return False
        return could_grow_to_hold(self.nodes, self.addable, bundles, self.most_added)

    @property
    def has_one_largest(self) -> bool:
        """Whether every type of node can be at its most at once, in a number to plan on."""
        return sum(kind.most for kind in self.addable) <= min(self.most_added, _MOST_GROWN)

    @cached_property
    def largest(self) -> Cluster | None:
        """Of a described cluster that autoscales. Under a limit on all, the types take turns."""
        if not (self.origin and self.can_autoscale):
            return None
        nodes = list(self.nodes)
        for turn in range(_MOST_GROWN):
            for resources, most in self.addable:
                has_room = len(nodes) - len(self.nodes) < min(self.most_added, _MOST_GROWN)
                if resources and turn < most and has_room:
                    name, memory = node_name(len(nodes)), resources.get("memory")
                    nodes.append(Node(name, resources, resources, memory=memory))
        return replace(self, nodes=tuple(nodes), can_autoscale=False)

    @property
    def size(self) -> str:
        has = words.amounts({name: self.total.get(name, 0) for name in ("CPU", "GPU")})
        return f"{words.count(len(self.nodes), 'node')}, {has}"

    def with_cards(self, asked: Iterable[str]) -> Cluster:
        """Ray reads a card's name from its driver, so a description seldom has it."""
        labels = dict.fromkeys((name for name in asked if name.startswith(_CARD)), 1.0)
        if not (self.origin and labels):
            return self

        def labelled(has: Resources) -> Resources:
            is_open = has.get("GPU") and not any(name.startswith(_CARD) for name in has)
            return {**has, **labels} if is_open else has

        nodes = tuple(
            replace(n, total=labelled(n.total), free=labelled(n.free)) for n in self.nodes
        )
        addable = tuple(NodeType(has and labelled(has), most) for has, most in self.addable)
        if (nodes, addable) == (self.nodes, self.addable):
            return self
        cards = words.listing(name.removeprefix(_CARD) for name in labels)
        doubt = f"It is not known which type of GPU the nodes have. This plan assumes {cards}."
        return replace(self, nodes=nodes, addable=addable, assumptions=(*self.assumptions, doubt))

    def emptied(self) -> Cluster:
        return replace(self, nodes=tuple(node.emptied() for node in self.nodes), holders=())

    @property
    def cores(self) -> float:
        return sum(node.cores for node in self.nodes)

    @property
    def description(self) -> str:
        kind = {
            "connected": "the connected cluster",
            "machine": "this machine, not the cluster that ray.init() would join"
            if self.init_would_join
            else "this machine, as Ray would count it",
            "what-if": f"the cluster of {self.origin}" if self.origin else "a what-if cluster",
        }[self.kind]
        return f"{kind}: {self.size}"


def current_cluster() -> Cluster:
    if connection.is_client():
        raise ValueError(f"{connection.CLIENT_MESSAGE} Or describe it with cluster=[...].")
    with connection.session() as session:
        if session:
            actors = tables.ActorTable().living().values()
            cluster = connected_cluster(
                tables.nodes(),
                actors,
                tables.groups(),
                autoscaling.node_types(),
                connection.own_job_and_worker()[0],
            )
            cluster = replace(cluster, was_joined=connection.has_joined())
            return _as_seen_here(cluster, daemons.workers_threads_variable())
    detected = hardware.detected_resources()
    resources = {name: float(value) for name, value in detected.items() if value}
    memory = psutil.virtual_memory().total
    # Ray keeps three tenths of the memory for its object store.
    resources["memory"] = round(0.7 * memory)
    cluster = Cluster((Node(node_name(0), resources, resources, memory=memory),), "machine")
    return _as_seen_here(cluster, os.environ.get(daemons.THREADS_VARIABLE))


def _as_seen_here(cluster: Cluster, threads: str | None) -> Cluster:
    """Add what only a process on the first node can know."""
    own, limit = replace(cluster.nodes[0], cpus=cpu_counts()), memory_limit()
    is_limited = limit.bytes < (own.memory or math.inf)
    return replace(
        cluster,
        nodes=(replace(own, memory=limit.bytes) if is_limited else own, *cluster.nodes[1:]),
        memory_limited_by=limit.set_by if is_limited else "",
        gpu_maker=hardware.gpu_maker(),
        worker_threads=leading_number(threads),
        init_would_join=connection.default_address() is not None,
    )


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
    addable: tuple[NodeType, ...] = (),
    own_job: str = "",
) -> Cluster:
    def whose(job: str) -> str:
        return "that you started earlier" if job == own_job else f"of another job ({job})"

    def holder_of(actor: tables.ActorRow) -> str:
        if actor.id in variables:
            return f"your algorithm `{variables[actor.id]}`"
        kind = ROLE_NAMES[actor.role] if actor.role else f"{actor.class_name.split('.')[-1]} actor"
        return f"{kind}s {whose(actor.job)}"

    variables = algorithms.variables_by_actor() if own_job else {}
    placed, own_trials = [actor for actor in actors if actor.node], set()
    held: list[tuple[str, str | None, Resources]] = [
        (holder_of(actor), actor.node, need)
        for actor in placed
        if not actor.group and (need := actor.resources)
    ]
    heads = {actor.group: actor.class_name for actor in placed if actor.bundle == 0}
    for group in groups:
        inside = f" ({heads[group.id]})" if group.id in heads else ""
        name = f"placement group {group.id[:8]}{inside} {whose(group.job)}"
        own_trials |= {name} if group.job == own_job and group.id in heads else set()
        held += [(name, *pair) for pair in zip(group.nodes, group.bundles, strict=True) if pair[0]]

    by_holder, shares = defaultdict(list), defaultdict(list)
    for name, node, resources in held:
        by_holder[name].append(resources)
        if resources.get("GPU"):
            shares[node].append(resources["GPU"])
    alive = [node_id for node_id, node in nodes.items() if node.is_alive]
    named = tuple(
        replace(nodes[node_id], name=node_name(position), gpu_shares=tuple(shares[node_id]))
        for position, node_id in enumerate(alive)
    )
    holders = tuple(
        Holder(name, total(parts), name in own_trials) for name, parts in by_holder.items()
    )
    return Cluster(named, "connected", holders, bool(addable), addable)
