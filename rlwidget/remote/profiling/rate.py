"""How often to sample. A look costs several times as much as a tick, mostly in the system."""

import random

_LONGEST_S = 1.0
# These give a function's share to about one point, and then there is no more hurry.
_QUICK_SAMPLES = 4_000
_USERS_SHARE = 0.1  # of the time, from which the user's code is worth a closer look
_FULL_RATE_PROCESSES = 8


class _Pace:
    """Samples of one kind come quickly while they find the user's code, up to a number."""

    def __init__(self, quick_s: float, usual_s: float, peers: int) -> None:
        self._quick_s, self._usual_s = quick_s, usual_s
        self._stride = max(1.0, peers / _FULL_RATE_PROCESSES)
        self._quick_left_s = quick_s * _QUICK_SAMPLES / max(1, peers)
        self._users_s = self._all_s = 0.0  # both fade
        self._is_quick = True

    def saw_users_code(self, seconds: float) -> None:
        self._users_s += seconds

    def passed(self, work_s: float) -> None:
        self._quick_left_s -= work_s * self._is_quick
        self._all_s += work_s
        self._is_quick = self._quick_left_s > 0 and self._users_s >= _USERS_SHARE * self._all_s
        fading = 0.8**work_s
        self._users_s, self._all_s = fading * self._users_s, fading * self._all_s

    @property
    def interval_s(self) -> float:
        return min((self._quick_s if self._is_quick else self._usual_s) * self._stride, _LONGEST_S)


class Rate:
    """`peers` is how many processes do the same work. Many of them share one rate of samples."""

    def __init__(self, peers: int) -> None:
        self.looks, self.ticks = _Pace(0.012, 0.07, peers), _Pace(0.01, 0.03, peers)
        self._random = random.Random()  # not the one that the user has seeded

    def passed(self, work_s: float) -> None:
        self.looks.passed(work_s)
        self.ticks.passed(work_s)

    def next_look_s(self) -> float:
        """Uneven, or it could fall into step with an env that takes the same time each step."""
        return self.looks.interval_s * self._random.uniform(0.5, 1.5)
