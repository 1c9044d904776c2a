"""The search: measure the original, try the few candidates that the model favours, confirm."""

import math
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from statistics import fmean

from ..common.settings import Settings, merged
from ..planning.source import Source
from ..remote.bench.timing import EnvProfile, Profile
from . import choosing, trade_offs
from .budgeted import Budgeted
from .candidates import Candidate, Knobs, rate_of
from .choosing import LEAST_PAIRS, beats_the_noise, is_settled, pairs_to_expect
from .hottest import Hottest
from .measuring import Failed, Measurer
from .model import Model
from .space import starting_point

_CLEAR_TRADE = 1.15  # over the winner, since a trade-off is measured once
_SURE_GAIN = 1.5  # even from one run
_REBUILD_S = 0.8  # of an algorithm in warm processes, with stopping it
# For runs that only check the model: a share of the budget, and at most so many seconds.
_CHECKING_SHARE, _MOST_CHECKING_S = 0.25, 20.0
_MARGIN = 1.25  # on the time kept for confirming, which is an estimate


class Search(Budgeted[Candidate]):
    _most_tries = 12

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
        super().__init__(budget_s, started)
        self.source, self.on_change = source, on_change
        self.space, self.start_fix = starting_point(source, launch, keep, max_envs)
        self.original = self.winner = Candidate(self.space.original, {})
        self.candidates = [self.original]
        self.pairs: list[float] = []  # the winner's speed over the original's, measured in turns
        self.unconfirmed: Candidate | None = None  # a little faster, with no time to run it again
        self.unaffordable: Candidate | None = None
        self.model: Model | None = None
        self.with_less_learning: list[Candidate] = []  # the model knows nothing of these
        self.hottest: tuple[str, Hottest] | None = None  # with its phase, if no setting helps
        self._native: dict[int, Profile] = {}
        self._measurer = Measurer(self.space.base, self._cancelled, self._tick)
        self._profiles: dict[tuple[int, bool], Profile] = {}
        self._checking_s = min(_CHECKING_SHARE * budget_s, _MOST_CHECKING_S)

    @property
    def changes(self) -> Settings:
        return merged(self.start_fix, self.winner.settings)

    @property
    def python(self) -> str:
        return self.source.python(self.changes)

    @property
    def ratios(self) -> list[float]:
        """The winner's speed over the original's: in their first runs, then in each pair."""
        return [rate_of(self.winner.runs[0]) / rate_of(self.original.runs[0]), *self.pairs]

    @property
    def trade_offs(self) -> list[Candidate]:
        """The fastest first."""
        tried = [*self.candidates, *self.with_less_learning]
        traded = [one for one in tried if one.status == "rejected" and one.runs]
        faster = [one for one in traded if one.rate > _CLEAR_TRADE * self.winner.rate]
        return sorted(faster, key=lambda one: -one.rate)

    def _search(self) -> None:
        super()._search()
        self._conclude()  # what follows depends on who has won
        if self.winner is self.original:
            self._find_hottest()
        self._try_less_learning()

    def _find_hottest(self) -> None:
        phases, knobs = self.original.phases, self.original.knobs
        phase = max(phases, key=phases.__getitem__)
        cost_s = 4 + (0 if phase == "sample" else self._cost_s(knobs))
        if cost_s < self._left_s and self.space.base.is_new_stack:
            self.doing = "No setting helps. Looking for the slowest function"
            self.on_change()
            with suppress(Failed):  # then no function is named
                allowed_s = min(self._left_s, 8 + 2 * cost_s)
                self.hottest = phase, self._measurer.hottest(knobs, phase, allowed_s)

    def _try_less_learning(self) -> None:
        for also, settings, effect in trade_offs.with_less_learning(self.space, self.winner):
            candidate = Candidate(self.winner.knobs, settings, also=also)
            if self._cost_s(candidate.knobs) < self._left_s:
                with suppress(Failed):  # it is only an offer
                    self._measure(candidate, self._left_s, f"Measuring {also}")
                    candidate.status, candidate.reason = "rejected", effect
                    self.with_less_learning.append(candidate)

    def _run_once(self, candidate: Candidate, allowed_s: float) -> None:
        result = self._measurer.train(candidate.knobs, candidate.settings, allowed_s)
        if not result["env_steps"]:
            raise Failed("It sampled no steps.")
        candidate.record(result, self.space.workload().eval_interval)

    def _learn_costs(self) -> None:
        self.space.learn_episodes(self.original.runs[0]["episode_steps"])
        self.doing = "Timing the env and the model"
        self._refit()
        knobs = self.space.original
        env_step_s = self.original.phases["sample"] * max(1, knobs.runners)
        own: EnvProfile | None = None
        for shape in choosing.worth_profiling(self.space, env_step_s):
            if profile := self._profile(shape):
                self._profiles[shape.envs, shape.is_async] = profile
                own = own if own and own["has_native_vector"] else profile
        if own and own["has_native_vector"]:
            self._learn_native_costs(own["spaces"])
        self._refit()

    def _profile(self, shape: Knobs) -> EnvProfile | None:
        patience_s = 5 + 2 * self._measurer.process_start_s + self._cost_s(self.space.original)
        spare_s = max(self._left_s - self._reserve_s(), self._left_s / 3)
        if (allowed_s := min(spare_s, patience_s)) < 2:
            return None
        settings = self.space.unchecked_settings(shape)
        try:
            return self._measurer.profile(shape, settings, allowed_s)
        except Failed as failure:
            self.candidates.append(Candidate(shape, settings, "failed", str(failure)))
            return None

    def _learn_native_costs(self, spaces: str) -> None:
        """A native env with other spaces, as Atari's has, is another env."""
        self.space.has_native_vector = True
        for shape in choosing.natives_worth_profiling(self.space):
            if (profile := self._profile(shape)) is None or profile["spaces"] != spaces:
                break
            self._native[shape.envs] = profile
        self.space.has_native_vector = bool(self._native)

    def _refit(self) -> None:
        measured = {one.knobs: one.measured for one in self.candidates if one.runs}
        self.model = Model(self.space.workload(), self._profiles, measured, self._native)

    def _cost_s(self, knobs: Knobs) -> float:
        """Of measuring it once, with the processes that it needs started."""
        assert self.model
        family, warm_up = self.space.base.family, 1.5  # iterations
        iteration_s = fmean(run["total_s"] / run["iterations"] for run in self.original.runs)
        if family.splits_batch:
            iteration_s *= self.model.seconds_per_step(knobs) * self.original.rate
            warm_up = 1
        timed_s = self.original.runs[0]["total_s"] if family.is_pipeline else family.least_timed_s
        iterations = warm_up + math.ceil(timed_s / iteration_s)
        return _REBUILD_S + iterations * iteration_s + self._measurer.start_s(knobs)

    def _pair_s(self, knobs: Knobs) -> float:
        return self._cost_s(self.space.original) + self._cost_s(knobs)

    def _reserve_s(self) -> float:
        """For confirming the winner. A tight budget gets one pair of runs, not two."""
        pair = _MARGIN * self._pair_s(self.winner.knobs)
        return pair * (LEAST_PAIRS if LEAST_PAIRS * pair < 0.35 * self.budget_s else 1)

    def _kept_from_trade_offs_s(self) -> float:
        """For one confirming pair, unless the gain is sure and there is no offer to make yet."""
        if self.winner is self.original or (self.ratios[0] > _SURE_GAIN and not self.trade_offs):
            return 0
        return _MARGIN * self._pair_s(self.winner.knobs)

    def _first_that_starts(self, options: Iterable[Knobs], reserve_s: float) -> Candidate | None:
        assert self.model
        spare_s = self._left_s - reserve_s
        for knobs in options:
            change = self.space.settings(knobs) if self._cost_s(knobs) < spare_s else None
            if change is not None:
                return Candidate(knobs, change, predicted=1 / self.model.seconds_per_step(knobs))
        return None

    def _next(self) -> Candidate | None:
        assert self.model
        self.unaffordable = None
        promising = choosing.worth_measuring(self.space, self.model, self.winner, self.candidates)
        candidate = self._first_that_starts(promising, self._reserve_s())
        if not candidate and len(self.candidates) == 1:  # an unconfirmed gain is better than none
            candidate = self._first_that_starts(promising, 0)
        if candidate:
            return candidate
        self.unaffordable = self._first_that_starts(promising, -math.inf)
        faster = trade_offs.with_more_envs(self.space, self.model, self.winner, self.candidates)
        if candidate := self._first_that_starts(faster, self._kept_from_trade_offs_s()):
            return candidate
        if self.winner is self.original and len(self.candidates) > 2:
            return None  # the model has been right twice, so say so now
        others = choosing.untried(self.space, self.winner, self.candidates)
        costs_s = {k: self._cost_s(k) for k in others if not self._measurer.needs_runners(k)}
        costs_s = {knobs: cost_s for knobs, cost_s in costs_s.items() if cost_s < self._checking_s}
        doubtful = choosing.worth_checking(self.model, costs_s, self.candidates)
        gain = self.model.gain(self.original.knobs, self.winner.knobs)
        pairs = LEAST_PAIRS if self.winner is self.original else pairs_to_expect(gain)
        reserve_s = _MARGIN * pairs * self._pair_s(self.winner.knobs)
        if candidate := self._first_that_starts(doubtful, reserve_s):
            self._checking_s -= costs_s[candidate.knobs]
        return candidate

    def _propose(self) -> tuple[Candidate, str, float] | None:
        if not (candidate := self._next()):
            return None
        cost_s = self._cost_s(candidate.knobs)
        spare_s = max(self._left_s - self._reserve_s() / 2, 1.5 * cost_s)
        return candidate, candidate.label(self.space.original), min(spare_s, 8 + 2.5 * cost_s)

    def _judge(self, candidate: Candidate) -> None:
        reason = choosing.objection(candidate, self.original, self.space.base.family)
        if not self.space.suits(candidate.knobs):
            reason = trade_offs.shorter_fragments(self.space, candidate.knobs)
        if reason:
            candidate.status, candidate.reason = "rejected", reason
        self._refit()
        assert self.model
        self.winner = choosing.best_of(self.model, self.candidates)

    def _run_off(self) -> None:
        """The model takes a gap between neighbours for noise. Second runs show whether it is."""
        assert self.model
        if not (rival := choosing.rival_of(self.model, self.winner, self.candidates)):
            return
        cost_s = self._cost_s(rival.knobs) + self._cost_s(self.winner.knobs)
        if self._repeat([rival, self.winner], cost_s, "Comparing the best two", self._reserve_s()):
            still_ahead = choosing.rival_of(self.model, self.winner, [self.original, rival])
            self.winner = still_ahead or self.winner

    def _confirm(self) -> None:
        self._run_off()
        if self.model and self.winner is not self.original:
            self.winner = choosing.unbeaten(self.model, self.winner, self.candidates)
        winner, original = self.winner, self.original
        while winner is not original and not is_settled(self.ratios):
            # Each goes first in turn, so that a machine's drift favours neither.
            order = (original, winner) if len(self.pairs) % 2 else (winner, original)
            if not self._repeat(order, self._pair_s(winner.knobs), "Measuring the best again"):
                break
            self.pairs.append(rate_of(winner.runs[-1]) / rate_of(original.runs[-1]))
            for one in order:
                one.paired.append(one.runs[-1])
        self._refit()

    def _conclude(self) -> None:
        super()._conclude()
        if self.winner is self.original or beats_the_noise(self.ratios, self.space.base.family):
            return
        if len(self.pairs) < LEAST_PAIRS and min(self.ratios) > 1:
            self.unconfirmed = self.winner
        self.winner = self.original
