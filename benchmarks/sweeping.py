"""Whole sweeps: `speed_up`'s layout against others, and the time left against the clock.

Usage: sweeping.py [waits] [computes]. With a folder in RLWIDGET_RECORD_TO, the runs are kept.
"""

import os
import sys
import threading
import time
from tempfile import TemporaryDirectory

from harness import spread, start_ray  # first: it finds the tests' helpers

# isort: split
from envs import small_ppo
from ray import tune

import rlwidget
from rlwidget.advice.run.time_left import time_left

# Each with the layouts to time, as trials at once and runners of each. The first is the original.
SWEEPS = {
    "waits": (small_ppo(3, 600, wait_s=0.01), [(1, 3), (2, 1), (2, 3), (4, 0), (4, 2)]),
    "computes": (small_ppo(3, 600, spin_s=0.003), [(1, 3), (1, 0), (2, 0), (2, 1), (4, 0)]),
}
SHARE = 0.25  # of a CPU for each process, so that every layout fits


def tuner(config, folder, at_once=None):
    return tune.Tuner(
        "PPO",
        param_space=config,
        tune_config=tune.TuneConfig(max_concurrent_trials=at_once),
        run_config=tune.RunConfig(stop={"training_iteration": 5}, storage_path=folder, verbose=0),
    )


def timed(config, at_once, name):
    """Its seconds, and each estimate's error between a quarter and three quarters of them."""
    estimates, done = [], threading.Event()

    def listen():
        while not done.wait(1):
            with run._recording.lock:
                left = run._recording.sweeps and time_left(run._recording, "sweep")
            if left:  # there is none before the first iteration has ended
                estimates.append((time.perf_counter(), left.seconds))

    with TemporaryDirectory() as folder:
        sweep = tuner(config, folder, at_once)
        run, start = rlwidget.watch(sweep, profile=False), time.perf_counter()
        threading.Thread(target=listen).start()
        assert not sweep.fit().errors
        end = time.perf_counter()
        done.set()
    if target := os.environ.get("RLWIDGET_RECORD_TO"):
        run.save(f"{target}/{name}.rlrun")
    middle = [(at, left) for at, left in estimates if 0.25 < (at - start) / (end - start) < 0.75]
    errors = [100 * abs(left / (end - at) - 1) for at, left in middle]
    print(f"  {name}: {end - start:.0f} s; time left, error in %: {spread(errors, 0)}", flush=True)
    return end - start


start_ray(num_cpus=4)
for name in sys.argv[1:] or SWEEPS:
    config, layouts = SWEEPS[name]
    config.training(lr=tune.grid_search([1e-3, 3e-4, 1e-4, 3e-5]))
    with TemporaryDirectory() as folder:
        result = rlwidget.speed_up(tuner(config, folder), budget_s=150)
    print(result, flush=True)
    own_s = timed(result.config, result.max_concurrent_trials, f"{name}-result")
    times = [own_s]
    for at_once, runners in layouts:
        if (at_once, runners) != (result.max_concurrent_trials, result.config.num_env_runners):
            other = config.copy().env_runners(
                num_env_runners=runners, num_cpus_per_env_runner=SHARE
            )
            other.resources(num_cpus_for_main_process=SHARE).learners(num_cpus_per_learner=SHARE)
            times.append(timed(other, at_once, f"{name}-{at_once}x{runners}"))
    predicted = result.duration_s / own_s
    print(f"{name}: {min(times) / own_s:.0%} of the best; predicted/timed {predicted:.2f}")
