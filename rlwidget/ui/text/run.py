"""A run in a few lines of text, for scripts and for static summaries."""

import math
from dataclasses import replace

import numpy as np

from ...advice.run import headline
from ...advice.run.sweep_progress import shown_sweep, sweep_line
from ...common import words
from ...common.states import ENDED_STATES
from ...recording.model import FindingPeriod, Rank, Trial
from ...recording.series import Rows, mean_over
from ...recording.store import Recording
from ...recording.trials import iterations_done
from .sweep import best_line, settings_text

MOST_TRIALS = 12


def _last_iterations(trial: Trial) -> Rows:
    """The first is warm-up, and counts only while there is no other."""
    return trial.iterations.last(max(1, min(5, len(trial.iterations) - 1)))


def phase_seconds(trial: Trial) -> dict[str, float]:
    """The mean of each phase over the last iterations."""
    rows = _last_iterations(trial)
    count = rows["count"].sum()
    return {p: float(rows[f"{p}_s"].sum() / count) for p in words.PHASES if count}


def _state(trial: Trial) -> str:
    reason = trial.changes[-1].reason.rstrip(".") if trial.changes else ""
    state = trial.state.replace("-", " ")
    return f"{state}: {reason}" if reason else state


def first_line(recording: Recording) -> str:
    return headline.of_run(recording).text


def sweep_lines(recording: Recording) -> list[str]:
    """Its counts, unless the first line has them, and its best trial."""
    if (sweep := shown_sweep(recording)) is None:
        return []
    is_alarm = any(one.rank == Rank.ALARM for one in recording.shown_findings())
    counts = sweep_line(recording, sweep) if is_alarm else ""
    return list(filter(None, [counts, best_line(recording, sweep)]))


def shown_trial(recording: Recording) -> Trial | None:
    """The one that the first line is about, or else the latest that runs."""
    if (name := headline.of_run(recording).trial) in recording.trials:
        return recording.trials[name]
    trials = reversed(recording.trials.values())
    return max(trials, key=lambda one: (one.state == "running", bool(one.workers)), default=None)


def shown_trials(recording: Recording) -> list[Trial]:
    """Of many, those that run, and then the latest to have run."""
    trials = list(recording.trials.values())
    by_interest = sorted(trials, key=lambda one: (one.state == "running", one.state != "pending"))
    shown = {trial.name for trial in by_interest[-MOST_TRIALS:]}
    return [trial for trial in trials if trial.name in shown]


def trial_line(trial: Trial) -> str:
    name = trial.title if trial.launch == "build" and trial.title else trial.name
    name += f" ({settings_text(trial)})" if trial.config else ""
    if trial.launch == "unknown":
        return (
            f"{name}: {_state(trial)}. To see its iterations too, "
            "use watch(algo), watch(tuner) or %%rlwatch where it is trained."
        )
    if trial.state == "never-started":
        return f"{name}: {_state(trial)}."
    if trial.results and not trial.iterations:
        return f"{name}: iteration {iterations_done(trial):,} ({_state(trial)})."
    if not len(trial.iterations):
        none = "no iteration was recorded" if trial.state in ENDED_STATES else "no iteration yet"
        return f"{name}: {_state(trial)}, {none}."
    rows = _last_iterations(trial)
    each = words.seconds(rows["total_s"].sum() / rows["count"].sum())
    line = f"{name}: iteration {rows['iteration'][-1]:,.0f}, {each} each"
    rate = rows["env_steps"].sum() / max(rows["total_s"].sum(), 1e-9)
    if not math.isnan(rate):
        line += f"; {words.figure(rate, 0)} env steps/s"
    if not math.isnan(reward := trial.iterations.latest("episode_return")):
        line += f"; return {words.figure(reward, 1)}"
    return line + ("." if trial.state == "running" else f" ({_state(trial)}).")


def role_lines(trial: Trial) -> list[str]:
    lines = []
    for role, workers in trial.by_role().items():
        if not (read := [(w.usage.last(200), w.process) for w in workers if w.process]):
            continue
        used = sum(mean_over(rows, "cpu_cores", -math.inf, math.inf) for rows, _ in read)
        reserved = sum(process.cpu_reserved for _, process in read)
        who = "main process" if role == "main" else words.count(len(read), words.ROLE_NAMES[role])
        use = "unknown" if np.isnan(used) else f"{used:.1f}"
        lines.append(f"{who}: CPUs used {use}, reserved {words.number(reserved)}")
    return lines


def earlier_alarms(recording: Recording) -> list[FindingPeriod]:
    """The last of each kind that has stood, and stands no more."""
    standing = {(one.finding.code, one.finding.trial) for one in recording.active_findings()}
    alarms = (one for one in recording.history() if one.rank == Rank.ALARM and not one.is_explained)
    by_kind = {(one.finding.code, one.finding.trial): one for one in alarms}
    return [period for kind, period in by_kind.items() if kind not in standing]


def _earlier_line(period: FindingPeriod) -> str:
    since, until = (words.rough_duration(time or 0) for time in (period.since, period.until))
    return f"earlier, from {since} to {until}: {replace(period.finding, fixes=())}"


def run_text(recording: Recording, *, with_findings: bool = True) -> str:
    trials = list(recording.trials.values())
    lines = [first_line(recording), *sweep_lines(recording)]
    for trial in shown_trials(recording):
        lines.append(trial_line(trial))
        lines += [f"  {line}" for line in role_lines(trial)] if len(trials) <= 2 else []
    if len(trials) > MOST_TRIALS:
        lines.append(f"... and {len(trials) - MOST_TRIALS:,} more trials, in run.trials.")
    if with_findings:
        lines += [notice.text for notice in recording.notices[-8:]]
        findings = map(str, recording.findings_told_once()[:12])
        earlier = map(_earlier_line, earlier_alarms(recording)[-8:])
        return words.printable("\n".join([*map(words.one_line, lines), *findings, *earlier]))
    return "\n".join(map(words.one_line, lines))
