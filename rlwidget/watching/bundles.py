"""What each trial holds: the bundles of its group or, if it was built, its actors' resources."""

from collections.abc import Iterable
from dataclasses import replace

from ..adapter.tables import ActorRow, GroupRow, Tables
from ..common.resources import Bundle
from ..common.states import BundleState
from ..recording.model import Amounts, HeldBundle, Trial, Worker
from ..recording.store import Recording
from .workers import KnownWorkers

_ACTOR_STATES: dict[str, BundleState] = {
    "starting": "PENDING",
    "alive": "ALIVE",
    "restarting": "RESTARTING",
}


Place = tuple[str | None, int | None]  # a group's id, and a bundle's index


class BundleRecorder:
    def __init__(self, recording: Recording, workers: KnownWorkers) -> None:
        self._recording, self._workers = recording, workers
        self._held: dict[str, dict[int, HeldBundle]] = {}
        self._positions: dict[str, dict[str, int]] = {}
        self._names: dict[str, str] = {}
        self.trial_of_group: dict[str, str] = {}

    def record(
        self,
        seen: Tables,
        node_names: dict[str, str],
        being_built: Iterable[ActorRow],
        whole_cluster: bool,
    ) -> None:
        """`being_built` are the RLlib actors of a build that is still under way."""
        self._names, self.trial_of_group = node_names, {}
        groups = {group.id: group for group in seen.groups}
        workers = [
            m for m in self._workers.by_actor.values() if m.actor and m.actor.id in seen.actors
        ]
        occupants: dict[Place, Worker] = {}
        for known in workers:
            assert known.actor
            place = known.actor.group, known.actor.bundle
            if known.actor.resources and (place not in occupants or known.worker.role == "learner"):
                occupants[place] = known.worker
            if known.actor.group in groups and known.trial.launch != "build":
                self.trial_of_group[known.actor.group or ""] = known.trial.name
        self._match_pending_trials(seen)
        if whole_cluster:
            for group in seen.groups:
                self.trial_of_group.setdefault(group.id, f"job {group.job} · group {group.id[:6]}")

        held: dict[str, dict[int, HeldBundle]] = {}
        for group_id, name in self.trial_of_group.items():
            held[name] = self._in_group(name, groups[group_id], occupants)
        active = {known.trial.name for known in workers}
        for name, trial in self._recording.trials.items():
            if name in held:
                continue
            if trial.launch == "tune" and trial.state == "pending":
                held[name] = {
                    index: HeldBundle(role, None, "PENDING", dict(resources))
                    for index, (role, resources) in enumerate(self._requested(name))
                }
            elif trial.launch != "tune" and (name in active or trial.state == "starting"):
                held[name] = self._of_actors(trial, seen, being_built)
        self._publish(held)

    def _requested(self, trial: str) -> list[Bundle]:
        request = self._workers.requests.get(trial)
        return request.bundles if request else []

    def _match_pending_trials(self, seen: Tables) -> None:
        """Tune ties a group to a trial only when its actor starts; until then, match bundles."""
        trials, matched = self._recording.trials, set(self.trial_of_group.values())
        spare = [
            g for g in seen.groups if g.job == seen.own_job and g.id not in self.trial_of_group
        ]
        spare.sort(key=lambda group: group.state != "created")
        waiting = [name for name in self._workers.requests if name not in matched]
        for name in sorted(waiting, key=lambda name: trials[name].state != "starting"):
            request = self._workers.requests[name]
            if trials[name].state not in ("pending", "starting"):
                continue
            wanted = ([bundle.resources for bundle in request.bundles], request.strategy)
            group = next((g for g in spare if (g.bundles, g.strategy) == wanted), None)
            if group:
                spare.remove(group)
                self.trial_of_group[group.id] = name

    def _in_group(
        self,
        trial: str,
        group: GroupRow,
        occupants: dict[Place, Worker],
    ) -> dict[int, HeldBundle]:
        asked = self._requested(trial)
        bundles = {}
        for index, (resources, node) in enumerate(zip(group.bundles, group.nodes, strict=True)):
            planned = asked[index].role if index < len(asked) else "other"
            state: BundleState = "CREATED" if node else "PENDING"
            worker = occupants.get((group.id, index))
            bundles[index] = self._bundle(worker, planned, node, state, resources)
        return bundles

    def _of_actors(
        self, trial: Trial, seen: Tables, being_built: Iterable[ActorRow]
    ) -> dict[int, HeldBundle]:
        actors: list[tuple[ActorRow, Worker | None]] = [
            (seen.actors[known.actor_id], known.worker)
            for known in self._workers.of(trial)
            if known.actor_id in seen.actors
        ]
        if trial.state == "starting":
            actors += [(actor, None) for actor in being_built]
        positions, bundles = self._positions.setdefault(trial.name, {}), {}
        for actor, worker in actors:
            position = positions.setdefault(actor.id, len(positions))
            role, state = actor.role or "other", _ACTOR_STATES[actor.state]
            bundles[position] = self._bundle(worker, role, actor.placed_on, state, actor.resources)
        return bundles

    def _bundle(
        self, worker: Worker | None, role: str, node: str | None, state: BundleState, held: Amounts
    ) -> HeldBundle:
        """`role` stands until it is known which worker is in it."""
        name = self._names.get(node or "")
        if worker is None:
            return HeldBundle(role, name, state, held)
        return HeldBundle(worker.role, name, state, held, worker.index, worker.kind)

    def _publish(self, held: dict[str, dict[int, HeldBundle]]) -> None:
        for name, before in self._held.items():
            gone: BundleState = "DEAD" if name in self._positions else "REMOVED"
            lost = before.keys() - held.get(name, {}).keys()
            self._recording.set_bundles(name, {i: replace(before[i], state=gone) for i in lost})
        for name, bundles in held.items():
            self._recording.set_bundles(name, bundles)
        self._held = held
