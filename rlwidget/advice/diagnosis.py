"""What a rule returns."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..common.findings import Finding, Fix, Severity, make_fix

SHARED_GPU = "fractions do not limit memory, so all that share a card must fit in it"
END_ALL_WORKERS = make_fix(
    "If no name is left for it, as after an interrupted build, end all of this notebook's workers",
    python="import ray\nray.shutdown()",
)


class Diagnosis(NamedTuple):
    """A finding whose fixes are not checked yet. They may come from a generator, to cost less."""

    code: str
    severity: Severity
    headline: str  # one sentence
    options: Iterable[Fix] = ()
    cost: float = 0.0  # the share of the run's time that it loses; 1 if it loses the run
    explains: tuple[str, ...] = ()  # the codes of findings that follow from this one
    marks: Mapping[str, str] = {}  # a word for each worker that it is about
    unsaved: str = ""  # the end of the message, which no file may hold
    has_moving_numbers: bool = True  # if not, a new message is shown at once
    details: str = ""  # the sentences that follow the headline

    @property
    def message(self) -> str:
        return f"{self.headline} {self.details}".rstrip()

    def finding(self, fixes: Iterable[Fix], trial: str | None = None) -> Finding:
        return Finding(self.code, self.severity, self.message, tuple(fixes), trial, self.headline)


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
