"""All that a planner has measured. Searches add up, and one config has one speed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from ...common.settings import Settings
from ...planning.needs import learner_gpus
from ...planning.outcome import Outcome
from ...search import report
from ...search.candidates import Candidate, Knobs
from ...search.search import Search


class Setup(NamedTuple):
    """All that decides a config's speed. Two configs with one setup count as the same."""

    knobs: Knobs
    others: tuple[tuple[str, object], ...]  # what no search turns, by its name in a sentence

    @classmethod
    def of(cls, knobs: Knobs, needs: Settings, batch_size: int | None) -> "Setup":
        gpus = (learner_gpus(needs), needs["num_gpus_per_env_runner"], needs["num_gpus"])
        others = {
            "this share of GPUs": gpus,
            "this many threads per runner": max(1, int(needs["num_cpus_per_env_runner"])),
            "these aggregators": needs["num_aggregator_actors_per_learner"],
            "this evaluation interval": needs["evaluation_interval"],
            "this batch": batch_size,
            "these epochs": (needs["num_epochs"], needs["minibatch_size"]),
        }
        return cls(knobs, tuple(others.items()))

    @classmethod
    def planned(cls, outcome: Outcome) -> "Setup":
        return cls.of(Knobs.of(outcome.needs, outcome.launch), outcome.needs, outcome.batch_size)

    @classmethod
    def tried(cls, search: Search, candidate: Candidate) -> "Setup":
        base = search.space.base
        return cls.of(candidate.knobs, {**base.needs, **candidate.settings}, base.batch_size)

    def unlike(self, other: "Setup") -> list[str]:
        return [name for name, value in self.others if (name, value) not in other.others]


class Measurements:
    """The searches as they stand now, oldest first. Ratios are to the first config measured."""

    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches, self.latest = list(searches), searches[-1]
        self._with_runs = [search for search in searches if search.original.runs]
        self._first = (self._with_runs or searches)[0]
        self.original = Setup.tried(self._first, self._first.original)
        self._origins: dict[Setup, int] = {}
        self.candidates = self._pooled()
        self._ratios = self._confirmed_ratios()

    def _pooled(self) -> Mapping[Setup, Candidate]:
        pooled: dict[Setup, Candidate] = {}
        for number, search in enumerate(self.searches, start=1):
            for one in list(search.candidates):
                setup = Setup.tried(search, one)
                self._origins.setdefault(setup, number)
                earlier = pooled[setup].runs if setup in pooled else []
                if one.runs or not earlier:
                    runs = [*earlier, *(one.paired or one.runs)]
                    pooled[setup] = replace(one, runs=runs, paired=[])
        return pooled

    def _confirmed_ratios(self) -> dict[Setup, float]:
        """A winner was timed in turns with its search's original, which beats a ratio of means."""
        found: dict[Setup, list[float]] = {}
        for search in self._with_runs:
            start, winner = (Setup.tried(search, one) for one in (search.original, search.winner))
            if search.is_done and winner not in (start, self.original):
                base = median(found[start]) if start in found else self._ratio_of_means(start)
                found.setdefault(winner, []).append(base * report.speedup(search))
        return {setup: median(ratios) for setup, ratios in found.items()}

    def _ratio_of_means(self, setup: Setup) -> float:
        return self.candidates[setup].rate / self.candidates[self.original].rate

    def ratio(self, setup: Setup) -> float:
        return self._ratios.get(setup) or self._ratio_of_means(setup)

    def start_ratio(self, search: Search) -> float:
        """Of the config that it began from."""
        return self.ratio(Setup.tried(search, search.original)) if search.original.runs else 1.0

    def winner_of(self, search: Search) -> Setup:
        return Setup.tried(search, search.winner)

    @property
    def best(self) -> Search:
        """The search whose winner is the fastest."""
        ended = [search for search in self._with_runs if search.is_done]
        return max(ended, key=lambda one: self.ratio(self.winner_of(one)), default=self.latest)

    def label(self, setup: Setup) -> str:
        label = setup.knobs.label(self.original.knobs)
        if setup == self.original:
            return f"original: {label}"
        if setup.unlike(self.original) and len(self.searches) > 1:
            return f"{label}, as edited for measurement {self._origins[setup]}"
        return label
