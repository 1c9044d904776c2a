import math
import os
import signal
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import psutil
import pytest
import ray
import torch
from envs import Scripted, small_ppo
from helpers import alive_actors, built, eventually
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.utils.framework import get_device
from ray.train.constants import DEFAULT_STORAGE_PATH

import rlwidget
from rlwidget.remote.bench.samples import sample_phase
from rlwidget.remote.bench.timing import profile_sampling
from rlwidget.search.hottest import hottest_in


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (small_ppo(), {"budget_s": 0}, "budget_s must be"),
        (small_ppo(), {"keep": ["num_runners"]}, "'num_runners', which is not a setting"),
        (small_ppo(runners=2), {"max_envs": 1, "launch": "build"}, "runs 2 envs at once"),
        (small_ppo().training(minibatch_size=10**6), {}, "would raise an error"),
        (small_ppo().training(lr=tune.grid_search([1, 2])), {}, "search space"),
    ],
)
def test_bad_input(config, options, cause):
    with pytest.raises(ValueError, match=cause):
        rlwidget.speed_up(config, **options)


def iteration_s(config):
    """The fastest of three: the first one warms up, and other work can only slow one down."""
    times = []
    with built(config) as algo:
        for _ in range(3):
            start = time.perf_counter()
            algo.train()
            times.append(time.perf_counter() - start)
    return min(times)


def env_processes():
    """An async env's process is a fork of a worker, whose own parent is the raylet."""
    found = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            is_fork = all(one.name().startswith("ray::") for one in (process, process.parent()))
            found += is_fork and process.status() != psutil.STATUS_ZOMBIE
    return found


@contextmanager
def counting_env_processes():
    seen, done = [], threading.Event()

    def count():
        while not done.wait(0.5):
            seen.append(env_processes())

    thread = threading.Thread(target=count)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()
    seen.append(env_processes())


@pytest.mark.usefixtures("ray_8")
class TestForReal:
    @pytest.fixture(autouse=True)
    def frees_everything(self):
        yield
        eventually(lambda: alive_actors() == [], 10)
        eventually(lambda: ray.available_resources().get("CPU") == 8, 10)

    @pytest.mark.alone
    def test_an_env_that_waits_gets_faster(self):
        config = small_ppo(runners=1, batch=256, wait_s=0.01)
        folders = set(Path(DEFAULT_STORAGE_PATH).glob("*"))
        with counting_env_processes() as seen:
            result = rlwidget.speed_up(config, budget_s=60, keep=["num_env_runners"], max_envs=8)
        assert (max(seen), seen[-1]) == (8, 0)
        assert set(Path(DEFAULT_STORAGE_PATH).glob("*")) == folders
        by_stopwatch = iteration_s(config) / iteration_s(result.config)
        assert by_stopwatch > 1.5, result
        assert result.speedup == pytest.approx(by_stopwatch, rel=0.25), result
        assert result.spread[0] > 1.5, result
        assert result.config.gym_env_vectorize_mode.lower() == "async"
        assert (result.config.num_env_runners, result.config.num_envs_per_env_runner) == (1, 8)
        assert any("Fragments get shorter" in note for note in result.notes)
        assert result.candidates.candidate[0] == "1 runner × 1 env"
        assert result.predict().is_measured
        assert result.predict(num_env_runners=4).beyond == "4 runners"
        assert result.chart().to_dict()["mark"]["type"] == "bar"
        assert config.num_envs_per_env_runner == 1
        exec(result.python, {"config": config})
        assert config.to_dict() == result.config.to_dict()

    @pytest.mark.long
    @pytest.mark.alone
    def test_a_hanging_candidate_fails_and_the_original_stays(self):
        config = small_ppo(batch=256, hang_with=2).training(num_epochs=30, minibatch_size=32)
        result = rlwidget.speed_up(config, 60, "build", keep=["num_env_runners"])
        assert "It hung" in result.candidates.query("status == 'failed'").reason.iloc[0]
        assert (result.speedup, result.python) == (1, "")
        assert any("The learner is the limit" in note for note in result.notes)

    @pytest.mark.long
    @pytest.mark.alone
    def test_appo_gets_more_envs_and_is_told_of_the_lag(self):
        config = APPOConfig().environment(Scripted, env_config={"wait_s": 0.004})
        config.env_runners(num_env_runners=1, rollout_fragment_length=10).learners(num_learners=0)
        config.training(train_batch_size_per_learner=50).rl_module(
            model_config={"fcnet_hiddens": [16]}
        )
        result = rlwidget.speed_up(config, 200, "build", keep=["num_env_runners", "num_learners"])
        assert result.config.num_envs_per_env_runner == 5, result
        assert any("Policy lag grows" in note for note in result.notes)

    @pytest.mark.long
    @pytest.mark.alone
    def test_a_default_dqn_is_told_what_its_replay_ratio_costs(self):
        result = rlwidget.speed_up(
            DQNConfig().environment("CartPole-v1"), 100, "build", "num_env_runners"
        )
        assert result.python == ""
        assert any("The learner is the limit" in note for note in result.notes), result
        assert [offer.config.rollout_fragment_length for offer in result.trade_offs] == [2]

    def test_a_native_vector_is_tried_only_where_no_wrapper_would_be_lost(self):
        tune.register_env("wrapped", lambda _: gym.Wrapper(gym.make("CartPole-v1")))
        for env, is_native in (("CartPole-v1", True), ("wrapped", False)):
            with built(small_ppo().environment(env)) as algo:
                assert profile_sampling(algo.env_runner)["has_native_vector"] == is_native

    @pytest.mark.oldest
    def test_the_hottest_function_of_sampling(self):
        with built(small_ppo(wait_s=0.02)) as algo:
            assert hottest_in(sample_phase(algo, "sample"), "sample")["function"] == "Scripted.step"

    def test_other_work_counts_only_while_it_runs(self):
        config = small_ppo(runners=1)
        holder = ray.remote(num_cpus=7.5)(type("Holder", (), {})).remote()
        eventually(lambda: rlwidget.plan(config, launch="build").verdict == "waits")
        beside = rlwidget.speed_up(config, 0.1, "build")
        assert "Other work holds 7.5 CPUs" in repr(beside)
        assert beside.config.num_cpus_per_env_runner == 0.5
        ray.kill(holder)
        assert rlwidget.speed_up(config, 0.1, "build").python == ""

    @pytest.mark.long
    @pytest.mark.alone
    def test_an_env_that_a_process_can_make_only_once(self):
        config = small_ppo(batch=256, only_once=True)
        result = rlwidget.speed_up(config, 100, "build", keep=["num_env_runners"])
        assert "the simulator is running already" in "".join(result.candidates.reason), result
        assert (result.candidates.status[0], result.speedup) == ("measured", 1)

    @pytest.mark.alone
    def test_a_build_is_timed_with_the_priorities_of_a_notebook(self):
        def tell_priorities(algorithm, **_):
            (runner,) = algorithm.env_runner_group.foreach_env_runner(
                lambda _: os.nice(0), local_env_runner=False
            )
            raise RuntimeError(f"main {os.nice(0)}, runner {runner}")

        config = small_ppo(runners=1).callbacks(on_train_result=tell_priorities)
        assert f"main {os.nice(0)}, runner 15" in repr(rlwidget.speed_up(config, 100, "build"))

    @pytest.mark.oldest
    def test_a_built_gpu_learner_reserves_nothing_and_sees_its_card(self, monkeypatch):
        def tell_device(env_runner, **_):
            with patch("torch.cuda.device_count", lambda: 2), patch("torch.device", str):  # absent
                device, visible = get_device(env_runner.config), os.environ["CUDA_VISIBLE_DEVICES"]
            raise RuntimeError(f"card {device} of {visible}, holding {ray.get_gpu_ids()}")

        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
        config = small_ppo().learners(num_gpus_per_learner=1, local_gpu_idx=1)
        result = rlwidget.speed_up(
            config.callbacks(on_environment_created=tell_device), 100, "build"
        )
        assert "card 1 of 3,5, holding []" in repr(result)

    @pytest.mark.oldest
    @pytest.mark.parametrize("runners", [0, 1])
    def test_an_original_that_raises_is_said_so(self, runners):
        result = rlwidget.speed_up(small_ppo(runners, fail_step=True), 100, "build")
        assert "The original fails: ValueError: the env broke" in result.notes[0]
        assert math.isnan(result.speedup)

    @pytest.mark.parametrize("budget_s", [0.5, 3])
    def test_a_budget_too_small_is_said_so(self, budget_s):
        result = rlwidget.speed_up(small_ppo(wait_s=1), budget_s)
        assert "too small for one measurement" in repr(result)
        assert math.isnan(result.speedup)

    def test_an_interrupt_returns_what_there_is(self):
        def interrupt():
            eventually(lambda: alive_actors("WrappedExecutable"), 150)  # the learner
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Thread(target=interrupt).start()
        result = rlwidget.speed_up(small_ppo(runners=1, wait_s=1).learners(num_learners=1), 200)
        assert "stopped early" in result.notes[0]
        assert result.config.num_env_runners == 1

    @pytest.mark.long
    @pytest.mark.alone
    def test_a_sweep_that_waits_gets_more_trials_at_once(self, tmp_path):
        config = small_ppo(batch=200, wait_s=0.01).training(lr=tune.grid_search([1e-3, 1e-4]))
        ending = tune.RunConfig(stop={"training_iteration": 20}, storage_path=str(tmp_path))
        one_by_one = tune.TuneConfig(max_concurrent_trials=1)
        tuner = tune.Tuner("PPO", param_space=config, tune_config=one_by_one, run_config=ending)
        stored = set(tmp_path.rglob("*"))
        result = rlwidget.speed_up(tuner, 120, keep=["num_env_runners"])
        assert (result.max_concurrent_trials, result.config.lr) == (2, config.lr), result
        assert 40 < result.duration_s < result.candidates.duration_s[0] / 1.4
        assert set(tmp_path.rglob("*")) == stored
