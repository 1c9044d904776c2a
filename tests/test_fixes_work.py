"""Draws configs that do not start, and trains each with the first fix that its plan offers."""

import os
import random

import pytest
import ray
from envs import Scripted
from helpers import built, eventually, few_then_long, start_ray
from ray import tune

import rlwidget

SEED, DRAWS = (int(os.environ.get(f"RLWIDGET_{n}", v)) for n, v in (("SEED", 1), ("FIXES", 2)))
SMALL = {
    "PPO": {"minibatch_size": 60, "num_epochs": 1},
    "APPO": {"rollout_fragment_length": 10},
    "DQN": {"num_steps_sampled_before_learning_starts": 0},
}


@pytest.fixture(scope="module")
def small_ray():
    start_ray(num_cpus=2)
    yield
    ray.shutdown()


def drawn(draw):
    algorithm = draw.choice(list(SMALL))
    settings = {
        "env": Scripted,
        "train_batch_size_per_learner": 60,
        "min_time_s_per_iteration": 0,
        "min_sample_timesteps_per_iteration": 60,
        "evaluation_duration": 1,
        "num_env_runners": draw.choice([0, 1, 2, 3, 6]),
        "num_cpus_per_env_runner": draw.choice([0, 1, 1, 1, 3]),
        "num_gpus_per_env_runner": draw.choice([0, 0, 0, 0.5]),
        "custom_resources_per_env_runner": draw.choice([{}, {}, {}, {"licence": 1}]),
        "evaluation_num_env_runners": draw.choice([0, 0, 2]),
        "evaluation_interval": draw.choice([None, 1]),
        "num_cpus_for_main_process": draw.choice([1, 1, 4]),
        "num_learners": draw.choice([0, 0, 1, 2]),
        "num_gpus_per_learner": draw.choice([0, 0, 1]),
        "num_aggregator_actors_per_learner": draw.choice([0, 1]) if algorithm == "APPO" else 0,
        "placement_strategy": draw.choice(["PACK", "PACK", "STRICT_SPREAD"]),
    }
    return algorithm, settings | SMALL[algorithm]


def mended(number, launch):
    """A fix mends one error, so a config with several takes the first fix of each."""
    draw = random.Random(f"{SEED} {number}")
    while True:
        algorithm, settings = drawn(draw)
        plan = rlwidget.plan(settings, launch=launch, algorithm=algorithm)
        if plan.verdict != "fits":
            break
    while errors := [finding for finding in plan.findings if finding.severity == "error"]:
        fixes = [fix for finding in errors for fix in finding.fixes if fix.settings]
        assert fixes, (plan, settings)
        plan = plan.apply(fixes[0])
    assert plan.verdict == "fits", plan
    return plan


@pytest.mark.usefixtures("small_ray")
@pytest.mark.parametrize("number", few_then_long(range(DRAWS), 1))
def test_the_first_fix_trains(number, tmp_path):
    eventually(lambda: ray.available_resources().get("CPU") == 2)
    launch = ("build", "tune")[number % 2]
    config = mended(number, launch).config
    if launch == "build":
        with built(config) as algo:
            result = algo.train()
    else:
        stop = {"training_iteration": 1}
        options = tune.RunConfig(stop=stop, storage_path=str(tmp_path), verbose=0)
        (trial,) = tune.Tuner(config.algo_class, param_space=config, run_config=options).fit()
        assert trial.error is None
        result = trial.metrics
    assert result["num_env_steps_sampled_lifetime"] > 0
