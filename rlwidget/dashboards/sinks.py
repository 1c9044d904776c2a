"""The sinks behind `tensorboard`, `on_iteration` and `on_finding`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.files import FilePath
from ..common.findings import Finding
from ..recording.store import Recording
from .courier import Courier
from .news import NewFindings, NewIterations
from .tensorboard import PREFIX, EventFiles, Iteration, Text, checked_folder

OnIteration = Callable[[dict[str, float]], object]
OnFinding = Callable[[Finding], object]
Source = Callable[[Recording], Iterator[Any]]


class DashboardSink:
    """Hands what its source has that is new to a courier. `destination` tells it from others."""

    def __init__(
        self, name: str, destination: object, source: Source, courier: Courier[Any]
    ) -> None:
        self.destination, self.lost = (name, destination), f"Nothing can be passed to {name}"
        self._source, self._courier = source, courier
        self._is_started = False

    def update(self, recording: Recording, *, at_once: bool) -> None:
        if not self._is_started:
            self._is_started = True
            self._courier.start()
        with recording.lock:
            news = list(self._source(recording))
        for item in news:
            self._courier.send(item)
        if recording.ended:
            self._courier.finish()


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
        wanted: list[tuple[str, object, Source, Any]] = [
            ("on_iteration", self.on_iteration, _numbers(), self.on_iteration),
            ("on_finding", self.on_finding, _findings(), self.on_finding),
        ]
        if self._folder:
            files = EventFiles(self._folder, recording.started_at)
            wanted.append(("TensorBoard's writer", self._folder, _events(), files.write))
        for name, destination, source, function in wanted:
            if destination is not None:
                yield DashboardSink(name, destination, source, Courier(name, function, recording))
