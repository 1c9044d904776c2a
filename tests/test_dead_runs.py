"""Runs that learn nothing, raise, crash or leak, each for one known reason."""

import ctypes
import re
import shutil
import socket
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
import ray
import torch
from envs import Scripted, TwoAgents, small_ppo
from helpers import built, codes, faults, finding, first_line, keep, watched
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

import rlwidget
from rlwidget.remote.profiling.errors import account_of
from rlwidget.runs import watching_everything

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
pytestmark = pytest.mark.usefixtures("ray_8")


class Market(Scripted):
    """It calls the method that its option `does` names, at the steps `at` or else at each."""

    lifetime = 0

    def step(self, action):
        self.lifetime += 1
        step = list(super().step(action))
        if self.lifetime in self.options.get("at", [self.lifetime]):
            getattr(self, self.options["does"])(step)
        return tuple(step)

    def lose_price(self, step):
        step[0] = step[0] * np.float32("nan")

    def lose_reward(self, step):
        step[1] = float("nan")

    def disconnect(self, _):
        raise ConnectionError("the simulator closed the connection")

    def read_null(self, _):
        ctypes.string_at(0)

    def keep_frame(self, _):
        self.leaked.append(np.ones(100_000, np.uint8))

    def keep_in_store(self, _):
        self.leaked.append(ray.put(np.ones(200_000, np.uint8)))

    def keep_in_child(self, _):
        if not self.leaked:
            code = "import sys; kept = [b'x' * 100_000 for _ in sys.stdin]"
            self.leaked.append(
                subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE)
            )
        self.leaked[0].stdin.write(b"\n")
        self.leaked[0].stdin.flush()


def market(does, runners=0, **options):
    config = small_ppo(runners, does=does, **options).environment(Market, disable_env_checking=True)
    return config.fault_tolerance(restart_failed_env_runners=False)


def until_it_raises(config, raised=Exception):
    watching = watching_everything(lambda *_: None)
    with pytest.raises(raised), watching as run, built(config) as algo:
        for _ in range(5):
            algo.train()
    assert (run.ending, list(run.trials.state), faults(run)) == ("failed", ["failed"], [])
    return run


@pytest.mark.oldest
@pytest.mark.parametrize("step", [245, 250], ids=["within an episode", "at its end"])
def test_a_nan_observation_comes_before_the_exception_that_follows(step):
    run = until_it_raises(market("lose_price", at=[step]), (RuntimeError, ValueError))  # by the Ray
    assert "An observation of Market was NaN in iteration 3, in the main process" in first_line(run)
    assert f"then raised {run._recording.ending.error.type}" in run.findings[0].message


@pytest.mark.long
def test_a_learner_is_not_blamed_while_its_runners_restart():
    def restart_slowly(*, env_runner, **_):
        if env_runner.worker_index and ray.get_runtime_context().was_current_actor_reconstructed:
            time.sleep(10)

    config = market("lose_price", runners=1, at=[150])
    config.callbacks(on_environment_created=restart_slowly)
    config.fault_tolerance(restart_failed_env_runners=True, delay_between_env_runner_restarts_s=1)
    run = watched(config, 5)
    assert list(run.iterations.env_steps[-3:]) == [0, 0, 0]
    assert first_line(run).startswith("An observation of Market was NaN in iteration 2")
    assert "not-learning" not in codes(run)
    assert "other work" not in repr(run)


@pytest.mark.oldest
def test_a_nan_reward_that_rllib_gets_over():
    run = watched(market("lose_reward", at=[150]), 3)
    keep(run, "nan-reward")
    assert first_line(run).startswith("A reward of Market was NaN in iteration 2")
    assert re.search("RLlib (set the gradients|skips updates)", run.findings[0].message)  # by Ray
    assert (run.ending, run.findings[0].severity) == ("finished", "error")


def test_a_gradient_that_alone_is_not_finite():
    class Learner(PPOTorchLearner):
        def compute_loss_for_module(self, **arguments):
            loss = super().compute_loss_for_module(**arguments)
            return loss + torch.sqrt(loss - loss.detach())

    run = watched(small_ppo().learners(learner_class=Learner), 1)
    assert first_line(run).startswith("A gradient of module default_policy was")


@pytest.mark.oldest
def test_the_figures_of_learning_are_rllibs_and_the_weights_as_unwatched():
    config = small_ppo().training(minibatch_size=25, num_epochs=2, grad_clip=1e9)
    config.reporting(log_gradients=True)
    with built(config.debugging(seed=3)) as algo:
        results = [algo.train()["learners"]["default_policy"] for _ in range(3)]
        weights = algo.get_weights()
    with built(config) as algo, rlwidget.watch(algo) as run:
        for _ in range(3):
            algo.train()
        np.testing.assert_equal(algo.get_weights(), weights)
    rows = run.learning
    assert list(rows.iteration) == [1, 2, 3]
    for column, key in {"loss": "total_loss", "entropy": "entropy", "kl": "mean_kl_loss"}.items():
        assert list(rows[column]) == pytest.approx([float(one[key]) for one in results])
    assert rows.updates.between(8, 9).all()  # each episode brings a step more
    assert rows.lr[0] == pytest.approx(5e-5)
    assert 0.1 < rows.gradient_norm[0] / results[0]["gradients_default_optimizer_global_norm"] < 10
    assert codes(run, "error", "warning") <= {"cpu-starved"}
    assert len(run.chart("learning").data)


def test_a_learning_rate_of_zero():
    run = watched(small_ppo().training(lr=0.0), 6)
    keep(run, "zero-lr")
    assert first_line(run) == "Updates change no weight of module default_policy: its lr is 0."


def test_learning_that_starts_too_late():
    config = (
        DQNConfig().environment(Scripted).training(num_steps_sampled_before_learning_starts=10**7)
    )
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    assert "the first comes after 10,000,000 steps" in first_line(watched(config, 3))


def test_runners_that_never_get_the_weights():
    with built(small_ppo(batch=200)) as algo:
        algo.env_runner_group.sync_weights = lambda **_: None
        with rlwidget.watch(algo) as run:
            for _ in range(8):
                algo.train()
    assert "old weights of module default_policy since iteration 1" in first_line(run)


@pytest.mark.long
def test_runners_need_no_new_weights_while_only_the_critic_learns():
    class Critic(PPOTorchLearner):
        def compute_loss_for_module(self, *, module_id, batch, **_):
            return (self.module[module_id].compute_values(batch) - 100).square().mean()

    config = small_ppo(batch=200).training(use_kl_loss=False).learners(learner_class=Critic)
    run = watched(config, 8)
    assert run._recording.trials["PPO"].learning["default_policy"].column("weight_changes").any()
    assert "not-learning" not in set(run.history.code)


@pytest.mark.parametrize("trained", [["a", "reserve"], ["a"]])
def test_modules_that_are_never_trained(trained):
    config = small_ppo().environment(TwoAgents)
    config.multi_agent(
        policies={"a", "b", "reserve"},
        policy_mapping_fn=lambda agent, *_, **__: agent,
        policies_to_train=trained,
    )
    found = finding(watched(config, 3), "not-learning")
    assert "Module b acts, and is never trained." in found.message
    is_alarm = found.headline.startswith("Module reserve is set to train, but gets no samples")
    assert (found.severity, is_alarm) == (("error", True) if trained[1:] else ("info", False))


def test_a_policy_that_collapses():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0).debugging(seed=1)
    config.training(train_batch_size_per_learner=500, lr=0.2, use_kl_loss=False, num_epochs=10)
    assert "has collapsed to 0.0" in first_line(watched(config, 7))


@pytest.mark.oldest
def test_an_exception_that_rllib_swallows():
    class SlowToStart(Market):
        def __init__(self, options):
            super().__init__(options)
            time.sleep(0.5)

    config = market("disconnect", at=[170]).environment(SlowToStart)
    run = watched(config.fault_tolerance(restart_failed_sub_environments=True), 4)
    lead = run.findings[0]
    assert lead.message.startswith("The env raised ConnectionError in Market.disconnect (test_dead")
    (failure,) = run._recording.trials["PPO"].failures
    assert f"{failure.count} times" in lead.headline
    assert (failure.count, failure.lost_s > 1.5, run.ending) == (3, True, "finished")


def test_a_trial_that_samples_in_its_main_process_names_the_envs_own_exception(tmp_path):
    config = market("disconnect", at=[20])
    ending = tune.RunConfig(storage_path=tmp_path, verbose=0)
    tuner = tune.Tuner("PPO", param_space=config, run_config=ending)
    with rlwidget.watch(tuner) as run:
        (raised,) = tuner.fit().errors
    assert account_of(raised)[0].type == "ConnectionError"
    assert run.trials.error[0].startswith("ConnectionError in Market.disconnect")


def test_an_async_env_raises():
    config = market("disconnect", at=[20]).env_runners(gym_env_vectorize_mode="async")
    assert "ConnectionError in Market.disconnect" in first_line(until_it_raises(config))


@pytest.mark.oldest
def test_a_segmentation_fault():
    run = until_it_raises(market("read_null", runners=1, at=[150]))
    crash = "Runner 1 crashed with a segmentation fault (SIGSEGV) in Market.read_null (test_dead"
    assert first_line(run).startswith(f"The run failed. {crash}")
    assert "memory" not in repr(run)


@pytest.mark.long
def test_a_segmentation_fault_in_an_async_env():
    config = market("read_null", runners=1, at=[150]).env_runners(gym_env_vectorize_mode="async")
    assert "(SIGSEGV) in Market.read_null" in first_line(until_it_raises(config))


@pytest.mark.long
def test_an_exception_stays_first_when_its_runner_dies_later():
    config = market("disconnect", runners=1, at=[150])
    config.fault_tolerance(restart_failed_env_runners=True, delay_between_env_runner_restarts_s=35)
    run = watched(config, 3)
    assert first_line(run).startswith("Runner 1 raised ConnectionError in Market.disconnect")
    assert "have been down for" in run.findings[0].message
    assert "worker-restarted" in codes(run)


@pytest.mark.long
def test_an_env_that_only_this_process_knows():
    gym.register("Warehouse-v0", entry_point="gymnasium.envs.classic_control:CartPoleEnv")
    config = PPOConfig().environment("Warehouse-v0").env_runners(num_env_runners=1)
    run = until_it_raises(config)
    assert "Runner 1 does not know the env" in first_line(run)
    assert "tune.register_env" in run.findings[0].fixes[0].python


def test_a_port_in_use_and_a_batch_too_large_get_a_fix():
    class Serving(Scripted):
        def step(self, action):
            with socket.create_server(("127.0.0.1", 0)) as first:
                socket.create_server(first.getsockname())

    class Learner(PPOTorchLearner):
        def compute_loss_for_module(self, **_):
            torch.empty(10**15)

    serving = small_ppo().environment(Serving, disable_env_checking=True)
    assert "worker_index" in until_it_raises(serving).findings[0].fixes[0].python
    fix = until_it_raises(small_ppo().learners(learner_class=Learner)).findings[0].fixes[0]
    assert fix.settings == {"train_batch_size_per_learner": 50, "minibatch_size": 50}


def until_found(config, words):
    with built(config) as algo, rlwidget.watch(algo) as run:
        end = time.monotonic() + 60
        while words not in first_line(run):
            assert time.monotonic() < end, repr(run)
            algo.train()
    assert faults(run) == []
    return run


def test_a_leak_has_a_line():
    run = until_found(market("keep_frame"), "adding to")
    assert "Market.keep_frame (test_dead_runs.py:" in first_line(run)
    assert first_line(run).endswith("keeps adding to Market.leaked.")


@pytest.mark.long
def test_two_runners_leak_and_the_report_keeps_it():
    with built(market("keep_frame", runners=2)) as algo, rlwidget.watch(algo) as run:
        while "adding to" not in first_line(run):
            algo.train()
        assert "Also growing: runner" in run.findings[0].message
        algo.env_runner_group.foreach_env_runner(
            lambda runner: runner.env.unwrapped.envs[0].unwrapped.options.update(at=[]),
            local_env_runner=False,
        )
        while "memory-growth" in codes(run):
            algo.train()
    assert "Market.keep_frame" in repr(run).partition("earlier, from")[2]
    assert run.history.query("code == 'memory-growth'").end_s.notna().all()


@pytest.mark.long
def test_a_leak_in_a_child_process():
    until_found(market("keep_in_child", runners=1), "That is in a child process")


@pytest.mark.long
def test_an_object_store_that_fills():
    config = market("keep_in_store", runners=1, at=range(0, 10**6, 10), wait_s=0.002)
    until_found(config, "The object store fills by")


@pytest.mark.long
def test_a_disk_that_fills(tmp_path):
    def save_video(**_):
        (tmp_path / str(time.time())).write_bytes(bytes(50_000_000))

    try:
        until_found(small_ppo().callbacks(on_train_result=save_video), "The disk of")
    finally:
        shutil.rmtree(tmp_path)


def test_a_stop_key_that_no_result_has(tmp_path):
    class Ends(PPOConfig().algo_class):
        def step(self):
            return {**super().step(), "done": self.iteration == 2}

    ending = tune.RunConfig(stop={"timesteps_total": 50}, storage_path=tmp_path, verbose=0)
    tuner = tune.Tuner(Ends, param_space=small_ppo(), run_config=ending)
    with rlwidget.watch(tuner) as run:
        tuner.fit()
    keep(run, "stop-never-met")
    assert first_line(run).endswith("no result has its stop key 'timesteps_total'.")
    assert "'num_env_steps_sampled_lifetime'" in run.findings[0].fixes[0].python


@pytest.mark.long
def test_a_stop_that_hangs():
    class Stubborn(Scripted):
        def close(self):
            time.sleep(14 * (self.runner == 1))

    config = small_ppo(runners=1).environment(Stubborn)
    with watching_everything(lambda *_: None) as run, built(config) as algo:
        algo.train()
    stalls = run.history.query("code == 'stalled'").message
    assert "during algo.stop(): it is in Stubborn.close" in stalls.iloc[0]
    assert (list(run.trials.state), "worker-restarted" in codes(run)) == (["stopped"], False)
