"""Times the parts of learning by the GPU's own clock.

A call into torch only queues work for the card, and whichever line next reads a value waits for all
of it. An event that is queued between two parts tells later when the card got there, and neither
queueing it nor asking about it waits for anything.
"""

import sys
from collections import deque
from typing import Any

from .parts import Parts

_MOST_UNREAD = 10_000


def _captures_graphs(cuda: Any) -> bool:
    """Then asking the card anything could break a capture."""
    return cuda.graph.default_capture_stream is not None


class GpuParts:
    """Of one learner. Only `is_busy` may be called from another thread than its own."""

    def __init__(self, device: object, parts: Parts) -> None:
        self._cuda, self._device, self._parts = sys.modules["torch"].cuda, device, parts
        self._stream = self._cuda.current_stream(device)
        self._inside: list[str] = []  # the parts that are under way, the innermost last
        # Each with the part whose work is queued after it.
        self._events: deque[tuple[Any, str]] = deque(maxlen=_MOST_UNREAD)
        self._spare: list[Any] = []

    def _mark(self) -> None:
        if _captures_graphs(self._cuda):
            raise RuntimeError("this process captures CUDA graphs")
        self._stream = self._cuda.current_stream(self._device)
        event = self._spare.pop() if self._spare else self._cuda.Event(enable_timing=True)
        event.record(self._stream)
        self._events.append((event, self._inside[-1] if self._inside else ""))

    def enter(self, part: str) -> None:
        self._inside.append(part)
        self._mark()
        self._parts.tally(part).count += 1

    def leave(self) -> None:
        self._inside.pop()
        self._mark()
        if not self._inside:
            self.read()

    def read(self) -> None:
        """Adds up what the card has finished. The rest counts for the next update."""
        events = self._events
        while not _captures_graphs(self._cuda) and len(events) > 1 and events[1][0].query():
            event, part = events.popleft()
            if part and event.query():
                took_s = event.elapsed_time(events[0][0]) / 1000
                self._parts.tally(part).busy_s += took_s
                self._parts.timed_s += took_s
            self._spare.append(event)

    def is_busy(self) -> bool | None:
        """None if it must not be asked."""
        return None if _captures_graphs(self._cuda) else not self._stream.query()
