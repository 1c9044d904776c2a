"""Adds samples up by stack. A stack is described once, and afterwards named by its number."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from ...common.code import Function, Place, answerable
from ..tracing.events import Call, CallsSeen, Event, Sampled
from ..tracing.tracks import Activity
from .capture import Frame
from .naming import places_of, waits_for_workers

_MOST_REMEMBERED = 10_000
_DIGITS = 5  # of a second; more would only make the file larger
Site = tuple[int, int]  # the `id` of the innermost code, and the position in it


class Stack(NamedTuple):
    number: int  # the same in every process; 0 for one that is no work
    is_users: bool = False


NO_STACK = Stack(0)


@dataclass
class Sample:
    time: float
    seconds: float  # that it stands for
    activity: Activity | None
    stack: Stack
    site: Site

    @property
    def is_work(self) -> bool:
        if self.activity is None or not self.stack.number:
            return False
        return self.stack.is_users or not self.activity.is_polling


class Spent(NamedTuple):
    """As the columns of a `ProfileRow`."""

    seconds: float
    blocked_s: float
    core_wait_s: float
    guessed_s: float


def _rounded_sum(spent: list[Spent]) -> list[float]:
    """The two waits are rounded together, or they could come to more than the whole."""
    seconds, blocked_s, core_wait_s, guessed_s = map(sum, zip(*spent, strict=True))
    core_wait_s = round(blocked_s + core_wait_s, _DIGITS) - round(blocked_s, _DIGITS)
    return [round(one, _DIGITS) for one in (seconds, blocked_s, core_wait_s, guessed_s)]


def _number(caller: int, place: Place) -> int:
    function = place.function
    text = f"{caller} {function.name} {function.file} {function.owner} {place.line}"
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest, "big")


@dataclass
class _Window:
    start: float
    end: float
    spent: dict[int, list[Spent]] = field(default_factory=dict)  # by the stack's number


class StackTally:
    def __init__(self, *, in_child: bool) -> None:
        self._in_child = in_child
        # By the `id` of each code object, whose own hash is slow. Holding it keeps that unique.
        self._stacks: dict[tuple[tuple[int, int], ...], tuple[Stack, list[CodeType]]] = {}
        self._told: set[int] = set()
        self._untold: list[Call] = []
        self._windows: dict[tuple[Activity, bool], _Window] = {}

    def stack_of(self, frames: Sequence[Frame], *, from_users_code: bool = False) -> Stack:
        """`from_users_code` leaves out what called that, and takes all that it calls for work."""
        if len(self._stacks) > _MOST_REMEMBERED:
            self._stacks, self._told = {}, set()
        key = tuple([(id(code), position) for code, position, _ in frames])
        if key not in self._stacks:
            places = places_of(frames)
            while from_users_code and places and places[0].function.owner != "user":
                del places[0]
            self._stacks[key] = (
                self._describe(places, from_users_code),
                [code for code, _, _ in frames],
            )
        return self._stacks[key][0]

    def inside(self, stack: Stack, function: Function) -> Stack:
        """With something on top that has no frame, such as garbage collection."""
        return stack._replace(number=self._call(stack.number, Place(function, 0)))

    def _call(self, caller: int, place: Place) -> int:
        number = _number(caller, place)
        if number not in self._told:
            self._told.add(number)
            self._untold.append(Call(number, caller, place))
        return number

    def _describe(self, places: list[Place], is_users: bool) -> Stack:
        functions = [place.function for place in places]
        if not is_users and waits_for_workers(functions):
            return NO_STACK
        number = 0
        for place in places:
            number = self._call(number, place)
        return Stack(number, is_users=is_users or bool(answerable(functions)))

    def add(self, sample: Sample, spent: Spent, *, by_timer: bool) -> None:
        if sample.activity is None or not sample.is_work or not spent.seconds:
            return
        start, end = sample.time - sample.seconds, sample.time
        window = self._windows.setdefault((sample.activity, by_timer), _Window(start, end))
        window.start, window.end = min(window.start, start), max(window.end, end)
        window.spent.setdefault(sample.stack.number, []).append(spent)

    def take(self) -> list[Event]:
        events: list[Event] = [CallsSeen(self._untold)] if self._untold else []
        for (activity, by_timer), window in self._windows.items():
            spent = [_rounded_sum(each) for each in window.spent.values()]
            where = (activity.lane, activity.phase, self._in_child, by_timer)
            events.append(Sampled(*where, window.start, window.end, list(window.spent), spent))
        self._untold, self._windows = [], {}
        return events
