"""A config or a search space on a cluster: whether it starts, and how many at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ..common.findings import Fix
from ..common.settings import Settings
from ..common.states import Verdict
from .cluster import Cluster
from .outcome import Outcome, by_request, outcomes_of, worst
from .source import Source
from .sweep import Deadlock, Waves, deadlock_of, trial_count, waves_of

if TYPE_CHECKING:
    from typing_extensions import Self


class Planned:
    """Immutable. `Advised` adds its findings and its headline."""

    def __init__(self, source: Source, outcomes: Sequence[Outcome]) -> None:
        self.source, self.worst = source, worst(outcomes)
        self.every_variant = outcomes
        alike = by_request(outcomes) if len(outcomes) > 1 else [list(outcomes)]
        self.outcomes = [min(same, key=lambda one: one.rank) for same in alike]
        self.cluster, self.launch = self.worst.cluster, self.worst.launch
        self.is_search_space = self.worst.source is not source
        self.is_sweep = self.launch == "tune" and (self.is_search_space or trial_count(source) != 1)

    @cached_property
    def waves(self) -> Waves | None:
        return waves_of(self.source, self.every_variant) if self.is_sweep else None

    @cached_property
    def deadlock(self) -> Deadlock | None:
        may_deadlock = any(outcome.data_worker_cpus for outcome in self.outcomes)
        return deadlock_of(self.waves.fullest) if may_deadlock and self.waves else None

    @property
    def verdict(self) -> Verdict:
        hangs = self.deadlock is not None and self.deadlock.is_certain
        return "never" if hangs and self.worst.verdict == "fits" else self.worst.verdict

    def variant(self, outcome: Outcome) -> Self:
        """By itself, as one run."""
        alone = type(self)(outcome.source, [outcome])
        alone.is_sweep = False
        return alone

    @classmethod
    def of(cls, source: Source, cluster: Cluster, launch: object) -> Self:
        return cls(source, outcomes_of(source, cluster, launch))

    def changed(self, settings: Settings) -> Self:
        return self.of(self.source.changed(settings), self.cluster, self.launch)

    def with_fix(self, fix: Fix) -> Self:
        if not isinstance(fix, Fix):
            raise TypeError(f"apply() takes one of a finding's fixes, not {fix!r:.80}.")
        if fix.settings is None:
            raise ValueError(
                f"This fix is not a setting of the config. Run it yourself:\n{fix.python}"
            )
        return self.changed(fix.settings)

    def copies(self, most: int | None = None) -> tuple[int, int]:
        """How many Ray would place at once, at the least and at the most over its ties."""
        if self.verdict != "fits":
            return 0, 0
        # The largest goes first, as no other need be counted further than it gets.
        fewest = self.worst.placer.copies(most)
        for outcome in self.outcomes if len(self.outcomes) > 1 else ():
            fewest = min(fewest, outcome.placer.copies(max(fewest)), key=max)
        return fewest

    @cached_property
    def largest(self) -> Self | None:
        largest = self.cluster.largest
        return self.of(self.source, largest, self.launch) if largest else None
