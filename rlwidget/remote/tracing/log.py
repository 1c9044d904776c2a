"""The events that tracers have seen and nobody has collected yet."""

import inspect
import logging
import math
import threading
import traceback
from collections import deque
from collections.abc import Callable, Mapping
from itertools import pairwise
from time import perf_counter
from types import FrameType
from typing import TypeVar

from ...adapter.hooks import Hooks
from ...common.rows import SpanRow
from ...common.words import describe_error
from .events import Event, Fault, Lane, SpanEnded, SpansOpen
from .flag import Flag
from .parts import Tally
from .tracks import Activity, Tracks

T = TypeVar("T")
logger = logging.getLogger("rlwidget")

# Shorter spans are added up between two collections: DQN makes hundreds a second.
SHORT_SPAN_S = 0.02
LONG_SPAN_S = 0.25
_MOST_EVENTS = 100_000


def _arguments(frame: FrameType) -> list[object]:
    named, rest, _, values = inspect.getargvalues(frame)
    more = values.get(rest or "")
    return [*map(values.get, named), *(more if type(more) is tuple else ())]


def _is_from_a_signal_handler(error: Exception) -> bool:
    """Python passes a handler the frame that it has interrupted."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(
        argument is interrupted
        for interrupted, frame in pairwise(frames)
        for argument in _arguments(frame)
    )


class EventLog:
    def __init__(self, watch_id: str = "", profiles: bool = False) -> None:
        self.watch_id, self.profiles = watch_id, profiles
        self.tracks = Tracks()
        self.changed = Flag()
        # Called on the traced thread after a long span, an iteration or a change of state.
        self.on_milestone: Callable[[], None] = lambda: None
        self.milestone_s = SHORT_SPAN_S  # how long a span must be for that
        self._ended_at = -math.inf
        # A signal handler may save a checkpoint, which we time, while its thread is in here.
        self._lock = threading.RLock()
        self._events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self._short: dict[tuple[Lane, str], SpanEnded] = {}
        self._open: dict[Lane, dict[str, float]] = {}
        self._inside: dict[tuple[Lane, str], set[int]] = {}
        self._touched: set[Lane] = set()
        self._faults: set[tuple[str, str]] = set()

    def begin(self, lane: Lane, phase: str) -> float:
        self.tracks.enter(Activity(lane, phase))
        start = perf_counter()
        with self._lock:
            # Threads that are in one phase at once, as IMPALA's loaders, share a span.
            inside = self._inside.setdefault((lane, phase), set())
            inside.add(threading.get_ident())
            if len(inside) == 1:
                self._open.setdefault(lane, {})[phase] = start
            self._touched.add(lane)
        self.changed.set()
        return start

    def end(
        self,
        lane: Lane,
        phase: str,
        start: float,
        parts: Mapping[str, Tally] | None = None,
        steps: float = math.nan,
    ) -> float:
        """`parts` has the time and the count of what ran inside the span."""
        end = perf_counter()
        self.tracks.leave(Activity(lane, phase))
        # The parts of short spans that follow each other without a pause are added up.
        is_one_of_many = start - self._ended_at < SHORT_SPAN_S and end - start < LONG_SPAN_S
        has_own_parts = end - start >= SHORT_SPAN_S and not is_one_of_many
        with self._lock:
            self._ended_at, inside = end, self._inside.get((lane, phase), set())
            inside.discard(threading.get_ident())
            if not inside and phase in self._open.get(lane, ()):
                start = self._open[lane].pop(phase)
                self._touched.add(lane)
                row = SpanRow(start, end, end - start, 1, steps)
                self._add(lane, phase, row, stands_alone=end - start >= SHORT_SPAN_S)
            for part, tally in (parts or {}).items():
                if tally.count:
                    row = SpanRow(start, end, tally.busy_s, tally.count)
                    self._add(lane, part, row, stands_alone=has_own_parts)
        self.changed.set()
        if end - start >= self.milestone_s:
            self.guarded(self.on_milestone)
        return end

    def _add(self, lane: Lane, phase: str, row: SpanRow, *, stands_alone: bool) -> None:
        earlier = self._short.get((lane, phase))
        if stands_alone:
            if earlier:
                self._events.append(self._short.pop((lane, phase)))
            self._events.append(SpanEnded(lane, phase, row))
        elif earlier:
            earlier.row.end_s = row.end_s
            earlier.row.busy_s += row.busy_s
            earlier.row.count += row.count
            earlier.row.steps += row.steps
        else:
            self._short[lane, phase] = SpanEnded(lane, phase, row)

    def _close_short_spans(self) -> None:
        self._events.extend(self._short.values())
        self._short.clear()

    def emit(self, *events: Event) -> None:
        with self._lock:
            self._close_short_spans()
            self._events.extend(events)
        self.changed.set()
        self.guarded(self.on_milestone)

    def add(self, *events: Event) -> None:
        """They can wait for the next collection."""
        with self._lock:
            self._events.extend(events)
        self.changed.set()

    def fault(self, lost: str, error: BaseException) -> None:
        key = lost, str(error) if type(error) is LookupError else ""  # each hook that is lost
        if key not in self._faults:
            logger.debug(lost, exc_info=error)
            self._faults.add(key)
            self._events.append(Fault(lost, describe_error(error)[:300]))
            self.changed.set()

    def hooks(self) -> Hooks:
        return Hooks(self.fault)

    def guarded(self, action: Callable[..., T], *args: object, lost: str = "") -> T | None:
        """Run our own code on the user's thread. If it fails, the view says so instead."""
        try:
            return action(*args)
        except Exception as error:
            if _is_from_a_signal_handler(error):  # the user's, such as a timeout by `alarm`
                raise
            self.fault(lost or "Some phases cannot be timed", error)
            return None

    def drain(self) -> list[Event]:
        self.changed.clear()
        with self._lock:
            self._close_short_spans()
            if len(self._events) == _MOST_EVENTS:
                self.fault("Some timings were lost", OverflowError("nobody collected them in time"))
            events = [self._events.popleft() for _ in range(len(self._events))]
            events += [SpansOpen(lane, dict(self._open[lane])) for lane in self._touched]
            self._touched.clear()
        return events
