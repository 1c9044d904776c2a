"""The two ways in which our code runs around the user's: around a call, and around a `with`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from ...adapter.patching import StandIn
from .events import Lane
from .log import EventLog

T = TypeVar("T")
Token = TypeVar("Token")
Timer = AbstractContextManager[object]


@dataclass
class Timing(Generic[Token]):
    """`end` gets what `begin` returned, and is skipped if that is None. Both run guarded."""

    log: EventLog
    begin: Callable[[], Token | None]
    end: Callable[[Token], object]

    def enter(self) -> Token | None:
        return self.log.guarded(self.begin)

    def leave(self, token: Token | None) -> None:
        if token is not None:
            self.log.guarded(self.end, token)

    def around(self, original: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        token = self.enter()
        try:
            return original(*args, **kwargs)
        finally:
            self.leave(token)


def as_span(log: EventLog, lane: Lane, phase: str) -> Timing[float]:
    return Timing(log, partial(log.begin, lane, phase), partial(log.end, lane, phase))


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
