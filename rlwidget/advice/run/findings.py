"""Runs the rules on a recording, and tells which findings have begun and which have ended."""

from collections.abc import Iterator

from ...common.findings import Finding, Fix
from ...common.states import ENDED_STATES
from ...planning.cluster import Cluster
from ...planning.placement import would_fit
from ...recording.model import FindingPeriod, Trial
from ...recording.store import Recording, Revision
from ..diagnosis import Diagnosis
from . import bottlenecks, cpus, gpus, health, pending, sampling
from .recent import RecentIterations

RUN_RULES = (*pending.RULES, *gpus.RULES)
TRIAL_RULES = (sampling.no_episodes, sampling.sample_timeout, health.worker_restarted)
# These wait for a few iterations after the first.
WARM_TRIAL_RULES = (
    cpus.cpu_starved,
    cpus.idle_reservation,
    sampling.straggler,
    health.memory_growth,
    *bottlenecks.RULES,
)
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
        found = [rule(recording, held) for rule in RUN_RULES]
    else:
        recent = RecentIterations(recording, trial, held)
        rules = TRIAL_RULES + WARM_TRIAL_RULES if recent.is_enough else TRIAL_RULES
        found = [rule(recent) for rule in rules]
    return filter(None, found)


def review(recording: Recording, reword: bool = False) -> Revision:
    """With `reword`, a finding's text gets its present numbers, however recent it is."""
    now, revision = recording.now, Revision([], [])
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
            revision.begun.append(Finding(code, severity, message, fixes, name))
        revision.ended.extend(outdated.values())
    return revision
