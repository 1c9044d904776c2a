"""What has been released stays. A release may add to these lists, and never take from them."""

import inspect
import json
import pkgutil

import pytest
from helpers import RECORDINGS, ROOT

import rlwidget
from rlwidget.cli import main

# Each name with its arguments; null for a value, or a class that users do not make themselves.
NAMES = json.loads((ROOT / "tests" / "cases" / "released.json").read_text())
COLUMNS = {
    "iterations": "trial iteration start_s end_s total_s sample_s learn_s sync_s replay_s "
    "evaluate_s other_s env_steps env_steps_per_s episodes episode_return eval_return",
    "spans": "trial iteration worker role phase start_s end_s busy_s count",
    "usage": "time_s trial worker role node pid cpu_cores cpu_reserved cpu_wait_cores "
    "memory_bytes gpu_uuid gpu_reserved gpu_util gpu_memory_bytes",
    "gpus": "time_s node gpu_uuid name gpu_reserved gpu_util memory_used_bytes memory_total_bytes",
    "bundles": "time_s trial bundle role node state worker CPU GPU",
    "returns": "trial iteration module episode_return eval_return",
    "trials": "trial state iterations best_return last_return waited_s startup_s train_s "
    "cpu_hours gpu_hours error",
    "breakdown": "trial node parent name seconds share computing_s blocked_s core_wait_s",
    "learning": "trial iteration module updates loss entropy kl explained_variance gradient_norm",
    "history": "trial code severity message start_s end_s",
    "hotspots": "trial role phase function file line owner self_s total_s share",
}
CANDIDATE_COLUMNS = (
    "candidate status reason env_steps_per_s predicted_env_steps_per_s sample_s learn_s sync_s "
    "replay_s evaluate_s other_s num_env_runners num_envs_per_env_runner settings"
)


def assert_begins_with(table, columns):
    assert list(table.columns)[: len(columns.split())] == columns.split()


@pytest.mark.parametrize("name", NAMES)
def test_a_name_keeps_its_place_and_its_arguments(name):
    found = pkgutil.resolve_name(name)
    if (released := NAMES[name]) is not None:
        parameters = [p for p in inspect.signature(found).parameters.values() if p.name != "self"]
        spelled = [str(one.replace(annotation=one.empty)) for one in parameters]
        assert spelled[: len(released)] == released
        assert all(added.default is not added.empty for added in parameters[len(released) :])


@pytest.mark.parametrize("frame", COLUMNS)
def test_a_runs_frame_keeps_its_columns(frame):
    assert_begins_with(
        getattr(rlwidget.load(RECORDINGS / "version-2.rlrun"), frame), COLUMNS[frame]
    )


def test_compare_takes_its_names_as_before():
    run = rlwidget.load(RECORDINGS / "version-2.rlrun")
    assert list(run.compare(other=run).phases) == ["before", "after"]
    for compared in (run.compare(run, ("a", "b")), run.compare(run, names=("a", "b"))):
        assert list(compared.phases) == ["a", "b"]


def test_the_other_tables_keep_their_columns():
    settings = {"env": "CartPole-v1", "num_env_runners": 0}
    plan = rlwidget.plan(settings, "CPU=4", algorithm="PPO")
    assert_begins_with(plan.bundles, "bundle role node CPU GPU")
    too_short_to_start_ray = rlwidget.speed_up(settings, 0.1, algorithm="PPO")
    assert_begins_with(too_short_to_start_ray.candidates, CANDIDATE_COLUMNS)
    assert rlwidget.search.model.Estimate._fields[:3] == (
        "env_steps_per_s",
        "is_measured",
        "beyond",
    )


def test_the_command_keeps_its_flags(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"rlwidget {rlwidget.__version__}\n"
