"""A finding as it is shown."""

import re

from ..common.findings import Finding, Fix
from .state import FindingState, FixState


def _fix_state(fix: Fix) -> FixState:
    action, _, cost = fix.summary.partition(": ")
    return FixState(action=action, cost=cost, python=fix.python, applies=fix.settings is not None)


def finding_state(finding: Finding) -> FindingState:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "headline": re.split(r"(?<=\.) (?=[A-Z])", finding.message)[0],
        "fixes": [_fix_state(fix) for fix in finding.fixes],
        "trial": finding.trial,
    }
