"""A run in a few lines of text, for scripts and for static summaries."""

import math

import numpy as np

from ..common import words
from ..common.states import ENDED_STATES
from ..recording.model import Trial
from ..recording.series import mean_over
from ..recording.store import Recording
from ..recording.trials import iterations_done
from .finding_state import finding_state
from .sweep_text import best_line, settings_text, shown_sweep, sweep_line

MOST_TRIALS = 12


def phase_seconds(trial: Trial, last: int = 5) -> dict[str, float]:
    """The mean of each phase over the last iterations."""
    rows = trial.iterations.last(last)
    count = rows["count"].sum()
    return {p: float(rows[f"{p}_s"].sum() / count) for p in words.PHASES if count}


def _state(trial: Trial) -> str:
    reason = trial.changes[-1].reason.rstrip(".") if trial.changes else ""
    state = trial.state.replace("-", " ")
    return f"{state}: {reason}" if reason else state


def nothing_yet(recording: Recording) -> str:
    if recording.ended:
        return "Nothing was built, trained or fitted."
    return "Nothing has been built, trained or fitted yet."


def first_line(recording: Recording) -> str:
    """Of the finding that costs the most. Empty if none costs time or is a warning."""
    shown = recording.shown_findings()
    findings = [one.finding for one in shown if one.cost > 0 or one.finding.severity != "info"]
    has_several = len(recording.trials) > 1
    if has_several:  # as in the view, trouble and the whole sweep go before one trial's bottleneck
        findings.sort(key=lambda finding: bool(finding.trial) and finding.severity == "info")
    if not findings:
        return ""
    trial = f"{findings[0].trial}: " if findings[0].trial and has_several else ""
    return trial + finding_state(findings[0])["headline"]


def sweep_lines(recording: Recording) -> list[str]:
    if (sweep := shown_sweep(recording)) is None:
        return []
    return list(filter(None, [sweep_line(recording, sweep), best_line(recording, sweep)]))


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
            f"{name}: {_state(trial)}. Iterations and phases need the algorithm: "
            "use watch(algo), watch(tuner) or %%rlwatch where it is trained."
        )
    if trial.state == "never-started":
        return f"{name}: {_state(trial)}."
    if trial.results and not trial.iterations:
        return f"{name}: iteration {iterations_done(trial):,} ({_state(trial)})."
    if not len(trial.iterations):
        none = "no iteration was recorded" if trial.state in ENDED_STATES else "no iteration yet"
        return f"{name}: {_state(trial)}, {none}."
    phases = phase_seconds(trial)
    total, largest = max(sum(phases.values()), 1e-9), max(phases, key=phases.__getitem__)
    last = trial.iterations.latest("iteration")
    line = f"{name}: iteration {last:,.0f}, {words.seconds(total)} each"
    if not trial.traits.is_pipeline:
        line += f", {phases[largest] / total:.0%} of it {words.PHASE_NAMES[largest]}"
    rows = trial.iterations.last(5)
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


def run_text(recording: Recording, *, with_findings: bool = True) -> str:
    trials = list(recording.trials.values())
    lines = [] if trials else [nothing_yet(recording)]
    lines += filter(None, [first_line(recording)])
    lines += sweep_lines(recording)
    for trial in shown_trials(recording):
        lines.append(trial_line(trial))
        lines += [f"  {line}" for line in role_lines(trial)] if len(trials) <= 2 else []
    if len(trials) > MOST_TRIALS:
        lines.append(f"... and {len(trials) - MOST_TRIALS:,} more trials, in run.trials.")
    if with_findings:
        lines += [notice.text for notice in recording.notices[-8:]]
        lines += [str(period.in_full) for period in recording.shown_findings()[:12]]
    return "\n".join(lines)
