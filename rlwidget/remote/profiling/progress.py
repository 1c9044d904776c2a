"""Whether a thread gets on, and if it does not, in which call it stays."""

from time import process_time
from types import FrameType

from ...common.signs import STUCK_AFTER_S, Stuck
from ..tracing.tracks import Activity, Track
from .naming import places_of

# Frames are held only after this long: a frame that is held keeps its locals alive.
_QUIET_S = 0.5


class Progress:
    def __init__(self, track: Track, now: float) -> None:
        self._longest_s: dict[str, float] = {}  # of the pauses that have ended, by phase
        self._phase = ""
        self._track, self._seen = track, track.progress
        self._since, self._cpu_s = now, 0.0
        self._held: list[tuple[FrameType, float]] = []  # each with when it was first seen

    def moved(self, now: float) -> None:
        if self._held:
            longest_s = self._longest_s.get(self._phase, 0.0)
            self._longest_s[self._phase] = max(longest_s, now - self._since)
        self._since, self._held = now, []

    def is_quiet(self, now: float) -> bool:
        """Whether it has done nothing that counts as progress, lately."""
        if (progress := self._track.progress) != self._seen:
            self._seen = progress
            self.moved(now)
        return now - self._since >= _QUIET_S

    def see(self, activity: Activity, frames: list[FrameType], now: float) -> None:
        """Its stack, while it is quiet."""
        self._phase = activity.phase
        first_seen = {id(frame): since for frame, since in self._held}
        if not self._held:
            self._cpu_s, now = process_time(), self._since
        self._held = [(frame, first_seen.get(id(frame), now)) for frame in frames]

    def stuck(self, now: float) -> Stuck | None:
        lasting = [(frame, since) for frame, since in self._held if now - since >= STUCK_AFTER_S]
        if not (
            stack := places_of([(one.f_code, one.f_lasti, one.f_globals) for one, _ in lasting])
        ):
            return None
        return Stuck(
            phase=self._phase,
            since=lasting[-1][1],
            until=now,
            stack=stack,
            is_still=len(lasting) == len(self._held),
            counts_steps=self._track.parts is not None,
            longest_before_s=self._longest_s.get(self._phase, 0.0),
            cpu_share=(process_time() - self._cpu_s) / (now - self._since),
        )
