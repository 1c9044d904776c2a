"""How long a sweep has to go: the rest of its trials, played through at the pace seen so far."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from ...common.resources import total
from ...common.states import ENDED_STATES
from ...common.sweeps import SweepFacts
from ...planning.schedule import Schedule
from ...recording.model import Amounts, Trial
from ...recording.store import Recording
from ...recording.trials import members, reservations, seconds_by_state

_HOLDING = ("starting", "running")
_MARGIN = 1.15  # on an upper bound, for a pace that varies
_MOST_PLAYED, _MOST_COMPARED = 500, 64


class TimeLeft(NamedTuple):
    seconds: float
    is_upper_bound: bool = False  # since a scheduler, a stop or a time budget may end it sooner


class _Job(NamedTuple):
    seconds: float
    demand: Amounts


def _started_at(trial: Trial) -> float:
    return max((one.time for one in trial.changes if one.state == "running"), default=math.inf)


def _progress(trial: Trial) -> float:
    progress = trial.results.latest("progress")
    return min(progress, 1.0) if progress > 0 else 0.0


def _whole_s(trial: Trial, facts: SweepFacts, now: float) -> float:
    """How long it trains from its start to its stop. NaN if it has not shown that."""
    is_whole = _progress(trial) == 1 or not (facts.may_end_sooner or facts.scheduler)
    if trial.state == "finished" and is_whole and not trial.marks and _started_at(trial) < now:
        return seconds_by_state(trial, now)["running"]
    rows = trial.results.after(_started_at(trial))[-50:]
    # The first iteration warms up.
    if len(rows) > 1 and (gained := rows["progress"][-1] - rows["progress"][0]) > 0:
        return float(rows["busy_s"][1:].sum() / gained)
    if len(trial.results) and (first := trial.results.earliest("progress")) > 0:
        return trial.results.earliest("busy_s") / min(first, 1) or math.nan
    return math.nan


class _Pace:
    def __init__(self, trials: Sequence[Trial], facts: SweepFacts, now: float) -> None:
        self._facts, self._now = facts, now
        timed = [(trial, _whole_s(trial, facts, now)) for trial in trials]
        self.whole_s = {trial.name: seconds for trial, seconds in timed if seconds > 0}
        self._timed = [trial for trial, seconds in timed if seconds > 0][-_MOST_COMPARED:]
        starts_s = _starts_s(trials) or [0.0]
        self._start_s = max(starts_s) if facts.scheduler else median(starts_s)
        self.handover_s = median(_handovers_s(trials) or [1.0])

    def _like(self, trial: Trial | None) -> float:
        """The mean of those that share the most settings with it."""
        config = trial.config.items() if trial else {}.items()
        shared = [len(config & other.config.items()) for other in self._timed]
        most = max(shared)
        alike = (one for one, count in zip(self._timed, shared, strict=True) if count == most)
        return fmean(self.whole_s[one.name] for one in alike)

    def rest_s(self, trial: Trial | None) -> float:
        """From now, or from when it has room. None stands for one that Tune has yet to make."""
        progress, state = (_progress(trial), trial.state) if trial else (0.0, "pending")
        whole_s = self.whole_s.get(trial.name if trial else "") or self._like(trial)
        training_s, start_s = (1 - progress) * whole_s, self._start_s
        if trial and state == "starting":
            start_s = max(0.0, start_s - (self._now - trial.changes[-1].time))
        elif trial and state == "running":
            since = max(_started_at(trial), trial.results.latest("end_s") if progress else 0.0)
            start_s, training_s = 0.0, max(0.0, training_s - (self._now - since))
        pauses = (1 - progress) / self._facts.pause_share if self._facts.pause_share else 0
        return start_s + training_s + self.handover_s + pauses * (self._start_s + self.handover_s)


def _starts_s(trials: Sequence[Trial]) -> list[float]:
    return [
        after.time - change.time
        for trial in trials[-_MOST_PLAYED:]
        for change, after in zip(trial.changes, trial.changes[1:], strict=False)
        if (change.state, after.state) == ("starting", "running")
    ]


def _handovers_s(trials: Sequence[Trial]) -> list[float]:
    """From a trial's end to the next one's start."""
    changes = sorted(change for trial in trials[-_MOST_PLAYED:] for change in trial.changes)
    gaps, ended_at = [], None
    for change in changes:
        if change.state in (*ENDED_STATES, "paused"):
            ended_at = change.time
        elif change.state == "starting" and ended_at is not None:
            gaps.append(change.time - ended_at)
    return gaps


def _most_at_once(trials: Sequence[Trial]) -> int:
    changes = [(c.time, c.state in _HOLDING, t.name) for t in trials for c in t.changes]
    holding, most = set[str](), 0
    for _, holds, name in sorted(changes, key=lambda change: change[0]):
        (holding.add if holds else holding.discard)(name)
        most = max(most, len(holding))
    return most


def _played_s(recording: Recording, trials: list[Trial], facts: SweepFacts, pace: _Pace) -> float:
    reserved = reservations(recording)
    needs = [reserved[trial.name] for trial in trials if trial.name in reserved] or [{}]
    running, queue = list[_Job](), list[_Job]()
    for trial in trials:
        if trial.state not in ENDED_STATES:
            job = _Job(pace.rest_s(trial), reserved.get(trial.name, needs[-1]))
            (running if trial.state in _HOLDING else queue).append(job)
    to_make, usual_s = max(0, (facts.total or 0) - len(trials)), pace.rest_s(None)
    played = min(to_make, _MOST_PLAYED)
    queue += [_Job(usual_s, needs[at % len(needs)]) for at in range(played)]
    room = total(node.total for node in recording.nodes.values() if node.is_alive)
    most, places = max(1, _most_at_once(trials)), facts.limit or math.inf
    if all(one == needs[0] for one in needs):  # then experience knows best, of others' work too
        places = most
    played_s = Schedule[_Job](room, places).duration_s(running, queue, lambda job: job.seconds)
    return played_s + (to_make - played) * usual_s / most


def time_left(recording: Recording, sweep: str) -> TimeLeft | None:
    """None while it is unknown, and if the sweep will never end."""
    facts, trials, now = recording.sweeps[sweep], members(recording, sweep), recording.now
    if facts.is_over or recording.ended:
        return None
    budget = None if facts.ends_by is None else TimeLeft(max(0.0, facts.ends_by - now), True)
    names = {trial.name for trial in trials}
    is_stuck = any(wait.trial in names and wait.blocked_by != "run" for wait in recording.waits)
    is_open = facts.total is None or (facts.may_end_sooner and not facts.has_fixed_stop)
    pace = _Pace(trials, facts, now)
    if is_open or is_stuck or not pace.whole_s:
        return budget
    seconds = max(0.0, _played_s(recording, trials, facts, pace) - pace.handover_s)
    left = TimeLeft(seconds)
    if facts.scheduler or facts.may_end_sooner:
        left = TimeLeft(_MARGIN * seconds, True)
    return min(left, budget or left)
