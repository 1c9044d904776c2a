"""A short report on a run, as text or as plain data."""

import math
from collections.abc import Iterator
from dataclasses import asdict

from ...advice.run.sweep_progress import shown_sweep, sweep_line
from ...common.findings import Finding
from ...common.words import ROLE_NAMES, STARTING_PHASES, printable
from ...recording import trials
from ...recording.model import Trial
from ...recording.profiles import seconds_by_stack, sure_seconds, time_by_function
from ...recording.store import Recording
from ..text.breakdown import row_text, titled_rows
from ..text.run import earlier_alarms, first_line, phase_seconds, run_text, shown_trial
from ..text.sweep import best_line

_MOST_TRIALS, _MOST_WORKERS, _MOST_ROWS, _MOST_FUNCTIONS = 8, 32, 16, 10


def _functions(
    recording: Recording, some: list[Trial]
) -> Iterator[tuple[float, dict[str, object]]]:
    """Each with the seconds in its own lines, by role."""
    for role in ROLE_NAMES:
        workers = [one for trial in some for one in trial.by_role().get(role, [])]
        profiles = [
            profile
            for worker in workers[:_MOST_WORKERS]
            for phase, profile in worker.profile.items()
            if phase not in STARTING_PHASES
        ]
        stacks = seconds_by_stack(profiles, of=sure_seconds)
        whole_s = sum(seconds_by_stack(profiles).values())
        for function, time in time_by_function(recording.calls, stacks).items():
            about = {"function": function.name, "file": function.file, "line": time.line}
            share = time.self_s / whole_s
            yield time.self_s, {**about, "owner": function.owner, "role": role, "self_share": share}


def report_text(recording: Recording, *, with_findings: bool = True) -> str:
    lines = [run_text(recording, with_findings=with_findings)]
    trial = shown_trial(recording)
    title, rows = titled_rows(recording, trial, _MOST_ROWS) if trial else ("", [])
    if trial and rows:
        whose = f" of {trial.name}" if len(recording.trials) > 1 else ""
        lines += [f"{title}{whose}:", *map(row_text, rows)]
    return printable("\n".join(lines))


def has_failed(recording: Recording) -> bool:
    errors = (one.finding.severity == "error" for one in recording.active_findings())
    has_ended_badly = recording.ending is not None and recording.ending.how != "finished"
    states = (trial.state for trial in recording.trials.values())
    return has_ended_badly or any(errors) or "failed" in states


def _finding_data(finding: Finding) -> dict[str, object]:
    return {**asdict(finding), "gain": finding.gain if math.isfinite(finding.gain) else None}


def report_data(recording: Recording) -> dict[str, object]:
    reserved, every = trials.reservations(recording), list(recording.trials.values())
    sweep = shown_sweep(recording)
    functions = sorted(_functions(recording, every[-_MOST_TRIALS:]), key=lambda one: -one[0])
    return {
        "first_line": first_line(recording),
        "ending": recording.ending and recording.ending.how,
        "sweep": sweep and f"{sweep_line(recording, sweep)} {best_line(recording, sweep)}".strip(),
        "started_at": recording.started_at,
        "duration_s": recording.now,
        "trials": [
            {
                **trials.outcome(trial, reserved.get(trial.name), recording.now)._asdict(),
                "title": trial.title,
                "config": trial.config,
                "seconds_per_iteration": phase_seconds(trial),
            }
            for trial in every
        ],
        "findings": [_finding_data(period.finding) for period in recording.active_findings()],
        "history": [
            {**_finding_data(period.finding), "start_s": period.since, "end_s": period.until}
            for period in earlier_alarms(recording)
        ],
        "hotspots": [about for seconds, about in functions[:_MOST_FUNCTIONS] if seconds],
        "notices": [notice.text for notice in recording.notices],
    }
