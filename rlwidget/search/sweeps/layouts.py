"""The layouts that a sweep may have, each as a change that will start."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from ...adapter import search_spaces
from ...adapter.tuners import ITERATIONS, Tuning
from ...advice.plan.advised import Advised
from ...advice.plan.grids import label_text
from ...common.settings import Settings, merged
from ...common.words import count
from ...planning.axes import searched_config
from ...planning.needs import learner_cpus
from ...planning.outcome import Outcome
from ...planning.source import Source
from ..space import RUNNER_COUNTS, Space, cluster_to_measure_on, processes_that_fit, starting_point

CONCURRENCY = "max_concurrent_trials"
# For a sweep that does not say: long enough for its start to count little.
_ASSUMED_TRIALS, _ASSUMED_STEPS = 100, 400_000
_PROCESSES_PER_CORE = 8
_SHARES = (0.5, 0.25, 0.125)


class Layout(NamedTuple):
    at_once: int
    runners: int  # of each trial

    @property
    def label(self) -> str:
        runners = count(self.runners, "runner") if self.runners else "no remote runner"
        return f"{count(self.at_once, 'trial')} at a time, each with {runners}"


def _steps_per_iteration(outcome: Outcome) -> float:
    """NaN where an iteration lasts a fixed time."""
    config = outcome.source.config
    least = config.min_sample_timesteps_per_iteration or 0
    if config.min_time_s_per_iteration:
        return math.nan
    if outcome.family.splits_batch and outcome.batch_size:
        return outcome.batch_size * max(1, math.ceil(least / outcome.batch_size))
    return float(least or math.nan)


def _steps_per_trial(outcome: Outcome) -> float:
    """NaN if its stop is a time, and infinite if it has no fixed one."""
    ending, each = outcome.source.tuning.ending, _steps_per_iteration(outcome)
    steps = ending.env_steps
    if steps < math.inf and each > 0:
        steps = math.ceil(steps / each) * each
    if ITERATIONS in ending.counters and each > 0:
        steps = min(steps, ending.counters[ITERATIONS] * each)
    return math.nan if steps == math.inf and ending.is_by_time(each > 0) else steps


class Layouts:
    def __init__(self, source: Source, keep: Collection[str], max_envs: int | None) -> None:
        planned = Advised.of(source, cluster_to_measure_on(), "tune")
        if len({repr(one.bundles) for one in planned.outcomes}) > 1:
            raise ValueError(
                "This sweep searches over what a trial reserves, so speed_up cannot choose that."
            )
        every = sorted(planned.every_variant, key=lambda one: (one.batch_size or 0, one.rank))
        # One stands for all, so that layouts are compared on the same work.
        timed = planned.worst if planned.verdict == "invalid" else every[len(every) // 2]
        keep = {keep} if isinstance(keep, str) else set(keep)
        alone = replace(timed.source, tuning=Tuning(refusal=source.tuning.refusal))
        self.space, self.start_fix = starting_point(alone, "tune", keep - {CONCURRENCY}, max_envs)
        self.source, self.timed_with = source.changed(self.start_fix), label_text(timed.label)
        self._cluster, self._max_envs = planned.cluster, max_envs
        self._smallest = Space(every[0].changed(self.start_fix), (), None)
        self._searched = {path[0] for path, _ in search_spaces.searched_in(searched_config(source))}
        waves = (planned.changed(self.start_fix) if self.start_fix else planned).waves
        if waves is None or not waves.sweep.at_once:
            raise ValueError(f"This sweep starts no trial. {planned.headline}")
        self.original = Layout(waves.sweep.at_once, self.space.original.runners)
        tuning, steps = source.tuning, sum(one.share * _steps_per_trial(one) for one in every)
        self.stops_by_time = math.isnan(steps)
        self.has_known_length = waves.sweep.trials is not None and math.isfinite(steps)
        self.trials = waves.sweep.trials or max(_ASSUMED_TRIALS, self.original.at_once)
        self.steps = steps if math.isfinite(steps) else _ASSUMED_STEPS
        # How many run at once decides what a searcher knows, and whom a trial is compared with.
        self.concurrency_matters_to = (
            tuning.searcher or tuning.ending.pauses * tuning.ending.scheduler
        )
        self._keeps_concurrency = CONCURRENCY in keep or bool(self.concurrency_matters_to)
        self._settings: dict[Layout, Settings | None] = {self.original: {}}

    def other_processes(self, layout: Layout) -> int:
        """Of one trial, beside its main one."""
        return len(self.space.base.bundles) - 1 - self.original.runners + layout.runners

    def _runner_counts(self) -> list[int]:
        spaces = self.space, self._smallest
        return [
            runners
            for runners in sorted({*RUNNER_COUNTS, self.original.runners})
            if all(space.suits(space.original._replace(runners=runners)) for space in spaces)
        ]

    def options(self) -> Iterator[Layout]:
        """With waves of about one size. They may still not start."""
        most = min(_PROCESSES_PER_CORE * self._cluster.cores, processes_that_fit(self._cluster))
        sizes = {self.original.at_once}
        if not self._keeps_concurrency:
            fewest_waves = (math.ceil(self.trials / n) for n in range(1, int(most) + 1))
            sizes |= {math.ceil(self.trials / waves) for waves in fewest_waves}
        for runners in self._runner_counts():
            envs = self.space.envs_at_once(self.space.original._replace(runners=runners))
            for layout in (Layout(at_once, runners) for at_once in sorted(sizes)):
                processes = layout.at_once * (1 + self.other_processes(layout))
                if processes <= most and layout.at_once * envs <= (self._max_envs or math.inf):
                    yield layout

    def _with_smaller_shares(self, changes: Settings) -> Iterator[Settings]:
        """Only where that takes no thread from anyone."""
        needs = self.space.base.needs
        has = {
            name: needs[name] for name in ("num_cpus_for_main_process", "num_cpus_per_env_runner")
        }
        has["num_cpus_per_learner"] = learner_cpus(needs)
        if not changes.get("num_env_runners", needs["num_env_runners"]):
            del has["num_cpus_per_env_runner"]
        for share in _SHARES:
            yield {**changes, **{name: share for name, cpus in has.items() if share < cpus <= 1}}

    def _starts(self, settings: Settings, layout: Layout) -> bool:
        if self.space.touches_kept(settings) or self._searched & settings.keys():
            return False
        source = self.source.changed(settings)
        if not self._keeps_concurrency:
            source = replace(source, tuning=replace(source.tuning, limit=layout.at_once))
        planned = Advised.of(source, self._cluster, "tune")
        at_once = planned.waves.sweep.at_once if planned.waves else 0
        return planned.verdict == "fits" and at_once == layout.at_once

    def settings(self, layout: Layout) -> Settings | None:
        """The change from the original; None if it would not start or touches what is kept."""
        if layout not in self._settings:
            knobs = self.space.original._replace(runners=layout.runners)
            changes = self.space.unchecked_settings(knobs)
            tries = (changes, *self._with_smaller_shares(changes))
            self._settings[layout] = next((one for one in tries if self._starts(one, layout)), None)
        return self._settings[layout]

    def changes(self, layout: Layout) -> Settings:
        return merged(self.start_fix, self.settings(layout) or {})

    def max_concurrent_trials(self, layout: Layout) -> int | None:
        """For a searcher or a scheduler that cares, what the Tuner has."""
        return (
            self.source.tuning.max_concurrent_trials if self._keeps_concurrency else layout.at_once
        )
