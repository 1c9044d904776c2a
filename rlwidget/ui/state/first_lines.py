"""First lines as the front end is sent them: the present one or, for a replay, all in turn."""

import math
from collections.abc import Callable, Iterable, Sequence

from ...advice.run import headline
from ...advice.run.headline import NOW, FirstLine
from ...recording.model import FindingPeriod, Trial
from ...recording.store import Recording
from .schema import FirstLineState

_MOST_TIMES = 200


def _times(trials: Iterable[Trial], periods: Iterable[FindingPeriod], most: int) -> list[float]:
    """At which a line may change."""
    times = {time for one in periods for time in (one.since, one.until) if time is not None}
    for trial in trials:
        ends = trial.iterations.column("end_s")
        times.update(change.time for change in trial.changes)
        times.update(ends[:: math.ceil(len(ends) / most) or 1].tolist())
    return sorted({0.0, *times})[:: math.ceil(len(times) / most) or 1]


def _in_turn(
    line_at: Callable[[float], FirstLine], earlier: Sequence[float], now: float
) -> list[FirstLineState]:
    lines: list[FirstLineState] = []
    for time in (*earlier, NOW):
        text, severity, _ = line_at(time)
        if not lines or (lines[-1]["text"], lines[-1]["severity"]) != (text, severity):
            since = min(time, now) if lines else 0.0
            lines.append({"time": since, "text": text, "severity": severity})
    return lines


def of_run(recording: Recording, *, is_replay: bool) -> list[FirstLineState]:
    times = _times(recording.trials.values(), recording.findings, _MOST_TIMES) if is_replay else []
    return _in_turn(lambda time: headline.of_run(recording, time), times, recording.now)


def of_trials(
    recording: Recording, trials: Sequence[Trial], *, is_replay: bool
) -> dict[str, list[FirstLineState]]:
    by_trial: dict[str | None, list[FindingPeriod]] = {}
    for period in recording.findings if is_replay else recording.active_findings():
        by_trial.setdefault(period.finding.trial, []).append(period)
    most = max(8, _MOST_TIMES // max(len(trials), 1))

    def of(trial: Trial) -> list[FirstLineState]:
        periods = [*by_trial.get(trial.name, ()), *by_trial.get(None, ())]
        times = _times([trial], periods, most) if is_replay else []
        return _in_turn(
            lambda time: headline.of_trial(recording, trial, periods, time), times, recording.now
        )

    return {trial.name: of(trial) for trial in trials}
