"""What tracers have seen and nobody has collected yet.

An event is a list that starts with its kind. Times are `time.perf_counter()` on that node.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import Any

from ...common.words import describe_error

# Shorter spans are added up between two collections: DQN makes hundreds a second.
SHORT_SPAN_S = 0.02
_MOST_EVENTS = 100_000

Event = list[Any]
Lane = tuple[str, str]  # trial, worker


class EventLog:
    def __init__(self) -> None:
        self.changed = threading.Event()
        # Called on the traced thread after a long span, an iteration or a change of state.
        self.on_milestone: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self._short: dict[tuple[Lane, str], Event] = {}
        self._open: dict[Lane, dict[str, float]] = {}
        self._touched: set[Lane] = set()
        self._faults: set[str] = set()

    def begin(self, lane: Lane, phase: str) -> float:
        start = perf_counter()
        with self._lock:
            self._open.setdefault(lane, {})[phase] = start
            self._touched.add(lane)
        if not self.changed.is_set():
            self.changed.set()
        return start

    def end(
        self, lane: Lane, phase: str, start: float, parts: dict[str, list[float]] | None = None
    ) -> float:
        """`parts` holds the seconds and the number of calls of what ran inside the span."""
        end = perf_counter()
        with self._lock:
            if self._open.get(lane, {}).pop(phase, None) is not None:
                self._touched.add(lane)
                self._add(lane, phase, start, end, end - start, 1)
            for part, (busy, count) in parts.items() if parts else ():
                if count:
                    self._add(lane, part, start, end, busy, count)
        if not self.changed.is_set():
            self.changed.set()
        if end - start >= SHORT_SPAN_S:
            self.guarded(self.on_milestone)
        return end

    def _add(
        self, lane: Lane, phase: str, start: float, end: float, busy: float, count: float
    ) -> None:
        earlier = self._short.get((lane, phase))
        if end - start >= SHORT_SPAN_S:
            if earlier:
                self._events.append(self._short.pop((lane, phase)))
            self._events.append(["span", *lane, phase, start, end, busy, count])
        elif earlier:
            earlier[5:] = end, earlier[6] + busy, earlier[7] + count
        else:
            self._short[lane, phase] = ["span", *lane, phase, start, end, busy, count]

    def _close_short_spans(self) -> None:
        self._events.extend(self._short.values())
        self._short.clear()

    def emit(self, kind: str, *details: Any) -> None:
        with self._lock:
            self._close_short_spans()
            self._events.append([kind, *details])
        self.changed.set()
        self.guarded(self.on_milestone)

    def fault(self, what: str, error: BaseException) -> None:
        message = f"{what} ({describe_error(error)[:300]})"
        if what not in self._faults:
            self._faults.add(what)
            self._events.append(["fault", message])
            self.changed.set()

    def guarded(self, action: Callable[..., Any], *args: Any, lost: str = "") -> Any:
        """Run our own code on the user's thread. If it fails, the view says so instead."""
        try:
            return action(*args)
        except Exception as error:
            self.fault(lost or "Some phases are missing: tracing failed", error)
            return None

    def drain(self) -> list[Event]:
        self.changed.clear()
        with self._lock:
            self._close_short_spans()
            events = [self._events.popleft() for _ in range(len(self._events))]
            events += [["open", *lane, dict(self._open[lane])] for lane in self._touched]
            self._touched.clear()
        return events
