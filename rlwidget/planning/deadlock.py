"""Trials that each fit alone, but together leave no CPU for Ray Data's workers."""

from collections.abc import Sequence
from typing import NamedTuple

from ..common.resources import total
from .outcome import Outcome


class Deadlock(NamedTuple):
    at_once: int
    cpus_left: float
    cpus_needed: float  # by the trial that needs the fewest
    safe_at_once: int

    @property
    def is_certain(self) -> bool:
        return self.cpus_left < self.cpus_needed


def _cpus_left(running: Sequence[Outcome]) -> float:
    held = total(one.demand for one in running)
    return running[0].cluster.free.get("CPU", 0) - held.get("CPU", 0)


def _is_roomy(running: Sequence[Outcome]) -> bool:
    return _cpus_left(running) >= sum(one.data_worker_cpus for one in running)


def deadlock_of(running: Sequence[Outcome]) -> Deadlock | None:
    if len(running) < 2 or _is_roomy(running) or running[0].cluster.may_grow_for([{"CPU": 1}]):
        return None
    needed = min(one.data_worker_cpus for one in running)
    safe = max(n for n in range(1, len(running)) if n == 1 or _is_roomy(running[:n]))
    return Deadlock(len(running), _cpus_left(running), needed, safe)
