"""What each traced thread does now. The thread itself writes that, and the sampler reads it."""

import sys
import threading
from dataclasses import dataclass

from ..profiling.naming import is_ours, module_of
from .events import Lane
from .parts import Parts


@dataclass(frozen=True)
class Activity:
    lane: Lane
    phase: str
    is_polling: bool = False  # then only the user's code is work


class Track:
    """One thread."""

    def __init__(self) -> None:
        self.activities: tuple[Activity, ...] = ()  # the innermost is the last
        self.root = 0  # the `id` of the frame that called the outermost one
        self.changes = 0
        self.parts: Parts | None = None

    @property
    def progress(self) -> tuple[int, int]:
        """It differs after the thread has begun or ended anything."""
        parts = self.parts
        return self.changes, parts.calls if parts else 0


class Tracks:
    def __init__(self) -> None:
        self.by_thread: dict[int, Track] = {}
        self.any_entered = threading.Event()

    def own(self) -> Track:
        thread = threading.get_ident()
        return self.by_thread.get(thread) or self.by_thread.setdefault(thread, Track())

    def enter(self, activity: Activity) -> None:
        track = self.own()
        if not track.activities:
            frame = sys._getframe()  # noqa: SLF001
            while frame.f_back and is_ours(module_of(frame.f_globals)):
                frame = frame.f_back
            track.root = id(frame)
        track.activities += (activity,)
        track.changes += 1
        if not self.any_entered.is_set():
            self.any_entered.set()

    def leave(self, lane: Lane, phase: str) -> None:
        track = self.own()
        staying = [one for one in track.activities if one.phase != phase or one.lane != lane]
        track.activities = tuple(staying)
        track.changes += 1
