"""During the run: runners that are slow or late."""

import math
import statistics
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...common.findings import Fix, Severity
from ...common.settings import settings_fix
from ...common.words import count, seconds
from ...recording.model import Worker
from ..diagnosis import Diagnosis
from .recent import RecentIterations


def straggler(recent: RecentIterations) -> Diagnosis | None:
    runners = [w for w in recent.roles.get("env_runner", []) if "sample" in w.spans]
    if len(runners) < 2 or recent.family.is_pipeline:
        return None
    return _one_is_slow(recent, runners) or _they_take_turns(recent, runners)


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
    message = (
        f"The runners wait for the slowest of each round, which costs {lost:.0%} of the time: it "
        f"samples for {seconds(slowest_s / len(rounds))}, and they for "
        f"{seconds(mean_s / len(rounds))} on average."
    )
    options = [Fix("See which function takes the time", None, 'run.chart("flame")')]
    if is_whole:
        message += ' With batch_mode="complete_episodes", each must finish its episode.'
        summary = "Cut episodes where the batch is full: that changes what is learned a little"
        options = [settings_fix(summary, batch_mode="truncate_episodes")]
    return Diagnosis("straggler", "warning", message, options, lost, ("sampling-bound",))


def _one_is_slow(recent: RecentIterations, runners: list[Worker]) -> Diagnosis | None:
    busy = {runner.name: recent.busy(runner, "sample") for runner in runners}
    name = max(busy, key=busy.__getitem__)
    slowest = busy.pop(name)
    usual = statistics.median(busy.values())
    lost = (slowest - max(busy.values())) / recent.training_s
    if not (
        recent.passes("straggler", slowest / max(usual, 1e-6), 1.8)
        and recent.passes("straggler", lost, 0.15)
    ):
        return None
    process = recent.trial.workers[name].process
    where = f" (pid {process.pid} on {process.node})" if process else ""
    message = (
        f"{name.capitalize()}{where} samples for {seconds(recent.per_iteration(slowest))} per "
        f"iteration and the others for {seconds(recent.per_iteration(usual))}. They all wait "
        f"for it: at their pace, training would be at most {1 / (1 - min(lost, 0.99)):.1f}× faster."
    )
    options = [Fix("See which part of its sampling is slow", None, _parts_of(name))]
    return Diagnosis("straggler", "warning", message, options, lost, ("sampling-bound",))


def _parts_of(worker: str) -> str:
    return f'run.spans.query("worker == {worker!r}").groupby("phase").busy_s.sum()'


def sample_timeout(recent: RecentIterations) -> Diagnosis | None:
    timeout, main = recent.settings.get("sample_timeout_s"), recent.trial.workers.get("main")
    runners = recent.roles.get("env_runner", [])
    if not timeout or recent.family.is_pipeline or not main or "sample" not in main.spans:
        return None
    waits = main.spans["sample"].last(3)
    if not (waits["busy_s"] / waits["count"] >= timeout).any():
        return None

    def longest(worker: Worker) -> float:
        running = recent.recording.now - worker.open_spans.get("sample", math.inf)
        if "sample" not in worker.spans:
            return running
        rows = worker.spans["sample"].last(3)
        return float(max([running, *rows["busy_s"] / rows["count"]]))

    late = [took for worker in runners if (took := longest(worker)) >= 0.95 * timeout]
    if not late:
        return None
    message = (
        f"{len(late)} of {count(len(runners), 'env runner')} took longer than sample_timeout_s "
        f"({seconds(timeout)}), up to {seconds(max(late))}. RLlib drops late samples"
        + (", so nothing is learned." if len(late) == len(runners) else ".")
    )
    longer = math.ceil(3 * max(late))
    options = [settings_fix(f"Wait up to {longer:,} s for a sample", sample_timeout_s=longer)]
    severity: Severity = "error" if len(late) == len(runners) else "warning"
    cost = len(late) / len(runners)
    return Diagnosis("sample-timeout", severity, message, options, cost, ("sampling-bound",))
