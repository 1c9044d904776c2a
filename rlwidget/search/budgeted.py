"""The loop of every search: propose, measure and confirm, within a budget of time."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, Generic, Literal, Protocol, TypeVar

from ..adapter import connection
from ..common.pacing import Pace
from ..common.resources import is_quantity
from ..common.words import describe_error, seconds
from ..planning.cluster import settled_cluster
from .candidates import Status
from .measuring import Cancelled, Failed, Measurer, OutOfTime

_CLEAN_UP_S = 0.3

EarlyEnd = Literal["stopped", "crashed", "no-time", "original-too-slow", "original-failed"]


class _Measurable(Protocol):
    status: Status
    reason: str
    runs: list[Any]


C = TypeVar("C", bound=_Measurable)


class Budgeted(Generic[C]):
    """A subclass checks its arguments when made; `run` then raises nothing."""

    original: C
    winner: C
    candidates: list[C]  # the original is first
    unaffordable: object  # the best that there was no time for, or None
    _measurer: Measurer
    _most_tries: int

    def __init__(self, budget_s: float, started: float | None) -> None:
        if not is_quantity(budget_s) or not budget_s:
            raise ValueError(f"budget_s must be a number of seconds above 0, not {budget_s!r}.")
        self.budget_s = float(budget_s)
        self.on_change: Callable[[], None] = lambda: None
        self._started, self._ended = started or perf_counter(), math.inf
        self.doing = "Starting"  # only to be shown, as is `error`
        self.early_end: EarlyEnd | None = None
        self.error, self.has_started_ray = "", False
        self._cancelled = threading.Event()
        self._tick_pace = Pace(0.5, 0.02)

    def _learn_costs(self) -> None:
        raise NotImplementedError

    def _propose(self) -> tuple[C, str, float] | None:
        """The next one to try, its label, and how many seconds it may take."""
        raise NotImplementedError

    def _run_once(self, candidate: C, allowed_s: float) -> None:
        """Adds to its runs, or raises `Failed`."""
        raise NotImplementedError

    def _judge(self, candidate: C) -> None:
        """After its first run."""

    def _confirm(self) -> None:
        """The best of several noisy runs flatters itself, so it has to run again."""
        raise NotImplementedError

    @property
    def elapsed_s(self) -> float:
        return min(perf_counter(), self._ended) - self._started

    @property
    def is_done(self) -> bool:
        return self._ended < math.inf

    @property
    def ending(self) -> str:
        """Why it ended early, as a sentence."""
        too_small = f"A budget of {seconds(self.budget_s)} is too small for one measurement"
        return {
            None: "",
            "stopped": "The search was stopped early.",
            "crashed": f"The search failed ({self.error}).",
            "no-time": f"{too_small}: starting the workers alone takes longer.",
            "original-too-slow": f"{too_small}, or the env hangs.",
            "original-failed": f"The original fails: {self.error}",
        }[self.early_end]

    @property
    def _left_s(self) -> float:
        return self.budget_s - _CLEAN_UP_S - self.elapsed_s

    def cancel(self) -> None:
        self._cancelled.set()

    def _tick(self) -> None:
        if self._tick_pace.is_due:
            with self._tick_pace.running():
                self.on_change()

    def run(self) -> None:
        with connection.guarding_shutdown():
            try:
                self._begin()
                if not self.early_end:
                    self._search()
            except (Cancelled, KeyboardInterrupt):
                self.early_end = "stopped"
            except Exception as error:
                self.early_end, self.error = "crashed", describe_error(error)
            finally:
                self._finish()

    def _begin(self) -> None:
        with connection.session() as session:
            needs_start = session is None
        if self._left_s < (6 if needs_start else 2):
            self.early_end = "no-time"
            return
        if needs_start:
            connection.start_ray()
            self.has_started_ray = True
        try:
            self._measure(self.original, self._left_s, "Measuring the original")
        except Failed as failure:
            is_late = isinstance(failure, OutOfTime)
            self.early_end = "original-too-slow" if is_late else "original-failed"
            self.error = str(failure)

    def _search(self) -> None:
        self._learn_costs()
        for _ in range(self._most_tries):
            if not (proposal := self._propose()):
                break
            candidate, label, allowed_s = proposal
            self.candidates.append(candidate)
            with suppress(Failed):  # its row says why
                self._measure(candidate, min(self._left_s, allowed_s), f"Measuring {label}")
                self._judge(candidate)
        self._confirm()

    def _measure(self, candidate: C, allowed_s: float, doing: str) -> None:
        self.doing = doing
        self.on_change()
        try:
            self._run_once(candidate, allowed_s)
        except Failed as failure:
            if not candidate.runs or not isinstance(failure, OutOfTime):
                candidate.status, candidate.reason = "failed", str(failure)
            raise

    def _repeat(self, some: Sequence[C], cost_s: float, doing: str, reserve_s: float = 0) -> bool:
        """Whether there was time to measure each once more, and none failed."""
        if cost_s < self._left_s - reserve_s:
            with suppress(Failed):
                for one in some:
                    self._measure(one, self._left_s - reserve_s / 2, doing)
                return True
        return False

    def _conclude(self) -> None:
        self.candidates = [one for one in self.candidates if one.status != "measuring"]
        if self.winner.status == "failed":
            self.winner = self.original

    def _finish(self) -> None:
        self._conclude()
        try:
            self._measurer.close()
            settled_cluster(_CLEAN_UP_S)  # or the result might not fit in a plan made at once
        finally:
            self._ended = perf_counter()
            self.on_change()
