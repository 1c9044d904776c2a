"""Runs the rules on a recording, and tells which findings have begun and which have ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ...common.findings import Fix
from ...common.states import ENDED_STATES
from ...common.words import one_line
from ...planning.cluster import Cluster
from ...planning.placement import would_fit
from ...recording.model import FindingPeriod, Trial
from ...recording.store import Recording, Revision
from ..diagnosis import Diagnosis
from . import cpus, gpus, grants, learning, sampling, speed, startup
from .alarms import (
    deadlock,
    episodes,
    gpu_memory,
    health,
    memory,
    not_finite,
    not_learning,
    pending,
    stalls,
    stops,
    timeouts,
)
from .recent import RecentIterations

RUN_RULES = (
    *pending.RULES,
    *gpus.RULES,
    gpu_memory.gpu_memory,
    deadlock.sweep_deadlock,
    startup.startup_bound,
    grants.over_requested,
)
TRIAL_RULES = (
    stalls.stalled,
    not_finite.not_finite,
    health.worker_failed,
    not_learning.not_learning,
    stops.stop_never_met,
    episodes.no_episodes,
    timeouts.sample_timeout,
    health.worker_restarted,
    memory.exceeds_memory,
    speed.speed,
)
# These wait for a few iterations after the first.
WARM_TRIAL_RULES = (
    cpus.cpu_starved,
    cpus.idle_reservation,
    sampling.straggler,
    memory.memory_growth,
    learning.learner_threads,
    learning.samples_dropped,
)
# A finding's numbers move all the time; its text follows this often.
_REWORD_AFTER_S = 10.0
# A remote trial's last spans arrive after it has ended.
_SETTLED_AFTER_S = 10.0


def _would_start(recording: Recording, trial: Trial, fix: Fix) -> bool:
    if fix.settings is None:
        return True
    if not trial.settings or all(trial.settings.get(k) == v for k, v in fix.settings.items()):
        return False
    nodes = tuple(node.emptied() for node in recording.nodes.values() if node.is_alive)
    cluster = Cluster(nodes, "connected")
    return bool(nodes) and would_fit(trial.settings, fix.settings, cluster, trial.launch)


def _rules(
    recording: Recording, trial: Trial | None, held: list[str]
) -> dict[str, Callable[[], Diagnosis | list[Diagnosis] | None]]:
    """By code, each ready to call."""
    if trial is None:
        return {code_of(rule): partial(rule, recording, held) for rule in RUN_RULES}
    recent = RecentIterations(recording, trial, held)
    rules = TRIAL_RULES + WARM_TRIAL_RULES if recent.is_enough else TRIAL_RULES
    return {code_of(rule): partial(rule, recent) for rule in rules}


def code_of(rule: Callable[..., object]) -> str:
    return rule.__name__.replace("_", "-")


def _period(
    recording: Recording, trial: Trial | None, diagnosis: Diagnosis, is_explained: bool
) -> FindingPeriod:
    fixes = (fix for fix in diagnosis.options if not trial or _would_start(recording, trial, fix))
    finding = diagnosis.finding(dict.fromkeys(fixes), trial.name if trial else None)
    cost, marks = round(float(diagnosis.cost), 3), dict(diagnosis.marks)
    about = diagnosis.rank, diagnosis.subject, diagnosis.stretch
    period = FindingPeriod(finding, recording.now, None, cost, is_explained, marks, False, *about)
    period.unsaved = one_line(diagnosis.unsaved)
    return period


def _stands(period: FindingPeriod, diagnosis: Diagnosis, age_s: float, reword: bool) -> bool:
    is_recent = age_s < _REWORD_AFTER_S and diagnosis.has_moving_numbers and not reword
    is_same = is_recent or period.finding.message == one_line(diagnosis.message)
    is_as_grave = period.finding.severity == diagnosis.severity and period.marks == diagnosis.marks
    is_of_the_same = period.subject == diagnosis.subject and diagnosis.rank in (0, period.rank)
    return is_same and is_as_grave and is_of_the_same and abs(period.cost - diagnosis.cost) < 0.3


def _revise(
    recording: Recording,
    trial: Trial | None,
    outdated: dict[str, FindingPeriod],
    revision: Revision,
    reword: bool,
) -> None:
    diagnoses: list[Diagnosis] = []
    for code, rule in _rules(recording, trial, list(outdated)).items():
        with _costing_only(code, revision):
            found = rule() or []
            diagnoses += found if isinstance(found, list) else [found]
    explained = {code for diagnosis in diagnoses for code in diagnosis.explains}

    def stands(diagnosis: Diagnosis) -> bool:
        before = outdated.get(diagnosis.code)
        if not before or before.is_explained != (diagnosis.code in explained):
            return False
        return _stands(before, diagnosis, recording.now - before.since, reword)

    standing = {diagnosis.code for diagnosis in diagnoses if stands(diagnosis)}
    of_the_breakdown = {diagnosis.code for diagnosis in diagnoses if diagnosis.stretch}
    if not of_the_breakdown <= standing:  # they change together, so that their figures agree
        standing -= of_the_breakdown
    for diagnosis in diagnoses:
        if (code := diagnosis.code) in standing:
            del outdated[code]
        else:
            with _costing_only(code, revision):
                revision.begun.append(_period(recording, trial, diagnosis, code in explained))
    revision.ended.extend(outdated.values())


@contextmanager
def _costing_only(code: str, revision: Revision) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        revision.failures[code] = error


def review(recording: Recording, reword: bool = False) -> Revision:
    """With `reword`, a finding's text gets its present numbers, however recent it is."""
    now, revision = recording.now, Revision([], [], {})
    active: dict[str | None, dict[str, FindingPeriod]] = {}
    for period in recording.active_findings():
        if not period.is_from_plan:
            active.setdefault(period.finding.trial, {})[period.finding.code] = period
    trials = [
        trial
        for trial in recording.trials.values()
        if trial.state not in ENDED_STATES or now - trial.changes[-1].time < _SETTLED_AFTER_S
    ]
    for trial in [None, *trials]:
        _revise(recording, trial, active.get(trial.name if trial else None, {}), revision, reword)
    return revision
