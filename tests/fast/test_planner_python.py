"""What the planner shows is what it gives."""

import copy
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.ui.text.sweep import metric_name, value_text
from rlwidget.watching.sweeps import short_value

SETTINGS = {"env": "CartPole-v1", "gamma": 0.9, "evaluation_config": {"explore": False}}
EDITS = st.one_of(
    st.tuples(
        st.sampled_from(["num_env_runners", "num_learners", "evaluation_interval"]),
        st.integers(0, 9),
    ),
    st.tuples(
        st.sampled_from(["num_cpus_per_env_runner", "num_cpus_per_eval_runner"]),
        st.sampled_from([0.5, 2]),
    ),
    st.tuples(st.just("placement_strategy"), st.just("SPREAD")),
    st.tuples(st.sampled_from(["undo", "fit_to_cluster"]), st.none()),
)


def plain(config):
    values = config.to_dict()
    return {name: repr(values[name]) for name in values if name not in ("policies", "class")}


def sweep(samples=4, **values):
    space = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    space.update_from_dict({"lr": tune.grid_search([1e-3, 1e-4, 1e-5])})
    vars(space).update(values)
    return tune.Tuner("PPO", param_space=space, tune_config=tune.TuneConfig(num_samples=samples))


@pytest.mark.parametrize("kind", ["config", "dict", "file", "tuner"])
@settings(max_examples=12)
@given(st.lists(EDITS, min_size=1, max_size=4))
def test_its_python_gives_its_config_and_changes_nothing_else(tmp_path_factory, kind, edits):
    flat = {"algorithm": "PPO", **copy.deepcopy(SETTINGS)}
    (path := tmp_path_factory.mktemp("a") / "a.yaml").write_text(text := yaml.safe_dump(flat))
    config = PPOConfig().update_from_dict(copy.deepcopy(SETTINGS))
    tuner = tune.Tuner("PPO", param_space=config.copy().training(lr=tune.grid_search([0.1, 0.2])))
    held = {"config": config, "dict": flat, "file": path, "tuner": tuner}[kind]
    planner = rlwidget.Planner(held, "CPU=8")
    for name, value in edits:
        getattr(planner, name)() if value is None else setattr(planner, name, value)
    bystander = plain(config)
    names = {"config": flat if kind == "dict" else config, "tuner": tuner}
    exec(planner.python, names)
    edited = names["config"] if kind == "file" and planner.python else held
    assert plain(rlwidget.plan(edited, "CPU=8").config) == plain(planner.config)
    assert (path.read_text(), kind == "config" or plain(config) == bystander) == (text, True)
    planner.close()


def test_fitting_a_sweep_that_fills_its_cluster_keeps_its_waves_and_says_so():
    planner = rlwidget.Planner(sweep(), "CPU=8")
    planner.fit_to_cluster()
    assert (planner.plan.sweep.waves, planner.python) == (2, "")
    assert "Nothing was changed: with more env runners, it takes 12 waves instead of 2." in repr(
        planner
    )


def test_what_ends_a_search_or_shrinks_a_sweep_says_so():
    planner = rlwidget.Planner(sweep(1, num_env_runners=tune.grid_search([1, 16])), "CPU=8")
    fixes = [fix for one in planner.plan.findings for fix in one.fixes if fix.settings]
    for fix in fixes:
        trials = planner.plan.apply(fix).sweep.trials
        assert (f"6 trials become {trials}" in fix.summary) == (trials < 6)
    assert any("trials become" in fix.summary for fix in fixes)
    planner.num_env_runners = 2
    assert "num_env_runners is no longer searched" in json.loads(planner._state)["note"]


def test_the_rows_of_a_grid_add_up_to_its_trials():
    grids = {
        "num_env_runners": tune.grid_search([1, 2, 9]),
        "num_envs_per_env_runner": tune.grid_search([1, 4]),
    }
    rows = json.loads(rlwidget.Planner(sweep(1, **grids), "CPU=8")._state)["variants"]
    assert [(row["label"], row["trials"]) for row in rows] == [
        (f"num_env_runners={n}", "6 trials") for n in (1, 2, 9)
    ]


def test_undo_needs_no_file(tmp_path):
    (path := tmp_path / "job.sbatch").write_text("#SBATCH -c 8")
    planner = rlwidget.Planner(PPOConfig(), str(path))
    planner.cluster = "CPU=2"
    path.unlink()
    planner.undo()
    planner.num_env_runners = 7
    assert (planner.cluster, planner.plan.verdict) == (str(path), "fits")


def test_a_config_for_tensorflow_is_not_told_to_install_it():
    plan = rlwidget.plan({"env": "CartPole-v1", "framework": "tf2"}, "CPU=8", algorithm="PPO")
    assert "runs only on torch" in plan.findings[0].message


def test_a_sweeps_values_can_be_told_apart():
    assert [value_text(one) for one in (0.9995, 0.9999, 0.99951234567891, 1e-5)] == [
        "0.9995",
        "0.9999",
        "0.999512",
        "1e-05",
    ]
    assert short_value([[0, 1e-3], [10**6, 1e-5]]) == "[[0, 0.001], [1000000, 1e-05]]"
    returns = [f"{where}env_runners/episode_return_mean" for where in ("", "evaluation/")]
    assert list(map(metric_name, returns)) == ["", "evaluation return"]
