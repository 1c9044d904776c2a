"""Reads other threads' stacks at a given time, whatever those threads do.

A thread that simply sleeps gets the GIL where another lets go of it, such as in NumPy, and would
never see plain Python. So the sampler wakes early, and lowers Python's switch interval for the rest
of the wait. The time of the sample does not depend on where that first waking fell.

With that interval it would also lose the GIL at once, so the sleep and the reading are one chain of
calls into C, between which Python switches no threads. The garbage collector is off for that long:
in Python 3.11 it may run while a frame object is made, switch threads, and leave a frame dangling.
"""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate, chain, compress, islice, repeat, takewhile, tee
from operator import attrgetter, methodcaller
from types import FrameType
from typing import Any, NamedTuple

from ..tracing.tracks import Activity, Track
from .naming import Frame

_PROMPT_INTERVAL_S = 10.5e-6  # Python rounds it down
_WAIT_FOR_A_CORE_S = 0.002
_DEEPEST = 300
_usual_interval_s = sys.getswitchinterval()
_call = methodcaller("__call__")


class Capture(NamedTuple):
    """Of one thread. Its lists go from the outermost call inside the activity to the innermost."""

    activities: tuple[Activity, ...]
    frames: list[Frame]
    held: list[FrameType]  # if they were asked for


def _restoring_steps() -> Iterator[Callable[[], object]]:
    """None, if by the time that they are asked for, the user has set another interval."""
    is_ours = map(_PROMPT_INTERVAL_S.__ge__, map(_call, [sys.getswitchinterval]))
    return compress([partial(sys.setswitchinterval, _usual_interval_s + 1e-7)], is_ours)


def _restore_interval() -> None:
    for step in _restoring_steps():
        step()


def _lower_interval() -> None:
    global _usual_interval_s
    if (interval := sys.getswitchinterval()) > _PROMPT_INTERVAL_S:
        _usual_interval_s = interval
    sys.setswitchinterval(_PROMPT_INTERVAL_S)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restore_interval)


def lead_s() -> float:
    """How long before its time a capture must begin."""
    return min(_usual_interval_s, 0.05) + _WAIT_FOR_A_CORE_S


class _Reading:
    """Of one thread. Nothing is read before its `steps` are called."""

    def __init__(self, thread: int, track: Track, current: list[Any], holds: bool) -> None:
        self._state: list[tuple[tuple[Activity, ...], int]] = []
        self._frames: list[tuple[int, Frame]] = []
        self._held: list[FrameType] = []
        innermost = map(dict.get, current, [thread])
        chained: Iterator[Any] = chain(innermost, repeat("f_back"))
        callers = accumulate(chained, getattr)
        for_ids, for_places, to_hold = tee(islice(takewhile(bool, callers), _DEEPEST), 3)
        places = map(attrgetter("f_code", "f_lasti", "f_globals"), for_places)
        self.steps: list[Callable[[], object]] = [
            partial(self._state.extend, map(attrgetter("activities", "root"), [track])),
            partial(self._frames.extend, zip(map(id, for_ids), places, strict=False)),
            partial(self._held.extend, to_hold if holds else ()),
        ]

    def result(self) -> Capture:
        self.steps = []
        ((activities, root),) = self._state
        ids = [frame_id for frame_id, _ in self._frames]
        inside = ids.index(root) if root in ids else len(ids)
        frames = [frame for _, frame in self._frames[:inside]]
        return Capture(activities, frames[::-1], self._held[:inside][::-1])


def capture(tracks: Mapping[int, Track], due: float, holding: bool) -> dict[Track, Capture]:
    """Wake `lead_s()` early for this. It reads at `due`, or once native code lets go of the GIL."""
    current: list[Any] = []
    readings = {
        track: _Reading(thread, track, current, holding) for thread, track in tracks.items()
    }
    was_collecting: list[bool] = []
    steps = [
        partial(was_collecting.extend, map(_call, [gc.isenabled])),
        gc.disable,
        partial(current.extend, map(_call, [sys._current_frames])),  # noqa: SLF001
        *(step for reading in readings.values() for step in reading.steps),
        current.clear,
    ]
    sleep: Iterable[Callable[[], object]] = ()
    if (left_s := due - time.perf_counter()) > 0:
        _lower_interval()
        sleep = chain([partial(time.sleep, left_s)], _restoring_steps())
    try:
        list(map(_call, chain(sleep, steps, compress([gc.enable], was_collecting))))
    except BaseException:
        if any(was_collecting):
            gc.enable()
        raise
    finally:
        _restore_interval()
    return {track: reading.result() for track, reading in readings.items()}
