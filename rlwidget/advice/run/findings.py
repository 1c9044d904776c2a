"""The findings of a run, kept in its recording with the times at which they held."""

from __future__ import annotations

from collections.abc import Iterator

from ...common.findings import Finding, Fix
from ...planning.cluster import Cluster
from ...planning.fit import would_fit
from ...recording.model import ENDED_STATES, FindingPeriod, Recording, Trial
from ..diagnosis import Diagnosis
from . import bottlenecks, pending, workers
from .recent import Evidence

# A finding's numbers move all the time; its text follows this often.
_REWORD_AFTER_S = 10.0
# A remote trial's last spans arrive after it has ended.
_SETTLED_AFTER_S = 10.0


def _would_start(recording: Recording, trial: Trial, fix: Fix) -> bool:
    if fix.settings is None:
        return True
    if not trial.settings:
        return False
    nodes = tuple(node.emptied() for node in recording.nodes.values() if node.is_alive)
    cluster = Cluster(nodes, "connected")
    return bool(nodes) and would_fit(trial.settings, fix.settings, cluster, trial.launch)


def _diagnose(recording: Recording, trial: Trial | None, held: list[str]) -> Iterator[Diagnosis]:
    if trial is None:
        found = [rule(recording, held) for rule in pending.RULES]
    else:
        evidence = Evidence(recording, trial, held)
        rules = [*workers.ANY_TIME]
        if evidence.is_enough:
            rules += [*workers.NEED_ITERATIONS, *bottlenecks.RULES]
        found = [rule(evidence) for rule in rules]
    return filter(None, found)


def review(recording: Recording, *, reword: bool = False) -> list[FindingPeriod]:
    """Bring the findings up to date. Returns those that are new."""
    now, fresh = recording.now, []
    active: dict[str | None, dict[str, FindingPeriod]] = {}
    for period in recording.active_findings():
        active.setdefault(period.finding.trial, {})[period.finding.code] = period
    trials = [
        trial
        for trial in recording.trials.values()
        if trial.state not in ENDED_STATES or now - trial.changes[-1].time < _SETTLED_AFTER_S
    ]
    for trial in [None, *trials]:
        name = trial.name if trial else None
        outdated = active.get(name, {})
        for code, severity, message, options in _diagnose(recording, trial, list(outdated)):
            before = outdated.get(code)
            is_recent = before and now - before.since < _REWORD_AFTER_S and not reword
            is_same = before and (is_recent or before.finding.message == message)
            if before and is_same and before.finding.severity == severity:
                del outdated[code]
                continue
            fixes = tuple(f for f in options if not trial or _would_start(recording, trial, f))
            recording.findings.append(
                FindingPeriod(Finding(code, severity, message, fixes, name), now)
            )
            fresh += [] if before else recording.findings[-1:]
            recording.version += 1
        for period in outdated.values():
            period.until = now
            recording.version += 1
    return fresh
