"""Each family of algorithm, for real."""

import threading
import time

import numpy as np
import pytest
from envs import Scripted, TwoAgents, small_ppo
from helpers import PHASE_COLUMNS, built, codes, eventually, faults, finding, watched
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dreamerv3 import DreamerV3Config
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.rllib.offline.offline_prelearner import OfflinePreLearner

import rlwidget
from rlwidget.remote.bench.timing import Timer
from rlwidget.runs import watching_everything

pytestmark = pytest.mark.usefixtures("ray_8")


def lanes(run):
    rows = run.iterations
    assert np.allclose(rows[PHASE_COLUMNS].sum(axis=1), rows.total_s)
    return set(zip(run.spans.worker, run.spans.phase, strict=True))


@pytest.mark.oldest
@pytest.mark.parametrize(("kind", "env"), [(DQNConfig, "CartPole-v1"), (SACConfig, "Pendulum-v1")])
def test_many_short_spans_are_summarised_with_exact_totals(kind, env):
    config = kind().environment(env).training(num_steps_sampled_before_learning_starts=10)
    config.training(train_batch_size_per_learner=8).rl_module(model_config={"fcnet_hiddens": [16]})
    run = watched(
        config.reporting(min_sample_timesteps_per_iteration=40, min_time_s_per_iteration=0), 2
    )
    assert {("main", phase) for phase in ("sample", "replay", "learn", "sync")} <= lanes(run)
    totals = run.spans.groupby("phase")[["busy_s", "count"]].sum()
    assert totals["count"]["sample"] == run.iterations.env_steps.sum() == 80
    for phase in ("sample", "replay", "learn"):
        assert totals.busy_s[phase] == pytest.approx(run.iterations[f"{phase}_s"].sum())
    assert run.spans["count"].max() > 1


def briefly(config, **options):
    config.environment(Scripted, env_config=options).rl_module(model_config={"fcnet_hiddens": [16]})
    config.env_runners(num_env_runners=1, rollout_fragment_length=10)
    return config.training(train_batch_size_per_learner=50).reporting(min_time_s_per_iteration=1)


def has_learned(run):
    return "learn" in set(run.spans.phase)


def trained_until(check, config):
    with built(config) as algo, rlwidget.watch(algo) as run:
        eventually(lambda: algo.train() and check(run), 90)
    assert faults(run) == []
    return run


@pytest.fixture(scope="module")
def appo_run(ray_8):
    config = briefly(APPOConfig(), wait_s=0.04).learners(num_learners=0)
    return trained_until(lambda run: has_learned(run) and "sampling-bound" in codes(run), config)


@pytest.mark.oldest
def test_appo_shows_its_learner_thread_and_not_the_dispatch(appo_run):
    assert {("runner 1", "sample"), ("learner 0", "learn")} <= lanes(appo_run)
    assert ("main", "learn") not in lanes(appo_run)
    assert {("learner 0", part) for part in ("forward", "backward")} <= lanes(appo_run)
    assert "IMPALA.training_step" not in set(appo_run.hotspots.query("phase == 'other'").function)


def test_more_envs_for_a_sampling_bound_appo_keep_its_batch(appo_run):
    assert finding(appo_run, "sampling-bound").fixes[0].settings["num_envs_per_env_runner"] == 5


@pytest.mark.long
def test_a_timed_run_has_returns_although_most_iterations_get_no_sample():
    config = briefly(APPOConfig(), wait_s=0.15).learners(num_learners=0)
    config.training(train_batch_size_per_learner=10).reporting(min_time_s_per_iteration=0.1)
    with built(config) as algo:
        assert Timer(algo).run(least_s=3.7)["has_returns"]


def test_a_slow_first_iteration_is_left_out_of_a_timed_run():
    def load_cuda(*, result, **_):
        time.sleep(3 * (result["training_iteration"] == 1))

    with built(small_ppo().callbacks(on_train_result=load_cuda)) as algo:
        assert Timer(algo).run(least_s=0.2)["total_s"] < 3


@pytest.mark.long
def test_impala_with_a_remote_learner_and_an_aggregator():
    config = briefly(IMPALAConfig()).learners(num_learners=1, num_aggregator_actors_per_learner=1)
    run = trained_until(has_learned, config)
    assert {("learner 1", "learn"), ("aggregator 1", "aggregate")} <= lanes(run)
    assert set(run.usage.role) == {"main", "env_runner", "learner", "aggregator"}


def test_a_remote_learner_and_parallel_evaluation():
    config = small_ppo(wait_s=0.003).learners(num_learners=1)
    config.evaluation(
        evaluation_interval=1,
        evaluation_num_env_runners=1,
        evaluation_parallel_to_training=True,
        evaluation_duration=40,
    )
    with watching_everything(lambda *_: None) as run, built(config) as algo:
        for _ in range(3):
            algo.train()
    assert faults(run) == []
    assert {(w, p) for w in ("learner 1", "eval runner 1") for p in ("import", "build")} <= lanes(
        run
    )
    assert {("learner 1", "learn"), ("eval runner 1", "evaluate")} <= lanes(run)
    assert {("learner 1", part) for part in ("learner_connectors", "optimiser")} <= lanes(run)
    last = run.iterations.iloc[-1]
    main = run.spans.query("worker == 'main' and iteration == 3").groupby("phase").busy_s.sum()
    # Only the time that training waited for it is in the iteration's column.
    assert 0 < last.evaluate_s < main.evaluate - 0.9 * last.sample_s
    message = next(f.message for f in run.findings if f.code == "evaluation-bound")
    assert message.startswith("Evaluation takes")


def test_multi_agent():
    config = small_ppo().environment(TwoAgents)
    config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent)
    run = watched(config, 2)
    assert {("main", part) for part in ("sample", "env_step", "inference", "learn")} <= lanes(run)
    assert list(run.iterations.episode_return) == [20, 20]


def test_a_custom_training_step_without_timers():
    class Custom(PPO):
        def training_step(self):
            episodes = synchronous_parallel_sample(
                worker_set=self.env_runner_group, max_env_steps=100, _uses_new_env_runners=True
            )
            steps = {"num_env_steps_sampled_lifetime": 100}
            self.learner_group.update(episodes=episodes, timesteps=steps)
            self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group)

    config = small_ppo(runners=1)
    config.algo_class = Custom
    run = watched(config, 2)
    assert {("main", "sample"), ("main", "learn"), ("main", "sync")} <= lanes(run)
    assert set(run.iterations.trial) == {"Custom"}


@pytest.mark.oldest
def test_the_old_api_stack():
    config = PPOConfig().api_stack(False, False).environment("CartPole-v1")
    config.env_runners(num_env_runners=1).evaluation(evaluation_interval=2, evaluation_duration=1)
    run = watched(config.training(train_batch_size=200, num_epochs=1), 2)
    assert {("runner 1", "sample"), ("main", "learn"), ("main", "sync")} <= lanes(run)
    assert list(run.iterations.env_steps) == [200, 200]
    assert list(run.iterations.evaluate_s > 0) == [False, True]


@pytest.mark.long
@pytest.mark.parametrize("batches", [1, 2])
def test_offline_training(tmp_path, batches):
    """With more than one batch an iteration, it is the learner that waits for them."""
    import pandas as pd

    class SlowToRead(OfflinePreLearner):
        def __call__(self, batch):
            time.sleep(0.5 if loaded.exists() else 12)
            loaded.touch()
            return super().__call__(batch)

    observations, loaded = [np.zeros(2, np.float32)] * 50, tmp_path / "loaded"
    steps = {"obs": observations, "new_obs": observations, "actions": 0, "rewards": 1.0}
    data = pd.DataFrame({**steps, "terminateds": False, "truncateds": False, "eps_id": "a"})
    data.to_parquet(tmp_path / "steps.parquet")
    spaces = {name: getattr(Scripted, name) for name in ("observation_space", "action_space")}
    config = BCConfig().environment(**spaces).training(train_batch_size_per_learner=50)
    config.offline_data(
        input_=[str(tmp_path / "steps.parquet")],
        dataset_num_iters_per_learner=batches,
        prelearner_class=SlowToRead,
        map_batches_kwargs={"concurrency": 1},
    )
    run = watched(config, 3)
    assert {("main", "sample"), ("main", "learn")} <= lanes(run)
    assert run.iterations.env_steps.isna().all()
    assert run.iterations.sample_s.sum() > 3 * run.iterations.learn_s.sum()
    assert not {"no-episodes", "stalled"} & set(run.history.code)
    # Only the first iteration waits, since Ray Data then reads ahead. So no finding blames it.
    seconds = run.breakdown.groupby("name").seconds.sum()
    assert seconds["reading data"] > max(11, 3 * seconds["learning"])
    changed = {name for one in run.findings for fix in one.fixes for name in fix.settings or ()}
    assert not any("env_runner" in name for name in changed)


@pytest.mark.long
def test_dreamers_own_replay_buffer_is_seen():
    config = DreamerV3Config().environment("CartPole-v1")
    config.training(model_size="nano", batch_size_B=2, batch_length_T=8, training_ratio=2)
    run = watched(config, 2)
    assert {("main", phase) for phase in ("sample", "replay", "learn")} <= lanes(run)
    assert run._recording.trials["DreamerV3"].buffer.steps >= 16


def test_copying_the_weights_is_the_learners_work():
    class SlowToCopy(IMPALATorchLearner):
        def get_state(self, *args, **kwargs):
            time.sleep(0.5 * (threading.current_thread() is self._learner_thread))
            return super().get_state(*args, **kwargs)

    def longest_s(run):
        return run.spans.query("phase == 'learn' and role == 'learner' and count == 1").busy_s.max()

    config = briefly(IMPALAConfig()).learners(num_learners=0, learner_class=SlowToCopy)
    run = trained_until(lambda run: "SlowToCopy.get_state" in set(run.hotspots.function), config)
    eventually(lambda: longest_s(run) > 0.5, 1)
