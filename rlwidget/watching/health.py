"""Tracers' events -> recording: failures, NaNs, leaks, and the figures of learning."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean

from ..common.code import Place
from ..common.rows import IterationRow, LearningRow
from ..common.signs import Error
from ..recording.model import LEARNING, BadValue, Failure, Trial
from ..recording.series import Series
from ..recording.store import Recording
from ..remote.tracing import events
from .workers import KnownWorker

MOST_MODULES = 500
_MOST_BAD_VALUES, _MOST_WAITING_ROWS = 50, 10_000


def _merged(rows: list[LearningRow]) -> LearningRow:
    merged = LearningRow(rows[0].start_s, rows[-1].end_s)
    for name, rule in LEARNING.rules.items():
        known = [value for row in rows if not math.isnan(value := getattr(row, name))]
        if known and rule in ("sum", "mean", "last"):
            value = sum(known) if rule == "sum" else fmean(known) if rule == "mean" else known[-1]
            setattr(merged, name, value)
    return merged


class HealthRecorder:
    def __init__(self, recording: Recording, named: Callable[[Place], Place]) -> None:
        self._recording, self._named = recording, named
        # By trial and module, until their iteration has ended.
        self._updates: dict[tuple[str, str], list[LearningRow]] = {}

    def named(self, error: Error) -> Error:
        return replace(error, place=error.place and self._named(error.place))

    def record(self, known: KnownWorker, event: events.HealthEvent, origin: float) -> None:
        trial, worker = known.trial, known.worker
        match event:
            case events.Raised():
                error = self.named(event.error)
                failure = Failure(self._recording.now, worker.name, error, lost_s=event.lost_s)
                failure.message = event.message
                trial.add_failure(failure)
            case events.NotFiniteSeen():
                time = event.time - origin
                _add_bad_value(trial, BadValue(time, worker.name, event.value, time))
            case events.UpdatesCounted():
                trial.counts_updates = True
            case events.Updated() if worker.index <= 1:  # all learners make the same updates
                for module, row in event.modules.items():
                    rows = self._updates.setdefault((trial.name, module), [])
                    rows.append(replace(row, end_s=row.end_s - origin))
                    if len(rows) > _MOST_WAITING_ROWS:
                        rows[:] = [_merged(rows)]
            case events.WeightsSeen():
                since = event.same_since.items()
                worker.same_weights_since = {module: time - origin for module, time in since}
                worker.weights_seen = event.time - origin
            case events.LeakFound(leak=leak):
                worker.leak = replace(leak, places=list(map(self._named, leak.places)))

    def record_iteration(
        self, trial: Trial, iteration: IterationRow, figures: Mapping[str, Mapping[str, float]]
    ) -> None:
        """An update that is told late, from another node, counts for the next one."""
        updated = (module for name, module in self._updates if name == trial.name)
        for module in dict.fromkeys([*figures, *updated]):
            waiting = self._updates.pop((trial.name, module), [])
            if later := [one for one in waiting if one.end_s > iteration.end_s]:
                self._updates[trial.name, module] = later
            reported = LearningRow(0, 0, iteration.iteration, **figures.get(module, {}))
            reported.updates = 0 if trial.counts_updates else math.nan
            row = _merged([reported, *(one for one in waiting if one.end_s <= iteration.end_s)])
            row.start_s, row.end_s = iteration.start_s, iteration.end_s
            if module not in trial.learning and len(trial.learning) < MOST_MODULES:
                trial.learning[module] = Series(LEARNING)
                self._recording.version += 1
            if module in trial.learning:
                trial.learning[module].append(row)


def _add_bad_value(trial: Trial, new: BadValue) -> None:
    for old in trial.bad_values:
        if (old.worker, old.value) == (new.worker, new.value):
            old.last_time = new.time
            return
    trial.bad_values.append(new)
    del trial.bad_values[_MOST_BAD_VALUES - 1 : -1]
