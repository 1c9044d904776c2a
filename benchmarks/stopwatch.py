"""Times configs as a user would, with no part of rlwidget."""

import statistics
from contextlib import ExitStack
from time import perf_counter

import harness  # noqa: F401  (finds the tests' helpers)
from helpers import built
from ray.rllib.algorithms.impala import IMPALAConfig


class Stopwatch:
    """Of `algo.train()`, once it has begun to learn."""

    def __init__(self, algo):
        self._algo, self._lifetime = algo, 0
        starts = getattr(algo.config, "num_steps_sampled_before_learning_starts", 0)
        while self._lifetime <= starts:
            self._train()

    def _train(self):
        runners = self._algo.train()["env_runners"]
        self._lifetime = runners.get("num_env_steps_sampled_lifetime", self._lifetime)

    def lap(self, least_s):
        """Env steps per second, over whole iterations."""
        start, before = perf_counter(), self._lifetime
        while perf_counter() - start < least_s:
            self._train()
        return (self._lifetime - before) / (perf_counter() - start)


def with_room(config, **settings):
    """With a CPU share that lets it start beside others."""
    return config.copy().update_from_dict({**settings, "num_cpus_per_env_runner": 0.05})


def rate(config, least_s):
    with built(with_room(config)) as algo:
        return Stopwatch(algo).lap(least_s)


def in_turns(configs, turns, least_s):
    """Each one's mean rate. An async algorithm would work while it waits, so it is built anew."""
    if isinstance(configs[0], IMPALAConfig):
        laps = [[rate(config, least_s) for config in configs] for _ in range(turns)]
    else:
        with ExitStack() as stack:
            watches = [Stopwatch(stack.enter_context(built(with_room(c)))) for c in configs]
            laps = [[watch.lap(least_s) for watch in watches] for _ in range(turns)]
    return [statistics.harmonic_mean(rates) for rates in zip(*laps, strict=True)]
