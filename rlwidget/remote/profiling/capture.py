"""Reads a thread's stack, and keeps none of its frames: a frame that is kept keeps its locals.

Python may hand the GIL to another thread between two lines of Python, and that thread could then
return from a frame that we still hold. It never does so inside one call of a built-in. So another
thread's stack is read by iterators, which do nothing until that one call runs them. While they
hold frames, they must not set off an audit hook, which is Python. Ray's filelock installs one.
"""

import ctypes
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain, compress, filterfalse, repeat, starmap, takewhile
from operator import attrgetter, methodcaller
from types import CodeType, FrameType
from typing import Any, TypeVar

T = TypeVar("T")
# Its code, its position in that, and its globals.
Frame = tuple[CodeType, int, dict[str, object]]
_without_locals = attrgetter("f_code", "f_lasti", "f_globals")
# Unlike `f_code`, this is not audited.
_code_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
    ("PyFrame_GetCode", ctypes.pythonapi)
)


class Mark:
    """Tells one call of a function from the next. Should a debugger call it, it does nothing."""

    def __call__(self, *_: object) -> None:
        return None


def own_stack(frame: FrameType | None) -> list[Frame]:
    """Of the thread that calls this, outermost first."""
    frames = []
    while frame is not None:
        frames.append(_without_locals(frame))
        frame = frame.f_back
    return frames[::-1]


def _later(function: Callable[[], T]) -> Iterator[T]:
    """Yields the result of one call, which is made only then."""
    return starmap(function, [()])


def _frames_of(thread: int) -> Iterator[FrameType]:
    """The innermost frame, then its `f_back`, and so on."""
    innermost = map(methodcaller("get", thread), _later(sys._current_frames))  # noqa: SLF001
    names: Iterator[Any] = chain(innermost, repeat("f_back"))
    return takewhile(bool, accumulate(names, getattr))


def _run_at_once(*steps: Callable[[], object]) -> None:
    """Garbage collection could run Python, so it is off meanwhile. From 3.12, it waits anyway."""
    was_on: list[bool] = []
    turn_off = [partial(was_on.extend, _later(gc.isenabled)), gc.disable]
    before = turn_off if sys.version_info < (3, 12) else []
    turn_on_if_it_was = compress([gc.enable], was_on)
    try:
        list(map(methodcaller("__call__"), chain(before, steps, turn_on_if_it_was)))
    except BaseException:
        if any(was_on):
            gc.enable()
        raise


def _read(thread: int, held: list[FrameType], *steps: Callable[[], object]) -> list[Frame]:
    """Outermost first. The frames themselves are in `held` only while `steps` run."""
    frames: list[Frame] = []
    fields = map(_code_of, held), *(map(attrgetter(one), held) for one in ("f_lasti", "f_globals"))
    hold = partial(held.extend, _frames_of(thread))
    _run_at_once(hold, partial(frames.extend, zip(*fields, strict=True)), *steps, held.clear)
    return frames[::-1]


def stack_of(thread: int) -> list[Frame]:
    """Outermost first."""
    return _read(thread, [])


def marked_stack_of(thread: int) -> list[tuple[Frame, Mark]]:
    """The same, with a mark that stays the same for as long as each call lasts.

    The mark is kept in `f_trace`. If a debugger uses that, the stack is empty.
    """
    held: list[FrameType] = []
    marks: list[Any] = []
    unmarked = filterfalse(attrgetter("f_trace"), held)
    marking = map(setattr, unmarked, repeat("f_trace"), starmap(Mark, repeat(())))
    reading = partial(marks.extend, map(attrgetter("f_trace"), held))
    frames = _read(thread, held, partial(deque, marking, 0), reading)
    if not all(isinstance(mark, Mark) for mark in marks):
        return []
    return list(zip(frames, reversed(marks), strict=True))
