"""What is wrong, and what mends it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "info"]
SEVERITIES = ("error", "warning", "info")


@dataclass(frozen=True)
class Fix:
    """One way to mend a finding. `settings` is None if the fix lies outside the config."""

    summary: str
    settings: dict[str, Any] | None = field(hash=False)
    python: str


@dataclass(frozen=True)
class Finding:
    """A problem in plain words, with its fixes, best first."""

    code: str
    severity: Severity
    message: str
    fixes: tuple[Fix, ...] = ()
    trial: str | None = None  # in a run, the trial that it is about

    @property
    def gravity(self) -> int:
        """0 for the gravest."""
        return SEVERITIES.index(self.severity)

    def __str__(self) -> str:
        where = f"{self.trial}: " if self.trial else ""
        lines = [f"{self.severity} [{self.code}] {where}{self.message}"]
        for fix in self.fixes:
            lines.append(f"  fix: {fix.summary}")
            lines.extend(f"       {line}" for line in fix.python.splitlines())
        return "\n".join(lines)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.gravity)
