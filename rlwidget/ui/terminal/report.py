"""A short report on a run, as text or as plain data."""

from typing import NamedTuple

from ...common.code import Place
from ...common.words import ROLE_NAMES, STARTING_PHASES, printable
from ...recording import trials
from ...recording.model import Trial
from ...recording.profiles import seconds_by_stack, sure_seconds, time_by_function
from ...recording.store import Recording
from ..run_text import first_line, phase_seconds, run_text, sweep_lines

_MOST_TRIALS, _MOST_WORKERS = 8, 32
_LEAST_WORK_S = 1.0  # a share of less rests on a handful of samples


class Hot(NamedTuple):
    place: Place
    role: str
    share: float  # of that role's working time

    def __str__(self) -> str:
        where = f"{self.place.function.name} ({self.place})"
        return f"{self.share:4.0%} of the {ROLE_NAMES[self.role]}'s work: {where}"


def hottest(recording: Recording, some: list[Trial], most: int) -> list[Hot]:
    """By the time in their own lines. The user's go first, if they take a twentieth."""
    found: list[tuple[bool, float, Hot]] = []
    for role in ROLE_NAMES:
        workers = [one for trial in some[-_MOST_TRIALS:] for one in trial.by_role().get(role, [])]
        profiles = [
            profile
            for worker in workers[:_MOST_WORKERS]
            for phase, profile in worker.profile.items()
            if phase not in STARTING_PHASES
        ]
        stacks = seconds_by_stack(profiles, of=sure_seconds)
        whole_s = sum(seconds_by_stack(profiles).values())
        if whole_s < _LEAST_WORK_S:
            continue
        for function, time in time_by_function(recording.calls, stacks).items():
            hot = Hot(Place(function, time.line), role, time.self_s / whole_s)
            found.append((function.owner == "user" and hot.share > 0.05, time.self_s, hot))
    found.sort(key=lambda one: one[:2], reverse=True)
    return [hot for _, seconds, hot in found[:most] if seconds]


def report_text(recording: Recording, *, with_findings: bool = True) -> str:
    lines = [run_text(recording, with_findings=with_findings)]
    if hot := hottest(recording, list(recording.trials.values()), 3):
        lines += ["The hottest functions:", *(f"  {one}" for one in hot)]
    return printable("\n".join(lines))


def has_failed(recording: Recording) -> bool:
    errors = (one.finding.severity == "error" for one in recording.active_findings())
    return any(errors) or any(trial.state == "failed" for trial in recording.trials.values())


def report_data(recording: Recording) -> dict[str, object]:
    reserved, every = trials.reservations(recording), list(recording.trials.values())
    return {
        "first_line": first_line(recording) or run_text(recording).partition("\n")[0],
        "sweep": " ".join(sweep_lines(recording)) or None,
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
        "findings": [period.finding for period in recording.active_findings()],
        "hotspots": [
            {
                "function": place.function.name,
                "file": place.function.file,
                "line": place.line,
                "owner": place.function.owner,
                "role": role,
                "self_share": share,
            }
            for place, role, share in hottest(recording, every, 10)
        ],
        "notices": [notice.text for notice in recording.notices],
    }
