"""A job that knows nothing of rlwidget. Its folder has files that make its env hang, or end it."""

import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig


class Warehouse(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, options):
        self.signs, self.runner = Path(options["signs"]), options.worker_index
        if self.runner == 2:
            (self.signs / "pid").write_text(str(os.getpid()))

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def plan_route(self):
        time.sleep(0.1)

    def ask_server(self):
        while (self.signs / "hang").exists():
            time.sleep(0.05)

    def step(self, action):
        self.plan_route()
        if self.runner == 2:
            self.ask_server()
        return np.zeros(2, np.float32), 0.0, False, bool(action), {}


if __name__ == "__main__":
    address, signs = sys.argv[1], Path(sys.argv[2])
    ray.init(address=address)
    config = PPOConfig().environment(Warehouse, env_config={"signs": str(signs)})
    # One call of `sample` lasts 20 s, nearly all of them at one line.
    config.env_runners(num_env_runners=2).training(train_batch_size_per_learner=400, num_epochs=1)
    algo = config.build_algo()
    (signs / "started").touch()
    while True:
        algo.train()
