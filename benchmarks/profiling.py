"""What the profile costs, and how right it is.

Usage: profiling.py [cost] [accuracy] [pipeline]
"""

import statistics
import sys
import threading
import time

from harness import start_ray  # first: it finds the tests' helpers

# isort: split
from envs import SelfTimed, small_ppo
from helpers import built
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.remote.profiling import sampler
from rlwidget.remote.tracing import agent

# Steps of a call, and turns. Short turns let a host's drift hit both alike.
CALLS = ((50, 1000), (250, 400))


def ratio_of_sums(pairs):
    """With two standard errors."""
    ratio = sum(one for one, _ in pairs) / sum(other for _, other in pairs)
    misses = [one - ratio * other for one, other in pairs]
    mean = statistics.fmean(other for _, other in pairs)
    return f"{ratio:.3f} ± {2 * statistics.stdev(misses) / len(pairs) ** 0.5 / mean:.3f}"


def cost():
    for steps, count in CALLS:
        cost_in_calls_of(steps, count)


def cost_in_calls_of(steps, count):
    """In one runner's process, on its thread and ours: traced and untraced take turns."""

    def turns(runner):
        def cpu_s(sample, threads):
            clocks = [time.pthread_getcpuclockid(thread.ident) for thread in threads]
            start = [time.clock_gettime(clock) for clock in clocks]
            sample(num_timesteps=steps)
            return [time.clock_gettime(clock) - at for clock, at in zip(clocks, start, strict=True)]

        def plain_s():
            """The sampler would go on for a second after its work, so it passes meanwhile."""
            untraced.set()
            (seconds,) = cpu_s(plain, [worker])
            untraced.clear()
            return seconds

        plain, untraced, sample = runner.sample, threading.Event(), sampler.Sampler._sample
        skip = sampler.Sampler._pass_due_times
        sampler.Sampler._sample = lambda *given: (skip if untraced.is_set() else sample)(*given)
        agent.trace_worker(runner, "benchmark", True, "PPO", "env_runner", 1, 1)
        worker = threading.current_thread()
        ours = [thread for thread in threading.enumerate() if thread.name.startswith("rlwidget")]
        pairs, in_ours, before = [], 0.0, plain_s()
        for _ in range(count):
            traced, after = cpu_s(runner.sample, [worker, *ours]), plain_s()
            pairs.append((sum(traced), (before + after) / 2))
            in_ours, before = in_ours + sum(traced[1:]), after
        return pairs, in_ours

    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    with built(config) as algo:
        ((pairs, in_ours),) = algo.env_runner_group.foreach_env_runner(
            turns, local_env_runner=False, timeout_seconds=None
        )
    plain_s = sum(plain for _, plain in pairs)
    print(f"CPU per env step in calls of {steps}, traced/untraced: {ratio_of_sums(pairs)}")
    print(f"{1e6 * plain_s / count / steps:.0f} µs a step; {in_ours / plain_s:.1%} in our threads")


def accuracy():
    for each_s in (0.005, 0.001, 0.0002):
        with built(small_ppo(runners=2, batch=200, each_s=each_s).environment(SelfTimed)) as algo:
            with rlwidget.watch(algo) as run:
                while run.iterations.sample_s.sum() < 10:
                    algo.train()
            timed = algo.env_runner_group.foreach_env_runner(
                lambda runner: runner.env.unwrapped.envs[0].unwrapped.spent, local_env_runner=False
            )
        phase_s = run.spans.query("role == 'env_runner' and phase == 'sample'").busy_s.sum()
        sampled = run.hotspots.set_index("function").total_s
        for name in timed[0]:
            true_s, seen_s = sum(one[name] for one in timed), sampled.get(f"SelfTimed.{name}", 0)
            true, seen = true_s / phase_s, seen_s / phase_s
            print(f"{each_s} s {name}: {true:.1%} timed, {seen:.1%} sampled")


def pipeline():
    """Its threads contend for the GIL, so a lower switch interval could slow it."""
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
parts = {part.__name__: part for part in (cost, accuracy, pipeline)}
for name in sys.argv[1:] or parts:
    parts[name]()
