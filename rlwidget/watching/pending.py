"""Groups and actors that Ray has no room for, and who is in their way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..adapter.tables import ActorRow, GroupRow, Tables
from ..common.resources import Resources, covers, shortfall, total
from ..planning.cluster import Cluster, connected_cluster
from ..planning.placement import Placer
from ..recording.model import Amounts, Blocker, Wait

# Tasks hold resources too, but are in no table: wait this long before blaming them.
_BLAME_TASKS_AFTER_S = 30.0


def _holders(cluster: Cluster, needs: Resources) -> dict[str, Amounts]:
    competing = (holder for holder in cluster.holders if holder.resources.keys() & needs.keys())
    return {holder.name: dict(holder.resources) for holder in competing}


class WaitFinder:
    def __init__(self) -> None:
        self._since: dict[str, float] = {}
        self._behind_own: set[str] = set()  # groups that last waited for their own sweep

    def find(
        self, seen: Tables, ours: Sequence[ActorRow], trial_of_group: dict[str, str], now: float
    ) -> list[Wait]:
        """`ours` are the actors of the watched run, placed or not."""
        groups = [g for g in seen.groups if g.state == "pending" and g.id in trial_of_group]
        actors = [actor for actor in ours if not actor.placed_on and actor.resources]
        waiting: list[GroupRow | ActorRow] = [*groups, *actors]
        self._since = {item.id: self._since.get(item.id, now) for item in waiting}
        self._behind_own &= self._since.keys()
        if not waiting:
            return []
        cluster = connected_cluster(
            seen.nodes, seen.actors.values(), seen.groups, seen.addable, seen.own_job
        )
        running = {
            trial_of_group[group.id]: total(group.bundles)
            for group in seen.groups
            if group.id in trial_of_group and group.nodes[0]
        }
        return [
            *(
                self._of_group(group, trial_of_group[group.id], cluster, running, now)
                for group in groups
            ),
            *self._inside_groups(seen, actors, trial_of_group),
            *self._outside_groups(seen, ours, actors, cluster, now),
        ]

    def _of_group(
        self, group: GroupRow, trial: str, cluster: Cluster, running: dict[str, Amounts], now: float
    ) -> Wait:
        needs = total(group.bundles)
        since = self._since[group.id]
        if not Placer.of(cluster.emptied(), group.bundles, group.strategy).fits():
            may_grow = cluster.may_grow_for(group.bundles)
            return Wait(since, needs, "size", trial=trial, awaits_autoscaler=may_grow)
        if running:
            self._behind_own.add(group.id)
            return Wait(since, needs, "run", running, trial)
        if group.id in self._behind_own:  # between two waves, nobody has been in its way for long
            self._behind_own.remove(group.id)
            since = self._since[group.id] = now
        holders = _holders(cluster, shortfall(needs, cluster.free) or needs)
        return Wait(since, needs, "others", holders, trial)

    def _of_actors(self, actors: Sequence[ActorRow], needs: Amounts, blocked_by: Blocker) -> Wait:
        since, first = min(self._since[actor.id] for actor in actors), actors[0]
        return Wait(since, needs, blocked_by, {}, None, len(actors), first.class_name, first.role)

    def _inside_groups(
        self, seen: Tables, actors: Sequence[ActorRow], trial_of_group: dict[str, str]
    ) -> Iterator[Wait]:
        for group in seen.groups:
            if not (pending := [actor for actor in actors if actor.group == group.id]):
                continue
            inside = total(a.resources for a in seen.actors.values() if a.group == group.id)
            if short := shortfall(inside, total(group.bundles)):
                wait = self._of_actors(pending, short, "group")
                yield replace(wait, trial=trial_of_group.get(group.id))

    def _outside_groups(
        self,
        seen: Tables,
        ours: Sequence[ActorRow],
        actors: Sequence[ActorRow],
        cluster: Cluster,
        now: float,
    ) -> Iterator[Wait]:
        pending = [actor for actor in actors if not actor.group]
        if not pending:
            return
        # Ray takes an actor's resources before its process starts, so go by what is placed.
        unheld = connected_cluster(
            {
                at: replace(node, free=_unheld(seen, at, node.total))
                for at, node in seen.nodes.items()
            },
            seen.actors.values(),
            seen.groups,
        )
        homes = next(Placer.of(unheld, [actor.resources for actor in pending], None).attempts())
        stuck = defaultdict(list)
        for actor, home in zip(pending, homes.nodes, strict=True):
            is_overdue = now - self._since[actor.id] > _BLAME_TASKS_AFTER_S
            has_room = any(covers(node.free, actor.resources) for node in cluster.nodes)
            if home is None or (is_overdue and not has_room):
                stuck[actor.class_name].append(actor)
        all_ours = [actor.resources for actor in ours if not actor.group]
        could_fit = bool(stuck) and Placer.of(cluster.emptied(), all_ours, None).fits()
        may_grow = not could_fit and cluster.may_grow_for(all_ours)
        for same in stuck.values():
            needs = total(actor.resources for actor in same)
            wait = self._of_actors(same, needs, "others" if could_fit else "size")
            yield replace(wait, holders=_holders(cluster, needs), awaits_autoscaler=may_grow)


def _unheld(seen: Tables, node: str, has: Resources) -> dict[str, float]:
    held = [a.resources for a in seen.actors.values() if a.placed_on == node and not a.group]
    for group in seen.groups:
        held += [b for b, at in zip(group.bundles, group.nodes, strict=True) if at == node]
    return shortfall(has, total(held))
