"""During the run: what waits for room, and what was left behind."""

from collections.abc import Collection

from ....common import words
from ....common.findings import Severity, make_fix
from ....common.resources import shortfall, total
from ....common.words import amounts, count, listing
from ....recording.model import Blocker, Wait
from ....recording.store import Recording
from ...diagnosis import END_ALL_WORKERS, STOP_ALGORITHM, Diagnosis

_STUCK_AFTER_S = 3.0
_SEVERITY_OF_BLOCK: dict[Blocker, Severity] = {
    "size": "error",
    "group": "error",
    "others": "warning",
    "run": "info",
}
_PLAN = make_fix("See what to change", python="rlwidget.Planner(config)")


def waits_for(wait: Wait, recording: Recording) -> str:
    """What follows "it needs"."""
    nodes = [node.total for node in recording.nodes.values() if node.is_alive]
    needs, has = wait.needs, total(nodes)
    if wait.awaits_autoscaler:
        return f"{amounts(needs)}, for which the autoscaler must add nodes."
    if wait.blocked_by == "size" and (short := shortfall(needs, has)):
        there = listing(words.number(has.get(name, 0)) for name in short)
        return f"{amounts({name: needs[name] for name in short})}, and the cluster has {there}."
    why = {
        "size": "and the run's workers do not all fit on these nodes",
        "group": "more than the trial's placement group has",
        "others": "and too much is in use",
        "run": "and must wait for the trials that run",
    }
    return f"{amounts(needs)}, {why[wait.blocked_by]}."


def _who_holds(wait: Wait) -> str:
    if wait.blocked_by == "group":
        return "A trial cannot use resources outside its group."
    holders = listing(f"{name} ({amounts(held)})" for name, held in wait.holders.items())
    if holders or wait.blocked_by == "others":
        return f"Resources are held by {holders or 'running tasks'}."
    return ""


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
    others = f"Also pending: {len(stuck) - 1:,} more." if len(stuck) > 1 else ""
    they_need = "they need" if first.actor_count > 1 else "it needs"
    headline = f"{_who(first)} cannot start: {they_need} {waits_for(first, recording)}"
    details = f"{_who_holds(first)} {others}".strip()
    stop = [] if recording.has_unstoppable_leftovers else [STOP_ALGORITHM]
    fixes = {
        "size": [_PLAN],
        "others": [*stop, END_ALL_WORKERS, _PLAN],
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
    details = "Assigning a new algorithm to its variable does not stop it."
    return Diagnosis(
        "leaked-workers", "warning", headline, [STOP_ALGORITHM, END_ALL_WORKERS], details=details
    )


RULES = (stuck_pending, leaked_workers)
