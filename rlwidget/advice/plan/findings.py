"""The findings of a plan. A change of settings is planned again before it is offered."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from ...common.findings import SEVERITIES, Finding, Fix, worst_first
from ...common.settings import Settings
from ...common.words import describe_error, fits_first_line, listing
from ...planning.outcome import Outcome, outcomes_of, worst
from ...planning.source import Source
from ..diagnosis import Diagnosis
from . import capacity, cpus, gpus, grids, learners, reading, rollouts, validity

logger = logging.getLogger("rlwidget")

# Findings of one severity are listed in this order.
RULES = (
    validity.invalid_config,
    validity.zero_cpu_workers,
    gpus.gpu_invisible,
    validity.resources_overridden,
    validity.env_unknown,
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
    reading.partly_read,
    reading.cluster_assumed,
)
# These need no more than the bundles.
_OPAQUE_RULES = (
    validity.invalid_config,
    capacity.other_cluster,
    capacity.exceeds_cluster,
    capacity.no_node_fits,
    capacity.resources_busy,
    capacity.placement_tie,
    capacity.autoscaler_may_help,
    cpus.cpus_miscounted,
    reading.cluster_assumed,
)
_MOST_FIXES = 4
CAPACITY_CODES = ("exceeds-cluster", "no-node-fits", "resources-busy")


class _Diagnoses:
    """What the rules find in these outcomes. A rule that raises costs only its own finding."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.cases: dict[str, dict[Outcome, Diagnosis]] = {}
        self.faults: dict[str, str] = {}
        decisive = worst(outcomes)
        in_order = sorted(outcomes, key=lambda other: (other is not decisive, other.rank))
        for rule in _OPAQUE_RULES if decisive.source.is_opaque else RULES:
            for outcome in in_order:
                try:
                    diagnosis = rule(outcome)
                except Exception as error:
                    name = getattr(rule, "__name__", "?").replace("_", "-")
                    self.note_fault(f"the check {name}", error)
                    continue
                if diagnosis:
                    self.cases.setdefault(diagnosis.code, {})[outcome] = diagnosis

    def note_fault(self, lost: str, error: Exception) -> None:
        if lost not in self.faults:
            logger.debug("A plan lost %s", lost, exc_info=error)
            self.faults[lost] = describe_error(error)[:300]

    @property
    def errors(self) -> set[str]:
        every = (one for cases in self.cases.values() for one in cases.values())
        errors = {one.code for one in every if one.severity == "error"}
        return errors | (self.cases.keys() & learners.RAISE_ONCE_PLACED)


class _FixChecker:
    """Plans a change again, to see that it removes its finding and adds no error."""

    def __init__(self, source: Source, outcomes: Sequence[Outcome], before: _Diagnoses) -> None:
        self._source, self._outcomes = source, outcomes
        self._errors, self._faults = before.errors, set(before.faults)
        self._sample = grids.extremes(outcomes, before.cases.values())
        self._replanned: list[tuple[tuple[Settings, Sequence[Outcome]], _Diagnoses | None]] = []

    def fixes(self, code: str, fix: Fix) -> bool:
        if fix.settings is None:
            return True
        if not self._is_fixed(code, fix.settings, self._sample):
            return False
        if len(self._sample) == len(self._outcomes):
            return True
        misfits = grids.misfits(self._outcomes, fix.settings)
        return not misfits or self._is_fixed(code, fix.settings, misfits)

    def _is_fixed(self, code: str, settings: Settings, sample: Sequence[Outcome]) -> bool:
        if (after := self._after(settings, sample)) is None or code in after.cases:
            return False
        return after.errors <= self._errors and after.faults.keys() <= self._faults

    def _after(self, settings: Settings, sample: Sequence[Outcome]) -> _Diagnoses | None:
        for tried, after in self._replanned:  # several findings may offer the same change
            if tried == (settings, sample):
                return after
        try:
            after = _Diagnoses(self._replan(settings, sample))
        except ValueError:  # a misspelt key's value may be no count at all
            after = None
        self._replanned.append(((settings, sample), after))
        return after

    def _replan(self, settings: Settings, sample: Sequence[Outcome]) -> Sequence[Outcome]:
        if len(sample) < len(self._outcomes):
            return grids.replanned(self._source, self._outcomes, sample, settings)
        first = self._outcomes[0]
        return outcomes_of(self._source.changed(settings), first.cluster, first.launch)


def _worded(cases: dict[Outcome, Diagnosis], outcomes: Sequence[Outcome]) -> Diagnosis:
    """For a search space, with the variant that its figures are of, and all that it holds for."""
    outcome = min(cases, key=lambda one: SEVERITIES.index(cases[one].severity))
    diagnosis = cases[outcome]
    is_same_for_all = len(cases) == len(outcomes) and all(
        one.message == diagnosis.message for one in cases.values()
    )
    if not outcome.label or (is_same_for_all and diagnosis.code not in CAPACITY_CODES):
        return diagnosis
    label = grids.label_text(outcome.label)
    headline, details = f"With {label}: {diagnosis.headline}", diagnosis.details
    if not fits_first_line(headline):
        headline, details = diagnosis.headline, f"That is with {label}. {details}".rstrip()
    if len(cases) > 1:
        details += f" It holds for {grids.which(list(cases), outcomes)}."
    return diagnosis._replace(headline=headline, details=details.lstrip())


def _for_user(fix: Fix, source: Source) -> Fix:
    code = source.python(fix.settings) if fix.settings else source.original.adapt(fix.python)
    return replace(fix, python=code)


def _lost(faults: dict[str, str]) -> Diagnosis:
    lost = listing(f"{what} ({error})" for what, error in faults.items())
    headline = "Because of a bug in rlwidget, this plan is incomplete."
    details = (
        f"It lacks {lost}. The verdict and the other findings are not affected. "
        'The "rlwidget" logger has the traceback, at debug level.'
    )
    return Diagnosis("rule-failed", "warning", headline, details=details)


def findings_of(source: Source, outcomes: Sequence[Outcome]) -> list[Finding]:
    found = _Diagnoses(outcomes)
    checker = _FixChecker(source, outcomes, found)

    def offered(diagnosis: Diagnosis) -> Iterator[Fix]:
        options = diagnosis.options
        if len(outcomes) > 1 and diagnosis.code in CAPACITY_CODES:
            options = chain(grids.narrowings(source, outcomes), options)
        try:
            yield from (
                _for_user(fix, source) for fix in options if checker.fixes(diagnosis.code, fix)
            )
        except Exception as error:
            found.note_fault(f"some fixes for {diagnosis.code}", error)

    findings = []
    for cases in found.cases.values():
        diagnosis = _worded(cases, outcomes)
        findings.append(diagnosis.finding(islice(offered(diagnosis), _MOST_FIXES)))
    if found.faults:
        findings.append(_lost(found.faults).finding(()))
    return worst_first(findings)
