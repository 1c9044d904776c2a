"""How far a sweep has come, in words."""

import math
from collections import Counter

from ...common.resources import total
from ...common.words import count, rough_duration
from ...recording.model import Wait
from ...recording.store import Recording
from ...recording.trials import members
from .time_left import time_left

_COUNTED_AS = {
    "running": "running",
    "starting": "starting",
    "pending": "waiting",
    "paused": "paused",
    "finished": "done",
    "stopped": "stopped early",
    "failed": "failed",
    "interrupted": "interrupted",
    "killed": "killed",
    "cut-off": "cut off",
    "never-started": "never started",
}


def shown_sweep(recording: Recording) -> str | None:
    """The latest, unless it is a single trial."""
    name = next(reversed(recording.sweeps), None)
    return name if name is not None and recording.sweeps[name].total != 1 else None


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


def sweep_line(recording: Recording, sweep: str, time: float = math.inf) -> str:
    """For an earlier `time`, only the counts are known."""
    is_now, total_trials = time == math.inf, recording.sweeps[sweep].total
    waits = {wait.trial: wait for wait in recording.waits if is_now and not wait.actor_count}
    made = [
        one for one in members(recording, sweep) if not one.changes or one.changes[0].time <= time
    ]
    states, order = {trial.name: trial.state_at(time) for trial in made}, list(_COUNTED_AS)
    counts: Counter[str] = Counter()
    for name, state in sorted(states.items(), key=lambda one: [*order, one[1]].index(one[1])):
        is_waiting = state == "pending"
        counts[
            _waiting(waits.get(name), recording) if is_waiting else _COUNTED_AS.get(state, state)
        ] += 1
    parts = [f"{number:,} {state}" for state, number in counts.items()]
    if is_now:
        parts += filter(None, [to_be_made(recording, sweep)])
    elif left := (total_trials or len(made)) - len(made):
        parts.append(f"{left:,} to come")
    size = "An open-ended sweep" if total_trials is None else count(total_trials, "trial")
    return f"{size}: {', '.join(parts)}. {_time_left(recording, sweep) if is_now else ''}".strip()
