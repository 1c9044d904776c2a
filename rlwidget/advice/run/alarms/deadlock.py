"""During the run: trials that hold so much between them that what they start has no room."""

from collections.abc import Collection

from ....common.resources import total
from ....common.words import amounts, count, listing
from ....recording.store import Recording
from ....recording.trials import reservations
from ...diagnosis import Diagnosis, fewer_trials_at_once

_STUCK_AFTER_S = 6.0


def sweep_deadlock(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    waits = [wait for wait in recording.waits if wait.actor_count and wait.blocked_by != "group"]
    since = min((wait.since for wait in waits), default=recording.now)
    trials = [
        trial
        for trial in recording.trials.values()
        if trial.launch == "tune" and trial.state in ("starting", "running")
    ]
    if recording.now - since < _STUCK_AFTER_S or len(trials) < 2:
        return None
    if any(trial.results.latest("end_s") > since for trial in trials):
        return None  # that one will end, and make room
    reserved = reservations(recording)
    holding = total(reserved.get(trial.name, {}) for trial in trials)
    wanted = total(wait.needs for wait in waits)
    has = total(node.total for node in recording.nodes.values() if node.is_alive)
    asked = total([holding, wanted])
    most = int(min(len(trials) * has.get(name, 0) / asked[name] for name in asked if asked[name]))
    if not 1 <= most < len(trials):
        return None
    actors = listing(
        count(wait.actor_count, f"{wait.actor_class.rpartition('.')[2]} actor") for wait in waits
    )
    headline = f"{len(trials):,} trials hold {amounts(holding)} and wait for each other."
    details = f"The {actors} that they start need {amounts(wanted)} more. Each would fit alone."
    fix = fewer_trials_at_once(most)
    return Diagnosis(
        "sweep-deadlock", "error", headline, [fix], 1.0, ("stuck-pending",), details=details
    )
