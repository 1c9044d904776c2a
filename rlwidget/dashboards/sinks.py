"""The sinks behind `tensorboard`, `on_iteration` and `on_finding`."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from ..common.files import FilePath
from ..common.findings import Finding
from ..recording.store import Recording
from .news import NewFindings, NewIterations
from .tensorboard import PREFIX, EventFiles, Iteration, Text, checked_folder

OnIteration = Callable[[dict[str, float]], object]
OnFinding = Callable[[Finding], object]
Source = Callable[[Recording], Iterator[Any]]

logger = logging.getLogger("rlwidget")
_MOST_WAITING = 10_000
# At the end of a watch, a call that has lasted this long is taken to hang.
_CALL_PATIENCE_S, _END_PATIENCE_S = 3.0, 10.0
_END = object()


class DashboardSink:
    """Calls `function` with what its source has that is new. `destination` tells it from others.

    The function has a thread of its own, so that its failing or hanging costs only itself.
    """

    def __init__(
        self, name: str, destination: object, source: Source, function: Callable[[Any], object]
    ) -> None:
        self.destination, self.lost = (name, destination), f"Nothing can be passed to {name}"
        self._name, self._source, self._function = name, source, function
        self._waiting: SimpleQueue[object] = SimpleQueue()
        self._called_at = math.inf  # of the call that is under way
        self._told: set[str] = set()
        self._thread: threading.Thread | None = None
        self._is_finished = False

    def update(self, recording: Recording, *, at_once: bool) -> None:
        if self._thread is None:  # at the start, since Python starts no thread while it exits
            self._thread = threading.Thread(
                target=self._run, args=[recording], name="rlwidget-courier", daemon=True
            )
            self._thread.start()
        with recording.lock:
            news = list(self._source(recording))
        for item in news:
            if self._waiting.qsize() < _MOST_WAITING:
                self._waiting.put(item)
            else:
                self._tell_once(recording, "does not keep up, so it misses some calls")
        if recording.ended and not self._is_finished:
            self._finish(recording, self._thread)

    def _tell_once(self, recording: Recording, what: str) -> bool:
        if what in self._told:
            return False
        self._told.add(what)
        with recording.lock:
            recording.notice(f"{self._name} {what}.", is_fault=True)
        return True

    def _run(self, recording: Recording) -> None:
        while (item := self._waiting.get()) is not _END:
            self._called_at = time.monotonic()
            try:
                self._function(item)
            except BaseException as error:
                # Its message may hold a token, and notices are saved.
                if self._tell_once(recording, f"raised {type(error).__name__}"):
                    logger.warning("%s raised, and training goes on.", self._name, exc_info=error)
            self._called_at = math.inf

    def _finish(self, recording: Recording, thread: threading.Thread) -> None:
        """Waits a little for the last calls. Those that are left go on while the process lives."""
        self._is_finished, deadline = True, time.monotonic() + _END_PATIENCE_S
        self._waiting.put(_END)
        while thread.is_alive():
            if time.monotonic() > min(deadline, self._called_at + _CALL_PATIENCE_S):
                self._tell_once(recording, "had not returned when watching ended")
                return
            thread.join(0.05)


def _numbers() -> Source:
    iterations = NewIterations()

    def source(recording: Recording) -> Iterator[dict[str, float]]:
        for one in iterations.take(recording):
            yield {f"{PREFIX}trial": list(recording.trials).index(one.trial), **one.figures}

    return source


def _findings() -> Source:
    findings = NewFindings()
    return lambda recording: (period.in_full for period in findings.take(recording))


def _events() -> Source:
    iterations, findings, steps = NewIterations(needs_step=True), NewFindings(), dict[str, int]()
    texts: dict[str, Text] = {}

    def source(recording: Recording) -> Iterator[Iteration | Text | None]:
        for one in iterations.take(recording):
            steps[one.trial] = one.step
            yield one
        for period in findings.take(recording):
            trial, text = period.finding.trial or "run", str(period.finding)
            step = steps.get(trial, 0)
            # TensorBoard keeps one text for each step.
            if (last := texts.get(trial)) and last.step == step:
                text = f"{last.text}\n\n{text}"
            texts[trial] = Text(trial, step, recording.started_at + period.since, text)
            yield texts[trial]
        if recording.ended:
            yield None

    return source


@dataclass
class Dashboards:
    """What the user has asked for. It raises at once for what cannot work."""

    tensorboard: FilePath | None = None
    on_iteration: OnIteration | None = None
    on_finding: OnFinding | None = None

    def __post_init__(self) -> None:
        for name in ("on_iteration", "on_finding"):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r:.80}.")
        self._folder: Path | None = None
        if self.tensorboard is not None:
            self._folder = checked_folder(self.tensorboard)

    def sinks(self, recording: Recording) -> Iterator[DashboardSink]:
        if self.on_iteration is not None:
            yield DashboardSink("on_iteration", self.on_iteration, _numbers(), self.on_iteration)
        if self.on_finding is not None:
            yield DashboardSink("on_finding", self.on_finding, _findings(), self.on_finding)
        if self._folder:
            files = EventFiles(self._folder, recording.started_at)
            yield DashboardSink("TensorBoard's writer", self._folder, _events(), files.write)
