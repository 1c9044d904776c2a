"""Which actor is which worker."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..adapter.tables import ActorRow
from ..common.states import WorkerState
from ..recording.model import Trial, Worker
from ..recording.store import Recording
from ..remote.tracing.events import GroupRequested, Lane


@dataclass(eq=False)
class KnownWorker:
    """A worker in one life of its trial. `actor_id` is None if it has no actor of its own."""

    trial: Trial
    worker: Worker
    actor_id: str | None
    actor: ActorRow | None = None
    ended: bool = False
    is_interrupted: bool = False  # and has not worked since
    gone_since: float | None = None
    visible_cards: str | None = None
    is_spied_on: bool = False  # it has no tracer, and is of one of the user's own jobs


def by_pid(workers: Iterable[KnownWorker]) -> list[tuple[int, KnownWorker]]:
    """Several may share one process."""
    processes = ((known.worker.process, known) for known in workers)
    return [(process.pid, known) for process, known in processes if process and process.pid]


class KnownWorkers:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.by_lane: dict[Lane, KnownWorker] = {}
        self.by_actor: dict[str, KnownWorker] = {}
        self.requests: dict[str, GroupRequested] = {}  # by trial
        self.changed = False  # since Ray's tables were last read

    def add(
        self,
        trial: Trial,
        role: str,
        index: int,
        actor_id: str | None,
        kind: str = "",
        state: WorkerState = "alive",
    ) -> KnownWorker:
        worker = trial.worker(role, index, kind)
        lane = Lane(trial.name, worker.name)
        before = self.by_lane.get(lane)
        if before and before.actor_id == actor_id and not before.ended:
            return before
        if before:
            before.ended = True
        known = self.by_lane[lane] = KnownWorker(trial, worker, actor_id)
        if actor_id:
            self.by_actor[actor_id] = known
        self._recording.set_state(worker, state)
        worker.pulse = worker.stuck = worker.leak = None
        self.changed = True
        return known

    def of(self, trial: Trial) -> list[KnownWorker]:
        lanes = (Lane(trial.name, w.name) for role in trial.by_role().values() for w in role)
        return [self.by_lane[lane] for lane in lanes if lane in self.by_lane]

    def end(self, known: KnownWorker, reason: str = "") -> None:
        if not known.ended:
            known.ended, self.changed = True, True
            self._recording.set_state(known.worker, "ended", reason)

    def alive_by_node(self) -> dict[str, list[KnownWorker]]:
        by_node: dict[str, list[KnownWorker]] = {}
        for known in self.by_lane.values():
            process = known.worker.process
            if process and process.node and not known.ended and known.worker.is_up:
                by_node.setdefault(process.node, []).append(known)
        return by_node
