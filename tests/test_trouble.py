"""Runs that hang, go on forever or will run out of memory, while their call is still under way."""

import ctypes
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
import ray
from envs import Scripted, small_ppo
from helpers import built, codes, eventually, faults, finding, first_line, keep, watched
from ray.rllib.algorithms.dqn import DQNConfig

import rlwidget
from rlwidget.runs import watching_everything

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Troubled(Scripted):
    """Files in the folder `signs` tell it when to hang, and when to go on."""

    def __init__(self, options):
        super().__init__(options)
        self.signs = Path(options["signs"])
        if self.runner == 1:
            self.wait_for("licence")

    def wait_for(self, sign):
        while not (self.signs / sign).exists():
            time.sleep(0.1)

    def step(self, action):
        if (self.signs / "hang").exists() and not (self.signs / "simulator").exists():
            if self.runner == 1:
                self.wait_for("simulator of runner 1")
            else:
                wait = f"until [ -e '{self.signs}/simulator' ]; do sleep 0.2; done"
                ctypes.PyDLL(None).system(wait.encode())  # which keeps the GIL
        return super().step(action)


def marks(run):
    return next((p.marks for p in run._recording.active_findings() if p.marks), {})


def test_a_stuck_constructor_a_frozen_runner_and_a_silent_one(own_ray, tmp_path):
    """The first in this file, since it starts Ray itself."""
    config = small_ppo(runners=2, signs=str(tmp_path)).environment(Troubled)
    with watching_everything(lambda *_: None) as run, ThreadPoolExecutor() as pool:
        own_ray(num_cpus=2)
        try:
            building = pool.submit(config.build_algo)
            eventually(lambda: marks(run), 120)
            keep(run, "stuck-constructor")
            assert marks(run) == {"runner 1": "stalled"}
            assert "while it starts: it is in Troubled.wait_for (test_trouble.py:" in first_line(
                run
            )
            (tmp_path / "licence").touch()
            algo = building.result()
            algo.train()
            eventually(lambda: "stalled" not in codes(run), 10)

            (tmp_path / "hang").touch()
            training = pool.submit(algo.train)
            eventually(lambda: marks(run) == {"runner 1": "stalled", "runner 2": "silent"}, 30)
            keep(run, "frozen-and-silent")
            (tmp_path / "simulator of runner 1").touch()
            eventually(lambda: "it is in Troubled.step (test_trouble.py:" in first_line(run), 30)
            assert first_line(run).startswith("Runner 2 has been silent")
        finally:
            for sign in ("licence", "simulator", "simulator of runner 1"):
                (tmp_path / sign).touch()
        training.result()
        eventually(lambda: "stalled" not in codes(run), 10)
        algo.stop()

    first = run.spans.groupby(["worker", "phase"]).first()
    main, runner = first.loc["main"], first.loc["runner 1"]
    assert main.end_s.start_ray <= main.start_s.build <= runner.start_s["import"]
    assert runner.end_s["import"] == pytest.approx(runner.start_s.build, abs=0.5)
    assert runner.busy_s.build >= runner.busy_s.make_env >= 10
    in_main = run.hotspots.query("role == 'main'")
    assert in_main.query("phase == 'sample'").self_s.sum() < 1, "its waiting was counted"
    assert faults(run) == []


def test_a_runner_that_keeps_the_gil_from_its_first_step(ray_8, tmp_path):
    for sign in ("licence", "hang", "simulator of runner 1"):
        (tmp_path / sign).touch()
    config = small_ppo(runners=2, signs=str(tmp_path)).environment(Troubled)
    with built(config) as algo, rlwidget.watch(algo) as run, ThreadPoolExecutor() as pool:
        training = pool.submit(algo.train)
        try:
            eventually(lambda: marks(run) == {"runner 2": "silent"}, 30)
        finally:
            (tmp_path / "simulator").touch()
        training.result()


@pytest.mark.long
def test_a_slow_env_that_gets_on_is_no_stall_and_is_named_before_its_first_iteration_ends(ray_8):
    config = small_ppo(batch=10, wait_s=1.4).env_runners(num_envs_per_env_runner=10)  # 14 s a step
    with built(config) as algo, rlwidget.watch(algo) as run:
        algo.train()
    keep(run, "slow-but-moving")
    assert {period.finding.code for period in run._recording.findings} == {"slow-code"}
    assert "Scripted.step takes" in first_line(run)


class StopsEnding(Scripted):
    lifetime = 0

    def step(self, action):
        self.lifetime += 1
        observation, reward, _, is_over, info = super().step(action)
        if "until" in self.options:
            return (
                observation,
                reward,
                False,
                is_over and Path(self.options["until"]).exists(),
                info,
            )
        return observation, reward, False, is_over and self.lifetime <= 150, info


def test_episodes_that_stop_ending(ray_8):
    run = watched(small_ppo().environment(StopsEnding), 5)
    keep(run, "episodes-stop")
    assert first_line(run).startswith("No episode has ended in training since iteration 2")


@pytest.mark.long
def test_an_evaluation_that_never_ends(ray_8, tmp_path):
    config = small_ppo().environment(StopsEnding)
    endless = {"env_config": {"until": str(tmp_path / "seen")}}
    config.evaluation(evaluation_interval=2, evaluation_duration=1, evaluation_config=endless)
    with built(config) as algo, rlwidget.watch(algo) as run, ThreadPoolExecutor() as pool:
        algo.train()
        pool.submit(algo.train)
        try:
            eventually(lambda: "no-episodes" in codes(run))
            keep(run, "endless-evaluation")
            assert first_line(run).startswith("No episode has ended in evaluation for")
            assert "stalled" not in codes(run)
        finally:
            (tmp_path / "seen").touch()


@pytest.mark.long
def test_checkpoints_that_take_much_of_the_time(ray_8, tmp_path):
    with built(small_ppo(batch=20)) as algo:
        save = algo.save_to_path
        algo.save_to_path = lambda path, **more: (time.sleep(1.1), save(path, **more))
        with rlwidget.watch(algo) as run:
            for _ in range(3):
                algo.train()
                algo.save(str(tmp_path))
    keep(run, "slow-checkpoints")
    assert run.spans.query("phase == 'checkpoint'")["count"].sum() == 3
    assert ", in checkpoints" in first_line(run)
    assert finding(run, "startup-bound").message.startswith("Checkpoints take")


class Wide(Scripted):
    observation_space = gym.spaces.Box(-1, 1, (10_000,), np.float32)

    def reset(self, **_):
        self.steps = 0
        return np.zeros(10_000, np.float32), {}

    def step(self, action):
        return np.zeros(10_000, np.float32), *super().step(action)[1:]


@pytest.mark.oldest
def test_a_replay_buffer_that_will_not_fit(ray_8):
    capacity = max(10**7, psutil.virtual_memory().total // 10_000)
    config = DQNConfig().environment(Wide).rl_module(model_config={"fcnet_hiddens": [4]})
    config.reporting(min_sample_timesteps_per_iteration=100, min_time_s_per_iteration=0)
    run = watched(config.training(replay_buffer_config={"capacity": capacity}), 4)
    keep(run, "large-buffer")
    assert run._recording.trials["DQN"].buffer.bytes_per_step == pytest.approx(40_000, rel=0.15)
    exec(finding(run, "exceeds-memory").fixes[0].python, {"config": config})
    assert config.replay_buffer_config["capacity"] * 40_000 < psutil.virtual_memory().total
    assert "Episode" in str(config.replay_buffer_config["type"])
