"""Traces one built algorithm: its iterations, and through `agent` its remote workers."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from time import perf_counter
from typing import Any

from ...adapter import actors, algorithms, configs, connection
from ...adapter.patching import Patches
from ...common.words import worker_name
from ...planning.needs import batch_size, read_needs
from ..shipping import call_in, unfinished
from .log import EventLog
from .phases import PhaseClock
from .workers import timed_block, trace_sampling, trace_work


class AlgorithmTracer:
    """Only the algorithm refers to its tracer, so watching keeps no algorithm alive."""

    def __init__(self, algo: Any, trial: str, watch_id: str, log: EventLog) -> None:
        self.algo, self.trial = algo, trial
        self._watch_id, self._log = watch_id, log
        self._family = configs.family(type(algo))
        self._patches = Patches()
        self._clock = PhaseClock((trial, "main"), log, is_async=self._family.is_pipeline)
        self._in_iteration = False
        self._traced: set[str] = set()
        self._restarted: list[str] = []
        self._installs: list[Any] = []
        self._session = log.guarded(connection.session_name)
        log.guarded(self._introduce, lost="The algorithm's settings are unknown")
        log.guarded(self._wrap_iterations, lost="Iterations cannot be timed")
        log.guarded(self._clock.install, algo, self._patches, lost="Phases cannot be timed")
        log.guarded(self._trace_local_workers, lost="Local workers cannot be traced")
        self._refresh()

    def _introduce(self) -> None:
        config = self.algo.config
        title = " · ".join(filter(None, [type(self.algo).__name__, configs.env_name(config)]))
        settings = read_needs(config)
        settings |= {"batch_size": batch_size(config), "multi_agent": config.is_multi_agent}
        self._log.emit(
            "algorithm", self.trial, title, self._family.name, settings, algorithms.versions()
        )
        self._log.emit("cards", self.trial, "main", os.environ.get("CUDA_VISIBLE_DEVICES"))

    def _wrap_iterations(self) -> None:
        # Tune calls `train` and `stop` on the class, past the instance; these call the others.
        for method in ("train", "step"):
            self._patches.wrap(self.algo, method, self._iterate)
        self._patches.wrap(self.algo, "cleanup", self._cleanup)
        if hasattr(self.algo, "restore_env_runners"):
            self._patches.wrap(self.algo, "restore_env_runners", self._restore_runners)

    def _trace_local_workers(self) -> None:
        if (runner := algorithms.local_runner(self.algo)) is not None:
            trace_sampling(runner, None, (self.trial, "main"), self._log, self._patches)
        if not self._family.is_pipeline:
            return
        lane = (self.trial, worker_name("learner", 0))
        if (learner := algorithms.local_learner(self.algo)) is not None:
            trace_work(learner, "learner", lane, self._log, self._patches)
        elif (thread := getattr(self.algo, "_learner_thread", None)) is not None:
            timer = timed_block(thread.grad_timer, "learn", lane, self._log)
            self._patches.stand_in(thread, "grad_timer", timer)
        else:
            return
        self._log.emit("workers", self.trial, [[None, "learner", 0]])

    def _iterate(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._in_iteration:
            return original(*args, **kwargs)
        start = perf_counter()
        before = self._log.guarded(self._begin_iteration, lost="Iterations cannot be counted")
        try:
            self._in_iteration = True
            result = original(*args, **kwargs)
        except BaseException as error:
            self._log.emit("raised", self.trial, type(error).__name__)
            raise
        finally:
            self._in_iteration = False
        if before:
            self._log.guarded(self._finish_iteration, start, *before, result)
        return result

    def _begin_iteration(self) -> tuple[int, float]:
        self._clock.reset()
        self._refresh()
        return self.algo.iteration + 1, algorithms.lifetime_steps(self.algo)

    def _finish_iteration(self, start: float, number: int, steps: float, result: Any) -> None:
        total = perf_counter() - start
        row = {"iteration": number, "total_s": total, **self._clock.spent(total)}
        row |= algorithms.read_result(result)
        row["env_steps"] = algorithms.lifetime_steps(self.algo) - steps
        if configs.is_offline(self.algo.config):
            row["env_steps"] = math.nan
        if not self._clock.evaluated:
            row["eval_return"] = math.nan
        self._log.emit("iteration", self.trial, start, row)

    def _cleanup(self, original: Callable[..., Any]) -> Any:
        self._log.emit("stopped", self.trial)
        return original()

    def _restore_runners(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        restored = original(*args, **kwargs)
        if restored:
            self._traced.clear()
        if restored or self._restarted:
            self._refresh()
        return restored

    def retrace(self, actor_id: str) -> None:
        """A restarted worker has lost its tracer. The training thread sends it another."""
        self._restarted.append(actor_id)

    def _refresh(self) -> None:
        self._log.guarded(self._trace_remote_workers, lost="Remote workers cannot be traced")

    def _trace_remote_workers(self) -> None:
        while self._restarted:
            self._traced.discard(self._restarted.pop())
        if self._session is None or connection.session_name() != self._session:
            return
        self._installs = unfinished(self._installs, self._log, "A worker cannot be traced")
        joined = []
        for role, index, handle in algorithms.remote_workers(self.algo):
            if (actor_id := actors.actor_id(handle)) not in self._traced:
                self._traced.add(actor_id)
                joined.append([actor_id, role, index])
                arguments = (self._watch_id, role, (self.trial, worker_name(role, index)))
                self._installs.append(call_in(handle, "tracing.agent", "trace_worker", *arguments))
        if joined:
            self._log.emit("workers", self.trial, joined)

    def remove(self) -> list[Any]:
        """Undo everything. Returns the refs of the calls that undo it in the workers."""
        self._patches.undo()
        with connection.session() as session:
            if session is None or session != self._session or algorithms.is_stopped(self.algo):
                return []
            return [
                call_in(handle, "tracing.agent", "untrace", self._watch_id)
                for _, _, handle in algorithms.remote_workers(self.algo)
            ]


def catch_algorithms(
    patches: Patches,
    found: Callable[[Any], None],
    building: Callable[[Any, Any], None] = lambda algo, config: None,
    failed: Callable[[Any, BaseException], None] = lambda algo, error: None,
) -> None:
    """Call `found` for each algorithm that this process builds or trains. None may raise."""

    def build(original: Callable[..., Any], algo: Any, /, *args: Any, **kwargs: Any) -> None:
        if not algorithms.is_algorithm(algo):
            original(algo, *args, **kwargs)
            return
        building(algo, args[0] if args else kwargs.get("config"))
        try:
            original(algo, *args, **kwargs)
        except BaseException as error:
            failed(algo, error)
            raise
        found(algo)

    def train(original: Callable[..., Any], algo: Any, /, *args: Any, **kwargs: Any) -> Any:
        if algorithms.is_algorithm(algo):
            found(algo)
        return original(algo, *args, **kwargs)

    patches.wrap(algorithms.trainable_class(), "__init__", build)
    patches.wrap(algorithms.trainable_class(), "train", train)
