"""Runs the rules on a recording, and tells which findings have begun and which have ended."""

from collections.abc import Callable
from functools import partial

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


def _rules(
    recording: Recording, trial: Trial | None, held: list[str]
) -> dict[str, Callable[[], Diagnosis | None]]:
    """By code, each ready to call."""
    if trial is None:
        return {code_of(rule): partial(rule, recording, held) for rule in RUN_RULES}
    recent = RecentIterations(recording, trial, held)
    rules = TRIAL_RULES + WARM_TRIAL_RULES if recent.is_enough else TRIAL_RULES
    return {code_of(rule): partial(rule, recent) for rule in rules}


def code_of(rule: Callable[..., object]) -> str:
    return rule.__name__.replace("_", "-")


def _finding(recording: Recording, trial: Trial | None, diagnosis: Diagnosis) -> Finding:
    code, severity, message, options = diagnosis
    if trial is None:
        return Finding(code, severity, message, tuple(options))
    fixes = tuple(fix for fix in options if _would_start(recording, trial, fix))
    return Finding(code, severity, message, fixes, trial.name)


def _stands(period: FindingPeriod, diagnosis: Diagnosis, age_s: float, reword: bool) -> bool:
    is_recent = age_s < _REWORD_AFTER_S and not reword
    is_same = is_recent or period.finding.message == diagnosis.message
    return is_same and period.finding.severity == diagnosis.severity


def review(recording: Recording, reword: bool = False) -> Revision:
    """With `reword`, a finding's text gets its present numbers, however recent it is."""
    now, revision = recording.now, Revision([], [], {})
    active: dict[str | None, dict[str, FindingPeriod]] = {}
    for period in recording.active_findings():
        active.setdefault(period.finding.trial, {})[period.finding.code] = period
    trials = [
        trial
        for trial in recording.trials.values()
        if trial.state not in ENDED_STATES or now - trial.changes[-1].time < _SETTLED_AFTER_S
    ]
    for trial in [None, *trials]:
        outdated = active.get(trial.name if trial else None, {})
        for code, rule in _rules(recording, trial, list(outdated)).items():
            try:
                if not (diagnosis := rule()):
                    continue
                before = outdated.get(code)
                if before and _stands(before, diagnosis, now - before.since, reword):
                    del outdated[code]
                else:
                    revision.begun.append(_finding(recording, trial, diagnosis))
            except Exception as error:
                revision.failures[code] = error
        revision.ended.extend(outdated.values())
    return revision
