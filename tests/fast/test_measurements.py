"""What a planner shows after one search and after several. The timings are made up."""

import json
from unittest.mock import Mock

import pytest
from helpers import eventually
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.common.words import PHASES
from rlwidget.search.candidates import Candidate


@pytest.fixture
def planner():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    planner = rlwidget.Planner(config, launch="build")
    yield planner
    planner.close()


def shown(planner, **request):
    planner._handle_custom_msg(request or {"do": "cancel"}, [])
    return json.loads(planner._state)


def measure(planner, *rates, envs=None):
    """`rates` are the original's and, with so many `envs`, the winner's."""
    planner.measure(0.1)  # too short to start Ray
    eventually(lambda: planner.result)
    search = planner._editor.search
    search.candidates = [search.original] if rates else []
    if envs:
        knobs = search.original.knobs._replace(envs=envs)
        search.winner = Candidate(knobs, {"num_envs_per_env_runner": envs})
        search.candidates.append(search.winner)
    for candidate, rate in zip(search.candidates, rates, strict=False):
        phases = dict.fromkeys(PHASES, 0.0) | {"sample": 1.0}
        run = {"phases": phases, "env_steps": rate, "iterations": 1, "has_returns": True}
        candidate.record(run, 1)


def test_the_best_is_the_measured_config_whatever_was_edited_since(planner):
    measure(planner, 100, 750, envs=8)
    planner.num_learners, planner.launch = 1, "tune"
    assert sorted(json.loads(planner._state)["best_changes"]) == [
        "launch: tune → build",
        "num_envs_per_env_runner: 1 → 8",
        "num_learners: 1 → 0",
    ]
    assert "for Tuner.fit()" in repr(planner) and "param_space=planner.config" in repr(planner)
    assert not shown(planner, do="adopt")["best_changes"]
    assert planner.python == "config.env_runners(num_envs_per_env_runner=8)"
    assert planner.launch == "build"
    planner.undo()
    assert (planner.num_learners, planner.num_envs_per_env_runner, planner.launch) == (1, 1, "tune")


def test_the_winner_has_one_figure(planner, monkeypatch):
    monkeypatch.setattr("rlwidget.search.report.speedup", lambda _: 8.12)  # from confirming runs
    measure(planner, 100, 750, envs=8)
    state = shown(planner, do="adopt")
    assert state["search"]["headline"].startswith("8.12×")
    rate = state["search"]["candidates"][1]["figure"].split()[0]
    assert state["estimate"]["headline"] == f"Measured: {rate} env steps/s, 8.12× the original."


def test_results_add_up(planner):
    measure(planner, 100, 400, envs=4)
    shown(planner, do="adopt")
    measure(planner, 500, 1000, envs=8)
    measure(planner)  # which measures nothing
    state = shown(planner, do="adopt")
    rates = [candidate["figure"].split()[0] for candidate in state["search"]["candidates"]]
    assert rates == ["100", "444", "1,000"]
    assert state["search"]["headline"].startswith("8.00× the original")
    assert "8.00× the original" in state["estimate"]["headline"]
    assert planner.num_envs_per_env_runner == planner.result.config.num_envs_per_env_runner == 8


def test_what_cannot_start_has_no_speed(planner, monkeypatch):
    measure(planner, 100)
    assert shown(planner)["estimate"]["measured"]
    model = Mock(estimate=lambda _: (50.0, False, ""), forecast=lambda _: Mock(doubt=0))
    planner._editor.search.model = model
    monkeypatch.setattr("rlwidget.search.report.notes", lambda _: [])
    planner.num_envs_per_env_runner = 3
    assert shown(planner)["estimate"]["details"] == ["That is 0.5× the original."]
    planner.num_env_runners = 5_000
    state = shown(planner)
    assert (state["verdict"], state["estimate"]) == ("never", None)
