"""What a rule returns."""

from collections.abc import Iterable
from typing import NamedTuple

from ..common.findings import Fix, Severity

SHARED_GPU = "fractions do not limit memory, so all that share a card must fit in it"


class Diagnosis(NamedTuple):
    """A finding whose fixes are not checked yet. They may come from a generator, to cost less."""

    code: str
    severity: Severity
    message: str
    options: Iterable[Fix] = ()
