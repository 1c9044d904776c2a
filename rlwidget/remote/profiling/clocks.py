"""What the system tells of a thread: how long it ran, waited for a core, and was blocked."""

import ctypes
import math
import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

if sys.platform == "linux":
    import resource

    _libc = ctypes.PyDLL(None)  # its calls keep the GIL

_PR_SET_TIMERSLACK = 29
_RUNTIME_BYTES = 1 << 19  # Python's own state, which has the GIL in it, is no larger


class Times(NamedTuple):
    """They add up to the wall time. NaN where the system does not tell them."""

    computing_s: float
    blocked_s: float
    core_wait_s: float


class ThreadClock:
    """Make it on the thread itself. Any thread may read it."""

    def __init__(self) -> None:
        self._statistics = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat")
        self._clock = None
        if sys.platform == "linux" and self._statistics.exists():
            self._clock = time.pthread_getcpuclockid(threading.get_ident())

    @property
    def is_its_own(self) -> bool:
        return self._clock is not None

    def cpu_s(self) -> float:
        """Of the whole process, unless it `is_its_own`. NaN once the thread has ended."""
        if self._clock is None:
            return time.process_time()
        try:
            return time.clock_gettime(self._clock)
        except OSError:
            return math.nan

    def read(self) -> Times:
        """Only differences between two readings mean anything."""
        try:
            core_wait_s = int(self._statistics.read_bytes().split()[1]) / 1e9
        except OSError:
            return Times(math.nan, math.nan, math.nan)
        cpu_s = self.cpu_s()
        return Times(cpu_s, time.perf_counter() - cpu_s - core_wait_s, core_wait_s)


class SystemCalls:
    """Of the thread that makes it. The file stays open: a short sleep is over in less time."""

    def __init__(self) -> None:
        self._runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
        self._text, self._start = ctypes.create_string_buffer(64), ctypes.c_long(0)
        self._read, self._file = _libc.pread, -1
        with suppress(OSError):
            self._file = os.open(
                f"/proc/self/task/{threading.get_native_id()}/syscall", os.O_RDONLY
            )
            self._status = os.fstat(self._file)

    def is_asleep(self) -> bool:
        """In a system call, other than a wait for the GIL. Where that cannot be read, it may be."""
        if self._read(self._file, self._text, 63, self._start) <= 0:
            return True
        call = re.match(rb"\d+ (0x[0-9a-f]+) ", self._text.raw)
        return call is not None and not 0 <= int(call[1], 16) - self._runtime < _RUNTIME_BYTES

    def close(self) -> None:
        with suppress(OSError):  # the user's code may have closed it, and opened something else
            if os.path.samestat(os.fstat(self._file), self._status):
                os.close(self._file)


def times_blocked() -> int | None:
    """How often the calling thread has gone to sleep, whether by itself or to wait for the GIL."""
    if sys.platform != "linux":
        return None
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw or None  # a sandbox may count none


def wake_on_time() -> None:
    """Or Linux would wake the calling thread together with one whose short sleep has ended."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))
