"""Whether a thread gets on, and if it does not, in which call it stays."""

from time import process_time

from ...common.signs import STUCK_AFTER_S, Stuck
from ..tracing.tracks import Track
from .capture import Frame, Mark, marked_stack_of
from .naming import places_of, waits_for_workers

_QUIET_S = 0.5  # after this long, its calls are told apart


class Progress:
    def __init__(self, track: Track, now: float) -> None:
        self._longest_s: dict[str, float] = {}  # of the pauses that have ended, by phase
        self._phase = ""
        self._track, self._seen = track, track.progress
        self._since, self._cpu_s = now, 0.0
        self._calls: list[tuple[Frame, Mark, float]] = []  # each with when it was first seen

    def _moved(self, now: float) -> None:
        if self._calls:
            longest_s = self._longest_s.get(self._phase, 0.0)
            self._longest_s[self._phase] = max(longest_s, now - self._since)
        self._since, self._calls = now, []

    def look(self, now: float) -> None:
        track = self._track
        activity, progress = track.activity, track.progress
        if progress != self._seen or not (activity and activity.may_stall):
            self._seen = progress
            self._moved(now)
            return
        if now - self._since < _QUIET_S:
            return
        marked = marked_stack_of(track.thread)[track.depth :]
        if waits_for_workers([one.function for one in places_of([frame for frame, _ in marked])]):
            self._moved(now)
            return
        self._phase = activity.phase
        first_seen = {mark: since for _, mark, since in self._calls}
        if not self._calls:
            self._cpu_s, now = process_time(), self._since
        self._calls = [(frame, mark, first_seen.get(mark, now)) for frame, mark in marked]

    def stuck(self, now: float) -> Stuck | None:
        lasting = [
            (frame, since) for frame, _, since in self._calls if now - since >= STUCK_AFTER_S
        ]
        if not (stack := places_of([frame for frame, _ in lasting])):
            return None
        return Stuck(
            phase=self._phase,
            since=lasting[-1][1],
            until=now,
            stack=stack,
            is_still=len(lasting) == len(self._calls),
            counts_steps=self._track.parts is not None,
            longest_before_s=self._longest_s.get(self._phase, 0.0),
            cpu_share=(process_time() - self._cpu_s) / (now - self._since),
        )
