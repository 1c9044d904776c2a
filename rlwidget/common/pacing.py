"""Periodic work that slows down as it gets dearer, so that its share of a core stays bounded."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, thread_time


class Pace:
    def __init__(self, interval_s: float, most_of_a_core: float) -> None:
        self._interval_s, self._share = interval_s, most_of_a_core
        self._cost_s = self._last_cost_s = 0.0
        self._ran_at = -math.inf

    @property
    def interval_s(self) -> float:
        return max(self._interval_s, self._cost_s / self._share)

    @property
    def due_in_s(self) -> float:
        return self._ran_at + self.interval_s - perf_counter()

    @property
    def is_due(self) -> bool:
        return self.due_in_s <= 0

    @contextmanager
    def running(self) -> Iterator[None]:
        started = thread_time()
        try:
            yield
        finally:
            cost = thread_time() - started
            # One dear run, such as the first with its imports, must not stall the next.
            self._cost_s, self._last_cost_s = min(cost, self._last_cost_s), cost
            self._ran_at = perf_counter()


class Allowance:
    """So much each second on average. What is not spent is saved, for up to `burst_s`."""

    def __init__(self, per_second: float, burst_s: float) -> None:
        self._per_second, self._burst_s = per_second, burst_s
        self._paid_until = -math.inf

    def covers(self, amount: float) -> bool:
        return perf_counter() - self._paid_until >= min(amount / self._per_second, self._burst_s)

    def spend(self, amount: float) -> None:
        since = max(self._paid_until, perf_counter() - self._burst_s)
        self._paid_until = since + amount / self._per_second
