"""`speed_up` against RLlib's defaults and an exhaustive grid. Usage: speeding.py [WORKLOAD ...]

The grid builds each point anew and times it by a stopwatch. Its best point, the default and the
result of `speed_up` are then all timed again, since the best of many noisy runs flatters itself.
"""

import statistics
import sys
from time import perf_counter

from harness import spread, start_ray
from helpers import built
from workloads import WORKLOADS

import rlwidget


def steps_per_second(config, least_s):
    def steps():
        return algo.train()["env_runners"].get("num_env_steps_sampled_lifetime", 0)

    with built(config) as algo:
        while not (first := steps()):
            pass
        start, last = perf_counter(), steps()
        while perf_counter() - start < least_s:
            last = steps()
        return (last - first) / (perf_counter() - start)


def changed(config, settings):
    """With CPU shares that let every point start."""
    return config.copy().update_from_dict({**settings, "num_cpus_per_env_runner": 0.125})


start_ray()
all_errors = []
for name, (config, points) in WORKLOADS.items():
    if sys.argv[1:] and name.split()[0] not in sys.argv[1:]:
        continue
    least_s = 4 if "APPO" in name else 1.5
    start = perf_counter()
    rates = [steps_per_second(changed(config, point), least_s) for point in points]
    grid_s, start = perf_counter() - start, perf_counter()
    result = rlwidget.speed_up(config, budget_s=grid_s / 4, launch="build")
    search_s = perf_counter() - start

    best = points[rates.index(max(rates))]
    again = (changed(config, {}), changed(config, best), result.config)
    default, top, tuned = (steps_per_second(one, 3 + least_s) for one in again)
    estimates = [result.predict(**point) for point in points]
    errors = [
        abs(estimate.env_steps_per_s / rate - 1)
        for estimate, rate in zip(estimates, rates, strict=True)
        if not estimate.is_measured
    ]
    all_errors += errors
    print(f"\n== {name}\n{result!r}")
    for point, rate, estimate in zip(points, rates, estimates, strict=True):
        print(
            f"   {list(point.values())[:5]}: {rate:.0f}, predicted {estimate.env_steps_per_s:.0f}"
        )
    print(
        f"RESULT {name}: grid of {len(points)} in {grid_s:.0f} s, search in {search_s:.0f} s "
        f"({search_s / grid_s:.0%}); steps/s: default {default:.0f}, grid's best {top:.0f}, tuned "
        f"{tuned:.0f} ({tuned / default:.2f}× the default, {tuned / top:.0%} of the best); "
        f"median prediction error {statistics.median(errors):.0%}",
        flush=True,
    )
print("RESULT prediction error over all workloads:", spread(all_errors))
