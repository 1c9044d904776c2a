import math
import os
import signal
import threading
from dataclasses import replace

import pytest
from envs import small_ppo
from helpers import alive_actors, eventually
from hypothesis import given
from hypothesis import strategies as st
from ray import tune
from ray.rllib.algorithms.dqn.dqn import DQNConfig, calculate_rr_weights

import rlwidget
from rlwidget.planning.what_if import resolve_cluster
from rlwidget.search.model import StepCosts
from rlwidget.search.space import Space

LEARNING = ("total_train_batch_size", "minibatch_size", "num_epochs", "lr")


def proposals(config, nodes, launch, keep=(), max_envs=None):
    plan = rlwidget.plan(config, resolve_cluster(nodes), launch)
    space = Space(plan._worst, keep, max_envs)
    for learner in space.learners()[:2]:
        for knobs in list(space.candidates(learner))[::3]:
            if (settings := space.settings(knobs)) is not None:
                yield plan._changed(settings)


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


costs = st.builds(StepCosts, *[st.floats(1e-6, 1e-2)] * 7).map(
    lambda drawn: replace(drawn, per_env=drawn.per_env + drawn.env_cpu)
)


@given(costs, st.integers(1, 300), st.integers(1, 64), st.booleans(), st.integers(1, 256))
def test_the_model_never_beats_the_cores_or_a_lone_runner(costs, runners, envs, is_async, cores):
    cycle = costs.cycle(runners, envs, is_async, cores) * 1.021
    assert cycle >= runners * costs.cpu(envs, is_async) / cores
    assert cycle >= costs.cycle(1, envs, is_async, cores)


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (small_ppo(), {"budget_s": 0}, "budget_s must be"),
        (small_ppo(), {"keep": ["num_runners"]}, "'num_runners', which is no setting"),
        (small_ppo(runners=2), {"max_envs": 1, "launch": "build"}, "runs 2 envs at once"),
        (small_ppo().training(minibatch_size=10**6), {}, "would raise an error"),
        (small_ppo().training(lr=tune.grid_search([1, 2])), {}, "search space"),
    ],
)
def test_bad_input(config, options, cause):
    with pytest.raises(ValueError, match=cause):
        rlwidget.speed_up(config, **options)


@pytest.mark.usefixtures("ray_8")
class TestForReal:
    @pytest.fixture(autouse=True)
    def frees_every_actor(self):
        yield
        eventually(lambda: alive_actors() == [], 10)

    @pytest.mark.alone
    @pytest.mark.oldest
    def test_an_env_that_waits_gets_faster(self):
        config = small_ppo(runners=1, batch=512, wait_s=0.003)
        result = rlwidget.speed_up(config, budget_s=60, keep=["num_env_runners"], max_envs=8)
        assert result.spread[0] <= result.speedup <= result.spread[1]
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

    @pytest.mark.alone
    def test_a_hanging_candidate_fails_and_the_original_stays(self):
        config = small_ppo(batch=256, hang_with=2).training(num_epochs=30, minibatch_size=32)
        result = rlwidget.speed_up(config, 60, "build", keep=["num_env_runners"])
        assert "It hung" in result.candidates.query("status == 'failed'").reason.iloc[0]
        assert (result.speedup, result.python) == (1, "")
        assert any("The learner is the limit" in note for note in result.notes)

    def test_an_env_that_a_process_can_make_only_once(self):
        config = small_ppo(batch=256, only_once=True)
        result = rlwidget.speed_up(config, 100, "build", keep=["num_env_runners"])
        assert "the simulator is running already" in "".join(result.candidates.reason), result
        assert (result.candidates.status[0], result.speedup) == ("measured", 1)

    def test_an_original_that_raises_is_said_so(self):
        result = rlwidget.speed_up(small_ppo(fail_step=True), 100, "build")
        assert "the env broke" in result.notes[0]
        assert math.isnan(result.speedup)

    @pytest.mark.parametrize("budget_s", [0.5, 3])
    def test_a_budget_too_small_is_said_so(self, budget_s):
        result = rlwidget.speed_up(small_ppo(wait_s=1), budget_s)
        assert "too small for one measurement" in repr(result)
        assert math.isnan(result.speedup)

    def test_an_interrupt_returns_what_there_is(self):
        def interrupt():
            eventually(lambda: alive_actors("EnvRunner"), 100)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        threading.Thread(target=interrupt).start()
        result = rlwidget.speed_up(small_ppo(runners=1, wait_s=1), 200)
        assert "stopped early" in result.notes[0]
        assert result.config.num_env_runners == 1
