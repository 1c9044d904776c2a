"""Five minutes each of stock algorithms on real envs: every finding that they raise on the way.

Usage: healthy.py [NAME ...]. It needs: pip install mujoco ale-py opencv-python-headless mpe2
With RLWIDGET_KEEP_RUNS=1, the first two minutes of each replace those in `tests/recordings/stock`.
"""

import os
import sys
import time

import gymnasium as gym
from harness import ROOT, start_ray
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from rlwidget.runs import watching_everything

LENGTH_S, KEPT_S = 300, 120


def pong(_):
    return wrap_atari_for_new_api_stack(gym.make("ale_py:ALE/Pong-v5", frameskip=1), framestack=4)


def spread(_):
    from mpe2 import simple_spread_v4

    return ParallelPettingZooEnv(simple_spread_v4.parallel_env())


CONFIGS = {
    "APPO-Pong": APPOConfig().environment("pong"),
    "PPO-HalfCheetah": PPOConfig().environment("HalfCheetah-v5"),
    "SAC-HalfCheetah": SACConfig().environment("HalfCheetah-v5"),
    "PPO-PettingZoo": PPOConfig()
    .environment("spread")
    .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared"),
    "DQN-CartPole": DQNConfig().environment("CartPole-v1"),
}

start_ray(num_cpus=4)
tune.register_env("pong", pong)
tune.register_env("spread", spread)
for name in sys.argv[1:] or CONFIGS:
    is_kept = not os.environ.get("RLWIDGET_KEEP_RUNS")
    with watching_everything(lambda *_: None) as run:
        start, algo = time.monotonic(), CONFIGS[name].build_algo()
        while time.monotonic() < start + LENGTH_S:
            algo.train()
            if not is_kept and time.monotonic() > start + KEPT_S:
                run.save(ROOT / "tests" / "recordings" / "stock" / f"{name}.rlrun")
                is_kept = True
    algo.stop()
    print(f"\n{name}\n{run!r}\nOn the way:")
    for period in run._recording.findings:
        finding = period.finding
        print(
            f"{period.since:.0f} s: {finding.severity} [{finding.code}] {finding.message}",
            flush=True,
        )
