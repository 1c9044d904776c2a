"""What is wrong, and what fixes it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .words import one_line

Severity = Literal["error", "warning", "info"]
SEVERITIES = ("error", "warning", "info")
SHARED_GPU = "Ray does not limit GPU memory, so all models on a GPU must fit in it together"
CHANGES_LEARNING = "this changes what is learned"


@dataclass(frozen=True)
class Fix:
    """One way to fix a finding. `settings` is None if the fix lies outside the config."""

    summary: str
    settings: dict[str, Any] | None = field(hash=False)
    python: str
    cost: str = field(default="", repr=False)  # what the user gives up; the end of `summary`

    @property
    def action(self) -> str:
        """The summary without its cost."""
        return self.summary.removesuffix(f": {self.cost}") if self.cost else self.summary


def make_fix(
    action: str, cost: str = "", *, python: str, settings: dict[str, Any] | None = None
) -> Fix:
    return Fix(f"{action}: {cost}" if cost else action, settings, python, cost)


class Step(NamedTuple):
    """One change in words, of several that a fix may make."""

    action: str
    cost: str = ""


def in_turn(steps: Iterable[Step]) -> Step:
    """Several as one. Each cost stays beside its action, so all after the first cost joins it."""
    actions: list[str] = []
    costs: list[str] = []
    for step in steps:
        if costs:
            costs.append(": ".join(filter(None, step)))
        else:
            actions.append(step.action)
            costs += filter(None, [step.cost])
    return Step("; ".join(actions), "; ".join(costs))


@dataclass(frozen=True)
class Finding:
    """A problem in plain words, with its fixes, best first."""

    code: str
    severity: Severity
    message: str
    fixes: tuple[Fix, ...] = ()
    trial: str | None = None  # in a run, the trial that it is about
    headline: str = field(default="", repr=False)  # what a first line says of it
    # The largest share of the run's time that fixing it can save.
    saves: float | None = field(default=None, repr=False)

    @property
    def gain(self) -> float:
        """The most that fixing it can speed the whole run up. NaN if it is not about time."""
        if self.saves is None:
            return math.nan
        return 1 / (1 - self.saves) if self.saves < 1 else math.inf

    @property
    def gravity(self) -> int:
        """0 for the gravest."""
        return SEVERITIES.index(self.severity)

    def __str__(self) -> str:
        where = f"{self.trial}: " if self.trial else ""
        lines = [one_line(f"{self.severity} [{self.code}] {where}{self.message}")]
        for fix in self.fixes:
            lines.append(f"  fix: {one_line(fix.summary)}")
            lines.extend(f"       {line}" for line in fix.python.splitlines())
        return "\n".join(lines)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.gravity)
