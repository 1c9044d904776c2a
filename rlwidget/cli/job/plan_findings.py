"""Nobody sees a plan in a batch job, so its warnings and errors become findings of the run."""

import json
from collections.abc import Iterable
from dataclasses import replace

from ...common.findings import Finding, Fix
from ...common.words import without_home
from ...recording.model import FindingPeriod
from ...recording.store import Recording, Revision

# These hold only for the moment at which the plan is made.
_PASSING = ("resources-busy", "other-cluster")


def _survives_saving(settings: object) -> bool:
    """A plan's settings may hold any object of the user's, such as a class or an enum."""
    try:
        return bool(json.loads(without_home(json.dumps(settings))) == settings)
    except (TypeError, ValueError):
        return False


def _fix_to_save(fix: Fix) -> Fix:
    settings = fix.settings if _survives_saving(fix.settings) else None
    return Fix(
        without_home(fix.summary), settings, without_home(fix.python), without_home(fix.cost)
    )


def _to_save(finding: Finding) -> Finding:
    return replace(
        finding,
        message=without_home(finding.message),
        headline=without_home(finding.headline),
        fixes=tuple(map(_fix_to_save, finding.fixes)),
    )


def record(recording: Recording, findings: Iterable[Finding]) -> None:
    """Each code stands once, however many algorithms the script builds."""
    kept = [
        _to_save(one) for one in findings if one.severity != "info" and one.code not in _PASSING
    ]
    with recording.lock:
        known = {one.finding.code for one in recording.active_findings() if one.is_from_plan}
        new = [finding for finding in kept if finding.code not in known]
        begun = [FindingPeriod(finding, recording.now, is_from_plan=True) for finding in new]
        recording.revise(Revision(begun, [], {}))


def end_disproved(recording: Recording) -> None:
    """An error says that it will not train. Once every trial has, as when nodes join late, it ends.

    Otherwise `rlwidget report` would take a good job for a failed one.
    """
    with recording.lock:
        planned = (one for one in recording.active_findings() if one.is_from_plan)
        errors = [one for one in planned if one.finding.severity == "error"]
        if not errors:
            return
        progress = [trial.iterations or trial.results for trial in recording.trials.values()]
        if progress and all(progress):
            last = max(rows.latest("end_s") for rows in progress)
            recording.revise(Revision([], [one for one in errors if one.since < last], {}))
