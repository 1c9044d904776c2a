"""Samplers' events -> recording: stacks, pulses and stalls."""

from collections.abc import Callable
from dataclasses import replace

from ..common.code import Place
from ..common.rows import ProfileRow
from ..recording.calls import NO_CALL
from ..recording.store import Recording
from ..remote.tracing import events
from .workers import KnownWorker

_MOST_NUMBERS = 200_000


class ProfileRecorder:
    """`cell_name(file)` is that of the notebook's cell which ran under this name, or None."""

    def __init__(self, recording: Recording, cell_name: Callable[[str], str | None]) -> None:
        self._recording, self._cell_name = recording, cell_name
        self._calls = {0: NO_CALL}  # by the samplers' numbers

    def named(self, place: Place) -> Place:
        if place.function.owner == "user" and (cell := self._cell_name(place.function.file)):
            return Place(replace(place.function, file=cell), place.line)
        return place

    def record_calls(self, event: events.CallsSeen) -> None:
        recording = self._recording
        for call in event.calls:
            is_new = call.number not in self._calls and len(self._calls) < _MOST_NUMBERS
            if is_new and call.caller in self._calls:
                caller, place = self._calls[call.caller], self.named(call.place)
                self._calls[call.number] = recording.calls.add(caller, place, recording.now)

    def record(self, known: KnownWorker, event: events.ProfileEvent, origin: float) -> None:
        worker = known.worker
        match event:
            case events.Sampled():
                self._record_samples(known, event, origin)
            case events.Pulsed(pulse=None) if known.is_interrupted:
                pass  # its last signs tell why it was interrupted
            case events.Pulsed() if not known.ended:
                known.is_interrupted = False
                worker.pulse = event.pulse and replace(event.pulse, time=event.pulse.time - origin)
                if not worker.pulse:  # its call has returned
                    worker.stuck = None
            case events.StuckSeen(stuck=stuck) if not known.ended:
                stack = [self.named(place) for place in stuck.stack]
                since, until = stuck.since - origin, stuck.until - origin
                worker.stuck = replace(stuck, since=since, until=until, stack=stack)

    def _record_samples(self, known: KnownWorker, event: events.Sampled, origin: float) -> None:
        start, end = event.start - origin, event.end - origin
        for number, (seconds, blocked_s, core_wait_s, guessed_s) in zip(
            event.calls, event.spent, strict=True
        ):
            if (call := self._calls.get(number, NO_CALL)) == NO_CALL:
                text = "Some samples are missing from the profile: their stack is unknown."
                self._recording.notice(text, is_fault=True)
            else:
                split = (blocked_s, core_wait_s, guessed_s, event.by_timer)
                row = ProfileRow(start, end, call, seconds, event.in_child, *split)
                known.worker.add_samples(event.phase, row)
