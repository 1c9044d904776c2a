"""What watching costs a runner, and what the profile costs a pipeline.

Usage: profiling.py [cost] [pipeline]
"""

import gc
import logging
import signal
import statistics
import sys
import threading
import time
from functools import partial

from harness import start_ray  # first: it finds the tests' helpers

# isort: split
from helpers import built
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget

# Steps of a call, and turns. Short turns let a host's drift hit both alike.
CALLS = ((50, 1200), (250, 200))


def ratio_of_sums(pairs):
    """With two standard errors."""
    ratio = sum(one for one, _ in pairs) / sum(other for _, other in pairs)
    misses = [one - ratio * other for one, other in pairs]
    mean = statistics.fmean(other for _, other in pairs)
    return f"{ratio:.3f} ± {2 * statistics.stdev(misses) / len(pairs) ** 0.5 / mean:.3f}"


def on_its_thread(runner, steps, count):
    """Pairs of a traced call's CPU time, and that of the untraced calls around it."""

    def cpu_s(sample):
        start = time.thread_time()
        sample(num_timesteps=steps)
        return time.thread_time() - start

    def untraced_s():
        """A tick that falls due meanwhile comes after it, and counts for neither."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        seconds = cpu_s(partial(type(runner).sample, runner))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
        return seconds

    gc.freeze()  # a full collection takes as long as five calls, and hits either by chance
    pairs, before_s = [], untraced_s()
    for _ in range(count):
        traced_s, after_s = cpu_s(runner.sample), untraced_s()
        pairs.append((traced_s, (before_s + after_s) / 2))
        before_s = after_s
    return pairs


def in_our_threads(runner, steps, count):
    """Their CPU time as a share of the runner's own, while every call is traced."""

    def ours_s():
        threads = [one for one in threading.enumerate() if one.name.startswith("rlwidget")]
        return sum(time.clock_gettime(time.pthread_getcpuclockid(one.ident)) for one in threads)

    own_s, before_s = time.thread_time(), ours_s()
    for _ in range(count):
        runner.sample(num_timesteps=steps)
    return (ours_s() - before_s) / (time.thread_time() - own_s)


def cost():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    with built(config) as algo:
        in_runner = partial(
            algo.env_runner_group.foreach_env_runner, local_env_runner=False, timeout_seconds=None
        )
        for steps, count in CALLS:
            with rlwidget.watch(algo):
                (ours,) = in_runner(partial(in_our_threads, steps=steps, count=count // 2))
                (pairs,) = in_runner(partial(on_its_thread, steps=steps, count=count))
            print(f"CPU time in calls of {steps} steps, traced/untraced: {ratio_of_sums(pairs)}")
            print(f"  and {ours:.2%} more in our threads", flush=True)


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


logging.getLogger("rlwidget").setLevel(logging.ERROR)
start_ray(num_cpus=8)
parts = {part.__name__: part for part in (cost, pipeline)}
for name in sys.argv[1:] or parts:
    parts[name]()
