"""Ray's tables -> where each worker runs, and whether it still does."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import psutil

from ..adapter import tables
from ..adapter.tables import ActorRow, Death, Tables
from ..common.limits import cpu_counts
from ..common.nodes import node_name
from ..common.signs import MEMORY_KILL, Error
from ..common.states import ENDED_STATES
from ..recording.model import Failure, Process, Trial
from ..recording.store import Recording
from ..remote.probe.spying import NOT_OURS
from .workers import KnownWorker, KnownWorkers

# News that a trial has stopped its workers may arrive after they are gone.
_GRACE_S = 2.0
_NO_REASON = "Ray gives no reason."
_HAVE_ENVS = ("env_runner", "eval_runner")


class ActorChanges(NamedTuple):
    """What the table of living actors does not tell, by actor id."""

    absent: dict[str, ActorRow | None]
    deaths: dict[str, Death]  # of those that restart


class ActorRecorder:
    def __init__(self, recording: Recording, workers: KnownWorkers, user: str) -> None:
        self._recording, self._workers, self._user = recording, workers, user
        self._drivers: dict[str, tables.Driver | None] = {}  # by job
        self._foreign_jobs: set[str] = set()
        self._own_cpus = cpu_counts()
        self._found: dict[str, Trial] = {}  # by the process that owns its workers
        self.node_names: dict[str, str] = {}
        self.nodes_in_use: set[str] = set()

    def with_true_roles(self, seen: Tables) -> Tables:
        """What a runner has started is its env's, whatever the name of its class suggests."""
        runners = set()
        for actor in seen.actors.values():
            known = self._workers.by_actor.get(actor.id)
            if actor.pid and (known.worker.role if known else actor.role) in _HAVE_ENVS:
                runners.add(actor.worker)
        of_envs = [actor for actor in seen.actors.values() if actor.role and actor.owner in runners]
        corrected = {actor.id: replace(actor, role=None) for actor in of_envs}
        return replace(seen, actors=seen.actors | corrected)

    def look_up_drivers(self, seen: Tables) -> None:
        """On a shared cluster all workers have one owner. A job is of whoever started it."""
        jobs = {actor.job for actor in seen.actors.values() if actor.role} - self._drivers.keys()
        drivers = tables.drivers() if jobs else {}
        for job in jobs:
            driver = self._drivers[job] = drivers.get(job)
            with suppress(psutil.Error):
                is_here = driver and driver.node == seen.own_node
                if driver and is_here and psutil.Process(driver.pid).username() != self._user:
                    self._foreign_jobs.add(job)

    def look_up(self, seen: Tables) -> ActorChanges:
        """Only the two methods that look up ask Ray."""
        changes = ActorChanges({}, {})
        for actor_id, known in self._workers.by_actor.items():
            if (actor := seen.actors.get(actor_id)) is None:
                actor = changes.absent[actor_id] = tables.actor(actor_id)
            if actor and known.actor and actor.restarts > known.actor.restarts:
                had_process = known.actor.pid
                death = tables.death_of(known.actor.worker) if had_process else Death()
                changes.deaths[actor_id] = death
        return changes

    def record(
        self, seen: Tables, changes: ActorChanges, whole_cluster: bool, final: bool
    ) -> list[KnownWorker]:
        """Returns the workers that are back from a restart."""
        self._update_nodes(seen)
        if whole_cluster:
            self._add_untraced(seen)
        self._add_children(seen)
        restarted = []
        living_jobs = {actor.job for actor in seen.actors.values() if actor.role}
        self.nodes_in_use = {one.node for job in living_jobs if (one := self._drivers.get(job))}
        for actor_id, known in list(self._workers.by_actor.items()):
            actor = seen.actors.get(actor_id) or changes.absent.get(actor_id)
            if actor and actor.placed_on:
                self.nodes_in_use.add(actor.placed_on)
            if actor and actor.state != "dead":
                if not known.ended and (death := changes.deaths.get(actor_id)):
                    self._note_memory_kill(known, death)
                    reason = death.reason or _NO_REASON
                    self._recording.set_state(known.worker, "restarting", reason)
                if actor.state == "alive" and known.worker.state == "restarting":
                    restarted.append(known)
                self._update_living(known, actor)
            elif actor or known.actor:
                self._update_dead(actor_id, known, actor, final)
        return restarted

    def end_all(self) -> None:
        for known in filter(lambda known: known.actor_id, self._workers.by_lane.values()):
            self._workers.end(known, "Ray was shut down.")
            if known.trial.state not in ENDED_STATES:
                self._recording.set_state(known.trial, "stopped", "Ray was shut down.")
        self._workers.by_actor.clear()
        self.node_names, self.nodes_in_use = {}, set()
        self._drivers, self._foreign_jobs = {}, set()

    def _update_nodes(self, seen: Tables) -> None:
        recording = self._recording
        for node_id, row in seen.nodes.items():
            if node_id not in self.node_names and row.is_alive:
                if not self.node_names:
                    recording.nodes.clear()
                name = self.node_names[node_id] = node_name(len(self.node_names))
                # Ray's own labels hold addresses, and recordings get shared.
                resources = {k: v for k, v in row.total.items() if not k.startswith("node:")}
                cpus = self._own_cpus if node_id == seen.own_node else row.cpus
                recording.nodes[name] = replace(row, name=name, total=resources, free={}, cpus=cpus)
                recording.version += 1
            elif node_id in self.node_names and not row.is_alive:
                name = self.node_names[node_id]
                if recording.nodes[name].is_alive:
                    recording.nodes[name] = replace(recording.nodes[name], is_alive=False)
                    recording.notice(f"{name.capitalize()} has left the cluster.")

    def _next_index(self, trial: Trial, role: str) -> int:
        return 1 + sum(worker.role == role for worker in trial.workers.values())

    def _add_children(self, seen: Tables) -> None:
        """Actors that a worker has made, such as an env's simulator."""
        workers = self._workers.by_actor.values()
        parents = {one.actor.worker: one for one in workers if one.actor and not one.ended}
        for actor in seen.actors.values():
            is_new = actor.id not in self._workers.by_actor and actor.role is None
            if is_new and actor.resources and (parent := parents.get(actor.owner)):
                kind = actor.class_name.rpartition(".")[2]
                if parent.worker.role in _HAVE_ENVS:
                    kind = f"env's {kind}"
                index = self._next_index(parent.trial, "other")
                self._workers.add(parent.trial, "other", index, actor.id, kind)

    def _add_untraced(self, seen: Tables) -> None:
        """Every RLlib worker in the cluster, as one trial per process that owns some."""
        by_worker = {actor.worker: actor for actor in seen.actors.values() if actor.pid}
        for actor in seen.actors.values():
            if not actor.role or actor.id in self._workers.by_actor:
                continue
            if actor.owner not in self._found:
                owner = by_worker.get(actor.owner)
                name = f"{owner.class_name} {owner.id[:6]}" if owner else "driver"
                trial = self._recording.trial(f"job {actor.job} · {name}", "unknown")
                self._found[actor.owner] = trial
                if owner:
                    self._workers.add(trial, "main", 0, owner.id)
                if actor.job in self._foreign_jobs:
                    self._recording.notice(NOT_OURS, is_warning=True)
            trial = self._found[actor.owner]
            self._recording.set_state(trial, "running")
            self._workers.add(trial, actor.role, self._next_index(trial, actor.role), actor.id)
            driver = self._drivers.get(actor.job)
            if driver and driver.worker == actor.owner and actor.job != seen.own_job:
                main = self._workers.add(trial, "main", 0, None).worker
                self._recording.set_process(
                    main, Process(self.node_names.get(driver.node), driver.pid, 0, 0)
                )
            for known in self._workers.of(trial):
                known.is_spied_on = actor.job not in self._foreign_jobs
        for trial in (one for one in self._found.values() if one.state == "running"):
            members = self._workers.of(trial)
            if all(known.ended for known in members if known.actor_id):
                self._recording.set_state(trial, "finished")
                for known in members:
                    self._workers.end(known)

    def _update_living(self, known: KnownWorker, actor: ActorRow) -> None:
        before, known.actor = known.actor, actor
        recording, worker = self._recording, known.worker
        if known.ended or (before is actor and actor.state != "starting"):
            return
        if actor.state != "restarting":
            recording.set_state(worker, actor.state)
        pid = actor.pid if actor.state == "alive" else worker.pulse and worker.pulse.pid
        if actor.placed_on and pid:
            cpus, gpus = (actor.resources.get(name, 0.0) for name in ("CPU", "GPU"))
            process = Process(self.node_names.get(actor.placed_on), pid, cpus, gpus)
            if not worker.process or replace(worker.process, gpu_uuid=None) != process:
                recording.set_process(worker, process)

    def _note_memory_kill(self, known: KnownWorker, death: Death) -> None:
        if death.is_for_memory:
            error = Error("OutOfMemoryError", None, MEMORY_KILL)
            now, name = self._recording.now, known.worker.name
            known.trial.add_failure(Failure(now, name, error, memory_bytes=death.memory_bytes))

    def _update_dead(
        self, actor_id: str, known: KnownWorker, actor: ActorRow | None, final: bool
    ) -> None:
        now = self._recording.now
        known.actor, death = actor, actor.death if actor else Death()
        if known.gone_since is None:
            known.gone_since = now
            self._note_memory_kill(known, death)
        if known.trial.launch == "unknown":  # nobody tells us when another job is done
            self._workers.end(known, death.reason)
        elif known.trial.is_stopping:
            self._workers.end(known)
        if known.ended or final or now - known.gone_since >= _GRACE_S:
            del self._workers.by_actor[actor_id]
            if not known.ended:
                known.ended = True
                self._recording.set_state(known.worker, "dead", death.reason or _NO_REASON)
