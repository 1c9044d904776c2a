"""A grid's findings do not depend on its order, and its short cuts change no answer."""

import pytest
from helpers import codes, finding
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.inputs.configs import read_source
from rlwidget.planning.outcome import Outcome, outcomes_of

AXES = {
    "num_env_runners": [0, 1, 3, 9],
    "num_envs_per_env_runner": [0, 1, 50],
    "num_learners": [0, 1, 2],
    "num_gpus_per_learner": [0, 0.5, 1],
    "num_cpus_per_env_runner": [0, 1, 3],
    "num_cpus_for_main_process": [0, 1, 2],
    "evaluation_num_env_runners": [0, 1, 2],
    "rollout_fragment_length": ["auto", 50, 3000],
    "env": ["CartPole-v1", "Pendulum-v1"],
    "batch_mode": ["complete_episodes", "truncate_episodes"],
}
axes = st.lists(st.sampled_from(list(AXES)), min_size=1, max_size=2, unique=True)
CLUSTER = "2 x CPU=4 GPU=1"


def grid(**values):
    return {"env": "Pendulum-v1", **{name: tune.grid_search(list(v)) for name, v in values.items()}}


def plan(space, cluster=CLUSTER):
    return rlwidget.plan(space, cluster, algorithm="PPO")


@settings(max_examples=10)
@given(axes, st.data())
def test_another_order_gives_the_same_findings(names, data):
    shuffled = {name: data.draw(st.permutations(AXES[name])) for name in reversed(names)}
    one, other = plan(grid(**{name: AXES[name] for name in names})), plan(grid(**shuffled))
    assert (one.verdict, one.findings) == (other.verdict, other.findings)


@pytest.mark.parametrize("envs", [[1, 50, 60], [60, 50, 1]])
def test_a_finding_names_the_variants_that_it_holds_for(envs):
    message = finding(plan(grid(num_envs_per_env_runner=envs)), "short-fragments").message
    assert message.startswith("With num_envs_per_env_runner=50: Each of 100 envs")
    assert message.endswith("2 of 3 variants: num_envs_per_env_runner=50 and 60.")


@pytest.mark.oldest
@settings(max_examples=15)
@given(axes, st.sampled_from(["PPO", "APPO"]))
def test_a_variant_is_planned_as_it_would_be_alone(names, algorithm):
    source = read_source(grid(**{name: AXES[name] for name in names}), algorithm)
    for variant in outcomes_of(source, resolve_cluster(CLUSTER), "tune"):
        alone = Outcome(variant.source, variant.cluster, "tune")
        assert (variant.bundles, variant.problems) == (alone.bundles, alone.problems)


@pytest.mark.timeout(120)
def test_the_largest_grid_is_not_planned_again_for_each_fix(monkeypatch):
    validated, validate = [], PPOConfig.validate
    monkeypatch.setattr(PPOConfig, "validate", lambda config: validated.append(validate(config)))
    large = plan(grid(num_env_runners=range(1, 33), num_envs_per_env_runner=range(1, 33)))
    found = finding(large, "exceeds-cluster")
    assert "800 of 1,024 variants: num_env_runners from 8 to 32" in found.message
    assert len(validated) < 1500
    assert "exceeds-cluster" not in codes(large.apply(found.fixes[0]))


def test_a_fix_holds_for_the_middle_of_a_large_grid_too():
    space = grid(
        num_env_runners=range(12),
        num_gpus_per_env_runner=[0, 0.25, 0.6],
        evaluation_num_env_runners=range(4),
    )
    before = plan(space, "2 x CPU=7 GPU=1")
    for fix in finding(before, "no-node-fits").fixes:
        assert "no-node-fits" not in codes(before.apply(fix))
