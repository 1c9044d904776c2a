"""Editing, undo and measuring, without a widget."""

import math

import pytest
from helpers import eventually, finding, python
from ray.rllib.algorithms.ppo import PPOConfig

from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.inputs.configs import read_source
from rlwidget.ui.planner.editor import SETTINGS, Editor


def editor_on(cluster, launch="tune"):
    return Editor(read_source(PPOConfig().environment("CartPole-v1")), cluster, launch)


def test_it_needs_no_notebook():
    code = "import sys, rlwidget.ui.planner.editor; print(*sys.modules)"
    assert not {"IPython", "ipywidgets", "anywidget"} & set(python(code).split())


def test_each_kind_of_edit_is_announced_and_undone_in_turn():
    editor = editor_on("CPU=8")
    seen = [editor.values]
    editor.on_edit = lambda: seen.append(editor.values)
    editor.set("num_env_runners", 20)
    editor.apply(finding(editor.planned, "exceeds-cluster").fixes[0])
    editor.set("cluster", "CPU=4")
    editor.set("launch", "build")
    editor.fit_to_cluster()
    assert [values["num_env_runners"] for values in seen] == [2, 20, 7, 7, 7, 4]
    assert editor.python == "config.env_runners(num_env_runners=4)"
    for before in reversed(seen[:-1]):
        editor.undo()
        assert editor.values == before
    assert (editor.can_undo, editor.python) == (False, "")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("num_learners", -1),
        ("cluster", "lots"),
        ("launch", "fit"),
        ("lr", 1),
        *((name, math.nan) for name in SETTINGS),
    ],
)
def test_a_refused_edit_changes_nothing(name, value):
    editor = editor_on("CPU=8")
    before = editor.planned
    with pytest.raises(ValueError, match=name):
        editor.set(name, value)
    assert editor.planned is before
    assert not editor.can_undo


def test_the_same_value_again_is_no_step():
    editor = editor_on("CPU=8")
    assert not editor.set("num_env_runners", 2)
    assert not editor.can_undo


def test_measuring_reports_its_end_and_its_result_can_be_undone():
    editor, reports = editor_on(None), []
    editor.on_progress = lambda: reports.append(editor.search.is_done)
    editor.measure(0.1)  # too short to start Ray
    eventually(lambda: True in reports)
    editor.search.winner.settings = {"num_envs_per_env_runner": 4}
    editor.use_best()
    assert editor.values["num_envs_per_env_runner"] == 4
    editor.undo()
    assert editor.values["num_envs_per_env_runner"] == 1


def test_a_change_of_the_real_cluster_is_planned_but_is_no_edit(monkeypatch):
    now, reads = ["CPU=2"], []

    def current_cluster():
        reads.append(now[0])
        return resolve_cluster(now[0])

    monkeypatch.setattr("rlwidget.inputs.clusters.current_cluster", current_cluster)
    editor, what_if = editor_on(None), editor_on("CPU=2")
    assert not editor.follow_cluster("small")
    now[0] = "CPU=8"
    assert (editor.follow_cluster("large"), what_if.follow_cluster("large")) == (True, False)
    assert (editor.planned.verdict, editor.can_undo) == ("fits", False)
    reads.clear()
    assert (editor.follow_cluster("large"), reads) == (False, [])
