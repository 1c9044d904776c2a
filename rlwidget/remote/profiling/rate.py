"""How often to sample. A look costs several times as much as a tick, mostly in the system."""

import random
from typing import NamedTuple

_LONGEST_S = 1.0
# These give a function's share to about one point, and then there is no more hurry.
_QUICK_SAMPLES = 4_000
_USERS_SHARE = 0.1  # of the time, from which the user's code is worth a closer look
_FULL_RATE_PROCESSES = 8


class _Intervals(NamedTuple):
    """Seconds between two samples."""

    quick: float  # while they find the user's code, up to a number of them
    usual: float  # after that number
    lazy: float  # while they find little of it


_LOOKS, _TICKS = _Intervals(0.012, 0.04, 0.3), _Intervals(0.01, 0.025, 0.08)


class _Pace:
    """Of one kind of sample."""

    def __init__(self, intervals: _Intervals, peers: int) -> None:
        self._intervals, self._interval_s = intervals, intervals.quick
        self._stride = max(1.0, peers / _FULL_RATE_PROCESSES)
        self._quick_left_s = intervals.quick * _QUICK_SAMPLES / max(1, peers)
        self._users_s = self._all_s = 0.0  # both fade
        # Time that these samples have missed. It counts as the user's until one finds it, or a
        # few misses would slow them down, and so bring more misses.
        self.missed_s = 0.0

    def saw_users_code(self, seconds: float) -> None:
        self._users_s += seconds

    def passed(self, work_s: float) -> None:
        quick, usual, lazy = self._intervals
        self._quick_left_s -= work_s * (self._interval_s == quick)
        self._all_s += work_s
        if self._users_s + self.missed_s < _USERS_SHARE * self._all_s:
            self._interval_s = lazy
        else:
            self._interval_s = quick if self._quick_left_s > 0 else usual
        fading = 0.8**work_s
        self._users_s, self._all_s = fading * self._users_s, fading * self._all_s

    @property
    def interval_s(self) -> float:
        return min(self._interval_s * self._stride, _LONGEST_S)


class Rate:
    """`peers` is how many processes do the same work. Many of them share one rate of samples."""

    def __init__(self, peers: int) -> None:
        self.looks, self.ticks = _Pace(_LOOKS, peers), _Pace(_TICKS, peers)
        self._random = random.Random()  # not the one that the user has seeded

    def passed(self, work_s: float) -> None:
        self.looks.passed(work_s)
        self.ticks.passed(work_s)

    def next_look_s(self) -> float:
        """Uneven, or it could fall into step with an env that takes the same time each step."""
        return self.looks.interval_s * self._random.uniform(0.5, 1.5)
