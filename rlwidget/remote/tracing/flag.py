"""A `threading.Event` that a signal handler may set, even in the middle of another `set`."""

from contextlib import suppress
from queue import Empty, SimpleQueue


class Flag:
    """One thread waits for it and clears it."""

    def __init__(self) -> None:
        self._is_set = False
        self._wakings: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        if not self._is_set:
            self._is_set = True
            self._wakings.put(None)

    def clear(self) -> None:
        with suppress(Empty):
            self._wakings.get_nowait()
        self._is_set = False

    def wait(self, timeout_s: float | None = None) -> bool:
        with suppress(Empty):
            while not self._is_set:
                self._wakings.get(timeout=timeout_s)
        return self._is_set
