"""How far a sweep has come, in words."""

import math
from collections import Counter

from ...common.states import ENDED_STATES
from ...common.words import count, rough_duration
from ...recording.model import Wait
from ...recording.store import Recording
from ...recording.trials import members
from .time_left import time_left

_ORDER = ("running", "starting", "pending", "paused", *ENDED_STATES)


def shown_sweep(recording: Recording) -> str | None:
    """The latest, unless it is a single trial."""
    name = next(reversed(recording.sweeps), None)
    return name if name is not None and recording.sweeps[name].total != 1 else None


def _counted_as(state: str, wait: Wait | None) -> str:
    if state == "pending" and wait and wait.blocked_by == "size" and not wait.awaits_autoscaler:
        return "too large to start"
    return state.replace("-", " ")


def to_be_made(recording: Recording, sweep: str) -> str:
    """The trials that Tune has not created, and why. Empty if there are none."""
    facts = recording.sweeps[sweep]
    left = None if facts.total is None else max(0, facts.total - len(members(recording, sweep)))
    if facts.is_over or left == 0:
        return f"{left:,} never started" if left else ""
    why = f": max_concurrent_trials is {facts.limit:,}" if facts.limit else ""
    return f"{'more' if left is None else f'{left:,} more'} to come{why}"


def _time_left(recording: Recording, sweep: str) -> str:
    if (left := time_left(recording, sweep)) is None:
        return ""
    return f"{'At most' if left.is_upper_bound else 'About'} {rough_duration(left.seconds)} left."


def sweep_line(recording: Recording, sweep: str, time: float = math.inf) -> str:
    """For an earlier `time`, only the counts are known."""
    is_now, total_trials = time == math.inf, recording.sweeps[sweep].total
    waits = {wait.trial: wait for wait in recording.waits if is_now and not wait.actor_count}
    made = [
        one for one in members(recording, sweep) if not one.changes or one.changes[0].time <= time
    ]
    states = {trial.name: trial.state_at(time) for trial in made}
    in_order = sorted(states.items(), key=lambda one: (*_ORDER, one[1]).index(one[1]))
    counts = Counter(_counted_as(state, waits.get(name)) for name, state in in_order)
    is_over = is_now and recording.sweeps[sweep].is_over
    if (left := (total_trials or 0) - len(made)) > 0:
        counts["never started" if is_over else "to come"] += left
    parts = [f"{number:,} {state}" for state, number in counts.items()]
    size = "An open-ended sweep" if total_trials is None else count(total_trials, "trial")
    return f"{size}: {', '.join(parts)}. {_time_left(recording, sweep) if is_now else ''}".strip()
