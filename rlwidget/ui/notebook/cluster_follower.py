"""Tells open planners what the real cluster holds. One thread serves them all."""

import threading
from collections.abc import Callable

from ...adapter import connection, tables
from ...common.pacing import Pace
from . import hosts

_LOOK_S = 1.0

Listener = Callable[[object], None]  # shows its own faults, and raises none


def _glance() -> object:
    """Differs whenever a plan might. It is far cheaper than reading the whole cluster."""
    with connection.session() as session:
        return session and (session, tables.nodes())


class ClusterFollower:
    """Its thread runs only while someone listens, and never starts Ray."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._stop = threading.Event()

    def add(self, listener: Listener) -> None:
        if listener not in self._listeners:
            self._listeners.append(listener)
            if len(self._listeners) == 1:
                self._stop = stop = threading.Event()
                thread = hosts.thread_class()
                thread(target=self._run, args=(stop,), name="rlwidget-cluster", daemon=True).start()

    def remove(self, listener: Listener) -> None:
        if listener in self._listeners:
            self._listeners.remove(listener)
            if not self._listeners:
                self._stop.set()

    def _run(self, stop: threading.Event) -> None:
        pace = Pace(_LOOK_S, 0.02)
        with connection.guarding_shutdown():
            while not stop.wait(pace.interval_s):
                with pace.running():
                    self._tell()

    def _tell(self) -> None:
        try:
            glance = _glance()
        except Exception as error:
            glance = error  # equal to no earlier glance, so each planner tries for itself
        for listener in list(self._listeners):
            listener(glance)


follower = ClusterFollower()
