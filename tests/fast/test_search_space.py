"""What a search may propose."""

from types import SimpleNamespace

import pytest
from envs import small_ppo
from ray.rllib.algorithms.appo import APPO, APPOConfig
from ray.rllib.algorithms.dqn.dqn import DQNConfig, calculate_rr_weights

import rlwidget
from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.inputs.configs import read_source
from rlwidget.planning.outcome import Outcome
from rlwidget.planning.planned import Planned
from rlwidget.search.space import Space

LEARNING = ("total_train_batch_size", "minibatch_size", "num_epochs", "lr")


def proposals(config, nodes, launch, keep=(), max_envs=None):
    planned = Planned.of(read_source(config), resolve_cluster(nodes), launch)
    space = Space(planned.worst, keep, max_envs)
    for learner in space.learners()[:2]:
        for knobs in list(space.candidates(learner))[::3]:
            if (settings := space.settings(knobs)) is not None:
                yield rlwidget.Plan(planned.changed(settings))


@pytest.mark.parametrize("launch", ["tune", "build"])
def test_every_proposal_starts_and_leaves_learning_and_limits_alone(launch):
    config = small_ppo(runners=1, batch=4000).evaluation(evaluation_interval=1)
    plans = list(proposals(config, "CPU=2", launch, {"gym_env_vectorize_mode"}, max_envs=20))
    assert len(plans) > 10
    for plan in plans:
        changed = plan.config
        evaluation = changed.get_evaluation_config_object()
        assert plan.verdict == "fits"
        assert [changed[name] for name in LEARNING] == [config[name] for name in LEARNING]
        assert changed.gym_env_vectorize_mode == config.gym_env_vectorize_mode
        assert evaluation.num_envs_per_env_runner == 1
        training_envs = max(1, changed.num_env_runners) * changed.num_envs_per_env_runner
        assert training_envs + max(1, changed.evaluation_num_env_runners) <= 20


@pytest.mark.parametrize("intensity", [None, 16])
def test_dqn_keeps_its_replay_ratio(intensity):
    def ratio(config):
        stores, updates = calculate_rr_weights(config)
        envs = max(1, config.num_env_runners) * config.num_envs_per_env_runner
        return updates / (stores * envs * config.get_rollout_fragment_length())

    config = DQNConfig().environment("CartPole-v1").env_runners(rollout_fragment_length=16)
    config.training(training_intensity=intensity)
    plans = list(proposals(config, "CPU=4", "build"))
    assert any(plan.config.num_envs_per_env_runner > 1 for plan in plans)
    assert {ratio(plan.config) for plan in plans} == {ratio(config)}


def test_appo_keeps_the_batch_that_its_learner_gets():
    def learned_at_once(config):
        algo = SimpleNamespace(config=config, _episode_packs_being_built=[])
        packs = APPO._pre_queue_episode_refs(algo, range(100), config.total_train_batch_size)
        return len(packs[0]) * config.num_envs_per_env_runner * config.get_rollout_fragment_length()

    config = APPOConfig().environment("CartPole-v1")
    configs = [plan.config for plan in proposals(config, "CPU=4", "build")]
    assert {one.num_envs_per_env_runner for one in configs} == {1, 2, 5, 10}
    assert set(map(learned_at_once, configs)) == {learned_at_once(config)}


def test_the_most_envs_that_the_batch_allows_are_an_option():
    source = read_source(small_ppo(2, batch=1000))
    space = Space(Outcome(source, resolve_cluster("CPU=4"), "tune"), (), None)
    options = {k.envs for k in space.candidates(space.original.learner) if k.runners == 2}
    assert options == {1, 2, 4, 8, 15}
