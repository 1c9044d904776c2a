"""The only place that chooses a first line. Every view is sent its result.

A bad ending comes first, and then an alarm. Then a sweep has its counts, and any other run
what its breakdown says.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ...accounting.stretches import LONG_S
from ...common.findings import Severity
from ...common.signs import CRASH, Ending
from ...common.words import (
    LOOKED,
    PHASE_NAMES,
    PHASES,
    first_line_of,
    fits_first_line,
    rough_duration,
    seconds,
)
from ...recording.model import FindingPeriod, Rank, Trial
from ...recording.series import Rows
from ...recording.store import Recording
from .sweep_progress import shown_sweep, sweep_line

NOW = math.inf
_REVIEW_S = 4.0  # until the rules have seen what has come
_WITHOUT_ITERATIONS = {
    "pending": "Pending: waiting for resources.",
    "starting": "Starting the workers.",
    "running": "No iteration has finished yet.",
    "paused": "It was paused before any iteration ended.",
    "finished": "It finished, and no iteration was recorded.",
    "failed": "It failed before any iteration ended.",
    "stopped": "It was stopped before any iteration ended.",
    "interrupted": "It was interrupted before any iteration ended.",
    "killed": "It was killed before any iteration ended.",
    "cut-off": "It was cut off before any iteration ended.",
    "never-started": "It never started.",
}
_WHEN_WATCHING_ENDED = {
    "pending": "It was still pending when watching ended.",
    "starting": "Its workers were starting when watching ended.",
    "running": "No iteration ended while it was watched.",
}


class FirstLine(NamedTuple):
    text: str
    severity: Severity | None = None  # of its finding
    trial: str | None = None  # that it is about


def _lead(periods: Iterable[FindingPeriod], time: float, last: Rank) -> FindingPeriod | None:
    standing = (one for one in periods if one.stands_at(time) and not one.is_explained)
    return min((one for one in standing if one.rank <= last), key=FindingPeriod.order, default=None)


def _of_finding(period: FindingPeriod, before: str = "") -> FirstLine:
    finding = period.finding
    return FirstLine(
        before + (finding.headline or finding.message), finding.severity, finding.trial
    )


def _last_iteration(rows: Rows) -> str:
    """Too few for a verdict have ended, or the file is from before there was one for every run."""
    spent = {phase: float(rows[f"{phase}_s"][0] / rows["count"][0]) for phase in PHASES}
    total_s, largest = max(sum(spent.values()), 1e-9), max(spent, key=spent.__getitem__)
    return (
        f"Iteration {rows['iteration'][0]:,.0f} took {seconds(total_s)}, "
        f"{spent[largest] / total_s:.0%} of it {PHASE_NAMES[largest]}."
    )


def _without_finding(trial: Trial, time: float, now: float, *, is_over: bool) -> str:
    if trial.launch == "unknown":
        looks = [one.spans[LOOKED] for one in trial.workers.values() if LOOKED in one.spans]
        if not looks:
            return "These RLlib workers run in this cluster. Only their CPU and memory are known."
        if min(time, now) - min(one.earliest("start_s") for one in looks) < LONG_S + _REVIEW_S:
            return "Reading the workers' stacks."
        return "Inferred from stacks: none of your functions stands out."
    if len(rows := trial.iterations.rows()) and rows["end_s"][0] <= time:
        return _last_iteration(rows[rows["end_s"] <= time][-1:])
    if trial.results.earliest("end_s") <= time:
        return "It reports results to Tune, but has not trained an RLlib algorithm."
    state = trial.state_at(time)
    said = (_WITHOUT_ITERATIONS | _WHEN_WATCHING_ENDED) if is_over else _WITHOUT_ITERATIONS
    return said.get(state, f"No iteration was recorded ({state.replace('-', ' ')}).")


def _ending_sentences(recording: Recording, ending: Ending) -> tuple[str, str]:
    """In full, and in short."""
    error, trials = ending.error, recording.trials.values()
    if ending.how == "cut-off":
        when = rough_duration(recording.now)
        return f"The run was cut off at {when}, perhaps by SIGKILL or a lost node.", "Cut off."
    short = f"{ending.how.capitalize()}."
    if ending.how != "failed":
        return f"The run was {ending.how}{f' by {error.type}' if error else ''}.", short
    if ending.exit_code:
        return f"The run failed with exit code {ending.exit_code}.", short
    if error and all(one.error.type != error.type for trial in trials for one in trial.failures):
        return f"The run failed with {'a crash, ' * (error.kind == CRASH)}{error}.", short
    if len(trials) > 1 and (failed := sum(trial.state == "failed" for trial in trials)):
        return f"{failed:,} of {len(trials):,} trials failed.", short
    return "The run failed.", short


def _after_ending(recording: Recording, line: FirstLine, time: float) -> FirstLine:
    ending = recording.ending
    if time != NOW or ending is None or ending.how == "finished":
        return line
    text, short = _ending_sentences(recording, ending)
    is_alarm = line.severity in ("error", "warning")
    # The user has ended an interrupted run, perhaps because of what its line said.
    is_still_news = is_alarm or (line.severity and ending.how == "interrupted")
    if is_still_news or shown_sweep(recording):
        both = f"{text} {line.text}", f"{short} {line.text}"
        text = next(filter(fits_first_line, both), text)
    return FirstLine(text, line.severity if ending.how == "interrupted" else "error", line.trial)


def _of_trial(
    recording: Recording, trial: Trial, periods: Iterable[FindingPeriod], time: float
) -> FirstLine:
    owners = (trial.name,) if shown_sweep(recording) else (trial.name, None)
    if lead := _lead((one for one in periods if one.finding.trial in owners), time, Rank.OVERVIEW):
        return _of_finding(lead)
    is_over = recording.ended and not recording.goes_on and time == NOW
    return FirstLine(
        _without_finding(trial, time, recording.now, is_over=is_over), trial=trial.name
    )


def of_trial(
    recording: Recording, trial: Trial, periods: Iterable[FindingPeriod], time: float = NOW
) -> FirstLine:
    """`periods` are the recording's findings, or at least those of this trial and of no trial."""
    line = _of_trial(recording, trial, periods, time)
    return line if shown_sweep(recording) else _after_ending(recording, line, time)


def _of_run(recording: Recording, time: float) -> FirstLine:
    sweep = shown_sweep(recording)
    lead = _lead(recording.findings, time, Rank.CAUSE if sweep else Rank.OVERVIEW)
    if sweep and not (lead and lead.rank == Rank.ALARM):
        counts = sweep_line(recording, sweep, time)
        if lead:
            cause = f"Largest cost: {lead.subject} ({lead.cost:.0%})."
            return _of_finding(lead)._replace(text=first_line_of(counts, cause)[0])
        return FirstLine(counts)
    if lead:
        trial = lead.finding.trial
        return _of_finding(lead, f"{trial}: " if trial and len(recording.trials) > 1 else "")
    if recording.trials:
        return _of_trial(recording, next(reversed(recording.trials.values())), (), time)
    if recording.goes_on:
        return FirstLine("The job is starting: nothing has been built, trained or fitted yet.")
    if recording.ended and time == NOW:
        return FirstLine("Nothing was built, trained or fitted.")
    return FirstLine("Nothing has been built, trained or fitted yet.")


def of_run(recording: Recording, time: float = NOW) -> FirstLine:
    return _after_ending(recording, _of_run(recording, time), time)
