"""`speed_up` against RLlib's defaults and an exhaustive grid. Usage: speeding.py [WORKLOAD ...]

The grid builds each point anew and times it by a stopwatch. Only a short timing counts toward the
grid's time; each point then runs on, so that its speed is known better than the search knows any.
The best point, the default and the result of `speed_up` are timed again in turns, since the best
of many noisy runs flatters itself.

A shared machine's speed drifts between the grid and the search. So the default also takes a turn
between any two points, and predictions are judged both as speeds and as ratios to the default.
An async default cannot wait for its turn, so that grid runs again after the search instead.
"""

import statistics
import sys
from contextlib import ExitStack
from time import perf_counter

from harness import spread, start_ray
from helpers import built
from ray.rllib.algorithms.appo import APPO
from workloads import WORKLOADS

import rlwidget

SHORT_S, LONG_S, TURNS = 1.5, 4.5, 8
ASYNC_SHORT_S, ASYNC_LONG_S, ASYNC_TURNS = 4, 10, 3
# APPO trains while its state server still starts. This wait does not count toward the grid's time.
ASYNC_SETTLING_S = 4


class Stopwatch:
    """Of `algo.train()`, after one iteration to warm up."""

    def __init__(self, algo):
        self._algo, self.steps, self.seconds = algo, 0, 0
        while not (lifetime := self._train()):
            pass
        self._lifetime = lifetime

    def _train(self):
        return self._algo.train()["env_runners"].get("num_env_steps_sampled_lifetime", 0)

    def run_until(self, seconds):
        while self.seconds < seconds:
            start, lifetime = perf_counter(), self._train()
            self.seconds += perf_counter() - start
            self.steps += lifetime - self._lifetime
            self._lifetime = lifetime
        return self.steps / self.seconds

    def lap(self, seconds=SHORT_S):
        """The speed of one more turn."""
        self.steps = self.seconds = 0
        return self.run_until(seconds)


def changed(config, settings):
    """With CPU shares that let every point start."""
    return config.copy().update_from_dict({**settings, "num_cpus_per_env_runner": 0.05})


def run_grid(configs, short_s, long_s, default=None):
    """Each point's env steps per second, the default's beside it, and the time that counts."""
    start, extra_s, rates, laps = perf_counter(), 0, [], []
    for config in configs:
        with built(config) as algo:
            watch = Stopwatch(algo)
            if config.algo_class is APPO:
                watch.lap(ASYNC_SETTLING_S)
                extra_s += watch.seconds
            watch.lap(short_s)
            counted_s = watch.seconds
            rates.append(watch.run_until(long_s))
            extra_s += watch.seconds - counted_s
            if default:
                laps.append(default.lap())
                extra_s += default.seconds
    beside = [statistics.fmean(laps[max(0, i - 1) : i + 1]) for i in range(len(laps))]
    return rates, beside, perf_counter() - start - extra_s


def in_turns(configs):
    with ExitStack() as stack:
        watches = [Stopwatch(stack.enter_context(built(config))) for config in configs]
        for turn in range(1, TURNS + 1):
            rates = [watch.run_until(turn * 2 * SHORT_S) for watch in watches]
    return rates


def in_turns_with_rebuilds(configs):
    """An async algorithm that waits for its turn would go on working."""
    turns = [run_grid(configs, ASYNC_LONG_S, ASYNC_LONG_S)[0] for _ in range(ASYNC_TURNS)]
    return [statistics.fmean(rates) for rates in zip(*turns, strict=True)]


def averaged_with_a_second_grid(name, configs, rates):
    """Also prints how well one grid predicts the other, which no model is likely to beat."""
    pairs = list(zip(rates, run_grid(configs, ASYNC_LONG_S, ASYNC_LONG_S)[0], strict=True))
    print(f"RESULT {name}: the two grids differ by {spread([abs(a / b - 1) for a, b in pairs])}")
    return [statistics.fmean(pair) for pair in pairs]


def prediction_errors(name, result, points, rates, beside):
    """Prints every point, and returns the errors at those that the search did not measure."""
    estimates = [result.predict(**point) for point in points]
    for point, rate, (predicted, is_measured, _) in zip(points, rates, estimates, strict=True):
        how = "measured" if is_measured else "predicted"
        print(f"   {list(point.values())[:5]}: {rate:.0f}, {how} {predicted:.0f}")
    unseen = {i: e.env_steps_per_s / rates[i] for i, e in enumerate(estimates) if not e.is_measured}
    errors = [abs(ratio - 1) for ratio in unseen.values()]
    print(f"RESULT {name}: median error {statistics.median(errors):.1%} of {len(errors)} points")
    if beside:
        original = result.predict().env_steps_per_s
        as_ratios = [abs(ratio * beside[i] / original - 1) for i, ratio in unseen.items()]
        print(
            f"RESULT {name}: median error as a ratio to the default "
            f"{statistics.median(as_ratios):.0%}; the default's own speed: {spread(beside, 0)}"
        )
    return errors


def compare(name, config, points):
    """Prints the results, and returns the errors of the predictions."""
    is_async = "APPO" in name
    configs = [changed(config, point) for point in points]
    if is_async:
        rates, beside, grid_s = run_grid(configs, ASYNC_SHORT_S, ASYNC_LONG_S)
    else:
        with built(changed(config, {})) as algo:
            rates, beside, grid_s = run_grid(configs, SHORT_S, LONG_S, Stopwatch(algo))
    start = perf_counter()
    result = rlwidget.speed_up(config, budget_s=grid_s / 4, launch="build")
    search_s = perf_counter() - start
    if is_async:
        rates = averaged_with_a_second_grid(name, configs, rates)

    scores = [rate / default for rate, default in zip(rates, beside, strict=False)] or rates
    best = points[scores.index(max(scores))]
    again = [changed(config, {}), changed(config, best), changed(result.config, {})]
    default, top, tuned = (in_turns_with_rebuilds if is_async else in_turns)(again)
    print(f"\n== {name}\n{result!r}")
    print(
        f"RESULT {name}: grid of {len(points)} in {grid_s:.0f} s, search in {search_s:.0f} s "
        f"({search_s / grid_s:.0%}); steps/s: default {default:.0f}, grid's best {top:.0f}, tuned "
        f"{tuned:.0f} ({tuned / default:.2f}× the default, {tuned / top:.0%} of the best)"
    )
    return prediction_errors(name, result, points, rates, beside)


start_ray()
errors = [
    error
    for name, workload in WORKLOADS.items()
    if not sys.argv[1:] or name.split()[0] in sys.argv[1:]
    for error in compare(name, *workload)
]
*_, ninth_decile = statistics.quantiles(errors, n=10)
print(
    f"RESULT prediction error of all {len(errors)} points: median {statistics.median(errors):.0%}, "
    f"90th percentile {ninth_decile:.0%}"
)
