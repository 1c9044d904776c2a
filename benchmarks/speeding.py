"""`speed_up` against a stopwatch.

Usage: speeding.py episodes [LENGTH ...] | workloads [NAME ...]
"""

import sys
from functools import cache
from time import perf_counter

from harness import start_ray  # first: it finds the tests' helpers

# isort: split
from envs import Scripted
from stopwatch import in_turns, rate, with_room
from workloads import STOCK, light_ppo, register_envs

import rlwidget

BATCH, RUNS = 4000, 3
# Runners, envs of each, and the mode. Envs that wait in turn, in one process, gain little.
GRID = [
    *((runners, 1, "sync") for runners in (4, 8)),
    *((1, envs, "async") for envs in (4, 8, 20)),
    *((2, envs, "async") for envs in (2, 4, 10)),
    *((4, envs, "async") for envs in (2, 5)),
]
NAMES = ("num_env_runners", "num_envs_per_env_runner", "gym_env_vectorize_mode")


def waiting(length):
    return light_ppo(BATCH, Scripted, length=length, wait_s=0.006)


def config_at(point):
    return with_room(waiting(200), **dict(zip(NAMES, point, strict=True)))


@cache
def rate_at(point):
    """An episode's length does not change the speed, so one grid serves them all."""
    found = rate(config_at(point), 5)
    print(f"  {point}: {found:.0f} steps/s", flush=True)
    return found


@cache
def share_of(best, point):
    """Timed again in turns, since the best of many noisy runs flatters itself."""
    if point == best:
        return 1.0
    top, own = in_turns([config_at(best), config_at(point)], turns=3, least_s=2)
    return own / top


def searched(config, budget_s):
    start = perf_counter()
    result = rlwidget.speed_up(config, budget_s, launch="build")
    print(f"{result!r}\nIt took {perf_counter() - start:.0f} of {budget_s} s.", flush=True)
    return result


def episodes(*lengths):
    for length in map(int, lengths or (200, 500, 1000)):
        allowed = [point for point in GRID if BATCH / point[0] / point[1] >= length]
        results = [searched(waiting(length), 90) for _ in range(RUNS)]
        best = max(allowed, key=rate_at)
        for result in results:
            runners, envs, mode = (result.config[name] for name in NAMES)
            point = runners, envs, str(getattr(mode, "value", mode)).lower()
            offers = [round(offer.speedup, 1) for offer in result.trade_offs]
            print(
                f"RESULT {length}: {point}, claimed {result.speedup:.2f}×, "
                f"{share_of(best, point):.0%} of {best}; trade-offs {offers}",
                flush=True,
            )


def workloads(*names):
    register_envs()
    configs = {**STOCK, "native-CartPole": light_ppo(BATCH)}
    for name in names or [name for name in configs if name != "DQN-CartPole"]:
        config, result = configs[name], searched(configs[name], 120)
        timed = "keep the original"
        if result.python:
            before, after = in_turns([config, result.config], turns=3, least_s=4)
            timed = f"timed {after / before:.2f}×"
        print(f"RESULT {name}: claimed {result.speedup:.2f}×, {timed}", flush=True)


start_ray()
{"episodes": episodes, "workloads": workloads}[sys.argv[1]](*sys.argv[2:])
