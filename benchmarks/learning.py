"""Does the tuned config still learn? Training time to a CartPole return of 300."""

from time import perf_counter

from harness import spread, start_ray
from helpers import built
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget

GOAL, SEEDS, MOST_ITERATIONS = 300, (1, 2, 3), 60


def time_to_goal(config, seed):
    with built(config.copy().debugging(seed=seed)) as algo:
        start = perf_counter()
        for iteration in range(1, MOST_ITERATIONS + 1):
            if algo.train()["env_runners"].get("episode_return_mean", 0) >= GOAL:
                return perf_counter() - start, iteration
    return float("inf"), MOST_ITERATIONS


start_ray()
default = PPOConfig().environment("CartPole-v1").training(lr=1e-3, num_epochs=4, minibatch_size=500)
result = rlwidget.speed_up(default, budget_s=60, launch="build")
print(result)
for name, config in {"default": default, "tuned": result.config}.items():
    seconds, iterations = zip(*(time_to_goal(config, seed) for seed in SEEDS), strict=True)
    print(f"RESULT {name}: {spread(seconds, 1)} s, {spread(iterations, 0)} iterations", flush=True)
