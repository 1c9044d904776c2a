"""On recordings of real sweeps."""

from dataclasses import replace

import pytest
from helpers import RECORDINGS, ROOT

import rlwidget
from rlwidget.advice.run.time_left import time_left
from rlwidget.recording.series import Series


def as_it_stood(path, share):
    """The recording, less what happened after that share of its time; and the seconds left."""
    recording = rlwidget.load(path)._recording
    end = max(trial.changes[-1].time for trial in recording.trials.values())
    recording.now, recording.ended = share * end, False
    recording.sweeps = {name: replace(one, is_over=False) for name, one in recording.sweeps.items()}
    for name, trial in list(recording.trials.items()):
        trial.changes = [change for change in trial.changes if change.time <= recording.now]
        rows, trial.results = trial.results.rows(), Series(trial.results.table)
        trial.results.extend(rows[rows["end_s"] <= recording.now])
        if not trial.changes:
            del recording.trials[name]
    return recording, end - recording.now


@pytest.mark.parametrize("share", [0.25, 0.5, 0.7])
@pytest.mark.parametrize("name", ["one-at-a-time", "two-at-a-time"])
def test_the_time_left_is_within_a_fifth(name, share):
    recording, true_s = as_it_stood(RECORDINGS / "rules" / f"sweep-{name}.rlrun", share)
    assert time_left(recording, "sweep") == (pytest.approx(true_s, rel=0.2), False)


def test_under_a_scheduler_it_is_an_upper_bound():
    """The worst case is a scheduler that stops nothing."""
    recording, true_s = as_it_stood(RECORDINGS / "rules" / "sweep-one-at-a-time.rlrun", 0.25)
    recording.sweeps["sweep"] = replace(recording.sweeps["sweep"], scheduler="ASHA")
    seconds, is_upper_bound = time_left(recording, "sweep")
    assert seconds > true_s and is_upper_bound


def test_the_bundles_chart_is_of_one_moment_and_each_trial_has_its_curve():
    run = rlwidget.load(RECORDINGS / "rules" / "sweep-two-at-a-time.rlrun")
    one_trial = run.bundles.groupby(["trial", "bundle"]).CPU.last().sum() / 4
    # The next trial's group may be placed before the last one's is removed.
    assert run.chart("bundles").data.reserved.sum() / one_trial in (2, 3)
    curves = run.chart("return").data.groupby("line").env_steps.max()
    assert curves.to_dict() == {f"lr={lr}": 3000 for lr in (0.001, 0.0003, 0.0001, 3e-5)}
    assert run.chart("return", x="time").to_dict()["encoding"]["x"]["field"] == "time"


def test_compare_takes_several_runs():
    first, *others = map(rlwidget.load, sorted((ROOT / "notebooks/recordings").glob("slurm-*")) * 2)
    compared = first.compare(*others[:2], names=("a", "b", "c"))
    assert (list(compared.phases), compared.speedups["c"]) == (["a", "b", "c"], 1)
    assert set(compared.chart("return").data.line) <= {"a", "b", "c"}
    with pytest.raises(ValueError, match="3 different names"):
        first.compare(*others[:2], names=("a", "b"))
