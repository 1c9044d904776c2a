"""What each traced thread does now. The thread itself writes that, and the sampler reads it."""

import sys
import threading
from types import FrameType
from typing import NamedTuple

from ..profiling.clocks import ThreadClock
from ..profiling.naming import is_ours, module_of
from .events import Lane
from .flag import Flag
from .gpu_parts import GpuParts
from .parts import Parts


class Activity(NamedTuple):
    lane: Lane
    phase: str
    is_polling: bool = False  # then only the user's code is work
    may_stall: bool = True  # otherwise it may last as long as it likes


class Track:
    """One thread. Make it on that thread."""

    def __init__(self) -> None:
        self.thread, self.clock = threading.get_ident(), ThreadClock()
        self.activities: tuple[Activity, ...] = ()  # the innermost is the last
        self.otherwise: Activity | None = None  # what it does while it is in none
        self.depth = 0  # how many frames lie outside the outermost one
        self.changes = 0
        self.parts: Parts | None = None
        self.gpu: GpuParts | None = None  # while it learns on one

    @property
    def activity(self) -> Activity | None:
        activities = self.activities
        return activities[-1] if activities else self.otherwise

    @property
    def progress(self) -> tuple[int, float]:
        """It differs after the thread has begun or ended anything."""
        parts = self.parts
        return self.changes, parts.timed_s if parts else 0


def _callers_depth() -> int:
    """Of the nearest frame that is not ours."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame and is_ours(module_of(frame.f_globals)):
        frame = frame.f_back
    depth = 0
    while frame:
        frame, depth = frame.f_back, depth + 1
    return depth


class Tracks:
    def __init__(self) -> None:
        self.by_thread: dict[int, Track] = {}
        self.any_entered = Flag()
        self._own = threading.local()  # a thread may get the number of one that has ended

    def own(self) -> Track:
        track: Track | None = getattr(self._own, "track", None)
        if track is None:
            track = self._own.track = Track()
        self.by_thread[track.thread] = track
        return track

    def enter(self, activity: Activity) -> Activity:
        track = self.own()
        if not track.activities:
            track.depth = _callers_depth()
        track.activities += (activity,)
        track.changes += 1
        self.any_entered.set()
        return activity

    def forget(self, otherwise: Activity) -> None:
        for track in list(self.by_thread.values()):
            if track.otherwise is otherwise:
                track.otherwise = None

    def leave(self, activity: Activity) -> None:
        track = self.own()
        # The same one may have been entered twice, or not at all if the watch began inside it.
        same = [at for at, one in enumerate(track.activities) if one[:2] == activity[:2]]
        staying = track.activities[: same[-1]] if same else track.activities
        track.activities = staying
        track.depth = track.depth if staying else 0
        track.changes += 1
