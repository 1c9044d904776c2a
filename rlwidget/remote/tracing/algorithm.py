"""Traces one built algorithm: its iterations, and through `agent` its remote workers."""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import NamedTuple, TypeVar

from ...adapter import actors, algorithms, buffers, configs, connection, hooks, provenance
from ...adapter.ray_types import ActorHandle, Algorithm, ObjectRef
from ...adapter.resource_settings import batch_size, read_resource_settings
from ...common.rows import IterationRow
from ...common.words import worker_name
from ..leaks.finder import LeakFinder
from ..profiling.errors import ending_by
from ..shipping import call_in
from . import events
from .events import Lane
from .learning import trace_learning
from .log import EventLog
from .phases import PhaseClock
from .sampling import trace_sampling
from .spans import TimedBlock, as_span, during, tell_of_error
from .tracks import Activity

T = TypeVar("T")


class Agents:
    """Calls `agent` in actors, for as long as the Ray that was running at first lasts."""

    def __init__(self, watch_id: str) -> None:
        self._watch_id = watch_id
        self._calls: list[ObjectRef] = []
        self._connection = connection.session_name()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and connection.session_name() == self._connection

    def call(self, actor: ActorHandle, function: str, *args: object) -> None:
        self._calls.append(call_in(actor, "tracing.agent", function, self._watch_id, *args))

    def raise_failures(self) -> None:
        for call in actors.finished(list(self._calls), timeout_s=0) if self.is_connected else ():
            self._calls.remove(call)
            with suppress(actors.ActorDied):  # the view reports that in Ray's own words
                actors.result(call, timeout_s=0)

    def recall(self, traced: Iterable[ActorHandle]) -> list[ObjectRef]:
        with connection.session() as current:
            for actor in traced if current and self.is_connected else ():
                self.call(actor, "untrace")
        return self._calls if self.is_connected else []


class _Before(NamedTuple):
    iteration: int
    lifetime_steps: float


class AlgorithmTracer:
    """Only the algorithm refers to its tracer, so watching keeps no algorithm alive."""

    def __init__(self, algo: Algorithm, trial: str, log: EventLog) -> None:
        self.algo, self.trial = algo, trial
        self._log, self._main = log, Lane(trial, "main")
        self._family = configs.family(type(algo))
        self._patches = log.hooks()
        self._clock = PhaseClock(self._main, log, self._family)
        self._in_iteration = self._waits_for_callback = False
        self._finish: Callable[[], None] | None = None  # of an iteration whose callback is to come
        self._traced: set[str] = set()
        self._restarted: list[str] = []
        self._agents = Agents(log.watch_id)
        self._leaks = LeakFinder(algo, self._main, log)
        # What the training thread does between two iterations, such as the user's own loop.
        self._outside = Activity(self._main, "outside", is_polling=True, may_stall=False)
        log.tracks.own().otherwise = self._outside
        log.guarded(self._introduce, lost="The algorithm's settings are unknown")
        log.guarded(self._tell_provenance, lost="Its config and its packages are not recorded")
        log.guarded(self._wrap_iterations, lost="Iterations cannot be timed")
        log.guarded(self._clock.install, algo, self._patches, lost="Phases cannot be timed")
        log.guarded(self._trace_local_workers, lost="Local workers cannot be timed")
        self._refresh()

    def _introduce(self) -> None:
        config = self.algo.config
        title = " · ".join(filter(None, [type(self.algo).__name__, configs.env_name(config)]))
        settings = read_resource_settings(config)
        settings |= {"batch_size": batch_size(config), "multi_agent": config.is_multi_agent}
        settings["local_gpu_idx"] = config.local_gpu_idx
        settings["episode_limit"] = configs.episode_limit(config)
        settings["learning_starts"] = configs.learning_starts(config)
        settings["earlier_iterations"] = self.algo.iteration
        settings["earlier_steps"] = algorithms.lifetime_steps(self.algo)
        self._log.emit(
            events.AlgorithmFound(self.trial, title, self._family.name, settings),
            events.GpusAssigned(self._main, os.environ.get("CUDA_VISIBLE_DEVICES")),
        )

    def _tell_provenance(self) -> None:
        self._log.emit(events.MadeWith(provenance.settings_of(self.algo), provenance.versions()))

    def _wrap_iterations(self) -> None:
        attach = partial(self._patches.attach, holder=self.algo)
        attach(hooks.TRAIN, self._iterate)
        attach(hooks.STEP, self._iterate)
        self._waits_for_callback = attach(hooks.LOG_RESULT, self._log_result)
        attach(hooks.CLEANUP, self._cleanup)
        attach(hooks.RESTORE_RUNNERS, self._restore_runners)
        for hook, phase in hooks.STORAGE.items():
            attach(hook, self._clock.storage[phase].around)

    def _trace_local_workers(self) -> None:
        runners = {
            "sample": algorithms.local_runner(self.algo),
            "evaluate": algorithms.local_eval_runner(self.algo),
        }
        for phase, runner in runners.items():
            if runner is not None:
                trace_sampling(runner, phase, self._main, self._log, self._patches, has_span=False)
        learner = self._patches.read(hooks.LOCAL_LEARNER, getattr(self.algo, "learner_group", None))
        if not self._family.is_pipeline:
            if learner is not None:
                trace_learning(learner, self._main, self._log, self._patches, has_span=False)
            return
        lane = Lane(self.trial, worker_name("learner", 0))
        if learner is not None:
            trace_learning(learner, lane, self._log, self._patches)
        elif (thread := algorithms.old_stack_learner_thread(self.algo, self._patches)) is not None:
            if (timer := self._patches.read(hooks.OLD_GRAD_TIMER, thread)) is not None:
                timed = TimedBlock(timer, as_span(self._log, lane, "learn"))
                self._patches.stand_in(thread, hooks.OLD_GRAD_TIMER.name, timed)
        else:
            return
        self._log.emit(events.WorkerJoined(self.trial, "learner", 0, actor_id=None))

    def _iterate(self, call: Callable[[], T]) -> T:
        if self._in_iteration:
            return call()
        start = perf_counter()
        before = self._log.guarded(self._begin_iteration, lost="Iterations cannot be counted")
        result = self._inside_iteration(call)
        if before:
            self._finish = partial(self._finish_iteration, start, before, result)
            if not (self._waits_for_callback and self._log.guarded(algorithms.is_called_by_train)):
                self._finish_now()
        return result

    def _log_result(self, call: Callable[[], T]) -> T:
        if self._finish is None:
            return call()
        try:
            return self._inside_iteration(call)
        finally:
            self._finish_now()

    def _finish_now(self) -> None:
        finish, self._finish = self._finish, None
        if finish:
            self._log.guarded(finish)

    def _inside_iteration(self, call: Callable[[], T]) -> T:
        activity = Activity(self._main, "other", self._family.is_pipeline)
        self._log.guarded(self._log.tracks.enter, activity)
        try:
            self._in_iteration = True
            return call()
        except BaseException as error:
            self._log.guarded(self._tell_of, error)
            raise
        finally:
            self._in_iteration = False
            self._log.guarded(self._log.tracks.leave, activity)

    def _tell_of(self, error: BaseException) -> None:
        self._log.emit(events.TrainRaised(self.trial, ending_by(error)))
        if isinstance(error, Exception):
            tell_of_error(self._log, self._main, error)

    def _begin_iteration(self) -> _Before:
        self._clock.reset()
        self._log.tracks.own().otherwise = self._outside
        self._refresh()
        self._leaks.look_if_asked()
        return _Before(self.algo.iteration, algorithms.lifetime_steps(self.algo))

    def _finish_iteration(self, start: float, before: _Before, result: object) -> None:
        end = perf_counter()
        measured = self._clock.spent(end - start) | algorithms.read_result(result)
        row = IterationRow(start, end, before.iteration + 1, 1, end - start, **measured)
        if not configs.is_offline(self.algo.config):
            row.env_steps = algorithms.lifetime_steps(self.algo) - before.lifetime_steps
        if not self._clock.evaluated:
            row.eval_return = math.nan
        self._log.guarded(self._measure_buffer, lost="The replay buffer's size is unknown")
        returns = {}
        if self.algo.config.is_multi_agent:
            returns = algorithms.module_returns(result, evaluated=self._clock.evaluated)
        lost = "The figures of learning are unknown"
        learning = self._log.guarded(algorithms.learning_figures, self.algo, result, lost=lost)
        self._log.emit(events.IterationEnded(self.trial, row, returns, learning or {}))

    def _measure_buffer(self) -> None:
        if buffer := buffers.replay_buffer(self.algo):
            self._log.add(events.BufferMeasured(self.trial, buffer))

    def _cleanup(self, call: Callable[[], T]) -> T:
        ending = self._log.guarded(ending_by, sys.exc_info()[1]) or ending_by(None)
        self._log.guarded(self._log.emit, events.AlgorithmStopping(self.trial))
        self._log.guarded(self._log.tracks.forget, self._outside)
        try:
            return during(self._log, Activity(self._main, "stop")).around(call)
        except BaseException as error:
            ending = self._log.guarded(ending_by, error) or ending
            raise
        finally:
            self._log.guarded(self._log.emit, events.AlgorithmStopped(self.trial, ending))

    def _restore_runners(self, call: Callable[[], T]) -> T:
        restored = call()
        if restored:
            self._traced.clear()
        if restored or self._restarted:
            self._refresh()
        return restored

    def retrace(self, actor_id: str) -> None:
        """A restarted worker has lost its tracer. The training thread sends it another."""
        self._restarted.append(actor_id)

    def _refresh(self) -> None:
        self._log.guarded(self._trace_remote_workers, lost="Remote workers cannot be timed")

    def _trace_remote_workers(self) -> None:
        while self._restarted:
            self._traced.discard(self._restarted.pop())
        # A measurement has no watch, and needs only the phases of the main process.
        if not (self._log.watch_id and self._agents.is_connected):
            return
        self._log.guarded(self._agents.raise_failures, lost="A worker cannot be timed")
        joined, workers = [], list(algorithms.remote_workers(self.algo, self._patches))
        peers = Counter(role for role, _, _ in workers)
        for role, index, handle in workers:
            if (actor_id := actors.actor_id(handle)) not in self._traced:
                self._traced.add(actor_id)
                joined.append(events.WorkerJoined(self.trial, role, index, actor_id))
                about = (self._log.profiles, self.trial, role, index, peers[role])
                self._agents.call(handle, "trace_worker", *about)
        if joined:
            self._log.emit(*joined)

    def remove(self) -> list[ObjectRef]:
        """Undo everything. Returns the calls that undo it in the workers."""
        self._patches.undo()
        self._log.tracks.forget(self._outside)
        if algorithms.is_stopped(self.algo):
            return []
        return self._agents.recall(handle for *_, handle in algorithms.remote_workers(self.algo))
