"""Reads a thread's stack, and keeps none of its frames: a frame that is kept keeps its locals.

Python may hand the GIL to another thread between two lines of Python, and that thread could then
return from a frame that we still hold. It never does so inside one call of a built-in. So another
thread's stack is read by iterators, which do nothing until that one call runs them.
"""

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
    """Garbage collection is off meanwhile: it could run Python, and so hand the GIL over."""
    was_on: list[bool] = []
    turn_off = [partial(was_on.extend, _later(gc.isenabled)), gc.disable]
    turn_on_if_it_was = compress([gc.enable], was_on)
    try:
        list(map(methodcaller("__call__"), chain(turn_off, steps, turn_on_if_it_was)))
    except BaseException:
        if any(was_on):
            gc.enable()
        raise


def stack_of(thread: int) -> list[Frame]:
    """Outermost first."""
    frames: list[Frame] = []
    _run_at_once(partial(frames.extend, map(_without_locals, _frames_of(thread))))
    return frames[::-1]


def marked_stack_of(thread: int) -> list[tuple[Frame, Mark]]:
    """The same, with a mark that stays the same for as long as each call lasts.

    The mark is kept in `f_trace`. If a debugger uses that, the stack is empty.
    """
    frames: list[Frame] = []
    marks: list[Any] = []
    unmarked = filterfalse(attrgetter("f_trace"), _frames_of(thread))
    marking = map(setattr, unmarked, repeat("f_trace"), starmap(Mark, repeat(())))
    _run_at_once(
        partial(deque, marking, 0),
        partial(frames.extend, map(_without_locals, _frames_of(thread))),
        partial(marks.extend, map(attrgetter("f_trace"), _frames_of(thread))),
    )
    if not all(isinstance(mark, Mark) for mark in marks):
        return []
    return list(zip(frames, marks, strict=True))[::-1]
