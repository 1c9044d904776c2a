"""What watching costs a runner, and what the profile costs a pipeline.

Usage: profiling.py [cost] [pipeline]
"""

import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import spread, start_ray  # first: it finds the tests' helpers

# isort: split
from helpers import built
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget

ROUNDS, ROUND_S = 6, 12


def ratio_of_sums(pairs):
    """With two standard errors."""
    ratio = sum(one for one, _ in pairs) / sum(other for _, other in pairs)
    misses = [one - ratio * other for one, other in pairs]
    mean = statistics.fmean(other for _, other in pairs)
    return f"{ratio:.3f} ± {2 * statistics.stdev(misses) / len(pairs) ** 0.5 / mean:.3f}"


def sampling_costs(algo, steps, cores):
    """The runner's own CPU time per call, and that of our threads as a share of it."""

    def sample(runner):
        def ours_s():
            threads = [one for one in threading.enumerate() if one.name.startswith("rlwidget")]
            return sum(time.clock_gettime(time.pthread_getcpuclockid(one.ident)) for one in threads)

        os.sched_setaffinity(0, cores)
        calls, until = 0, time.perf_counter() + ROUND_S
        own_s, in_ours_s = time.thread_time(), ours_s()
        while time.perf_counter() < until:
            runner.sample(num_timesteps=steps)
            calls += 1
        own_s = time.thread_time() - own_s
        return own_s / calls, (ours_s() - in_ours_s) / own_s

    group = algo.env_runner_group
    return group.foreach_env_runner(sample, local_env_runner=False, timeout_seconds=None)[0]


def cost():
    """Two runners share one core, so that the host's swings hit both alike. One is watched.

    Our threads work by the clock on the wall, so their share is read with one runner alone.
    """
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    cores = os.sched_getaffinity(0)
    with built(config.debugging(seed=0)) as one, built(config) as other:
        for steps in (50, 250):
            on_its_thread, in_ours = [], []
            for pair in [(one, other), (other, one)] * (ROUNDS // 2):
                with rlwidget.watch(pair[0]), ThreadPoolExecutor() as pool:
                    in_ours.append(100 * sampling_costs(pair[0], steps, cores)[1])
                    both = pool.map(sampling_costs, pair, [steps] * 2, [{min(cores)}] * 2)
                    (watched_s, _), (unwatched_s, _) = both
                on_its_thread.append(100 * (watched_s / unwatched_s - 1))
            # Two processes differ a little in speed, which the change of roles cancels.
            on_its_thread = [
                statistics.fmean(on_its_thread[at : at + 2]) for at in range(0, ROUNDS, 2)
            ]
            print(f"In calls of {steps} steps, in percent of a runner's CPU time:")
            print(f"  on its thread {spread(on_its_thread)}, in ours {spread(in_ours)}", flush=True)


def pipeline():
    """Its threads contend for the GIL, so the sampler could slow it."""
    config = APPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    config.learners(num_learners=0).reporting(min_time_s_per_iteration=1.5)
    rates = {True: [], False: []}
    with built(config) as algo:
        algo.train()
        for profile in [True, False, False, True] * 6:
            with rlwidget.watch(algo, profile=profile) as run:
                for _ in range(4):
                    algo.train()
            warm = run.iterations.iloc[1:]  # the first takes what piled up in between
            rates[profile].append(warm.env_steps.sum() / warm.total_s.sum())
    pairs = list(zip(rates[True], rates[False], strict=True))
    print("APPO's env steps per second, with the profile/without:", ratio_of_sums(pairs))


start_ray(num_cpus=8)
parts = {part.__name__: part for part in (cost, pipeline)}
for name in sys.argv[1:] or parts:
    parts[name]()
