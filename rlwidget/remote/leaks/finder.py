"""Once it is asked to, takes two censuses of a worker, and tells what has grown between them."""

import dis
import math
import os
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from types import CodeType

import psutil

from ...common.code import Function, Place
from ...common.limits import shared_memory_bytes
from ...common.signs import Leak
from ..tracing.events import Lane, LeakFound
from ..tracing.log import EventLog
from ..tracing.spool import spool_folder
from .census import Census, Name

_ASK_EVERY_S = 0.5
_LEAST_GROWTH_BYTES = 50e6  # between the two; an allocator's own swings are smaller
_MOST_OF_THE_TIME = 0.1
_ADDING = {
    "append",
    "appendleft",
    "extend",
    "add",
    "insert",
    "update",
    "setdefault",
    "put",
    "write",
}


def sign_for(folder: Path, pid: int) -> Path:
    """The node's probe makes this file to ask a worker, whose calls may be queued for long."""
    return folder / f"find-leak-{pid}"


def _own_bytes() -> float:
    shared = shared_memory_bytes(os.getpid())
    return float(psutil.Process().memory_info().rss - (0 if math.isnan(shared) else shared))


def _lines_adding_to(name: str, code: CodeType) -> Iterator[int]:
    by_line: dict[int, list[dis.Instruction]] = {}
    line = code.co_firstlineno
    starts = dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        by_line.setdefault(line, []).append(instruction)
    for line, instructions in by_line.items():
        loads = {
            loaded
            for one in instructions
            if "LOAD_" in one.opname and one.opname != "LOAD_CONST"
            for loaded in (one.argval if isinstance(one.argval, tuple) else [one.argval])
        }
        stores = {one.argval for one in instructions if one.opname.startswith("STORE_")}
        sets_item = any(one.opname == "STORE_SUBSCR" for one in instructions)
        if name in loads and (loads & _ADDING or sets_item or name in stores):
            yield line


def _places_adding_to(holder: Name, code: dict[CodeType, Function]) -> list[Place]:
    places = [
        Place(function, line)
        for one, function in code.items()
        if function.method != "__init__"
        for line in _lines_adding_to(holder.name, one)
    ]
    in_its_class = [one for one in places if one.function.name.startswith(f"{holder.owner}.")]
    return (in_its_class or places)[:3]


def leak_between(before: Census, after: Census, grown_bytes: float) -> Leak:
    growth = after.bytes - before.bytes
    for path, _ in growth.most_common(5):
        # The outermost list or dict that has more items holds it, and not what those are made of.
        ways = [path[:length] for length in range(1, len(path) + 1)]
        holder = next((way for way in ways if after.items[way] > before.items[way]), path)
        held = sum(size for other, size in growth.items() if other[: len(holder)] == holder)
        if holder and holder in before.bytes and grown_bytes / 3 < held < 3 * grown_bytes:
            name = ".".join(filter(None, holder[-1]))
            return Leak(name, _places_adding_to(holder[-1], after.code))
    return Leak()


class LeakFinder:
    def __init__(self, worker: object, lane: Lane, log: EventLog) -> None:
        self._worker, self._lane, self._log = worker, lane, log
        self._due = 0.0 if log.watch_id else math.inf
        self._first: tuple[Census, float] | None = None

    def look_if_asked(self) -> None:
        if perf_counter() >= self._due:
            self._due = math.inf  # also if it fails
            self._log.guarded(self._look, lost="What holds the growing memory is unknown")

    def _look(self) -> None:
        start, wait_s = perf_counter(), _ASK_EVERY_S
        if not self._first:
            if sign_for(spool_folder(self._log.watch_id), os.getpid()).exists():
                self._first = Census(self._worker), _own_bytes()
                wait_s += 2 * (perf_counter() - start) / _MOST_OF_THE_TIME
        elif (grown := _own_bytes() - self._first[1]) >= _LEAST_GROWTH_BYTES:
            leak = leak_between(self._first[0], Census(self._worker), grown)
            self._log.emit(LeakFound(self._lane, leak))
            self._first, wait_s = None, math.inf
        self._due = start + wait_s
