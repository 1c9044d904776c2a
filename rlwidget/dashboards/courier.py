"""Calls a function on a thread of its own, so that its failing or hanging costs only itself."""

import logging
import math
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

from ..recording.store import Recording

T = TypeVar("T")
logger = logging.getLogger("rlwidget")
_MOST_WAITING = 10_000
# At the end of a watch, a call that has lasted this long is taken to hang.
_CALL_PATIENCE_S, _END_PATIENCE_S = 3.0, 10.0


class Courier(Generic[T]):
    def __init__(self, name: str, function: Callable[[T], object], recording: Recording) -> None:
        self._name, self._function, self._recording = name, function, recording
        self._waiting: SimpleQueue[tuple[T] | None] = SimpleQueue()
        self._called_at = math.inf  # of the call that is under way
        self._told: set[str] = set()
        self._thread: threading.Thread | None = None
        self._is_finished = False

    def send(self, item: T) -> None:
        if self._waiting.qsize() >= _MOST_WAITING:
            self._tell_once(f"{self._name} does not keep up, so it misses some calls.")
            return
        self._waiting.put((item,))

    def start(self) -> None:
        """At the start of a watch, since Python starts no thread while it exits."""
        self._thread = threading.Thread(target=self._run, name="rlwidget-courier", daemon=True)
        self._thread.start()

    def _tell_once(self, text: str) -> bool:
        if text in self._told:
            return False
        self._told.add(text)
        with self._recording.lock:
            self._recording.notice(text, is_fault=True)
        return True

    def _run(self) -> None:
        while parcel := self._waiting.get():
            self._called_at = time.monotonic()
            try:
                self._function(parcel[0])
            except BaseException as error:
                # Its message may hold a token, and notices are saved.
                if self._tell_once(f"{self._name} raised {type(error).__name__}."):
                    logger.warning("%s raised, and training goes on.", self._name, exc_info=error)
            self._called_at = math.inf

    def finish(self) -> None:
        """Waits a little for the last calls. Those that are left go on while the process lives."""
        if self._is_finished or self._thread is None:
            return
        self._is_finished, deadline = True, time.monotonic() + _END_PATIENCE_S
        self._waiting.put(None)
        while self._thread.is_alive():
            if time.monotonic() > min(deadline, self._called_at + _CALL_PATIENCE_S):
                self._tell_once(f"{self._name} had not returned when watching ended.")
                return
            self._thread.join(0.05)
