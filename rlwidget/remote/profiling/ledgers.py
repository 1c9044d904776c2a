"""Shares one thread's time out among its samples.

There are two kinds. A *tick* of the CPU timer is right about code that computes, and never sees
code that is blocked. A *look* from the sampler's thread needs the GIL. If the GIL is free at that
moment, the look is right. If not, it comes where the thread next lets go of it, which is mostly
in NumPy or torch, whatever it was doing before. The thread's clocks give the exact totals.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from .clocks import Times
from .stacks import Sample, Site, Spent

# One look takes no more blocked time than this many times its own, however few looks there are.
_MOST_SCALE = 3.0
_IDLE_CPU_SHARE = 0.1
_MOST_CARRIED_S = 1.0


class Look(NamedTuple):
    was_gil_free: bool
    was_gil_forced: bool  # the thread had kept it for a whole switch interval
    cpu_share: float  # of the time since the look before
    may_block: bool  # it was not running, and has been seen asleep at this place
    is_in_operator: bool  # such as `a @ b`

    @property
    def is_sure(self) -> bool:
        """Whether it found the thread where that was when the look fell due."""
        return self.was_gil_free or self.was_gil_forced or self.cpu_share < _IDLE_CPU_SHARE

    @property
    def needs_a_tick(self) -> bool:
        """At once, to learn where the ticks of this operator land."""
        return self.is_in_operator and self.was_gil_free and not self.may_block


def _total(samples: list[Sample]) -> float:
    return sum(sample.seconds for sample in samples)


@dataclass
class _Owed:
    """Time that a look saw in an operator, and that ticks will find elsewhere."""

    sample: Sample
    left_s: float


class TimerLedger:
    """Ticks tell where the thread computes, and looks where it is blocked."""

    def __init__(self) -> None:
        self._computing: list[Sample] = []
        self._blocked: list[Sample] = []
        self.ticked_cpu_s = 0.0  # what the ticks stand for together, by the thread's clock
        self.carried_s = 0.0  # blocked time that waits for a look to show where it was
        self._stretch = 1.0  # wall time per CPU time, while it does not block
        # Native code that computes without the GIL looks blocked, unless ticks have seen it.
        self._ticked_s: dict[Site, float] = defaultdict(float)
        # No handler runs after an operator, so its ticks land later, often in the caller.
        self._not_landed: list[_Owed] = []
        self._landed: dict[Site, deque[_Owed]] = {}

    def add_tick(self, sample: Sample) -> None:
        site = sample.site
        if self._not_landed:
            self._landed.setdefault(site, deque(maxlen=1000)).extend(self._not_landed)
            self._not_landed = []
        left_s, owed = sample.seconds, self._landed.get(site)
        while owed and left_s > 0:
            paid_s = min(left_s, owed[0].left_s)
            self._computing.append(replace(owed[0].sample, time=sample.time, seconds=paid_s))
            left_s, owed[0].left_s = left_s - paid_s, owed[0].left_s - paid_s
            if owed[0].left_s <= 0:
                owed.popleft()
        if left_s > 0:
            self._computing.append(replace(sample, seconds=left_s))
            self._ticked_s[site] += left_s * self._stretch

    def add_look(self, sample: Sample, look: Look) -> None:
        if look.needs_a_tick:
            self._not_landed.append(_Owed(sample, sample.seconds / self._stretch))
            return
        known_s = min(sample.seconds, self._ticked_s[sample.site]) if look.cpu_share else 0.0
        self._ticked_s[sample.site] -= known_s
        if look.may_block and known_s < sample.seconds:
            self._blocked.append(replace(sample, seconds=sample.seconds - known_s))

    def settle(self, blocked_s: float, core_wait_s: float) -> Iterator[tuple[Sample, Spent]]:
        """Both are by the thread's clocks, since the last call."""
        computing, blocked, self._computing, self._blocked = self._computing, self._blocked, [], []
        ticked_s, seen_s = _total(computing), _total(blocked)
        due_s = self.carried_s + blocked_s
        placed_s = max(0.0, min(due_s, _MOST_SCALE * seen_s))
        self.carried_s = min(due_s - placed_s, _MOST_CARRIED_S)
        # What no look explains was spent all over, waiting for other threads to let go of the GIL.
        scattered_s = due_s - placed_s - self.carried_s
        # Looks that saw more than was blocked saw the wait for a core after waking up.
        waking_s = min(max(0.0, seen_s - placed_s), core_wait_s)
        preempted_s = core_wait_s - waking_s
        cpu_s, self.ticked_cpu_s = self.ticked_cpu_s, 0.0
        if cpu_s:
            self._stretch += 0.3 * (1 + preempted_s / cpu_s - self._stretch)
        for sample in computing:
            share = sample.seconds / ticked_s
            waits = share * scattered_s, share * preempted_s
            yield sample, Spent(share * cpu_s + sum(waits), *waits, guessed_s=0.0)
        for sample in blocked:
            share = sample.seconds / seen_s
            waits = share * placed_s, share * waking_s
            yield sample, Spent(sum(waits), *waits, guessed_s=0.0)


class LookLedger:
    """For a thread with no timer. A look that may have come too late is booked as a guess."""

    def __init__(self) -> None:
        self._looks: list[tuple[Sample, Look]] = []

    def add_look(self, sample: Sample, look: Look) -> None:
        self._looks.append((sample, look))

    def _seen_blocked_s(self) -> float:
        return _total([sample for sample, look in self._looks if look.may_block])

    def blocked_s(self, times: Times) -> float:
        """How much of the thread's blocked time these looks will take."""
        return max(0.0, min(times.blocked_s, self._seen_blocked_s()))

    def settle(self, times: Times) -> Iterator[tuple[Sample, Spent]]:
        is_known = not math.isnan(times.blocked_s)
        blocked_share = self.blocked_s(times) / max(self._seen_blocked_s(), 1e-9)
        wait_share = times.core_wait_s / max(times.computing_s + times.core_wait_s, 1e-9)
        looks, self._looks = self._looks, []
        for sample, look in looks:
            seconds = sample.seconds
            blocked_s = seconds * blocked_share * look.may_block if is_known else math.nan
            wait_s = (seconds - blocked_s) * wait_share
            yield sample, Spent(seconds, blocked_s, wait_s, 0.0 if look.is_sure else seconds)
