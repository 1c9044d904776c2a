"""One watch, from its start to its end. Its thread alone polls Ray and writes the recording."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import Flag, auto
from queue import Empty, SimpleQueue
from time import perf_counter

from ..adapter import actors, connection
from ..common.pacing import Pace
from ..recording.store import Recording, Revision
from ..remote.profiling.errors import ending_by
from ..remote.tracing.events import RunEnded
from .poller import Poller
from .sinks import Sink
from .targets import Target

POLL_S = 0.4
_LAST_SPANS_S = 2.0  # for workers to hand in their last spans
# Ray may not answer, and nobody may hang with it: they go on with what is recorded.
_CATCH_UP_PATIENCE_S, _END_PATIENCE_S, _HASTY_PATIENCE_S = 10.0, 30.0, 1.0


class Fresh(Flag):
    """What a caller needs to be up to date."""

    NOTHING = 0
    DATA = auto()
    ALL_NODES = auto()  # with the replies of other nodes, which can take a second
    FINDINGS = auto()
    SINKS = auto()


class BaseSession:
    """The thread, its callers' requests and the sinks. A subclass fills the recording."""

    def __init__(self, target: Target, recording: Recording) -> None:
        self.target, self.recording = target, recording
        self.sinks: list[Sink] = []
        self._guard = self.recording.guard
        self._is_in_haste = False
        self._requests: SimpleQueue[tuple[Fresh, threading.Event]] = SimpleQueue()
        self._ending, self._ended = threading.Event(), threading.Event()
        self._clean_up = ExitStack()
        self._thread: threading.Thread | None = None
        self._pid = os.getpid()

    @property
    def _has_thread(self) -> bool:
        """Another than the caller's. A fork of this process has none."""
        return self._thread not in (None, threading.current_thread()) and os.getpid() == self._pid

    def _attach(self) -> None:
        """On the user's thread, before the first poll."""

    def _poll(self, fresh: Fresh) -> bool:
        """Returns whether the run is over."""
        raise NotImplementedError

    def _detach(self) -> None:
        """On the session's thread, after the last poll."""

    @property
    def is_attached(self) -> bool:
        return self._thread is not None and not self._ending.is_set()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def start(self, thread_class: type[threading.Thread] = threading.Thread) -> None:
        self._attach()
        self._thread = thread_class(target=self._run, name="rlwidget-poller", daemon=True)
        self._thread.start()
        self.catch_up()

    def catch_up(self, fresh: Fresh = Fresh.DATA) -> None:
        """Wait for one poll that begins after this call."""
        if self._ended.is_set() or not self._has_thread:
            return
        served = threading.Event()
        self._requests.put((fresh | Fresh.DATA, served))
        if not self._ended.is_set():  # or nobody is left to serve it
            served.wait(_CATCH_UP_PATIENCE_S)

    def end_by(self, raised: BaseException | None) -> None:
        """For the end of the block that is watched."""
        self.tell_ending(raised)
        self.end()

    def tell_ending(self, raised: BaseException | None) -> None:
        log = self.target.log
        if raised is not None and (ending := log.guarded(ending_by, raised)):
            log.add(RunEnded(ending))

    def end(self, *, hurries: Callable[[], bool] = lambda: False) -> None:
        """The session's thread does the work, so an interrupt here loses nothing.

        Once it `hurries`, it takes no last look at Ray, and waits only a moment for that thread.
        """
        self._is_in_haste |= hurries()
        self._ending.set()
        if self._thread and self._has_thread:
            self._requests.put((Fresh.NOTHING, threading.Event()))  # wakes it
            deadline = perf_counter() + _END_PATIENCE_S
            # Not by `join`: after an interrupted one, Python may take the thread for ended.
            while not self._ended.wait(_HASTY_PATIENCE_S):
                if hurries() or perf_counter() > deadline:
                    break
            else:
                self._thread.join(1)
            self.target.log.guarded(self.target.log.on_milestone)

    @contextmanager
    def _serving(self, wait_s: float) -> Iterator[Fresh]:
        """Yields all that the waiting callers need, and lets them go afterwards."""
        fresh = Fresh.NOTHING
        with ExitStack() as callers:
            with suppress(Empty):
                while True:
                    wanted, served = self._requests.get(timeout=wait_s)
                    fresh, wait_s = fresh | wanted, 0
                    callers.callback(served.set)
            yield fresh

    def _run(self) -> None:
        pace = Pace(POLL_S, 0.1)
        with self._clean_up:
            while not self._ended.is_set():
                with self._serving(max(0.0, pace.due_in_s)) as fresh:
                    if not self._ending.is_set():
                        with pace.running(), self._guard("The view cannot be updated"):
                            self._step(fresh)
                    if self._ending.is_set():
                        self._finish()
                        self._ended.set()
        with self._serving(wait_s=0):
            pass

    def _step(self, fresh: Fresh) -> None:
        is_over = self._poll(fresh)
        self._update_sinks(at_once=Fresh.SINKS in fresh)
        if is_over:
            self._ending.set()

    def _update_sinks(self, *, at_once: bool) -> None:
        for sink in list(self.sinks):
            with self._guard(sink.lost):
                sink.update(self.recording, at_once=at_once)

    def _finish(self) -> None:
        self._detach()
        with self.recording.lock:
            self.recording.ended = True
            self.recording.version += 1
        version = self.recording.version
        self._update_sinks(at_once=True)
        if self.recording.version != version:  # one has failed, and the others must say so
            self._update_sinks(at_once=True)


class Session(BaseSession):
    """Of Ray. `review(recording, reword)` tells how the findings have changed."""

    def __init__(
        self,
        target: Target,
        review: Callable[[Recording, bool], Revision],
        started_at: float | None = None,
    ) -> None:
        super().__init__(target, Recording(started_at) if started_at else Recording())
        self._review, self._review_pace = review, Pace(1.5, 0.02)
        self._poller = Poller(self.recording, target)
        self.knows_ending = True  # unless another process waits for this one's exit code

    def _attach(self) -> None:
        self.target.attach(self.end_by)
        atexit.register(self._at_exit)
        self._clean_up.callback(atexit.unregister, self._at_exit)
        with self._guard("A shutdown of Ray may be missed"):
            guard = connection.guarding_shutdown(lambda: self.catch_up(Fresh.ALL_NODES))
            self._clean_up.enter_context(guard)

    def _at_exit(self) -> None:
        is_interactive = hasattr(sys, "ps1")  # there an exception has ended only its own cell
        self.end_by(None if is_interactive else getattr(sys, "last_value", None))

    def _poll(self, fresh: Fresh) -> bool:
        if Fresh.ALL_NODES in fresh:
            self._poller.poll_all_nodes()
        else:
            self._poller.poll(thorough=Fresh.DATA in fresh)
        if Fresh.FINDINGS in fresh or self._review_pace.is_due:
            self._revise_findings(reword=Fresh.FINDINGS in fresh)
        return self.target.is_over(self.recording)

    def _revise_findings(self, *, reword: bool) -> None:
        with self._review_pace.running(), self._guard("Findings cannot be worked out"):
            revision = self._review(self.recording, reword)
            with self.recording.lock:
                self.recording.revise(revision)
            for rule, error in revision.failures.items():
                self.recording.fault(f"The check for {rule} cannot be made", error)

    def _detach(self) -> None:
        if self._is_in_haste:
            self._poller.poll_own_process()
            self._poller.end_run(knows_ending=self.knows_ending)
            return
        ended_at = perf_counter()
        with self._guard("The last moments may be missing"):
            calls = self.target.detach()
            with connection.session() as current:
                actors.finished(calls if current else [], _LAST_SPANS_S)
            self._poller.poll_all_nodes()
            self._poller.poll(thorough=True, final=True)
        self._poller.close()
        self._poller.end_run(knows_ending=self.knows_ending)
        self.recording.ended = True
        self._revise_findings(reword=True)
        self._poller.end_open_spans(ended_at)
