"""A watch from start to end: what it has attached to, and the thread that polls."""

from __future__ import annotations

import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter, sleep
from typing import Any

from ..adapter import connection, tuning
from ..adapter.patching import Patches
from ..common.pacing import Pace
from ..remote.tracing.algorithm import AlgorithmTracer, catch_algorithms
from ..remote.tracing.log import EventLog
from .poller import Poller
from .trials import TrialFollower, TrialNames
from .workers import Member

POLL_S = 0.4
# Detaching waits this long for workers and probes to hand in their last spans.
_LAST_SPANS_S = 2.0
_LAST_READ_S = 5.0


class Watcher:
    def __init__(self, *, whole_cluster: bool = False) -> None:
        self._id = uuid.uuid4().hex[:12]
        self.log = EventLog()
        self.poller = Poller(self._id, self.log, self._retrace, whole_cluster=whole_cluster)
        self.recording = self.poller.recording
        self._patches, self._names = Patches(), TrialNames()
        self._tracers: weakref.WeakSet[AlgorithmTracer] = weakref.WeakSet()
        self._followers: list[TrialFollower] = []
        self._building: dict[int, str] = {}
        self._stopping = threading.Event()
        self._guard = ExitStack()
        self._thread: threading.Thread | None = None

    def start(self, after_poll: Callable[[], None], thread_class: Any = threading.Thread) -> None:
        with self.poller.panel("A shutdown of Ray may be missed"):
            self._guard.enter_context(connection.guarding_shutdown())
        self.poll()
        self._thread = thread_class(
            target=self._run, args=(after_poll,), name="rlwidget-poller", daemon=True
        )
        self._thread.start()

    def _run(self, after_poll: Callable[[], None]) -> None:
        pace = Pace(POLL_S, 0.1)
        while not self._stopping.wait(pace.interval_s):
            with pace.running(), self.poller.panel("The view cannot be updated"):
                self.poller.poll()
                after_poll()

    def poll(self) -> None:
        """Catch up now, on the caller's thread."""
        if not self._stopping.is_set():
            with self.poller.panel("The view cannot be updated"):
                self.poller.poll(thorough=True)
                self.poller.poll()  # the first may have learned of new workers

    def traces(self, algo: Any) -> bool:
        return any(tracer.algo is algo for tracer in self._tracers)

    @property
    def has_algorithms(self) -> bool:
        return bool(self._tracers)

    def add_algorithm(self, algo: Any) -> None:
        if not self.traces(algo):
            name = self._building.pop(id(algo), None) or self._names.unique(type(algo).__name__)
            self.log.emit("built_here", name, "running")
            self._tracers.add(AlgorithmTracer(algo, name, self._id, self.log))

    def add_tuner(self, tuner: Any, after_fit: Callable[[], None]) -> None:
        def fit(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            patches = Patches()
            self._follow_tune(patches, threading.get_ident())
            try:
                return original(*args, **kwargs)
            finally:
                patches.undo()
                self.log.guarded(after_fit)

        self._patches.wrap(tuner, "fit", fit)

    def add_everything(self, before_build: Callable[[Any, Any], None]) -> None:
        """Whatever this process builds, trains or fits from now on."""

        def building(algo: Any, config: Any) -> None:
            name = self._building[id(algo)] = self._names.unique(type(algo).__name__)
            self.log.emit("built_here", name, "starting")
            self.log.guarded(before_build, algo, config, lost="The build could not be planned")

        def failed(algo: Any, error: BaseException) -> None:
            self.log.emit("built_here", self._building.pop(id(algo)), "failed")

        def found(algo: Any) -> None:
            self.log.guarded(self.add_algorithm, algo, lost="An algorithm cannot be traced")

        lost = "Algorithms cannot be found"
        self.log.guarded(catch_algorithms, self._patches, found, building, failed, lost=lost)
        self._follow_tune(self._patches, None)

    def _follow_tune(self, patches: Patches, thread: int | None) -> None:
        follower = TrialFollower(self._id, self.log, self._names, thread)
        self._followers.append(follower)
        self.log.guarded(tuning.follow_trials, patches, follower, lost="Tune cannot be followed")

    def _retrace(self, member: Member) -> None:
        for tracer in list(self._tracers):
            if tracer.trial == member.trial.name:
                tracer.retrace(member.actor_id or "")
        for follower in self._followers:
            follower.retrace(member.trial.name, member.actor_id or "")

    def stop(self) -> None:
        self._stopping.set()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join(_LAST_READ_S)
        try:
            with self.poller.panel("The last moments may be missing"):
                sources: list[AlgorithmTracer | TrialFollower] = [*self._tracers, *self._followers]
                self._tracers.clear()
                self._await([ref for source in sources for ref in source.remove()])
                self._read_out()
        finally:
            self.poller.close()
            self._patches.undo()
            self._guard.close()

    def _await(self, calls: list[Any]) -> None:
        import ray

        with connection.session() as session:
            if session and calls:
                ray.wait(calls, num_returns=len(calls), timeout=_LAST_SPANS_S)

    def _read_out(self) -> None:
        since = perf_counter()
        self.poller.poll(thorough=True)
        while not self.poller.has_read_all_nodes_since(since):
            if perf_counter() > since + _LAST_READ_S:
                break
            sleep(0.02)
            self.poller.poll()
        self.poller.poll(thorough=True, final=True)
