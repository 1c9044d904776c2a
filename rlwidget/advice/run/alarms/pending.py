"""During the run: what waits for room, and what was left behind."""

from collections.abc import Collection

from ....common import words
from ....common.findings import Severity, make_fix
from ....common.resources import total
from ....common.words import amounts, count, listing
from ....recording.model import Blocker, Wait
from ....recording.store import Recording
from ...diagnosis import END_ALL_WORKERS, Diagnosis

_STUCK_AFTER_S = 3.0
_SEVERITY_OF_BLOCK: dict[Blocker, Severity] = {
    "size": "error",
    "group": "error",
    "others": "warning",
    "run": "info",
}
_PLAN = make_fix("See what to change", python="rlwidget.Planner(config)")
_STOP = make_fix("Stop each algorithm that you no longer need", python="algo.stop()")


def waits_for(wait: Wait, recording: Recording) -> str:
    """The end of a sentence that starts with who waits."""
    if wait.awaits_autoscaler:
        return f"{amounts(wait.needs)}, for which the autoscaler must add nodes."
    nodes = [node.total for node in recording.nodes.values() if node.is_alive]
    has = amounts({name: total(nodes).get(name, 0) for name in wait.needs})
    holders = listing(f"{name} ({amounts(held)})" for name, held in wait.holders.items())
    why = {
        "size": f"and Ray can never place that here: the cluster has {has} of it"
        + (f", held by {holders}" if holders else ""),
        "group": "more than the trial's placement group has; a trial cannot use CPUs outside it",
        "others": f"held by {holders or 'running tasks'}",
        "run": f"which {listing(wait.holders)} must release first",
    }
    return f"{amounts(wait.needs)}, {why[wait.blocked_by]}."


def _who(wait: Wait) -> str:
    if not wait.actor_count:
        return str(wait.trial)
    kind = words.ROLE_NAMES[wait.role] if wait.role else f"{wait.actor_class} actor"
    return count(wait.actor_count, kind)


def stuck_pending(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    stuck = [wait for wait in recording.waits if recording.now - wait.since >= _STUCK_AFTER_S]
    if not stuck:
        return _why_it_never_started(recording)
    order = list(_SEVERITY_OF_BLOCK)
    first = min(stuck, key=lambda wait: (wait.awaits_autoscaler, order.index(wait.blocked_by)))
    details = f"Also waiting: {len(stuck) - 1:,} more." if len(stuck) > 1 else ""
    headline = f"No room for {_who(first)}: it needs {waits_for(first, recording)}"
    fixes = {
        "size": [_PLAN],
        "others": [*[_STOP] * (not recording.has_unstoppable_leftovers), END_ALL_WORKERS, _PLAN],
        "run": [],
        "group": [
            make_fix(
                "Let the env's own actors reserve nothing, or add bundles for them in "
                "default_resource_request",
                python="@ray.remote(num_cpus=0)",
            )
        ],
    }
    severity = "warning" if first.awaits_autoscaler else _SEVERITY_OF_BLOCK[first.blocked_by]
    cost = 0.0 if first.blocked_by == "run" else 1.0
    options = fixes[first.blocked_by]
    return Diagnosis(
        "stuck-pending",
        severity,
        headline,
        options,
        cost,
        has_moving_numbers=False,
        details=details,
    )


def _why_it_never_started(recording: Recording) -> Diagnosis | None:
    """Tune takes its request back when it gives up, so the error that was given is repeated."""
    states = {trial.state for trial in recording.trials.values()}
    if states & {"starting", "running"} or not states & {"pending", "never-started"}:
        return None
    for period in recording.active_findings():
        given = period.finding
        if (given.code, given.severity) == ("stuck-pending", "error"):
            details = given.message.removeprefix(given.headline).lstrip()
            return Diagnosis(
                given.code, "error", given.headline, given.fixes, period.cost, details=details
            )
    return None


def leaked_workers(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    if not recording.trials or not (holding := total(recording.leftovers)):
        return None
    workers = count(len(recording.leftovers), "worker")
    if recording.has_unfinished_build() or recording.has_unstoppable_leftovers:
        headline = (
            f"A build that did not finish has left {workers} behind, holding {amounts(holding)}."
        )
        details = "There is no algorithm to stop."
        return Diagnosis("leaked-workers", "warning", headline, [END_ALL_WORKERS], details=details)
    headline = (
        f"An algorithm from an earlier cell has left {workers} behind, holding {amounts(holding)}."
    )
    details = "Assigning a new algorithm to its name does not stop it."
    return Diagnosis(
        "leaked-workers", "warning", headline, [_STOP, END_ALL_WORKERS], details=details
    )


RULES = (stuck_pending, leaked_workers)
