"""What finds a NaN, a leak's holder and a crash's line, on values that need no run."""

import functools
import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

import rlwidget
from rlwidget.adapter.episodes import first_not_finite
from rlwidget.remote.leaks.census import Census
from rlwidget.remote.leaks.finder import leak_between
from rlwidget.remote.profiling.errors import crash_in

KINDS = ("observation", "action", "reward")


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 2)), max_size=3), st.booleans())
def test_the_earliest_bad_value_of_an_episode_is_named(bad, as_arrays):
    def value(step, kind):
        return np.nan if (step, kind) in bad else 0.5

    episode = SingleAgentEpisode(
        observations=[{"x": np.array([0, value(step, 0)]), "n": 1} for step in range(6)],
        actions=[np.array([value(step, 1)], np.float32) for step in range(5)],
        rewards=[value(step, 2) for step in range(5)],
        len_lookback_buffer=0,
    )
    found = first_not_finite([episode.to_numpy() if as_arrays else episode])
    assert (found and found.what) == (KINDS[min(bad)[1]] if bad else None)


SIZE, STEPS = 10_000, 300
LOG = []


class Step:
    def __init__(self):
        self.frame = bytes(SIZE)


class Agent:
    def __init__(self):
        self.trail = []

    def move(self):
        self.trail.append(bytearray(SIZE // 4))


def make_callback():
    frames = []

    def keep_frame():
        frames.append(np.ones(SIZE, np.uint8))

    return keep_frame


class Env:
    def __init__(self):
        self.level = np.ones(1000 * SIZE, np.uint8)
        self.history, self.by_key, self.by_name = [], {}, defaultdict(list)
        self.video, self.agents = np.empty(0, np.uint8), [Agent() for _ in range(4)]
        self.callback = functools.partial(make_callback())

    def objects(self):
        self.history.append(Step())

    def floats(self):
        self.history.append([float(number) for number in range(SIZE // 32)])

    def tensors(self):
        self.history += [{"level": self.level, "loss": torch.ones(SIZE // 4)}]

    def cache(self):
        self.by_key[len(self.by_key)] = np.ones(2 * SIZE, np.uint8)[:10][: SIZE // 2]

    def nested(self):
        self.by_name["frames"].append(bytes(SIZE))

    def longer(self):
        self.video = np.concatenate([self.video, np.ones(SIZE, np.uint8)])

    def in_module(self):
        LOG.append("x" * SIZE + str(len(LOG)))

    def in_agents(self):
        for agent in self.agents:
            agent.move()

    def in_closure(self):
        self.callback()

    def natively(self):
        self.history.append(1)


@pytest.mark.parametrize(
    ("way", "holder", "function"),
    [
        *((way, "Env.history", f"Env.{way}") for way in ("objects", "floats", "tensors")),
        ("cache", "Env.by_key", "Env.cache"),
        ("nested", "Env.by_name", "Env.nested"),
        ("longer", "Env.video", "Env.longer"),
        ("in_module", "LOG", "Env.in_module"),
        ("in_agents", "Agent.trail", "Agent.move"),
        ("in_closure", "frames", "keep_frame"),
        ("natively", "", None),
    ],
)
def test_a_leak_is_traced_to_its_holder_and_a_line_that_adds_to_it(way, holder, function):
    worker = SimpleNamespace(envs=[Env()])

    def census_after_steps():
        for _ in range(STEPS):
            getattr(worker.envs[0], way)()
        return Census(worker)

    leak = leak_between(census_after_steps(), census_after_steps(), SIZE * STEPS)
    assert leak.holder == holder
    assert function in ([place.function.name for place in leak.places] or [None])


@pytest.mark.parametrize(
    ("line", "name"), [("ctypes.string_at(0)", "SIGSEGV"), ("os.abort()", "SIGABRT")]
)
def test_a_crash_is_read_from_the_log(tmp_path, line, name):
    script = tmp_path / "physics.py"
    script.write_text(
        f"import ctypes, os\nclass World:\n  def step(_):\n    {line}\nWorld().step()"
    )
    command = [sys.executable, "-X", "faulthandler", script]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert str(crash_in(f"earlier output\n{log}")) == f"{name} in World.step (physics.py:4)"
    assert crash_in("Fatal Python error: of another kind") is None


def test_a_plan_knows_of_an_env_that_only_this_process_has():
    gym.register("Depot-v0", entry_point="gymnasium.envs.classic_control:CartPoleEnv")

    def warns(env, runners, launch):
        config = PPOConfig().environment(env).env_runners(num_env_runners=runners)
        return "env-unknown" in [
            one.code for one in rlwidget.plan(config, "CPU=8", launch).findings
        ]

    assert (warns("Depot-v0", 1, "build"), warns("Depot-v0", 0, "tune")) == (True, True)
    assert (warns("Depot-v0", 0, "build"), warns("CartPole-v1", 1, "tune")) == (False, False)
