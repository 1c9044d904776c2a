"""Starts the watch once the script has imported Tune or RLlib, and ends it with the script.

Nothing heavy is imported before then: scripts set variables that NumPy and Ray read on import.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .watch import JobWatch

VARIABLE = "RLWIDGET_JOB"


class _AfterTune:
    """An import hook. Ray's modules import each other, so it waits for the outermost to end."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then, self._depth = then, 0

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("ray.") else None
        loader: Any = spec and spec.loader
        if not hasattr(loader, "get_source"):
            return None

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            self._depth += 1
            try:
                loader.exec_module(module)
            finally:
                self._depth -= 1
            if not self._depth and "ray.tune" in sys.modules and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._then()

        loader.exec_module = exec_module
        return spec


class _Job:
    def __init__(self, told: dict[str, Any]) -> None:
        self._told, self._pid = told, os.getpid()
        self._watch: JobWatch | None = None
        self._lock = threading.RLock()  # a SIGTERM and the exit may both end it

    def _guarded(self, step: Callable[[JobWatch], None]) -> None:
        if os.getpid() != self._pid:  # a fork of the script
            return
        with self._lock:
            try:
                from .watch import JobWatch

                self._watch = self._watch or JobWatch(self._told)
                step(self._watch)
            except Exception:
                print(
                    f"rlwidget has failed, and the script goes on:\n{traceback.format_exc()}",
                    file=sys.stderr,
                )

    def attach(self) -> None:
        self._guarded(lambda watch: watch.start())
        atexit.register(self._end)  # last, so that it runs before Ray shuts down

    def _end(self) -> None:
        self._guarded(lambda watch: watch.end(has_raised=hasattr(sys, "last_value")))

    def report(self) -> None:
        self._end()
        self._guarded(lambda watch: watch.report())
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            # Python ends by SIGINT if the last text that it ran raised this, and imports run some.
            with suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")

    def _cut(self) -> None:
        """At once: SLURM kills what is left as soon as the batch script itself has ended."""
        self._guarded(lambda watch: watch.cut())
        self._guarded(lambda watch: watch.report())

    def on_sigterm(self, number: int, _: object) -> None:
        """Until Ray or the script has a handler of its own. The process ends as it would have."""
        self._cut()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    def await_sigterm(self, signals: socket.socket) -> None:
        """Whoever handles it: SLURM ends Ray at the same time, and the script may hang on that."""
        while (heard := signals.recv(64)) and signal.SIGTERM not in heard:
            pass
        if heard:
            self._cut()


def _hear_signals(job: _Job) -> None:
    reading, writing = socket.socketpair()
    writing.setblocking(False)
    own = writing.detach()
    signal.set_wakeup_fd(own, warn_on_full_buffer=False)
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, job.on_sigterm)

    def in_a_fork() -> None:
        if (before := signal.set_wakeup_fd(-1)) != own:
            signal.set_wakeup_fd(before)
        if signal.getsignal(signal.SIGTERM) == job.on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_a_fork)
    threading.Thread(
        target=job.await_sigterm, args=[reading], name="rlwidget-job", daemon=True
    ).start()


def install() -> None:
    told = json.loads(os.environ.pop(VARIABLE))
    del os.environ["PYTHONPATH"]
    if told["python_path"] is not None:
        os.environ["PYTHONPATH"] = told["python_path"]
    job = _Job(told)
    atexit.register(job.report)  # first, so that its lines are the last
    _hear_signals(job)
    sys.meta_path.insert(0, _AfterTune(job.attach))
