"""A sweep and its trials in words."""

import math
from collections import Counter

from ...advice.run.alarms.pending import waits_for
from ...common.sweeps import Plain
from ...common.words import amounts, figure
from ...recording.model import Trial, Wait
from ...recording.store import Recording
from ...recording.trials import best_of, first_failure, members, score, varied_names


def value_text(value: Plain) -> str:
    """A typed number keeps its digits. A drawn one has three, after the nines of one near 1."""
    if not isinstance(value, float):
        return str(value)
    if float(typed := f"{value:.8g}") == value:
        return typed
    nines = int(-math.log10(1 - value)) if 0.9 < value < 1 else 0
    return f"{value:.{3 + nines}g}"


def metric_name(metric: str) -> str:
    """Empty for the return of training."""
    last = metric.rpartition("/")[2].replace("episode_return_mean", "")
    return f"evaluation {last or 'return'}" if metric.startswith("evaluation/") else last


def short_names(names: list[str]) -> dict[str, str]:
    """The last part of each, where that tells them apart."""
    last = {name: name.rpartition("/")[2].lstrip("_") for name in names}
    times = Counter(last.values())
    return {name: short if times[short] == 1 else name for name, short in last.items()}


def settings_text(trial: Trial) -> str:
    names = short_names(varied_names([trial]))
    return ", ".join(f"{names[name]}={value_text(value)}" for name, value in trial.config.items())


def best_line(recording: Recording, sweep: str) -> str:
    facts = recording.sweeps[sweep]
    if (best := best_of(members(recording, sweep), facts.mode)) is None:
        return ""
    metric = metric_name(facts.metric) or "return"
    which = settings_text(best) or best.name
    return f"Best{'' if facts.is_over else ' so far'}: {which}, {metric} {figure(score(best))}."


def trial_note(trial: Trial, wait: Wait | None, recording: Recording, *, in_full: bool) -> str:
    """What it waits for, or why it failed. Only `in_full` has the exception's message."""
    if trial.state == "failed" and (failure := first_failure(trial)):
        return ": ".join(filter(None, [str(failure.error), failure.message * in_full]))
    if trial.state != "pending":
        return ""
    if wait is None:
        return "waits for Ray to place it"
    if wait.blocked_by == "run":
        return f"waits for {amounts(wait.needs)}"
    return f"needs {waits_for(wait, recording)}"
