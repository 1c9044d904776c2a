"""What can go wrong in a runner unsaid: a NaN, an env that is made again, weights that stay."""

import math
import sys
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

from ...adapter import episodes, hooks, modules
from ...adapter.ray_types import EnvRunner
from ...common.pacing import Pace
from ...common.signs import NotFinite
from ..profiling.errors import account_of
from .events import Lane, NotFiniteSeen, Raised, WeightsSeen
from .log import EventLog

T = TypeVar("T")
_LOST = "A runner's samples and weights cannot be checked"


class RunnerChecks:
    def __init__(self, runner: EnvRunner, lane: Lane, log: EventLog, *, trains: bool) -> None:
        self._runner, self._lane, self._log, self._trains = runner, lane, log, trains
        self._sampling_since: float | None = None  # within a call, since the env was last made
        self._weights: dict[str, tuple[float, float]] = {}  # a checksum, and since when
        self._pace = Pace(0.05, 0.001)

    def around_sample(self, call: Callable[[], T]) -> T:
        if self._trains and self._pace.is_due:
            self._log.guarded(self._compare_weights, lost=_LOST)
        self._sampling_since = perf_counter()
        try:
            samples = call()
        except Exception as error:
            self._log.guarded(self._check_what_raised, error, lost=_LOST)
            raise
        finally:
            self._sampling_since = None
        self._log.guarded(self._check, samples, lost=_LOST)
        return samples

    def around_make_env(self, call: Callable[[], T]) -> T:
        """While it samples, RLlib does that only to get over an exception, and then starts anew."""
        since, error = self._sampling_since, sys.exc_info()[1]
        if since is None or error is None:
            return call()
        self._log.guarded(self._check_what_raised, error, lost=_LOST)
        try:
            return call()
        finally:
            self._sampling_since = now = perf_counter()
            self._log.guarded(self._tell_of, error, now - since, lost=hooks.MAKE_ENV.lost)

    def _tell_of(self, error: BaseException, lost_s: float) -> None:
        self._log.add(Raised(self._lane, *account_of(error), lost_s))

    def _check(self, samples: object) -> None:
        if value := episodes.first_not_finite(samples):
            self._log.emit(NotFiniteSeen(self._lane, perf_counter(), value))

    def _checksums(self) -> dict[str, float]:
        weights = {
            name: list(module.parameters())
            for name, module in modules.modules_of(self._runner).items()
        }
        return {str(name): float(modules.checksum(some)) for name, some in weights.items() if some}

    def _check_what_raised(self, error: BaseException) -> None:
        for name, checksum in self._checksums().items():
            if not math.isfinite(checksum):
                value = NotFinite("weight", name, math.isnan(checksum))
                self._log.emit(NotFiniteSeen(self._lane, perf_counter(), value))
        ongoing = self._log.hooks().read(hooks.ONGOING_EPISODES, self._runner)
        self._check([episodes.held_by_sampling(self._runner, error), ongoing])

    def _compare_weights(self) -> None:
        with self._pace.running():
            now, before = perf_counter(), self._weights
            self._weights = {
                name: before[name] if name in before and before[name][0] == sum_ else (sum_, now)
                for name, sum_ in self._checksums().items()
            }
            same_since = {name: since for name, (_, since) in self._weights.items()}
            self._log.add(WeightsSeen(self._lane, now, same_since))
