"""The findings of a plan. A change of settings is planned again before it is offered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ...common.findings import SEVERITIES, Finding, Fix, worst_first
from ...common.settings import Settings, settings_fix
from ...common.words import listing
from ...planning.outcome import Outcome, outcomes_of, worst
from ...planning.source import Source
from ...planning.variants import searched_values
from ..diagnosis import Diagnosis
from . import capacity, cpus, gpus, learners, rollouts, validity

# Findings of one severity are listed in this order.
RULES = (
    validity.invalid_config,
    validity.zero_cpu_workers,
    gpus.gpu_invisible,
    validity.resources_overridden,
    validity.renamed_setting,
    validity.unknown_setting,
    capacity.other_cluster,
    capacity.exceeds_cluster,
    capacity.no_node_fits,
    capacity.resources_busy,
    capacity.unreserved_data_workers,
    learners.learners_share_gpu,
    learners.aggregators_stray,
    capacity.placement_tie,
    capacity.autoscaler_may_help,
    capacity.exceeds_memory,
    cpus.cpus_miscounted,
    cpus.too_many_threads,
    gpus.ignored_gpu_setting,
    learners.gpu_unreserved,
    gpus.gpus_on_runners,
    gpus.gpu_unused,
    cpus.idle_eval_runners,
    rollouts.short_fragments,
)
_MOST_FIXES = 4
CAPACITY_CODES = ("exceeds-cluster", "no-node-fits", "resources-busy")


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
        if outcome.label and (len(cases) < len(outcomes) or code in CAPACITY_CODES):
            others = f" (and {len(cases) - 1} more variants)" if len(cases) > 1 else ""
            message = f"With {label_text(outcome.label)}{others}: {diagnosis.message}"
            diagnosis = diagnosis._replace(message=message)
        diagnoses[code] = diagnosis
    return diagnoses


def _errors(diagnoses: dict[str, Diagnosis]) -> set[str]:
    errors = {code for code, diagnosis in diagnoses.items() if diagnosis.severity == "error"}
    return errors | (diagnoses.keys() & learners.RAISE_ONCE_PLACED)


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
    replanned: list[tuple[Settings, dict[str, Diagnosis] | None]] = []

    def diagnoses_with(settings: Settings) -> dict[str, Diagnosis] | None:
        for tried, after in replanned:  # several findings may offer the same change
            if tried == settings:
                return after
        try:
            after = _diagnose(outcomes_of(source.changed(settings), cluster, launch))
        except ValueError:  # a misspelt key's value may be no count at all
            after = None
        replanned.append((settings, after))
        return after

    def mends(code: str, fix: Fix) -> bool:
        if fix.settings is None:
            return True
        after = diagnoses_with(fix.settings)
        return after is not None and code not in after and _errors(after) <= _errors(diagnoses)

    findings = []
    for code, severity, message, options in diagnoses.values():
        if len(outcomes) > 1 and code in CAPACITY_CODES:
            options = chain(_narrowings(source, outcomes), options)
        offered = islice((fix for fix in options if mends(code, fix)), _MOST_FIXES)
        fixes = tuple(
            replace(fix, python=source.python(fix.settings)) if fix.settings else fix
            for fix in offered
        )
        findings.append(Finding(code, severity, message, fixes))
    return worst_first(findings)
