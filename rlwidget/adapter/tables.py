"""Nodes, actors and placement groups from Ray's control store. It needs no dashboard.

Call these inside `connection.session()`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..common.nodes import Node, NodeType
from ..common.states import WorkerState
from ..common.words import without_home
from . import autoscaling, connection

_IN_GROUP = re.compile(r"(.+)_group_(?:(\d+)_)?[0-9a-f]{36}")
_LIVE_STATES = ("ALIVE", "PENDING_CREATION", "RESTARTING")
_ROLE_BY_CLASS = {
    "EnvRunnerStateServer": None,
    "OfflineEvaluationRunner": "offline_eval_runner",
    "OfflinePolicyEvaluationRunner": "offline_eval_runner",
    "EnvRunner": "env_runner",
    "RolloutWorker": "env_runner",
    "_WrappedExecutable": "learner",
    "AggregatorActor": "aggregator",
}


@dataclass(frozen=True)
class Death:
    reason: str = ""
    is_for_memory: bool = False  # Ray has killed it, since its node was running out
    memory_bytes: float = 0.0  # that it held then, if Ray says so


@dataclass(frozen=True)
class ActorRow:
    id: str
    class_name: str
    state: WorkerState
    job: str = ""
    node: str | None = None
    pid: int | None = None
    placed_on: str | None = None  # unlike `node`, known as soon as it has a process
    restarts: int = 0
    resources: dict[str, float] = field(default_factory=dict)
    group: str | None = None
    bundle: int | None = None
    worker: str = ""
    owner: str = ""
    death: Death = field(default_factory=Death)
    # Its RLlib role as far as the class tells: runners for evaluation look like the others.
    role: str | None = None


@dataclass(frozen=True)
class Driver:
    """The script that has started a job."""

    node: str
    pid: int
    worker: str


@dataclass(frozen=True)
class GroupRow:
    id: str
    state: Literal["pending", "created"]
    job: str
    strategy: str
    bundles: list[dict[str, float]]
    nodes: list[str | None]
    creator: str = ""  # an actor's id


@dataclass(frozen=True)
class Tables:
    """One reading of the cluster, and who we are in it."""

    nodes: dict[str, Node] = field(default_factory=dict)
    actors: dict[str, ActorRow] = field(default_factory=dict)  # the living ones
    groups: list[GroupRow] = field(default_factory=list)
    own_node: str = ""
    own_job: str = ""
    own_worker: str = ""
    addable: tuple[NodeType, ...] = ()  # read only while something waits for room


def read(actors: ActorTable) -> Tables:
    own = (connection.own_node(), *connection.own_job_and_worker())
    seen = Tables(nodes(), actors.living(), groups(), *own)
    is_placed = all(actor.node for actor in seen.actors.values())
    if is_placed and all(group.state == "created" for group in seen.groups):
        return seen
    return replace(seen, addable=autoscaling.node_types())


def _accessor() -> Any:
    from ray._private.state import state

    if hasattr(state, "_connect_and_get_accessor"):
        return state._connect_and_get_accessor()
    state._check_connected()
    return state.global_state_accessor


def _is_reservable(resource: str) -> bool:
    return resource != "object_store_memory" and not _IN_GROUP.fullmatch(resource)


def nodes() -> dict[str, Node]:
    """By Ray's id, which is their name too. This process's own node comes first."""
    from ray._private.state import state

    available, found = state.available_resources_per_node(), {}
    for row in sorted(state.node_table(), key=lambda row: row["NodeID"]):
        node_id, resources = row["NodeID"], row["Resources"]
        total = {name: value for name, value in resources.items() if _is_reservable(name)}
        reported = available.get(node_id, total)  # a node that has just joined has not reported
        free = {name: reported.get(name, 0.0) for name in total}
        memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
        found[node_id] = Node(node_id, total, free, memory=memory or None, is_alive=row["Alive"])
    own = connection.own_node()
    return dict(sorted(found.items(), key=lambda item: item[0] != own))


def object_stores() -> dict[str, tuple[float, float]]:
    """The bytes that each node's holds, and can hold."""
    from ray._private.state import state

    name, available = "object_store_memory", state.available_resources_per_node()
    totals = {row["NodeID"]: row["Resources"].get(name, 0) for row in state.node_table()}
    return {
        node: (totals[node] - free.get(name, 0), totals[node])
        for node, free in available.items()
        if totals.get(node)
    }


def _death_from(text: str) -> Death:
    if "running low on memory" in text:
        size = re.search(r"memory used=([\d.]+)GB", text)
        reason = "It was killed, since its node was running out of memory."
        return Death(reason, True, float(size[1]) * 2**30 if size else 0.0)
    # A traceback can hold the user's secrets, and recordings get shared. The rest are guesses.
    facts = re.split("Traceback|Some common causes|There are some potential", text)[0]
    return Death(without_home(" ".join(facts.split()))[:300])


def _death(cause: Any) -> Death:
    kind = cause.WhichOneof("context")
    if kind == "creation_task_failure_context":
        return Death("Its constructor raised an error.")
    return _death_from(getattr(getattr(cause, kind), "error_message", "") if kind else "")


def _actor(raw: bytes) -> ActorRow:
    from ray.core.generated.gcs_pb2 import ActorTableData

    data = ActorTableData.FromString(raw)
    resources, bundle = {}, None
    for name, value in data.required_resources.items():
        if in_group := _IN_GROUP.fullmatch(name):
            name = in_group[1]
            bundle = int(in_group[2]) if in_group[2] else bundle
        if name != "bundle" and value:
            resources[name] = value
    for held in data.resource_mapping:
        if (in_group := _IN_GROUP.fullmatch(held.name)) and in_group[2]:
            bundle = int(in_group[2])
    states: dict[int, WorkerState] = {
        data.ALIVE: "alive",
        data.RESTARTING: "restarting",
        data.DEAD: "dead",
    }
    node = data.node_id.hex() if data.node_id.strip(b"\xff") else None
    leased = getattr(data.address, "node_id", None) or getattr(data.address, "raylet_id", b"")
    return ActorRow(
        id=data.actor_id.hex(),
        class_name=data.class_name,
        state=states.get(data.state, "starting"),
        job=data.job_id.hex(),
        node=node,
        pid=data.pid or None,
        placed_on=node or (leased.hex() if data.address.worker_id.strip(b"\xff") else None),
        restarts=data.num_restarts,
        resources=resources,
        group=data.placement_group_id.hex() or None,
        bundle=bundle,
        worker=data.address.worker_id.hex(),
        owner=data.owner_address.worker_id.hex(),
        death=_death(data.death_cause),
        role=next((role for key, role in _ROLE_BY_CLASS.items() if key in data.class_name), None),
    )


class ActorTable:
    """Reads the living actors, and parses a row again only when it has changed."""

    def __init__(self) -> None:
        self._parsed: dict[bytes, ActorRow] = {}

    def living(self) -> dict[str, ActorRow]:
        # Dead actors stay in the table by the thousand, so ask by state.
        accessor = _accessor()
        rows = [raw for state in _LIVE_STATES for raw in accessor.get_actor_table(None, state)]
        self._parsed = {raw: self._parsed.get(raw) or _actor(raw) for raw in rows}
        return {actor.id: actor for actor in self._parsed.values()}


def actor(actor_id: str) -> ActorRow | None:
    import ray

    raw = _accessor().get_actor_info(ray.ActorID(bytes.fromhex(actor_id)))
    return _actor(raw) if raw else None


def death_of(worker_id: str) -> Death:
    """Why a worker process ended. A restarted actor's own row does not keep it."""
    import ray
    from ray.core.generated.gcs_pb2 import WorkerTableData

    raw = _accessor().get_worker_info(ray.WorkerID(bytes.fromhex(worker_id)))
    return _death_from(WorkerTableData.FromString(raw).exit_detail if raw else "")


def drivers() -> dict[str, Driver]:
    """By job, of those that run."""
    from ray.core.generated.gcs_pb2 import JobTableData

    # Without what Ray would have to ask each driver for.
    rows = _accessor().get_job_table(
        skip_submission_job_info_field=True, skip_is_running_tasks_field=True
    )
    found = {}
    for job in map(JobTableData.FromString, rows):
        address = job.driver_address
        node = getattr(address, "node_id", None) or getattr(address, "raylet_id", b"")
        if node and not job.is_dead:
            found[job.job_id.hex()] = Driver(node.hex(), job.driver_pid, address.worker_id.hex())
    return found


def groups() -> list[GroupRow]:
    from ray.core.generated.common_pb2 import PlacementStrategy
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData

    rows = map(PlacementGroupTableData.FromString, _accessor().get_placement_group_table())
    return [
        GroupRow(
            id=data.placement_group_id.hex(),
            state="created" if data.state == data.CREATED else "pending",
            job=data.creator_job_id.hex(),
            strategy=PlacementStrategy.Name(data.strategy),
            bundles=[dict(sorted(bundle.unit_resources.items())) for bundle in data.bundles],
            nodes=[
                bundle.node_id.hex() or None if data.state != data.PENDING else None
                for bundle in data.bundles
            ],
            creator=data.creator_actor_id.hex(),
        )
        for data in rows
        if data.state != data.REMOVED
    ]


def remove_groups_of(actor_id: str) -> None:
    """They outlive the actor that made them. Older Rays make one for remote learners."""
    import ray
    from ray.util.placement_group import PlacementGroup, remove_placement_group

    for group in groups():
        if group.creator == actor_id:
            remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(group.id))))


def nvml_binding() -> Any:
    try:
        import pynvml
    except ImportError:  # every Ray node has this copy
        from ray._private.thirdparty import pynvml
    return pynvml
