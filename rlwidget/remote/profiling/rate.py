"""How often to sample. A sample's cost is mostly the system's, and varies tenfold between hosts."""

import random
from time import thread_time

_QUICK_S, _USUAL_S, _LONGEST_S = 0.014, 0.04, 1.0
_SHARE_OF_A_CORE = 0.007
# These give a function's share to about two points, and then there is no more hurry.
_QUICK_SAMPLES = 2_000
_USERS_SHARE = 0.05
_FULL_RATE_PROCESSES = 8


class Rate:
    """`peers` is how many processes do the same work. Many of them share one rate of samples."""

    def __init__(self, peers: int) -> None:
        self._stride = max(1.0, peers / _FULL_RATE_PROCESSES)
        self._random = random.Random()  # not the one that the user has seeded
        self._cpu_s: float | None = None
        self._cost_s = self._in_users_code = 0.0  # both are moving means
        self._quick_left = _QUICK_SAMPLES // max(1, peers)

    def sampled(self, in_users_code: bool | None) -> None:
        """Call it on the sampler's thread; with None if no thread was at work."""
        before, self._cpu_s = self._cpu_s, thread_time()
        if before is not None:
            self._cost_s += 0.2 * (min(self._cpu_s - before, 0.003) - self._cost_s)
        if in_users_code is not None:
            self._in_users_code += 0.06 * (in_users_code - self._in_users_code)

    def next_interval_s(self) -> float:
        if self._in_users_code > _USERS_SHARE and self._quick_left:
            self._quick_left -= 1
            interval = _QUICK_S
        else:
            interval = max(_USUAL_S, self._cost_s / _SHARE_OF_A_CORE)
        # Uneven, or it could fall into step with an env that takes the same time each step.
        return min(interval * self._stride, _LONGEST_S) * self._random.uniform(0.7, 1.3)
