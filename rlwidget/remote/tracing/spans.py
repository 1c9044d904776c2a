"""Timing around a call or a `with` block."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from ...adapter.patching import StandIn
from ..profiling.errors import account_of
from .events import Lane, Raised
from .log import EventLog
from .tracks import Activity

T = TypeVar("T")
Token = TypeVar("Token")
Timer = AbstractContextManager[object]


@dataclass
class Timing(Generic[Token]):
    """`end` gets what `begin` returned, and is skipped if that is None. Both run guarded."""

    log: EventLog
    begin: Callable[[], Token | None]
    end: Callable[[Token], object]
    errors_of: Lane | None = None  # the worker whose failure it is, if the call raises

    def enter(self) -> Token | None:
        return self.log.guarded(self.begin)

    def leave(self, token: Token | None) -> None:
        if token is not None:
            self.log.guarded(self.end, token)

    def telling_errors(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except Exception as error:
            if self.errors_of:
                self.log.guarded(tell_of_error, self.log, self.errors_of, error)
            raise

    def around(self, call: Callable[[], T]) -> T:
        token = self.enter()
        try:
            return self.telling_errors(call)
        finally:
            self.leave(token)


def tell_of_error(log: EventLog, lane: Lane, error: Exception) -> None:
    log.emit(Raised(lane, *account_of(error)))


def as_span(log: EventLog, lane: Lane, phase: str, *, tells_errors: bool = False) -> Timing[float]:
    begin, end = partial(log.begin, lane, phase), partial(log.end, lane, phase)
    return Timing(log, begin, end, lane if tells_errors else None)


def during(log: EventLog, activity: Activity) -> Timing[Activity]:
    """For work that is sampled, and has no span."""
    return Timing(log, partial(log.tracks.enter, activity), log.tracks.leave)


class TimedBlock(StandIn):
    """One of RLlib's timers, which also tells us when its block begins and ends."""

    def __init__(self, timer: Timer, timing: Timing[float]) -> None:
        self._target, self._timing = timer, timing

    def __enter__(self) -> object:
        entered = self._target.__enter__()
        self._token = self._timing.enter()
        return entered

    def __exit__(self, *exception: object) -> bool | None:
        self._timing.leave(self._token)
        return bool(self._target.__exit__(*exception))
