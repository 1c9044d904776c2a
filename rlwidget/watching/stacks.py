"""What py-spy has seen -> recording."""

from collections.abc import Sequence
from dataclasses import replace

from ..common.code import Place
from ..common.rows import ProfileRow, SpanRow
from ..common.words import LOOKED
from ..recording.calls import NO_CALL
from ..recording.model import Worker
from ..recording.store import Recording
from ..remote.probe.spying import Spied
from ..remote.probe.stack_reading import Look
from .workers import KnownWorker, by_pid


class StackRecorder:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._calls: dict[tuple[int, Place], int] = {}  # by the caller
        self._told: set[str] = set()

    def _call(self, stack: Sequence[Place]) -> int:
        call = NO_CALL
        for place in stack:
            if (key := (call, place)) not in self._calls:
                self._calls[key] = self._recording.calls.add(call, place, self._recording.now)
            call = self._calls[key]
        return call

    def _record_look(self, worker: Worker, look: Look, origin: float) -> None:
        spans = sorted([*look.spans, (LOOKED, look.start, look.end)], key=lambda span: span[2])
        self._recording.version += any(phase not in worker.spans for phase, _, _ in spans)
        for phase, start, end in spans:
            worker.add_span(phase, SpanRow(start - origin, end - origin, end - start, 1))
        for phase, stack, seconds in look.samples:
            row = ProfileRow(look.start - origin, look.end - origin, self._call(stack), seconds)
            worker.add_samples(phase, replace(row, guessed_s=0))

    def record(
        self, node: str, workers: Sequence[KnownWorker], spied: Spied, origin: float
    ) -> None:
        for note in spied.notes:
            if (text := f"On {node}: {note}") not in self._told:
                self._told.add(text)
                self._recording.notice(text, is_warning=True)
        for pid, known in by_pid(workers):
            worker = known.worker
            for look in (one for one in spied.looks if one.pid == pid):
                self._record_look(worker, look, origin)
            if stuck := spied.stuck.get(pid):
                worker.stuck = replace(
                    stuck, since=stuck.since - origin, until=stuck.until - origin
                )
            if pid in spied.silent_in and worker.pulse:
                worker.silent_in = worker.pulse.time, spied.silent_in[pid]
