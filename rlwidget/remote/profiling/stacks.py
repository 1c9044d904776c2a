"""Adds samples up by stack. A stack is described once, and afterwards named by its number."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from ...common.code import Place, answerable
from ..tracing.events import Call, CallsSeen, Event, Sampled
from ..tracing.tracks import Activity
from .naming import Frame, places_of, waits_for_workers

_MOST_REMEMBERED = 5_000


class Stack(NamedTuple):
    number: int  # the same in every process
    is_waiting: bool
    is_users: bool


def _number(caller: int, place: Place) -> int:
    return int.from_bytes(
        hashlib.blake2b(f"{caller}{place!r}".encode(), digest_size=6).digest(), "big"
    )


@dataclass
class _Window:
    start: float
    end: float
    seconds: dict[int, float] = field(default_factory=dict)  # by the stack's number


class StackTally:
    def __init__(self, *, in_child: bool) -> None:
        self._in_child = in_child
        # By the `id` of each code object, whose own hash is slow. Holding it keeps that unique.
        self._stacks: dict[tuple[tuple[int, int], ...], tuple[Stack, list[CodeType]]] = {}
        self._told: set[int] = set()
        self._untold: list[Call] = []
        self._windows: dict[Activity, _Window] = {}

    def stack_of(self, frames: Sequence[Frame]) -> Stack:
        if len(self._stacks) > _MOST_REMEMBERED:
            self._stacks, self._told = {}, set()
        key = tuple([(id(code), position) for code, position, _ in frames])
        if key not in self._stacks:
            self._stacks[key] = self._describe(places_of(frames)), [code for code, _, _ in frames]
        return self._stacks[key][0]

    def _describe(self, places: list[Place]) -> Stack:
        functions = [place.function for place in places]
        if waits_for_workers(functions):
            return Stack(0, is_waiting=True, is_users=False)
        number = 0
        for place in places:
            caller, number = number, _number(number, place)
            if number not in self._told:
                self._told.add(number)
                self._untold.append(Call(number, caller, place))
        return Stack(number, is_waiting=False, is_users=bool(answerable(functions)))

    def add(self, activity: Activity, stack: Stack, start: float, end: float) -> None:
        if not stack.number or (activity.is_polling and not stack.is_users):
            return
        if activity not in self._windows:
            self._windows[activity] = _Window(start, end)
        window = self._windows[activity]
        window.end = end
        window.seconds[stack.number] = window.seconds.get(stack.number, 0.0) + end - start

    def has_long_window_that_ended(self, now: float, least_s: float) -> bool:
        return any(w.end < now and w.end - w.start > least_s for w in self._windows.values())

    def take(self) -> list[Event]:
        events: list[Event] = [CallsSeen(self._untold)] if self._untold else []
        for activity, window in self._windows.items():
            seconds = [round(value, 5) for value in window.seconds.values()]
            times = (window.start, window.end, list(window.seconds), seconds)
            events.append(Sampled(activity.lane, activity.phase, self._in_child, *times))
        self._untold, self._windows = [], {}
        return events
