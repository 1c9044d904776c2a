"""During the run: runners that wait for the slowest of them."""

import statistics
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...accounting.causes import LEAST_SHARE
from ...common.findings import Fix, make_fix
from ...common.settings import settings_fix
from ...common.states import DIED_STATES
from ...common.words import seconds
from ...recording.model import Worker
from ..diagnosis import Diagnosis
from .recent import RecentIterations


def _peers(recent: RecentIterations) -> list[Worker]:
    """Runners that wait for each other. One that died or joined has sampled for less time."""
    runners = [
        runner
        for runner in recent.roles.get("env_runner", [])
        if "sample" in runner.spans and runner.spans["sample"].earliest("start_s") < recent.start
        if not any(one.state in DIED_STATES and one.time > recent.start for one in runner.changes)
        if runner.state_at(recent.start) not in DIED_STATES
    ]
    return runners if len(runners) > 1 and not recent.family.is_pipeline else []


def straggler(recent: RecentIterations) -> Diagnosis | None:
    if not (runners := _peers(recent)):
        return None
    return _one_is_slow(recent) or _they_take_turns(recent, runners)


def _rounds(recent: RecentIterations, runners: list[Worker]) -> Iterator[NDArray[np.float64]]:
    """How long each runner sampled, in each round that all of them took part in."""
    spans = [runner.spans["sample"].after(recent.start) for runner in runners]
    rows = np.concatenate([one[["start_s", "end_s", "busy_s", "count"]] for one in spans])
    rows = rows[(rows["count"] == 1) & (rows["end_s"] <= recent.end)]
    rows = rows[np.argsort(rows["start_s"])]
    begins_round = rows["start_s"][1:] >= np.maximum.accumulate(rows["end_s"])[:-1]
    for lengths in np.split(rows["busy_s"], np.flatnonzero(begins_round) + 1):
        if len(lengths) > 1:
            yield lengths


def _they_take_turns(recent: RecentIterations, runners: list[Worker]) -> Diagnosis | None:
    rounds = list(_rounds(recent, runners))
    slowest_s, mean_s = sum(one.max() for one in rounds), sum(one.mean() for one in rounds)
    lost = float(slowest_s - mean_s) / recent.training_s
    is_whole = recent.settings.get("batch_mode") == "complete_episodes"
    # Runners that share cores also end one after another, and lose nothing by it.
    share_cores = recent.core_wait(runners) > 0.3
    if share_cores or not recent.passes("straggler", lost, 0.15 if is_whole else 0.25):
        return None
    headline = f"Waiting for the slowest runner of each round takes {lost:.0%} of the time."
    details = (
        f"It samples for {seconds(slowest_s / len(rounds))}, and the runners for "
        f"{seconds(mean_s / len(rounds))} on average."
    )
    fix = make_fix("See which function takes the time", python='run.chart("flame")')
    if is_whole:
        details += ' With batch_mode="complete_episodes", each must finish its episode.'
        action, cost = (
            "Cut episodes where the batch is full",
            "that changes what is learned a little",
        )
        fix = settings_fix(action, cost, batch_mode="truncate_episodes")
    return _straggler(recent, headline, details, fix, lost)


def _busy_s(recent: RecentIterations) -> dict[str, float]:
    return {runner.name: recent.busy(runner, "sample") for runner in _peers(recent)}


def _lost_share(recent: RecentIterations) -> float:
    *_, second_s, slowest_s = sorted(_busy_s(recent).values())
    return (slowest_s - second_s) / recent.training_s


def slow_runner(recent: RecentIterations) -> Worker | None:
    """The one that all others wait for."""
    if not (busy := _busy_s(recent)):
        return None
    name = max(busy, key=busy.__getitem__)
    ratio = busy.pop(name) / max(statistics.median(busy.values()), 1e-6)
    is_slow = recent.passes("straggler", ratio, 1.8)
    is_dear = recent.passes("straggler", _lost_share(recent), LEAST_SHARE)
    return recent.trial.workers[name] if is_slow and is_dear else None


def _one_is_slow(recent: RecentIterations) -> Diagnosis | None:
    if not (runner := slow_runner(recent)):
        return None
    busy, name, process = _busy_s(recent), runner.name, runner.process
    slowest_s, usual_s = busy.pop(name), statistics.median(busy.values())
    where = f" It has pid {process.pid} on {process.node}." if process else ""
    headline = (
        f"{name.capitalize()} samples for {seconds(recent.per_iteration(slowest_s))} per "
        f"iteration and the others for {seconds(recent.per_iteration(usual_s))}."
    )
    python = f'run.spans.query("worker == {name!r}").groupby("phase").busy_s.sum()'
    fix = make_fix("See which part of its sampling is slow", python=python)
    return _straggler(recent, headline, f"They all wait for it.{where}", fix, _lost_share(recent))


def _straggler(
    recent: RecentIterations, headline: str, details: str, fix: Fix, lost: float
) -> Diagnosis:
    saves = lost * recent.training_s / (recent.end - recent.start)
    explains = ("sampling-bound",)
    return Diagnosis(
        "straggler", "warning", headline, [fix], saves, explains, details=details, saves=saves
    )
