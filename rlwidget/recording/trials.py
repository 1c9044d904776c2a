"""What each trial has come to: its times, what it reserved, and how good it is."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..common.resources import total
from ..common.signs import AFTERMATH, CRASH, MEMORY_KILL
from ..common.states import ENDED_STATES
from .model import Amounts, Failure, Trial
from .store import Recording

_ONE_FAILURE_S = 30.0  # what raises this soon after a worker did is taken to follow from that


def seconds_by_state(trial: Trial, now: float) -> dict[str, float]:
    seconds: dict[str, float] = dict.fromkeys(("pending", "paused", "starting", "running"), 0.0)
    ends = [*(change.time for change in trial.changes[1:]), now]
    lengths = [(change.state, end - change.time) for change, end in zip(trial.changes, ends)]  # noqa: B905
    for state, length in [*lengths, *trial.forgotten_s.items()]:
        if state not in ENDED_STATES:
            seconds[state] = seconds.get(state, 0.0) + length
    return seconds


def main_total(trial: Trial, phase: str, column: str = "busy_s") -> float:
    """Over all of the main process's spans of that phase."""
    spans = trial.workers["main"].spans.get(phase) if "main" in trial.workers else None
    return float(spans.column(column).sum()) if spans else 0.0


def reservations(recording: Recording) -> dict[str, Amounts]:
    """What each trial holds while it runs."""
    bundles: dict[str, dict[int, Amounts]] = {}
    for change in recording.bundle_log:
        bundles.setdefault(change.trial, {})[change.bundle] = change.held.resources
    return {trial: total(held.values()) for trial, held in bundles.items()}


def iterations_done(trial: Trial) -> int:
    done = (trial.results or trial.iterations).latest("iteration")
    return int(done) if math.isfinite(done) else 0


def last_return(trial: Trial) -> float:
    return (trial.results or trial.iterations).latest("episode_return")


def best_return(trial: Trial) -> float:
    """An older file has it only in its rows."""
    if trial.best_return is not None:
        return trial.best_return
    return float(np.fmax.reduce(trial.iterations.column("episode_return"), initial=math.nan))


def score(trial: Trial) -> float:
    return trial.results.latest("score") if trial.results else last_return(trial)


def best_of(trials: Iterable[Trial], mode: str) -> Trial | None:
    """By its last result, as Tune's `get_best_result` goes."""
    scored = [trial for trial in trials if math.isfinite(score(trial))]
    return (min if mode == "min" else max)(scored, key=score, default=None)


def first_failure(trial: Trial) -> Failure | None:
    """Of the latest ones, the one that the others follow from."""
    failures = [one for one in trial.failures if one.error.kind != AFTERMATH] or trial.failures
    last = max((one.last_time for one in failures), default=0)

    def order(one: Failure) -> tuple[bool, ...]:
        has_died = one.error.kind in (CRASH, MEMORY_KILL)
        return one.lost_s is not None, not has_died, not one.error.place, one.worker == "main"

    latest = (one for one in failures if one.last_time > last - _ONE_FAILURE_S)
    return min(latest, key=order, default=None)


class Outcome(NamedTuple):
    """A row of `run.trials`."""

    trial: str
    state: str
    iterations: int
    best_return: float
    last_return: float
    waited_s: float
    startup_s: float
    train_s: float
    cpu_hours: float
    gpu_hours: float
    error: str | None


def outcome(trial: Trial, reserved: Amounts | None, now: float) -> Outcome:
    spent = seconds_by_state(trial, now)
    restore_s = main_total(trial, "restore")  # Tune counts a trial as running meanwhile
    held_hours = (spent["starting"] + spent["running"]) / 3600
    if reserved is None and trial.launch == "tune" and held_hours:
        held_hours = math.nan
    train_s = float(trial.iterations.column("total_s").sum())
    if trial.launch == "tune" and not trial.iterations:
        train_s = spent["running"] - restore_s
    failure = first_failure(trial) if trial.state == "failed" else None
    has_start = bool(trial.changes) and trial.changes[0].state != "running"
    return Outcome(
        trial=trial.name,
        state="pending" if trial.state == "starting" else trial.state,
        iterations=iterations_done(trial),
        best_return=best_return(trial),
        last_return=last_return(trial),
        waited_s=spent["pending"] + spent["paused"] if has_start else math.nan,
        startup_s=spent["starting"] + restore_s if has_start else math.nan,
        train_s=math.nan if trial.launch == "unknown" else train_s,
        cpu_hours=held_hours * (reserved or {}).get("CPU", 0),
        gpu_hours=held_hours * (reserved or {}).get("GPU", 0),
        error=str(failure.error) if failure else None,
    )


def members(recording: Recording, sweep: str) -> list[Trial]:
    return [trial for trial in recording.trials.values() if trial.sweep == sweep]


def varied_names(trials: Iterable[Trial]) -> list[str]:
    return list(Counter(name for trial in trials for name in trial.config))
