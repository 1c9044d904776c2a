"""Does the tuned config still learn? Training time to a CartPole return of 300.

RLlib reports an episode when it ends, which takes more iterations with more envs. So the policy
of each iteration also plays fresh episodes, off the clock.
"""

import math
from time import perf_counter

import gymnasium as gym
import numpy as np
import torch
from harness import spread, start_ray
from helpers import built
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget

GOAL, SEEDS, MOST_ITERATIONS, EPISODES = 300, (1, 2, 3), 80, 20
WAYS = ("as RLlib reports it", "in fresh episodes")


def played_return(module, seed):
    envs = gym.make_vec("CartPole-v1", EPISODES, vectorization_mode="sync")
    observations, _ = envs.reset(seed=seed)
    random, returns = np.random.default_rng(seed), np.zeros(EPISODES)
    playing = np.ones(EPISODES, bool)
    while playing.any():
        with torch.no_grad():
            output = module.forward_exploration({"obs": torch.from_numpy(observations)})
        right = output["action_dist_inputs"].softmax(-1)[:, 1].numpy()
        actions = (random.random(EPISODES) < right).astype(int)
        observations, rewards, fell, timed_out, _ = envs.step(actions)
        returns += rewards * playing
        playing &= ~(fell | timed_out)
    return returns.mean()


def times_to_goal(config, seed):
    """Seconds and iterations, each way; infinite if it does not get there."""
    reached, seconds = {}, 0
    with built(config.copy().debugging(seed=seed)) as algo:
        for iteration in range(1, MOST_ITERATIONS + 1):
            start = perf_counter()
            reported = algo.train()["env_runners"].get("episode_return_mean", 0)
            seconds += perf_counter() - start
            module = algo.get_module()
            module.set_state(algo.get_weights()["default_policy"])
            for way, value in zip(WAYS, (reported, played_return(module, seed)), strict=True):
                if value >= GOAL:
                    reached.setdefault(way, (seconds, iteration))
            if len(reached) == len(WAYS):
                break
    return {way: reached.get(way, (math.inf, math.inf)) for way in WAYS}


start_ray()
default = PPOConfig().environment("CartPole-v1").training(lr=1e-3, num_epochs=4, minibatch_size=500)
result = rlwidget.speed_up(default, launch="build")
print(result, flush=True)
configs = {"default": default, "tuned": result.config}
runs = {name: [] for name in configs}
for seed in SEEDS:
    for name, config in configs.items():
        runs[name].append(times_to_goal(config, seed))
        print(f"seed {seed}, {name}: {runs[name][-1]}", flush=True)
for way in WAYS:
    for name in configs:
        seconds, iterations = zip(*(run[way] for run in runs[name]), strict=True)
        print(f"RESULT {name}, {way}: {spread(seconds, 1)} s, {spread(iterations, 0)} iterations")
