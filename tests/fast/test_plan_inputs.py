"""`plan` ends, does not guess, and writes code that runs."""

import copy
import enum
import logging
import math

import numpy as np
import pytest
from helpers import codes, finding
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.adapter.configs import RENAMED
from rlwidget.advice.diagnosis import Diagnosis
from rlwidget.advice.plan import findings
from rlwidget.common.settings import settings_fix
from rlwidget.inputs.configs import Named, read_source, read_trial

pytestmark = pytest.mark.timeout(120)
ENV = {"env": "CartPole-v1"}


def plan(given, cluster="CPU=8", launch="tune", algorithm="PPO"):
    return rlwidget.plan(given, cluster, launch, algorithm)


def edited(mine, code):
    names = {"mine": copy.deepcopy(mine)}
    exec(code, names)
    return names["mine"]


@pytest.mark.oldest
@pytest.mark.parametrize("launch", ["tune", "build"])
@pytest.mark.parametrize(
    "senseless",
    [
        {"num_envs_per_env_runner": 0, "rollout_fragment_length": 200},
        *({"rollout_fragment_length": length} for length in (0, -1, 1e-9, "200", math.nan)),
        *({"train_batch_size_per_learner": size} for size in (0, -1, "4000", math.inf)),
        {"train_batch_size": 10**13, "rollout_fragment_length": 1},
        {"num_epochs": "3", "minibatch_size": -1},
        {"evaluation_interval": 1, "evaluation_config": {"num_envs_per_env_runner": 0}},
    ],
    ids=str,
)
def test_a_senseless_size_is_invalid_and_has_a_fix(senseless, launch):
    before = plan({**ENV, **senseless}, launch=launch)
    assert before.verdict == "invalid"
    assert before.apply(finding(before, "invalid-config").fixes[0]).verdict == "fits"


@pytest.mark.parametrize("algorithm", ["APPO", "DQN"])
def test_an_empty_fragment_is_mended_for_other_algorithms(algorithm):
    before = plan({**ENV, "rollout_fragment_length": 0}, algorithm=algorithm)
    assert before.apply(finding(before, "invalid-config").fixes[0]).verdict == "fits"


def test_a_huge_batch_is_not_counted_out():
    huge = plan({**ENV, "train_batch_size": 10**9, "rollout_fragment_length": 1})
    assert (huge.verdict, huge.config.rollout_fragment_length) == ("fits", 1)


def test_numpy_numbers_are_numbers():
    config = PPOConfig().learners(num_learners=np.int64(2), num_gpus_per_learner=np.float32(1))
    planner = rlwidget.Planner(config, [{"CPU": np.int64(4), "GPU": 1}])
    assert (planner.plan.verdict, type(planner.num_learners)) == ("never", int)
    assert "np." not in repr(planner) + planner.plan._repr_html_()
    planner.close()


class Mode(enum.Enum):
    QUICK = 1


@pytest.mark.parametrize("as_config", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        *(np.int64(3), math.inf, -math.inf, math.nan, Mode.QUICK, len, "');import os#\n"),
        {"a": [np.float64(1), (math.inf,), Mode.QUICK]},
        tune.choice([np.int64(1), math.inf]),
        tune.choice([Mode.QUICK, len]),
        tune.loguniform(1, 9),
        tune.qrandint(2, 8, 2),
        tune.sample_from(lambda _: 3),
    ],
)
def test_any_value_is_carried_over_by_the_code_of_a_fix(value, as_config):
    def described(one):
        if not hasattr(one, "sampler"):
            return repr(one.item() if isinstance(one, np.generic) else one)
        parts = vars(one) | {"sampler": type(one.get_sampler())}
        return type(one), parts

    mine = {**ENV, "sample_timeout": value}
    mine = PPOConfig().update_from_dict(mine) if as_config else mine
    (fix,) = finding(plan(Named("mine", mine)), "unknown-setting").fixes
    after = edited(mine, fix.python)
    assert "sample_timeout" not in (vars(after) if as_config else after)
    carried = after["sample_timeout_s"]
    assert carried == value or described(carried) == described(value)


def test_a_value_that_is_not_the_users_comes_with_its_import():
    code = read_source(Named("mine", ENV), "PPO").python({"a": Mode.QUICK})
    assert edited(ENV, code)["a"] is Mode.QUICK


FLAT = {**ENV, "num_workers": 32, "evaluation_config": {"explore": False}}
NESTED = [
    {"big": {"run": "PPO", **ENV, "stop": {}, "config": {"num_env_runners": 32}}},
    {"run": "PPO", "num_samples": 3, "config": FLAT},
    {"it's": {"algorithm": "PPO", **FLAT}},
    {"algorithm": "PPO", "environment": ENV, "env_runners": {"num_env_runners": 32}, "lr": 0.1},
    {"wandb_version": 1, **{k: {"value": v} for k, v in (FLAT | {"run": "PPO"}).items()}},
]


@pytest.mark.parametrize("mine", NESTED)
def test_nested_settings_are_read_and_edited_where_they_are(mine):
    planner = rlwidget.Planner(Named("mine", mine), "CPU=8")
    assert (planner.plan.verdict, planner.config.env) == ("never", "CartPole-v1")
    planner.num_env_runners, planner.num_learners, planner.num_cpus_per_eval_runner = 3, 1, 2
    after = edited(mine, planner.python)
    assert plan(after).config.to_dict() == planner.config.to_dict()
    assert not codes(plan(after)) & {"renamed-setting", "unknown-setting"}
    planner.close()


def test_a_rules_own_code_names_the_users_settings():
    original = read_source(Named("mine", NESTED[1])).original
    code = original.adapt('config["é"]["config"] = a.config or config')
    assert code == """mine['config']["é"]["config"] = a.config or mine['config']"""


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"a": {"config": FLAT}, "b": {"config": FLAT}}, "pass one"),
        ({**ENV, "rllib": {"num_env_runners": 32}}, "under 'rllib'"),
        ({**ENV, "runs": [{"num_learners": 2}]}, "under 'runs'"),
        ({**ENV, "env_runners.num_env_runners": 32}, "flat dict"),
        ({"config": PPOConfig()}, "an AlgorithmConfig"),
        ({"num_learners": 2, "config": FLAT}, "beside 'config'"),
        ({"num_learners": 2, "learners": {"num_learners": 3}}, "two places"),
        ({**ENV, "num_learners": {"value": 2}}, "the value itself"),
        ({"method": "grid", "parameters": {"num_learners": {"values": [1]}}}, "flat dict"),
        ({"actors": 32}, "none of RLlib's settings"),
        ({"evaluation_config": {"num_offline_eval_runners": 10**10}}, "the limit"),
    ],
)
def test_settings_that_are_not_understood_get_no_verdict(given, cause):
    with pytest.raises(ValueError, match=cause):
        plan(given)


def test_tune_hands_rllib_only_the_top_level(tmp_path):
    space = {**ENV, "env_runners": {"num_env_runners": 32}}
    assert read_trial(space, "PPO").config.num_env_runners == 2
    storage = tune.RunConfig(storage_path=str(tmp_path))
    with pytest.raises(ValueError, match="where RLlib does not look"):
        plan(tune.Tuner("PPO", param_space=space, run_config=storage))


def test_a_users_own_dict_among_the_settings_is_left_alone():
    own = {"mine": {"lr": 1, "seed": 2}, "training": {"rounds": 3}, "config": {"size": 4}}
    given = {**ENV, **own, "env_config": {"num_workers": 99}}
    assert (plan(given).verdict, codes(plan(given), "warning")) == ("fits", set())


@pytest.mark.parametrize("key", ["num_cpus", "num_cpu", "NUM_CPUS", "cpus"])
def test_num_cpus_says_where_cpus_are_set(key):
    for mine in ({key: 8}, PPOConfig().update_from_dict({key: 8})):
        found = finding(plan(mine), "unknown-setting")
        assert "num_cpus_per_env_runner" in found.message
        assert "gpu" not in str(found)


def test_a_gpu_is_never_taken_for_a_cpu():
    assert "cpu" not in str(finding(plan({**ENV, "num_gpus_for_driver": 1}), "unknown-setting"))


def broken(outcome):
    raise KeyError("oops")


def with_broken_fixes(outcome):
    def options():
        yield settings_fix("Learn elsewhere", num_learners=1)
        raise KeyError("oops")

    return None if outcome.needs["num_learners"] else Diagnosis("odd", "info", "Odd.", options())


@pytest.mark.parametrize("rule", [broken, with_broken_fixes])
def test_a_rule_that_raises_is_lost_alone(rule, monkeypatch, caplog):
    given = {**ENV, "num_env_runners": 9}, "CPU=4; CPU=4 GPU=1"
    expected = plan(*given).findings
    monkeypatch.setattr(findings, "RULES", (rule, *findings.RULES))
    with caplog.at_level(logging.DEBUG, "rlwidget"):
        after = plan(*given)
        assert [one for one in after.findings if one.code not in ("odd", "rule-failed")] == expected
    assert "KeyError" in finding(after, "rule-failed").message
    assert {(one.levelname, one.exc_info[0]) for one in caplog.records} == {("DEBUG", KeyError)}
    assert rule is broken or len(finding(after, "odd").fixes) == 1


SENSELESS = [0, -1, 0.5, 10**12, 10**400, math.inf, math.nan, "4", "", None, True, [1], {"a": 1}]
SENSIBLE = [1, 2, 12, 200, np.int64(2), np.float32(1), tune.grid_search([np.int64(1), 16])]
COUNTS = ["num_env_runners", "num_workers", "num_envs_per_worker", "num_learners"]
SIZES = ["rollout_fragment_length", "train_batch_size", "minibatch_size", "num_sgd_iter"]
OTHERS = """num_envs_per_env_runner train_batch_size_per_learner num_cpus_per_env_runner num_gpus
num_gpus_per_learner num_cpus_per_learner evaluation_num_env_runners evaluation_interval
evaluation_duration evaluation_config placement_strategy custom_resources_per_env_runner
batch_mode gym_env_vectorize_mode local_gpu_idx env_config framework""".split()  # noqa: SIM905
one_of = st.sampled_from
values = one_of(SENSELESS) | one_of(SENSIBLE)
generated = st.dictionaries(one_of(COUNTS + SIZES + OTHERS), values, min_size=1, max_size=3)


@settings(max_examples=80)
@given(generated, one_of(["PPO", "APPO", "DQN"]), one_of(["tune", "build"]), st.booleans())
def test_plan_ends_and_does_not_guess(chosen, algorithm, launch, is_nested):
    mine = {"run": algorithm, "config": ENV | chosen} if is_nested else ENV | chosen
    arguments = "CPU=8 GPU=1", launch, algorithm
    try:
        before = plan(Named("mine", mine), *arguments)
    except ValueError as error:
        before = str(error)
    if isinstance(before, str):
        assert any(RENAMED.get(name, name) in before for name in chosen) or "bundles" in before
        return
    if before.verdict != "invalid":
        names = [RENAMED.get(name, name) for name in chosen if name in COUNTS + SIZES]
        assert not any(isinstance(before.config.get(name), str | list) for name in names)
    assert before.headline in repr(before).replace("\n", " ", 1)
    assert before._repr_html_()
    assert "rule-failed" not in codes(before)
    for finding_ in before.findings:
        for fix in [fix for fix in finding_.fixes if fix.settings][:1]:
            after = plan(edited(mine, fix.python), *arguments).config
            np.testing.assert_equal(after.to_dict(), before.apply(fix).config.to_dict())
