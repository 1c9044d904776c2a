"""A finding as it is shown."""

from ...common.findings import Finding, Fix
from .schema import FindingState, FixState


def _fix_state(fix: Fix) -> FixState:
    applies = fix.settings is not None
    return FixState(action=fix.action, cost=fix.cost, python=fix.python, applies=applies)


def finding_state(finding: Finding) -> FindingState:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "headline": finding.headline or finding.message,
        "fixes": [_fix_state(fix) for fix in finding.fixes],
        "trial": finding.trial,
    }
