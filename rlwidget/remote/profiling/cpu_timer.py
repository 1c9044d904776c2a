"""A timer on the main thread's CPU time, whose signal makes that thread read its own stack.

It is a timer of our own, so `setitimer` and `alarm` stay the user's. It does not run while the
thread is blocked, and so interrupts no sleep. One timer serves every watch in the process.
"""

import _thread
import ctypes
import os
import platform
import random
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import TypeVar

from ...adapter.patching import Patches
from .capture import Frame, own_stack

T = TypeVar("T")
# Gets the time, the stack, and the CPU time that it stands for. It runs in a signal handler.
Listener = Callable[[float, list[Frame], float], None]

# Since these releases, Linux sends the signal only on the way back from a system call. Before
# them it could come on the way in, and cut a sleep short.
_FIRST_LINUX = {"x86_64": (5, 10), "aarch64": (5, 16)}
_SIGEV_THREAD_ID = 4
# The calling thread's CPU time as `ITIMER_PROF` counts it. Linux looks at a timer only at its own
# ticks, and this clock counts those. The exact one would favour the code that follows a sleep.
_TICKED_CPU_CLOCK = -4
_set_wakeup_fd = signal.set_wakeup_fd


class _SigEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("thread", ctypes.c_int),
        ("padding", ctypes.c_int * 11),
    )


def _timespec(seconds: float) -> tuple[int, int]:
    return divmod(round(1e9 * seconds), 10**9)


def _is_safe_on_this_system() -> bool:
    first = _FIRST_LINUX.get(platform.machine()) if sys.platform == "linux" else None
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return first is not None and release >= first


def _has_wakeup_fd() -> bool:
    """Each signal writes a byte there, so ours would fill it while its event loop stands still."""
    if (descriptor := _set_wakeup_fd(-1)) != -1:
        _set_wakeup_fd(descriptor)
    return descriptor != -1


class _CpuTimer:
    """Its signal is SIGURG, which harms nobody if it comes after the handler has gone."""

    def __init__(self) -> None:
        self._intervals: dict[Listener, float] = {}
        self._id: ctypes.c_void_p | None = None
        self._patches = Patches()
        self._random = random.Random()  # not the one that the user has seeded
        self._is_ticking = False

    def listen(self, listener: Listener, interval_s: float) -> None:
        """Nothing comes of it on another thread than the main one, or where it would disturb."""
        self._intervals[listener] = interval_s
        is_main = threading.current_thread() is threading.main_thread()
        if self._id is None and is_main and _is_safe_on_this_system():
            has_handler = bool(ctypes.pythonapi.PyOS_getsig(signal.SIGURG))  # a native one too
            if not has_handler and not _has_wakeup_fd():
                self._start()

    def set_interval(self, listener: Listener, interval_s: float) -> None:
        if listener in self._intervals:
            self._intervals[listener] = interval_s
        if self._id is not None and signal.getsignal(signal.SIGURG) != self._on_signal:
            self._delete()

    def forget(self, listener: Listener) -> None:
        """After the last one, the main thread removes the timer as soon as it runs."""
        self._intervals.pop(listener, None)
        self.tick_now()

    @property
    def is_running(self) -> bool:
        return self._id is not None

    def tick_now(self) -> None:
        """At the main thread's next chance. No real signal is sent."""
        if self._id is not None:
            _thread.interrupt_main(signal.SIGURG)

    def _start(self) -> None:
        self._library, timer = ctypes.PyDLL("librt.so.1"), ctypes.c_void_p()
        event = _SigEvent(None, signal.SIGURG, _SIGEV_THREAD_ID, threading.get_native_id())
        if self._library.timer_create(_TICKED_CPU_CLOCK, ctypes.byref(event), ctypes.byref(timer)):
            return
        self._id, self._due = timer, time.clock_gettime(_TICKED_CPU_CLOCK)
        signal.signal(signal.SIGURG, self._on_signal)
        signal.siginterrupt(signal.SIGURG, False)
        self._patches.wrap(signal, "set_wakeup_fd", self._before_wakeup_fd)
        self._patches.wrap(signal, "signal", self._before_handler)
        self._pass_due_times()

    def _pass_due_times(self) -> float:
        """Sets the timer, and returns the CPU time that this tick stands for.

        A tick that native code held up stands for each one that fell due meanwhile. Timing the
        next from its end would fall into step with that code, and miss what follows it.
        """
        now, before = time.clock_gettime(_TICKED_CPU_CLOCK), self._due
        if now < self._due:
            return 0.0
        interval_s = min(self._intervals.values(), default=1.0)
        while self._due <= now:
            self._due += interval_s * self._random.uniform(0.5, 1.5)
        # It repeats, in case a signal is lost or an exception ends the handler before this.
        setting = (ctypes.c_long * 4)(*_timespec(interval_s), *_timespec(self._due - now + 1e-6))
        self._library.timer_settime(self._id, 0, setting, None)
        return self._due - before

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        """It catches nothing else, since the user's own handlers may raise in the middle of it."""
        if self._id is None or self._is_ticking:
            return
        try:
            self._is_ticking = True
            with suppress(RecursionError):
                self._tick(time.perf_counter(), frame)
        finally:
            self._is_ticking = False

    def _tick(self, now: float, frame: FrameType | None) -> None:
        if not self._intervals or _has_wakeup_fd():
            self._stop()
            return
        cpu_s, frames = self._pass_due_times(), own_stack(frame)
        for listener in list(self._intervals):
            listener(now, frames, cpu_s)

    def _before_wakeup_fd(
        self, original: Callable[..., T], /, *args: object, **kwargs: object
    ) -> T:
        if args != (-1,):
            self._stop()
        return original(*args, **kwargs)

    def _before_handler(self, original: Callable[..., T], /, *args: object, **kwargs: object) -> T:
        if args[:1] == (signal.SIGURG,):
            self._stop()
        return original(*args, **kwargs)

    def _delete(self) -> None:
        timer, self._id = self._id, None
        if timer is not None:
            self._library.timer_delete(timer)
        self._patches.undo()

    def _stop(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._delete()
            if signal.getsignal(signal.SIGURG) == self._on_signal:
                signal.signal(signal.SIGURG, signal.SIG_DFL)

    def after_fork(self) -> None:
        """The child has the handler, but no timer."""
        self._intervals.clear()
        if self._id is not None:
            self._id = None
            self._stop()


CPU_TIMER = _CpuTimer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CPU_TIMER.after_fork)
