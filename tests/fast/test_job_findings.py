"""What `rlwidget run` keeps of a plan, without starting Ray."""

import json
import random
from enum import Enum
from pathlib import Path

import pytest
from generated import add_iteration, generated
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget
from rlwidget.advice.run.findings import review
from rlwidget.cli import main
from rlwidget.cli.job import plan_findings
from rlwidget.cli.job.watch import JobLog
from rlwidget.common.findings import Finding, make_fix
from rlwidget.recording import writing
from rlwidget.recording.model import FindingPeriod


@pytest.fixture
def recording():
    recording = generated()
    recording.findings = []
    return recording


def planned(cluster):
    return rlwidget.plan(PPOConfig().environment("CartPole-v1"), cluster, "build").findings


def standing(recording):
    return [period.finding for period in recording.active_findings() if period.is_from_plan]


def test_a_warning_is_logged_once_and_is_in_the_file_and_the_report(recording, tmp_path, capfd):
    found, log, path = planned("CPU=8 GPU=1 allowed_cpus=4"), JobLog(), tmp_path / "job.rlrun"
    warning, info = found
    assert (warning.code, info.severity) == ("cpus-miscounted", "info")
    for _ in range(2):
        plan_findings.record(recording, found)
        add_iteration(recording, recording.trials["trial"], 6, random.Random(0))
        recording.revise(review(recording))
        plan_findings.end_disproved(recording)
        log.update(recording, at_once=True)
    assert standing(recording) == [warning]
    assert capfd.readouterr().err.count(f"rlwidget: {warning}") == 1

    writing.save(recording, path)
    run = rlwidget.load(path)
    assert warning in run.findings
    assert run.notices == ["trial"]
    assert main(["report", str(path), "--json"]) == 0
    reported = {one["code"]: one for one in json.loads(capfd.readouterr().out)["findings"]}
    assert reported["cpus-miscounted"]["fixes"][0]["python"] == "ray.init(num_cpus=4)"


def test_an_error_stands_until_every_trial_has_trained(recording):
    plan_findings.record(recording, planned("CPU=1"))
    plan_findings.end_disproved(recording)  # what was trained before says nothing of it
    assert [finding.code for finding in standing(recording)] == ["exceeds-cluster"]

    late = recording.trial("late", "build")
    late.worker("main", 0)
    add_iteration(recording, recording.trials["trial"], 6, random.Random(0))
    plan_findings.end_disproved(recording)
    assert standing(recording)

    add_iteration(recording, late, 1, random.Random(0))
    plan_findings.end_disproved(recording)
    assert not standing(recording)


def test_a_runs_finding_is_logged_beside_the_plans_of_the_same_code(recording, capfd):
    plan_findings.record(recording, [Finding("exceeds-memory", "warning", "Before.")])
    during = Finding("exceeds-memory", "warning", "During.", trial="trial")
    recording.findings.append(FindingPeriod(during, recording.now))
    JobLog().update(recording, at_once=True)
    assert capfd.readouterr().err.count("[exceeds-memory]") == 2


@pytest.mark.parametrize("value", [Enum("Mode", "SYNC").SYNC, int, (1, 2), f"{Path.home()}/data"])
def test_a_file_holds_no_object_and_no_home_folder_of_a_fix(recording, tmp_path, value):
    odd = make_fix("Set it", python=f"read('{Path.home()}/data')", settings={"name": value})
    plain = make_fix("Fewer", "slower", python="...", settings={"num_env_runners": 1})
    text = f"It reads {Path.home()}/data."
    plan_findings.record(recording, [Finding("odd", "warning", text, (odd, plain), None, text)])
    writing.save(recording, tmp_path / "job.rlrun")
    (read,) = rlwidget.load(tmp_path / "job.rlrun").findings
    assert read.message == read.headline == "It reads ~/data."
    assert read.fixes == (make_fix("Set it", python="read('~/data')"), plain)
