"""The search: measure the original, try the few candidates that the model favours, confirm."""

from __future__ import annotations

import math
import statistics
import threading
from collections.abc import Callable, Collection
from time import perf_counter
from typing import Any

from ..adapter import connection
from ..common.pacing import Pace
from ..common.resources import is_quantity
from ..common.settings import merged
from ..common.words import PHASES, describe_error, seconds
from ..planning.source import Source
from .choosing import Candidate, objection, worth_measuring, worth_profiling
from .knobs import Knobs
from .measuring import Cancelled, Failed, Measurer, OutOfTime
from .model import Model, Profile
from .start import starting_point

LEAST_GAIN = 1.05  # below this, a win is taken for noise
_MOST_TRIES, _MOST_PAIRS, _LEAST_PAIRS = 8, 3, 2
_LEAST_S = {"sync": 1.2, "replay": 2.0, "async": 4.0}


class Search:
    """Checks its arguments when made; `run` then raises nothing."""

    def __init__(
        self,
        source: Source,
        launch: str,
        budget_s: float,
        keep: Collection[str] = (),
        max_envs: int | None = None,
        on_change: Callable[[], None] = lambda: None,
        started: float | None = None,
    ) -> None:
        if not is_quantity(budget_s) or not budget_s:
            raise ValueError(f"budget_s must be a number of seconds above 0, not {budget_s!r}.")
        self.source, self.budget_s, self.on_change = source, float(budget_s), on_change
        self._started, self._ended = started or perf_counter(), math.inf
        self.space, self.start_fix = starting_point(source, launch, keep, max_envs)
        self.original = Candidate(self.space.original, {})
        self.candidates = [self.original]
        self.winner = self.original
        self.ratios: list[float] = []  # winner over original, measured in turns
        self.model: Model | None = None
        self.doing, self.ending = "Starting", ""
        self._cancelled = threading.Event()
        self._measurer = Measurer(self.space.base, self._cancelled, self._tick)
        self._profiles: dict[tuple[int, bool], Profile] = {}
        self._start_s, self._tick_pace = 0.0, Pace(0.5, 0.02)

    @property
    def changes(self) -> dict[str, Any]:
        return merged(self.start_fix, self.winner.settings)

    @property
    def elapsed_s(self) -> float:
        return min(perf_counter(), self._ended) - self._started

    @property
    def is_done(self) -> bool:
        return self._ended < math.inf

    @property
    def _left_s(self) -> float:
        return self.budget_s - self.elapsed_s

    def cancel(self) -> None:
        self._cancelled.set()

    def _tick(self) -> None:
        if self._tick_pace.is_due:
            with self._tick_pace.running():
                self.on_change()

    def run(self) -> None:
        try:
            self._search()
        except (Cancelled, KeyboardInterrupt):
            self.ending = "The search was stopped early."
        except Exception as error:
            self.ending = f"The search failed ({describe_error(error)})."
        finally:
            self.candidates = [c for c in self.candidates if c.status != "measuring"]
            self._measurer.close()
            self._ended = perf_counter()
            self.on_change()

    def _search(self) -> None:
        import ray

        too_small = f"A budget of {seconds(self.budget_s)} is too small for one measurement"
        with connection.session() as session:
            needs_start = session is None
        if self._left_s < (6 if needs_start else 2):
            self.ending = f"{too_small}: starting the workers alone takes longer."
            return
        if needs_start:
            ray.init()
        try:
            self._measure(self.original, self._left_s, "Measuring the original")
        except Failed as failure:
            is_late = isinstance(failure, OutOfTime)
            self.ending = (
                f"{too_small}, or the env hangs." if is_late else f"The original fails: {failure}"
            )
            return
        self._learn_costs()
        self._explore()
        self._confirm()

    def _measure(self, candidate: Candidate, allowed_s: float, doing: str) -> float:
        """Returns this run's env steps per second."""
        self.doing, family, started = doing, self.space.base.family, perf_counter()
        self.on_change()
        arguments = (
            candidate.knobs,
            candidate.settings,
            allowed_s,
            _LEAST_S[family],
            family != "sync",
        )
        try:
            result = self._measurer.run("train", *arguments)
            if not result["env_steps"]:
                raise Failed("It sampled no steps.")
        except Failed as failure:
            if not candidate.runs or not isinstance(failure, OutOfTime):
                candidate.status, candidate.reason = "failed", str(failure)
            raise
        run = {phase: result[f"{phase}_s"] / result["env_steps"] for phase in PHASES}
        run["evaluate"] /= self.space.base.needs["evaluation_interval"] or 1
        run["batch"] = result["env_steps"] / result["iterations"]
        run["replay_ratio"] = result["trained_steps"] / result["env_steps"]
        run["has_returns"] = result["has_returns"]
        candidate.runs.append(run)
        candidate.status, candidate.cost_s = "measured", result["training_s"] + 1
        self._start_s = self._start_s or perf_counter() - started - result["training_s"]
        return float(1 / sum(run[phase] for phase in PHASES))

    def _learn_costs(self) -> None:
        self.doing = "Timing the env and the model"
        patience_s = 5 + self._start_s + self.original.cost_s / 2
        for knobs in worth_profiling(self.space):
            if (allowed_s := min(self._left_s - self._reserve_s(), patience_s)) < 2:
                break
            settings = self.space.unchecked_settings(knobs)
            try:
                profile = self._measurer.run("profile", knobs, settings, allowed_s)
                self._profiles[knobs.envs, knobs.is_async] = profile
            except Failed as failure:
                self.candidates.append(Candidate(knobs, settings, "failed", str(failure)))
        self._refit()

    def _refit(self) -> None:
        measured = {one.knobs: one.phases for one in self.candidates if one.runs}
        self.model = Model(self.space.workload(), self._profiles, measured)

    def _cost_s(self, knobs: Knobs) -> float:
        """Of measuring it once, with the processes that it needs started."""
        assert self.model
        slowness = self.model.seconds_per_step(knobs) * self.original.rate
        measurer, cores = self._measurer, self.space.base.cluster.cores
        fresh = max(
            0, knobs.runners + knobs.eval_runners - measurer.runners_ready * measurer.can_reuse
        )
        rounds = max(fresh / cores, bool(fresh)) + bool(knobs.remote_learners)
        rounds += not (measurer.is_warm and measurer.can_reuse)
        least = 1 + 2 * _LEAST_S[self.space.base.family]
        return max(least, self.original.cost_s * slowness) + rounds * self._start_s / 2

    def _reserve_s(self) -> float:
        """For confirming the winner. A tight budget gets one pair of runs, not two."""
        pair = self.original.cost_s + self.winner.cost_s
        return pair * (_LEAST_PAIRS if _LEAST_PAIRS * pair < 0.35 * self.budget_s else 1)

    def _next(self) -> Candidate | None:
        assert self.model
        room_s = self._left_s - self._reserve_s()
        for knobs in worth_measuring(self.space, self.model, self.winner, self.candidates):
            if (
                self._cost_s(knobs) < room_s
                and (settings := self.space.settings(knobs)) is not None
            ):
                return Candidate(knobs, settings, predicted=1 / self.model.seconds_per_step(knobs))
        return None

    def _explore(self) -> None:
        for _ in range(_MOST_TRIES):
            if not (candidate := self._next()):
                return
            allowed_s = min(
                self._left_s - self._reserve_s() / 2, 5 + 2.5 * self._cost_s(candidate.knobs)
            )
            self.candidates.append(candidate)
            try:
                self._measure(
                    candidate, allowed_s, f"Measuring {candidate.knobs.label(self.space.original)}"
                )
            except Failed:
                continue
            if reason := objection(candidate, self.original, self.space.base.family):
                candidate.status, candidate.reason = "rejected", reason
            elif candidate.rate > self.winner.rate * (
                LEAST_GAIN if self.winner is self.original else 1.02
            ):
                self.winner = candidate
            self._refit()

    def _confirm(self) -> None:
        """The best of several noisy runs flatters itself, so the speed-up comes from new ones."""
        winner = self.winner
        while winner is not self.original and len(self.ratios) < _MOST_PAIRS:
            is_clear = len(self.ratios) >= _LEAST_PAIRS and min(self.ratios) > 1.3
            if (
                is_clear
                or self._cost_s(winner.knobs) + self._cost_s(self.space.original) > self._left_s
            ):
                break
            rates = {}
            try:
                for one in (winner, self.original)[:: -1 if len(self.ratios) % 2 else 1]:
                    rates[one is winner] = self._measure(
                        one, self._left_s, "Measuring the best again"
                    )
            except Failed:
                break
            self.ratios.append(rates[True] / rates[False])
        self._refit()
        is_noise = self.ratios and (
            min(self.ratios) <= 1 or statistics.median(self.ratios) < LEAST_GAIN
        )
        if is_noise or winner.status == "failed":
            self.winner = self.original
