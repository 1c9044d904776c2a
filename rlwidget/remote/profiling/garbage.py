"""When Python collected garbage, so that samples which fell there can be told apart."""

import gc
import math
from collections import defaultdict, deque
from functools import partial
from itertools import repeat, starmap
from threading import get_ident
from time import perf_counter

# A sample that falls due during a collection is taken this soon after it.
_JUST_AFTER_S, _JUST_AFTER_SHARE = 0.0001, 0.05  # of its length: a long one leaves caches cold


class Collections:
    def __init__(self) -> None:
        # The thread, "start" or "stop", and the time.
        self._events: deque[tuple[int, str, float]] = deque(maxlen=20_000)
        # By thread: when each started and ended. One that is under way has an infinite end.
        self._spans: dict[int, deque[list[float]]] = defaultdict(partial(deque, maxlen=10_000))
        self._unbooked_s: dict[int, float] = defaultdict(float)
        # Python calls `callback(phase, info)`. If that were Python code, a Ctrl-C during the
        # collection would be raised in it, and ignored. So built-ins stand in for it:
        # `getattr(stamps, phase, info)` reads a property, which takes the next stamp.
        stamps = type("Stamps", (), {phase: self._stamp(phase) for phase in ("start", "stop")})
        self._callback = partial(getattr, stamps())

    def _stamp(self, phase: str) -> property:
        threads, times = starmap(get_ident, repeat(())), starmap(perf_counter, repeat(()))
        stamping = map(self._events.append, zip(threads, repeat(phase), times))
        return property(partial(next, stamping))

    def start(self) -> None:
        gc.callbacks.append(self._callback)

    def stop(self) -> None:
        if self._callback in gc.callbacks:
            gc.callbacks.remove(self._callback)

    def book(self, thread: int, time: float, seconds: float) -> float:
        """How much of a sample was garbage collection. Ask of each thread in the order of time."""
        while self._events:
            collector, phase, at = self._events.popleft()
            if phase == "start":
                self._spans[collector].append([at, math.inf])
            elif self._spans[collector]:
                self._spans[collector][-1][1] = at
        spans, is_just_after = self._spans[thread], False
        while spans and spans[0][0] < time:
            start, end = spans[0]
            took_s = min(end, time) - start
            is_just_after |= time - end < _JUST_AFTER_S + _JUST_AFTER_SHARE * took_s
            is_just_after |= took_s > seconds / 2  # it held the sample up, however late that came
            self._unbooked_s[thread] += took_s
            if end > time:  # a finaliser has let the sample in
                spans[0][0] = time
            else:
                spans.popleft()
        booked_s = min(seconds, self._unbooked_s[thread]) if is_just_after else 0.0
        self._unbooked_s[thread] -= booked_s
        return booked_s
