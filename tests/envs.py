"""Envs that misbehave on request. They are pickled by value, so workers need not import this."""

import os
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Scripted(gym.Env):
    """Options: length, wait_s, spin_s, leak_bytes, slow_runner, only_once, fail_step, hang_with.

    `control` names a file that holds a number of seconds to wait in each step.
    """

    observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, options=None):
        self.options = dict(options or {})
        self.runner = getattr(options, "worker_index", 0)
        self.leaked = []
        if self.options.get("only_once"):
            if os.environ.get("SIMULATOR_STARTED"):
                raise RuntimeError("the simulator is running already")
            os.environ["SIMULATOR_STARTED"] = "1"
        self.siblings = vars(sys).setdefault("open_envs", set())
        self.siblings.add(id(self))

    def close(self):
        self.siblings.discard(id(self))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {}

    def step(self, action):
        options = self.options
        self.steps += 1
        if options.get("fail_step"):
            raise ValueError("the env broke")
        if len(self.siblings) >= options.get("hang_with", float("inf")):
            time.sleep(600)
        wait = options.get("wait_s", 0)
        if "control" in options:
            wait = float(Path(options["control"]).read_text() or 0)
        if wait and options.get("slow_runner", self.runner) == self.runner:
            time.sleep(wait)
        until = time.thread_time() + options.get("spin_s", 0)
        while time.thread_time() < until:
            pass
        if options.get("leak_bytes"):
            self.leaked.append(b"x" * options["leak_bytes"])
        observation = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return observation, float(action), False, self.steps >= options.get("length", 10), {}


class SelfTimed(Scripted):
    """Each step spends about `each_s` in each of four ways, and adds the times up in `spent`."""

    def __init__(self, options=None):
        super().__init__(options)
        self.each_s = self.options.get("each_s", 0.002)
        self.spent = dict.fromkeys(["in_python", "in_numpy", "in_torch", "asleep"], 0.0)
        self.values = np.linspace(0, 1, int(self.each_s * 1e8))

    def in_python(self):
        return sum(number * number for number in range(int(self.each_s * 2e7)))

    def in_numpy(self):
        return np.sin(self.values)

    def in_torch(self):
        return torch.from_numpy(self.values).lgamma()

    def asleep(self):
        time.sleep(self.each_s)

    def step(self, action):
        for name in self.spent:
            start = time.perf_counter()
            getattr(self, name)()
            self.spent[name] += time.perf_counter() - start
        return super().step(action)


class TwoAgents(MultiAgentEnv):
    def __init__(self, options=None):
        super().__init__()
        self.agents = self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys(self.agents, Scripted.observation_space)
        self.action_spaces = dict.fromkeys(self.agents, Scripted.action_space)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return dict.fromkeys(self.agents, np.zeros(2, np.float32)), {}

    def step(self, actions):
        self.steps += 1
        observations = dict.fromkeys(self.agents, np.zeros(2, np.float32))
        rewards = dict.fromkeys(self.agents, 1.0)
        return observations, rewards, {"__all__": self.steps >= 10}, {"__all__": False}, {}


class RunnerWithoutCuda(SingleAgentEnvRunner):
    """Holds the GPU that Ray gives it, and computes on the CPU."""

    def __setattr__(self, name, value):
        super().__setattr__(name, "cpu" if name == "_device" else value)


def small_ppo(runners=0, batch=100, **options):
    return (
        PPOConfig()
        .environment(Scripted, env_config=options)
        .env_runners(num_env_runners=runners)
        .training(train_batch_size_per_learner=batch, minibatch_size=batch, num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": [16]})
    )
