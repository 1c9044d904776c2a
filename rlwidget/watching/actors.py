"""Ray's tables -> where each worker runs, and whether it still does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..adapter import connection, tables
from ..adapter.tables import ActorRow, GroupRow
from ..common.nodes import Node, node_name
from ..planning.machine import cpu_counts
from ..recording.model import ENDED_STATES, Process, Recording, Trial
from .workers import Member, Roster

# News that a trial has stopped its workers may arrive after they are gone.
_GRACE_S = 2.0


@dataclass(frozen=True)
class Tables:
    """One reading of the cluster, and who we are in it."""

    nodes: dict[str, Node] = field(default_factory=dict)
    actors: dict[str, ActorRow] = field(default_factory=dict)
    groups: list[GroupRow] = field(default_factory=list)
    own_node: str = ""
    own_job: str = ""
    own_worker: str = ""


class Census:
    """Its methods ask Ray, so call them inside `connection.session()`."""

    def __init__(
        self, recording: Recording, roster: Roster, on_restart: Callable[[Member], None]
    ) -> None:
        self._recording, self._roster, self._on_restart = recording, roster, on_restart
        self._actor_table = tables.ActorTable()
        self._cores = cpu_counts()
        self._found: dict[str, Trial] = {}
        self.node_names: dict[str, str] = {}
        self.nodes_in_use: set[str] = set()

    def read(self) -> Tables:
        return Tables(
            tables.nodes(),
            self._actor_table.living(),
            tables.groups(),
            connection.own_node(),
            connection.own_job(),
            connection.own_worker(),
        )

    def update(self, seen: Tables, *, whole_cluster: bool, final: bool) -> None:
        self._update_nodes(seen)
        if whole_cluster:
            self._claim_strangers(seen)
        self._claim_children(seen)
        self.nodes_in_use = set()
        for actor_id, member in list(self._roster.by_actor.items()):
            actor = seen.actors.get(actor_id) or tables.actor(actor_id)
            if actor and actor.node:
                self.nodes_in_use.add(actor.node)
            if actor and actor.state != "dead":
                self._update_living(member, actor)
            elif actor or member.actor:
                self._update_dead(actor_id, member, actor, final)

    def forget_session(self) -> None:
        for member in filter(lambda member: member.actor_id, self._roster.members.values()):
            self._roster.end(member, "Ray was shut down.")
            if member.trial.state not in ENDED_STATES:
                self._recording.set_state(member.trial, "stopped", "Ray was shut down.")
        self._roster.by_actor.clear()
        self.node_names, self.nodes_in_use = {}, set()

    def _update_nodes(self, seen: Tables) -> None:
        recording = self._recording
        for node_id, row in seen.nodes.items():
            if node_id not in self.node_names and row.is_alive:
                if not self.node_names:
                    recording.nodes.clear()
                name = self.node_names[node_id] = node_name(len(self.node_names))
                # Ray's own labels hold addresses, and recordings get shared.
                resources = {k: v for k, v in row.total.items() if not k.startswith("node:")}
                cores = self._cores if node_id == seen.own_node else row.cpus
                recording.nodes[name] = replace(
                    row, name=name, total=resources, free={}, cpus=cores
                )
                recording.version += 1
            elif node_id in self.node_names and not row.is_alive:
                name = self.node_names[node_id]
                if recording.nodes[name].is_alive:
                    recording.nodes[name] = replace(recording.nodes[name], is_alive=False)
                    recording.notice(f"{name.capitalize()} has left the cluster.")

    def _next_index(self, trial: Trial, role: str) -> int:
        return 1 + sum(worker.role == role for worker in trial.workers.values())

    def _claim_children(self, seen: Tables) -> None:
        """Actors that a worker has made, such as an env's simulator."""
        members = self._roster.by_actor.values()
        parents = {m.actor.worker: m.trial for m in members if m.actor and not m.ended}
        for actor in seen.actors.values():
            is_new = actor.id not in self._roster.by_actor and actor.role is None
            if is_new and actor.resources and (trial := parents.get(actor.owner)):
                self._roster.claim(trial, "other", self._next_index(trial, "other"), actor.id)

    def _claim_strangers(self, seen: Tables) -> None:
        """Every RLlib worker in the cluster, as one trial per process that owns some."""
        by_worker = {actor.worker: actor for actor in seen.actors.values() if actor.pid}
        for actor in seen.actors.values():
            if not actor.role or actor.id in self._roster.by_actor:
                continue
            if actor.owner not in self._found:
                owner = by_worker.get(actor.owner)
                name = f"{owner.class_name} {owner.id[:6]}" if owner else "driver"
                trial = self._recording.trial(f"job {actor.job} · {name}", "unknown")
                self._found[actor.owner] = trial
                if owner:
                    self._roster.claim(trial, "main", 0, owner.id)
            trial = self._found[actor.owner]
            self._recording.set_state(trial, "running")
            self._roster.claim(trial, actor.role, self._next_index(trial, actor.role), actor.id)
        for trial in self._found.values():
            if trial.state == "running" and all(m.ended for m in self._roster.of(trial)):
                self._recording.set_state(trial, "finished")

    def _update_living(self, member: Member, actor: ActorRow) -> None:
        before, member.actor = member.actor, actor
        if before is actor or member.ended:
            return
        recording, worker = self._recording, member.worker
        if before and actor.restarts > before.restarts:
            reason = tables.exit_reason(before.worker) if before.pid else ""
            recording.set_state(worker, "restarting", reason or "Ray gives no reason.")
        if actor.state == "alive" and worker.state == "restarting":
            self._on_restart(member)
        if actor.state != "restarting":
            recording.set_state(worker, actor.state)
        if actor.node and actor.pid and actor.state == "alive":
            cpus, gpus = (actor.resources.get(name, 0.0) for name in ("CPU", "GPU"))
            process = Process(self.node_names.get(actor.node), actor.pid, cpus, gpus)
            if not worker.process or worker.process[:-1] != process[:-1]:
                recording.set_process(worker, process)

    def _update_dead(
        self, actor_id: str, member: Member, actor: ActorRow | None, final: bool
    ) -> None:
        now = self._recording.now
        member.actor = actor
        member.gone_since = now if member.gone_since is None else member.gone_since
        if member.trial.launch == "unknown":  # nobody tells us when another job is done
            self._roster.end(member, actor.death if actor else "")
        if member.ended or final or now - member.gone_since >= _GRACE_S:
            del self._roster.by_actor[actor_id]
            if not member.ended:
                member.ended = True
                reason = actor and actor.death
                self._recording.set_state(member.worker, "dead", reason or "Ray gives no reason.")
