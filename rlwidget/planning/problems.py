"""Why launching a config would raise or hang, whatever the cluster has free."""

from enum import Enum, auto
from typing import NamedTuple

from ..common.words import first_sentence


class Cause(Enum):
    REFUSED = auto()  # by RLlib or Ray, for a reason not listed here
    SENSELESS_SIZE = auto()
    NO_EVALUATION_ENVS = auto()
    ASYNC_MULTI_AGENT = auto()
    UNKNOWN_STRATEGY = auto()
    EMPTY_BUNDLE = auto()
    BUNDLE_TOO_SMALL = auto()
    OVERRIDDEN_BUNDLE_TOO_SMALL = auto()
    GPU_INVISIBLE = auto()


class Problem(NamedTuple):
    reason: str  # one sentence, only to be shown
    cause: Cause = Cause.REFUSED
    blamed: frozenset[str] = frozenset()  # the settings that RLlib names
    hangs: bool = False
    details: str = ""  # the sentences that follow the reason

    @property
    def sentences(self) -> list[str]:
        return [self.reason, self.details] if self.details else [self.reason]


def quoted_problem(text: str, blamed: frozenset[str] = frozenset()) -> Problem:
    """Of an exception's message, which comes in one piece and may be long."""
    reason, details = first_sentence(text)
    return Problem(reason, blamed=blamed, details=details)
