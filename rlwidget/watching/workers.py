"""Which process is which worker."""

from __future__ import annotations

from dataclasses import dataclass

from ..adapter.tables import ActorRow
from ..common.resources import Bundle
from ..recording.model import Recording, Trial, Worker


@dataclass(eq=False)
class Member:
    """A worker in one life of its trial. `actor_id` is None if it has no actor of its own."""

    trial: Trial
    worker: Worker
    actor_id: str | None
    actor: ActorRow | None = None
    ended: bool = False
    gone_since: float | None = None
    visible_cards: str | None = None


class Roster:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.members: dict[tuple[str, str], Member] = {}
        self.by_actor: dict[str, Member] = {}
        # What Tune asks for each trial: its bundles and strategy.
        self.requests: dict[str, tuple[list[Bundle], str]] = {}
        self.changed = False

    def claim(self, trial: Trial, role: str, index: int, actor_id: str | None) -> Member:
        worker = trial.worker(role, index)
        before = self.members.get((trial.name, worker.name))
        if before and before.actor_id == actor_id and not before.ended:
            return before
        if before:
            before.ended = True
        member = self.members[trial.name, worker.name] = Member(trial, worker, actor_id)
        if actor_id:
            self.by_actor[actor_id] = member
        self._recording.set_state(worker, "alive")
        self.changed = True
        return member

    def of(self, trial: Trial) -> list[Member]:
        names = (worker.name for workers in trial.by_role().values() for worker in workers)
        return [self.members[key] for name in names if (key := (trial.name, name)) in self.members]

    def end(self, member: Member, reason: str = "") -> None:
        if not member.ended:
            member.ended, self.changed = True, True
            self._recording.set_state(member.worker, "ended", reason)
