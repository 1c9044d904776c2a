"""What is known of a sweep while it runs. Tune's follower and the file both take it from here."""

from dataclasses import dataclass
from typing import Literal

Plain = bool | int | float | str | None
MarkKind = Literal["exploit", "restore"]


@dataclass(frozen=True)
class SweepFacts:
    total: int | None  # with the trials that Tune has yet to make; None if it is open-ended
    metric: str = ""  # by which one trial is better than another; without it, by their returns
    mode: str = "max"
    limit: int = 0  # on the trials that exist and have not ended; 0 for none
    has_fixed_stop: bool = False
    may_end_sooner: bool = False  # a trial may, by its return or a stopper
    scheduler: str = ""  # the name of one that may stop or pause trials
    pause_share: float = 0.0  # of a trial, the least that it runs between pauses; 0 if unknown
    ends_by: float | None = None  # the time at which its budget runs out
    is_over: bool = False
