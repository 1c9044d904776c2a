"""The findings of a plan. A change of settings is planned again before it is offered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ...common.findings import SEVERITIES, Finding, Fix, worst_first
from ...common.settings import Settings, merged, settings_fix
from ...common.words import listing
from ...planning.outcome import Outcome, outcomes_of, worst
from ...planning.source import Source
from ...planning.variants import searched_values
from ..diagnosis import Diagnosis
from . import capacity, hardware, rollouts, validity
from .resizing import most_runners, ways_to_start, with_runners

RULES = (*validity.RULES, *capacity.RULES, *hardware.RULES, *rollouts.RULES)
_MOST_FIXES = 4
_ROOM_CODES = ("exceeds-cluster", "no-node-fits", "resources-busy")


def label_text(label: Settings) -> str:
    return ", ".join(f"{name}={value!r:.40}" for name, value in label.items())


def _diagnose(outcomes: Sequence[Outcome]) -> dict[str, Diagnosis]:
    """One diagnosis per code: the gravest among the variants."""
    found: dict[str, list[tuple[Outcome, Diagnosis]]] = {}
    decisive = worst(outcomes)
    for outcome in sorted(outcomes, key=lambda other: other is not decisive):
        for rule in RULES:
            if diagnosis := rule(outcome):
                found.setdefault(diagnosis.code, []).append((outcome, diagnosis))
    diagnoses = {}
    for code, cases in found.items():
        outcome, diagnosis = min(cases, key=lambda case: SEVERITIES.index(case[1].severity))
        if outcome.label and (len(cases) < len(outcomes) or code in _ROOM_CODES):
            others = f" (and {len(cases) - 1} more variants)" * (len(cases) > 1)
            message = f"With {label_text(outcome.label)}{others}: {diagnosis.message}"
            diagnosis = diagnosis._replace(message=message)
        diagnoses[code] = diagnosis
    return diagnoses


def _errors(diagnoses: dict[str, Diagnosis]) -> set[str]:
    return {code for code, diagnosis in diagnoses.items() if diagnosis.severity == "error"}


def _narrowings(source: Source, outcomes: Sequence[Outcome]) -> Iterator[Fix]:
    """Keep the values of one searched setting for which every variant starts."""
    cluster, launch = outcomes[0].cluster, outcomes[0].launch
    for name, values in searched_values(source).items():
        kept = [
            value
            for value in values
            if worst(outcomes_of(source.changed({name: value}), cluster, launch)).verdict == "fits"
        ]
        if kept:
            summary = f"Search {name} over {listing(map(str, kept))} only, as a grid"
            yield settings_fix(summary, **{name: {"grid_search": kept}})


def findings_of(source: Source, outcomes: Sequence[Outcome]) -> list[Finding]:
    cluster, launch = outcomes[0].cluster, outcomes[0].launch
    diagnoses = _diagnose(outcomes)
    replanned: dict[str, dict[str, Diagnosis] | None] = {}

    def mends(code: str, fix: Fix) -> bool:
        if fix.settings is None:
            return True
        if fix.python not in replanned:
            try:
                after = _diagnose(outcomes_of(source.changed(fix.settings), cluster, launch))
            except ValueError:  # a misspelt key's value may be no count at all
                after = None
            replanned[fix.python] = after
        after = replanned[fix.python]
        return after is not None and code not in after and _errors(after) <= _errors(diagnoses)

    findings = []
    for code, severity, message, options in diagnoses.values():
        if len(outcomes) > 1 and code in _ROOM_CODES:
            options = chain(_narrowings(source, outcomes), options)
        offered = islice((fix for fix in options if mends(code, fix)), _MOST_FIXES)
        fixes = tuple(
            replace(fix, python=source.python(fix.settings)) if fix.settings else fix
            for fix in offered
        )
        findings.append(Finding(code, severity, message, fixes))
    return worst_first(findings)


def fitted(source: Source, outcomes: Sequence[Outcome]) -> dict[str, object]:
    """Settings that make it start, or if it does, that fill the idle cores with env runners."""
    outcome = worst(outcomes)
    if outcome.verdict == "fits":
        return _grown(outcome) if len(outcomes) == 1 else {}
    changes: dict[str, object] = {}
    for _ in RULES:  # each round mends one finding
        fixes = [
            fix.settings
            for finding in findings_of(source, outcomes)
            if finding.severity == "error" or finding.code in _ROOM_CODES
            for fix in finding.fixes
            if fix.settings
        ] or [fix.settings for fix in islice(ways_to_start(outcome), 1) if fix.settings]
        if not fixes:
            break
        changes, source = merged(changes, fixes[0]), source.changed(fixes[0])
        outcomes = outcomes_of(source, outcome.cluster, outcome.launch)
        if (outcome := worst(outcomes)).verdict == "fits":
            return changes
    raise ValueError("No change of settings makes this config start on this cluster.")


def _grown(outcome: Outcome) -> dict[str, object]:
    needs = outcome.needs
    # With a replay buffer, the number of runners sets how often a step is replayed.
    if outcome.family.replays or needs["offline"] or outcome.source.replaced_request:
        return {}
    limit = int(outcome.cluster.cores)
    if outcome.family.splits_batch and outcome.batch_size:
        steps = rollouts.steps_for_an_episode(outcome) * needs["num_envs_per_env_runner"]
        limit = min(limit, outcome.batch_size // steps)
    runners = most_runners(outcome, limit, {})
    return with_runners(outcome, runners) if runners > needs["num_env_runners"] else {}
