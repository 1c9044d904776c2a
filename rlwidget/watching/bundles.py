"""What each trial holds: the bundles of its group or, if it was built, its actors' resources."""

from __future__ import annotations

from collections.abc import Iterable

from ..adapter.tables import ActorRow, GroupRow
from ..recording.model import HeldBundle, Recording, Trial
from .actors import Tables
from .workers import Roster

_ACTOR_STATES = {"starting": "PENDING", "alive": "ALIVE", "restarting": "RESTARTING"}


class Holdings:
    def __init__(self, recording: Recording, roster: Roster) -> None:
        self._recording, self._roster = recording, roster
        self._held: dict[str, dict[int, HeldBundle]] = {}
        self._positions: dict[str, dict[str, int]] = {}
        self._names: dict[str, str] = {}
        self.trial_of_group: dict[str, str] = {}

    def update(
        self,
        seen: Tables,
        node_names: dict[str, str],
        newcomers: Iterable[ActorRow],
        whole_cluster: bool,
    ) -> None:
        """`newcomers` are the RLlib actors of a build that is still under way."""
        self._names, self.trial_of_group = node_names, {}
        groups = {group.id: group for group in seen.groups}
        members = [
            m for m in self._roster.by_actor.values() if m.actor and m.actor.id in seen.actors
        ]
        occupants: dict[tuple[str | None, int | None], tuple[str, str]] = {}
        for member in members:
            assert member.actor
            place = member.actor.group, member.actor.bundle
            if member.actor.resources and (
                place not in occupants or member.worker.role == "learner"
            ):
                occupants[place] = member.worker.role, member.worker.name
            if member.actor.group in groups and member.trial.launch != "build":
                self.trial_of_group[member.actor.group or ""] = member.trial.name
        self._match_pending_trials(seen)
        if whole_cluster:
            for group in seen.groups:
                self.trial_of_group.setdefault(group.id, f"job {group.job} · group {group.id[:6]}")

        held: dict[str, dict[int, HeldBundle]] = {}
        for group_id, name in self.trial_of_group.items():
            held[name] = self._in_group(name, groups[group_id], occupants)
        active = {member.trial.name for member in members}
        for name, trial in self._recording.trials.items():
            if name in held:
                continue
            if trial.launch == "tune" and trial.state == "pending":
                bundles = self._roster.requests.get(name, ([], ""))[0]
                held[name] = {
                    index: HeldBundle(role, None, "PENDING", None, resources)
                    for index, (role, resources) in enumerate(bundles)
                }
            elif trial.launch != "tune" and (name in active or trial.state == "starting"):
                held[name] = self._of_actors(trial, seen, newcomers)
        self._publish(held)

    def _match_pending_trials(self, seen: Tables) -> None:
        """Tune ties a group to a trial only when its actor starts; until then, match bundles."""
        spare = [
            g for g in seen.groups if g.job == seen.own_job and g.id not in self.trial_of_group
        ]
        spare.sort(key=lambda group: group.state != "created")
        for name, (bundles, strategy) in self._roster.requests.items():
            trial = self._recording.trials[name]
            if trial.state not in ("pending", "starting"):
                continue
            wanted = [bundle.resources for bundle in bundles]
            group = next((g for g in spare if (g.bundles, g.strategy) == (wanted, strategy)), None)
            if group:
                spare.remove(group)
                self.trial_of_group[group.id] = name
            is_placed = group and group.state == "created"
            self._recording.set_state(trial, "starting" if is_placed else "pending")

    def _in_group(
        self,
        trial: str,
        group: GroupRow,
        occupants: dict[tuple[str | None, int | None], tuple[str, str]],
    ) -> dict[int, HeldBundle]:
        asked = self._roster.requests.get(trial, ([], ""))[0]
        bundles = {}
        for index, (resources, node) in enumerate(zip(group.bundles, group.nodes, strict=True)):
            planned = asked[index].role if index < len(asked) else "other"
            role, worker = occupants.get((group.id, index), (planned, None))
            state = "CREATED" if node else "PENDING"
            bundles[index] = HeldBundle(role, self._names.get(node or ""), state, worker, resources)
        return bundles

    def _of_actors(
        self, trial: Trial, seen: Tables, newcomers: Iterable[ActorRow]
    ) -> dict[int, HeldBundle]:
        actors: list[tuple[ActorRow, str, str | None]] = [
            (seen.actors[member.actor_id], member.worker.role, member.worker.name)
            for member in self._roster.of(trial)
            if member.actor_id in seen.actors
        ]
        if trial.state == "starting":
            actors += [(actor, actor.role or "other", None) for actor in newcomers]
        positions = self._positions.setdefault(trial.name, {})
        return {
            positions.setdefault(actor.id, len(positions)): HeldBundle(
                role,
                self._names.get(actor.node or ""),
                _ACTOR_STATES[actor.state],
                name,
                actor.resources,
            )
            for actor, role, name in actors
        }

    def _publish(self, held: dict[str, dict[int, HeldBundle]]) -> None:
        for name, before in self._held.items():
            gone = "DEAD" if name in self._positions else "REMOVED"
            lost = before.keys() - held.get(name, {}).keys()
            self._recording.set_bundles(name, {i: before[i]._replace(state=gone) for i in lost})
        for name, bundles in held.items():
            self._recording.set_bundles(name, bundles)
        self._held = held
