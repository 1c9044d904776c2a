"""Tune's trials as events, with a tracer sent to each trial's actor."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..adapter import actors, configs, creation, tuning
from ..adapter.ray_types import ActorHandle, ObjectRef, Trial
from ..common.states import ENDED_STATES, TrialState
from ..common.sweeps import MarkKind
from ..common.words import short_name
from ..inputs.configs import read_trial
from ..planning.needs import expected_bundles, name_bundles, read_needs
from ..remote.tracing.algorithm import Agents
from ..remote.tracing.events import (
    GroupRequested,
    Lane,
    StorageUsed,
    TrialChanged,
    TrialMarked,
    WorkerJoined,
)
from ..remote.tracing.log import EventLog
from ..remote.tracing.spans import during, tell_of_error
from ..remote.tracing.startup import constructor_rider
from ..remote.tracing.tracks import Activity
from .sweeps import SweepReporter

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., None])
_REASONS = {
    "stopped": "Tune ended the experiment: by its time budget, a stopper or fail_fast.",
    "interrupted": "The experiment was interrupted.",
}


class TrialNames:
    """Unique names: two algorithms or trials may call themselves the same."""

    def __init__(self) -> None:
        self._taken: dict[str, int] = {}

    def unique(self, name: str) -> str:
        name = short_name(name)
        self._taken[name] = self._taken.get(name, 0) + 1
        return name if self._taken[name] == 1 else self.unique(f"{name} ({self._taken[name]})")


def _guarded(method: Method) -> Method:
    """Makes a follower's method pass over other threads' Tuners, and tell of its own faults."""

    def guarded(self: "TrialFollower", *args: object) -> None:
        if self._is_ours():
            self._log.guarded(method, self, *args, lost="The sweep cannot be followed")

    return cast(Method, guarded)


class TrialFollower:
    """With a `thread`, it follows only the Tuner that is fitted on that thread."""

    def __init__(
        self,
        log: EventLog,
        names: TrialNames,
        before_sweep: Callable[[type, object], None],
        thread: int | None,
    ) -> None:
        self._before_sweep = before_sweep
        self._log, self._names, self._thread = log, names, thread
        self._known: dict[str, str] = {}
        self._actors: dict[str, ActorHandle] = {}
        self._agents = Agents(log.watch_id)
        self._started: set[str] = set()
        self._ended: set[str] = set()
        self._early_end: tuning.EarlyEnd | None = None
        self._goal: tuple[object, object] = None, None
        self._sweeps: dict[object, SweepReporter] = {}  # by Tune's controller, until it ends
        self._controllers: dict[str, object] = {}  # by trial
        self._cut_short: dict[str, str] = {}  # why
        self._latest = ""

    def _is_ours(self) -> bool:
        return self._thread in (None, threading.get_ident())

    def goal_set(self, metric: object, mode: object) -> None:
        if self._is_ours():
            self._goal = metric, mode

    def trial_added(self, controller: object, trial: Trial) -> None:
        self.trial_changed(trial)
        self._join_sweep(controller, trial)

    @_guarded
    def _join_sweep(self, controller: object, trial: Trial) -> None:
        if controller not in self._sweeps:
            about = tuning.sweep_of(controller, trial, self._goal)
            self._sweeps[controller] = SweepReporter(self._log, self._names.unique("sweep"), *about)
            self._log.add(StorageUsed(tuning.storage_folder(trial)))
            if algorithm := tuning.trial_algorithm(trial):
                lost = "The first trial could not be planned"
                self._log.guarded(self._before_sweep, algorithm, trial.config, lost=lost)
        name, sweep = self._known[trial.trial_id], self._sweeps[controller]
        self._controllers[name] = controller
        sweep.configured(name, tuning.varied_settings(controller, trial))
        if "training_iteration" in tuning.last_result(trial):  # of a Tuner that was restored
            sweep.reported(name, trial)

    def _sweep_of(self, name: str) -> SweepReporter | None:
        return self._sweeps.get(self._controllers.get(name))

    @_guarded
    def trial_reported(self, trial: Trial) -> None:
        name = self._known.get(trial.trial_id, "")
        if sweep := self._sweep_of(name):
            sweep.reported(name, trial)
            sweep.check_stop(name, self._controllers[name], trial)

    @_guarded
    def trial_marked(self, trial: Trial, kind: MarkKind, other: Trial | None) -> None:
        name = self._known[trial.trial_id]
        self._log.emit(TrialMarked(name, kind, self._known[other.trial_id] if other else ""))
        if sweep := self._sweep_of(name):
            sweep.configured(name, tuning.varied_settings(self._controllers[name], trial))

    @_guarded
    def trial_cut_short(self, controller: object, trial: Trial) -> None:
        if not tuning.has_run_its_length(controller, trial):
            who = self._sweeps[controller].facts.scheduler or "Tune"
            done = tuning.metric(tuning.last_result(trial), "training_iteration")
            self._cut_short[trial.trial_id] = f"{who} stopped it after iteration {done:,.0f}."

    @_guarded
    def _count(self, controller: object) -> None:
        if sweep := self._sweeps.get(controller):
            sweep.counted(tuning.trials_in_all(controller))

    def trial_changed(self, trial: Trial) -> None:
        if self._is_ours():
            self._log.guarded(self._report, trial, lost="Tune's trials cannot be followed")

    def trial_got_actor(self, trial: Trial, actor: ActorHandle | None) -> None:
        if self._is_ours():
            self._log.guarded(self._trace, trial, actor, lost="A trial cannot be timed")

    @_guarded
    def trial_raised(self, trial: Trial, error: Exception) -> None:
        if name := self._known.get(trial.trial_id):
            tell_of_error(self._log, Lane(name, "main"), error)

    def rider_for(self, class_name: str, arguments: creation.Arguments) -> creation.Rider | None:
        trial_id = self._log.guarded(creation.trial_id_among, arguments)
        if not self._is_ours() or trial_id not in self._known:
            return None
        # Tune asks for a trial's process once Ray has placed its group.
        self._log.guarded(self._log.emit, TrialChanged(self._known[trial_id], "tune", "starting"))
        return constructor_rider(self._log, self._known[trial_id], "main", 0, peers=1)

    def tune_stepped(self, controller: object) -> None:
        self._count(controller)
        if self._is_ours():
            self._log.guarded(self._agents.raise_failures, lost="A trial cannot be timed")
        self._log.guarded(self._log.on_milestone)

    def ending_early(self, how: tuning.EarlyEnd | None) -> None:
        if self._is_ours():
            self._early_end = how

    def working_for(self, trial: Trial | None, call: Callable[[], T]) -> T:
        """What is for no trial in particular counts for the one that Tune last dealt with."""
        if self._is_ours() and trial is not None:
            self._latest = self._known.get(getattr(trial, "trial_id", ""), self._latest)
        if not (self._is_ours() and self._latest):
            return call()
        activity = Activity(Lane(self._latest, "main"), "tune", may_stall=False)
        return during(self._log, activity).around(call)

    @_guarded
    def experiment_ended(self, controller: Any) -> None:
        for trial in controller.get_trials():
            if (name := self._known.get(trial.trial_id)) and name not in self._ended:
                self._end_early(name, "interrupted")
            if sweep := self._sweeps.pop(self._controllers.pop(name or "", None), None):
                sweep.counted(sweep.facts.total, is_over=True)

    def _end_early(self, name: str, how: tuning.EarlyEnd) -> None:
        self._ended.add(name)
        state: TrialState = how if name in self._started else "never-started"
        self._log.emit(TrialChanged(name, "tune", state, _REASONS[how]))

    def _report(self, trial: Trial) -> str:
        if trial.trial_id not in self._known:
            self._known[trial.trial_id] = self._names.unique(str(trial))
        name, state = self._known[trial.trial_id], tuning.trial_state(trial)
        if state not in ("pending", "running"):
            self._actors.pop(name, None)  # a handle of ours would keep the actor alive
        if state == "finished" and name in self._ended:
            return name  # Tune says so again as it cleans up
        if state == "finished" and self._early_end:
            self._end_early(name, self._early_end)
            return name
        if state in ENDED_STATES:
            self._ended.add(name)
        else:
            self._ended.discard(name)
        if state == "running":
            self._started.add(name)
            if sweep := self._sweep_of(name):
                sweep.began(name)
        reason = self._cut_short.pop(trial.trial_id, "") if state == "finished" else ""
        self._log.emit(TrialChanged(name, "tune", "stopped" if reason else state, reason))
        if state == "pending" and (request := _request(name, trial)):
            self._log.emit(request)
        return name

    def _trace(self, trial: Trial, actor: ActorHandle | None) -> None:
        name = self._known.get(trial.trial_id) or self._report(trial)
        if actor is None:
            self._actors.pop(name, None)
            return
        if not self._agents.is_connected:  # Tune has started Ray, or started it again
            self._agents = Agents(self._log.watch_id)
        self._actors[name], self._latest = actor, name
        self._log.emit(WorkerJoined(name, "main", 0, actors.actor_id(actor)))
        self._agents.call(actor, "trace_trial", self._log.profiles, name)

    def retrace(self, trial: str, actor_id: str) -> None:
        if actor := self._actors.get(trial):
            self._agents.call(actor, "retrace", actor_id)

    def remove(self) -> list[ObjectRef]:
        handles, self._actors = list(self._actors.values()), {}
        return self._agents.recall(handles)


def _request(name: str, trial: Trial) -> GroupRequested | None:
    if not (request := tuning.trial_request(trial)):
        return None
    asked, strategy = request
    title, expected = str(trial.trainable_name), []
    if algorithm := tuning.trial_algorithm(trial):
        try:
            config = read_trial(trial.config, algorithm).config
            expected = expected_bundles(read_needs(config), "tune")
            title = " · ".join(filter(None, [algorithm.__name__, configs.env_name(config)]))
        except (TypeError, ValueError):
            pass  # RLlib will refuse it too; until then its bundles have the role "other"
    bundles = [bundle for bundle in name_bundles(asked, expected) if bundle.resources]
    return GroupRequested(name, title, bundles, strategy)
