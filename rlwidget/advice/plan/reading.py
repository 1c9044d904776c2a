"""Before the run: what was read from the user's files, and what was not."""

from ...common.words import listing
from ...planning.outcome import Outcome
from ..diagnosis import Diagnosis

# What is in these may change what is reserved.
_WEIGHTY = ("evaluation_config",)


def partly_read(outcome: Outcome) -> Diagnosis | None:
    reading = outcome.source.reading
    said = list(reading.doubts)
    if reading.lost:
        names = listing(dict.fromkeys(name.lstrip("_") for name in reading.lost))
        said += [
            f"The file has only a description of these settings, so they are left out: {names}.",
            "Set them again on plan.config before you train it.",
        ]
    if reading.numbers:
        names = listing(dict.fromkeys(reading.numbers))
        said += [
            f"A number is written as text in {names}.",
            "plan.config has the number, but RLlib itself would not convert it.",
        ]
    may_mislead = reading.doubts or any(name in _WEIGHTY for name in reading.lost)
    if not said:
        return None
    headline, details = said[0], " ".join(said[1:])
    return Diagnosis("partly-read", "warning" if may_mislead else "info", headline, details=details)


def cluster_assumed(outcome: Outcome) -> Diagnosis | None:
    if not (assumptions := outcome.cluster.assumptions):
        return None
    headline, *rest = assumptions
    return Diagnosis("cluster-assumed", "warning", headline, details=" ".join(rest))
