"""A sweep and its trials in words."""

from collections import Counter

from ..advice.run.alarms.pending import waits_for
from ..advice.run.time_left import time_left
from ..common.resources import total
from ..common.sweeps import Plain
from ..common.words import amounts, count, figure, rough_duration
from ..recording.model import Trial, Wait
from ..recording.store import Recording
from ..recording.trials import best_of, first_failure, members, score, varied_names

_COUNTED_AS = {
    "running": "running",
    "starting": "starting",
    "pending": "waiting",
    "paused": "paused",
    "finished": "done",
    "stopped": "stopped early",
    "failed": "failed",
    "interrupted": "interrupted",
    "never-started": "never started",
}


def shown_sweep(recording: Recording) -> str | None:
    """The latest, unless it is a single trial."""
    name = next(reversed(recording.sweeps), None)
    return name if name is not None and recording.sweeps[name].total != 1 else None


def value_text(value: Plain) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def short_names(names: list[str]) -> dict[str, str]:
    """The last part of each, where that tells them apart."""
    last = {name: name.rpartition("/")[2].lstrip("_") for name in names}
    times = Counter(last.values())
    return {name: short if times[short] == 1 else name for name, short in last.items()}


def settings_text(trial: Trial) -> str:
    names = short_names(varied_names([trial]))
    return ", ".join(f"{names[name]}={value_text(value)}" for name, value in trial.config.items())


def _waiting(wait: Wait | None, recording: Recording) -> str:
    if wait is None:
        return "waiting"
    if wait.blocked_by == "size":
        return "waiting for nodes" if wait.awaits_autoscaler else "too large to start"
    has = total(node.total for node in recording.nodes.values() if node.is_alive)
    asked = total([*wait.holders.values(), wait.needs])
    scarce = max(wait.needs, key=lambda name: asked[name] / (has.get(name) or 1), default="room")
    return f"waiting for {scarce}{'s' if scarce in ('CPU', 'GPU') else ''}"


def to_be_made(recording: Recording, sweep: str) -> str:
    """The trials that Tune has not made, and why. Empty if there are none."""
    facts = recording.sweeps[sweep]
    left = None if facts.total is None else facts.total - len(members(recording, sweep))
    if facts.is_over:
        return f"{left:,} never made" if left and left > 0 else ""
    if left is not None and left <= 0:
        return ""
    how_many = "more" if left is None else f"{left:,}"
    if facts.limit:
        return f"{how_many} held back by the limit of {facts.limit:,} at a time"
    return f"{how_many} to come"


def _time_left(recording: Recording, sweep: str) -> str:
    if (left := time_left(recording, sweep)) is None:
        return ""
    because = {
        "scheduler": f": an upper bound, since {recording.sweeps[sweep].scheduler} decides",
        "stop": ": an upper bound, since trials may stop sooner",
        "budget": " of its time budget",
    }.get(left.bounded_by, "")
    return f"{'At most' if because else 'About'} {rough_duration(left.seconds)} left{because}."


def sweep_line(recording: Recording, sweep: str) -> str:
    trials, total_trials = members(recording, sweep), recording.sweeps[sweep].total
    waits = {wait.trial: wait for wait in recording.waits if not wait.actor_count}
    order = list(_COUNTED_AS)
    counts: Counter[str] = Counter()
    for trial in sorted(trials, key=lambda one: [*order, one.state].index(one.state)):
        if trial.state == "pending":
            counts[_waiting(waits.get(trial.name), recording)] += 1
        else:
            counts[_COUNTED_AS.get(trial.state, trial.state)] += 1
    parts = [f"{number:,} {state}" for state, number in counts.items()]
    parts += filter(None, [to_be_made(recording, sweep)])
    size = "An open-ended sweep" if total_trials is None else count(total_trials, "trial")
    return f"{size}: {', '.join(parts)}. {_time_left(recording, sweep)}".strip()


def best_line(recording: Recording, sweep: str) -> str:
    facts = recording.sweeps[sweep]
    if (best := best_of(members(recording, sweep), facts.mode)) is None:
        return ""
    metric = facts.metric.rpartition("/")[2] or "return"
    which = settings_text(best) or best.name
    return f"Best{'' if facts.is_over else ' so far'}: {which}, {metric} {figure(score(best))}."


def trial_note(trial: Trial, wait: Wait | None, recording: Recording, *, in_full: bool) -> str:
    """What it waits for, or why it failed. Only `in_full` has the exception's message."""
    if trial.state == "failed" and (failure := first_failure(trial)):
        return ": ".join(filter(None, [str(failure.error), failure.message * in_full]))
    if trial.state != "pending":
        return ""
    if wait is None:
        return "waits to be placed"
    if wait.blocked_by == "run":
        return f"waits for {amounts(wait.needs)}"
    return f"needs {waits_for(wait, recording)}"
