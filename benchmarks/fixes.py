"""For each kind of node with a fix made of settings: applies the first one, and times both.

Usage: fixes.py [NAME ...]
"""

import sys
import time
from contextlib import ExitStack

import planted
from causes import Draw, busy_machine, cluster, config_of
from harness import spread
from helpers import built
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget

TURNS, TURN_S = 3, 3


def ppo(runners=1, algorithm="PPO"):
    config = config_of(Draw(algorithm, runners))
    return config.training(train_batch_size_per_learner=512, minibatch_size=256, num_epochs=2)


def dqn(batch):
    config = DQNConfig().environment("CartPole-v1").rl_module(model_config={"fcnet_hiddens": [8]})
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=10)
    return config.training(
        train_batch_size_per_learner=batch, num_steps_sampled_before_learning_starts=0
    )


# Each config, with what is planted in it: the place, the way and the seconds.
CASES = {
    "an env that waits": (ppo, "env_step", planted.asleep, 0.004),
    "the same on a busy machine": (ppo, "env_step", planted.asleep, 0.008),
    "a multi-agent env that waits": (
        lambda: ppo(1, "multi-agent PPO"),
        "env_step",
        planted.asleep,
        0.004,
    ),
    "an env that computes": (ppo, "env_step", planted.in_python, 0.003),
    "inference": (ppo, "module", planted.in_numpy, 0.002),
    "connectors": (ppo, "connector", planted.in_python, 0.002),
    "sending episodes": (ppo, "large_infos", planted.asleep, 0.002),
    "sending weights": (ppo, "large_weights", planted.asleep, 0.4),
    "evaluation": (lambda: ppo(0).evaluation(evaluation_interval=1, evaluation_duration=80),),
    "learning": (
        lambda: PPOConfig().environment("CartPole-v1").training(train_batch_size_per_learner=512),
    ),
    "the replay buffer": (lambda: dqn(512),),
}


def plant(place=planted.PLACES[0], way=planted.asleep, seconds=0.0):
    planted.settings()["seconds"] = 0
    planted.settings()[planted.PLACES.index(place)] = planted.WAYS.index(way), seconds, 0


def steps_per_s(algo):
    def steps():
        return algo.train()["num_env_steps_sampled_lifetime"]

    before, start = steps(), time.perf_counter()
    while (after := steps()) and time.perf_counter() < start + TURN_S:
        pass
    return (after - before) / (time.perf_counter() - start)


def measure(name, make_config, *delay):
    with ExitStack() as stack:
        plant(*delay)
        algo = stack.enter_context(built(config := make_config()))
        if "busy" in name:
            stack.enter_context(busy_machine())
        with rlwidget.watch(algo) as run:
            for _ in range(2):
                steps_per_s(algo)
        fix = next(fix for fix in run.findings[0].fixes if fix.settings)
        exec(fix.python, {"config": (fixed := config.copy(copy_frozen=False))})
        other = stack.enter_context(built(fixed))
        ratios = [steps_per_s(other) / steps_per_s(algo) for _ in range(TURNS)]
    print(f"\n{name}: {repr(run).splitlines()[0]}\n  {fix.settings}: {spread(ratios)}×", flush=True)


if __name__ == "__main__":
    with cluster():
        for name in sys.argv[1:] or CASES:
            measure(name, *CASES[name])
