"""The spans of a start that no tracer sees: before there is a process, and while it imports."""

from ..common.rows import SpanRow
from ..recording.model import Trial, Worker
from ..recording.store import Recording
from .workers import KnownWorker


def _add(worker: Worker, phase: str, start: float, end: float) -> None:
    if end > start:
        worker.add_span(phase, SpanRow(start, end, end - start, 1))


class StartRecorder:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._starting: set[KnownWorker] = set()
        self._ray_start: SpanRow | None = None

    def ray_started(self, row: SpanRow) -> None:
        self._ray_start = row

    def main_found(self, main: Worker) -> None:
        """Ray's start comes before there is a trial, so the next one's lane has it."""
        if self._ray_start:
            main.add_span("start_ray", self._ray_start)
            self._ray_start = None

    def requested(self, known: KnownWorker, at: float) -> None:
        worker = known.worker
        if worker.role == "main":  # Tune asks for a trial's process once there is room for it
            _add(worker, "wait_for_room", _pending_since(known.trial, at), at)
            self.main_found(worker)
        worker.open_spans = {"import": at}
        self._starting.add(known)

    def awaits(self, known: KnownWorker) -> bool:
        return known in self._starting

    def heard(self, known: KnownWorker, at: float) -> None:
        """Its tracer runs, so it has imported its class."""
        if known in self._starting:
            self._starting.remove(known)
            self._close(known.worker, min(at, self._recording.now))

    def _close(self, worker: Worker, at: float) -> None:
        for phase in ("wait_for_room", "import"):
            if (start := worker.open_spans.pop(phase, None)) is not None:
                _add(worker, phase, start, at)

    def update(self) -> None:
        """After the recording's `waits` are known."""
        recording = self._recording
        self._starting = {one for one in self._starting if not one.ended}
        has_no_room = any(wait.actor_count for wait in recording.waits)
        for known in self._starting:
            worker, is_placed = known.worker, known.actor and known.actor.placed_on
            if worker.state != "starting":  # it has started without a tracer
                worker.open_spans.pop("import", None)
            elif has_no_room and not is_placed and "import" in worker.open_spans:
                worker.open_spans = {"wait_for_room": worker.open_spans["import"]}
            elif is_placed and "wait_for_room" in worker.open_spans:
                self._close(worker, recording.now)
                worker.open_spans = {"import": recording.now}


def _pending_since(trial: Trial, otherwise: float) -> float:
    since = otherwise
    for change in reversed(trial.changes):
        if change.state not in ("pending", "starting"):
            break
        since = change.time
    return since
