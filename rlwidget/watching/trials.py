"""Tune's trials as events, with a tracer sent to each trial's actor."""

import threading

from ..adapter import actors, configs, creation, tuning
from ..adapter.ray_types import ActorHandle, ObjectRef, Trial
from ..common.states import ENDED_STATES, TrialState
from ..inputs.configs import read_trial
from ..planning.needs import expected_bundles, name_bundles, read_needs
from ..remote.tracing.algorithm import Agents
from ..remote.tracing.events import GroupRequested, Lane, TrialChanged, WorkerJoined
from ..remote.tracing.log import EventLog
from ..remote.tracing.spans import tell_of_error
from ..remote.tracing.startup import constructor_rider

_REASONS = {
    "stopped": "Tune ended the experiment: by its time budget, a stopper or fail_fast.",
    "interrupted": "The experiment was interrupted.",
}


class TrialNames:
    """Unique names: two algorithms or trials may call themselves the same."""

    def __init__(self) -> None:
        self._taken: dict[str, int] = {}

    def unique(self, name: str) -> str:
        self._taken[name] = self._taken.get(name, 0) + 1
        return name if self._taken[name] == 1 else self.unique(f"{name} ({self._taken[name]})")


class TrialFollower:
    """With a `thread`, it follows only the Tuner that is fitted on that thread."""

    def __init__(self, log: EventLog, names: TrialNames, thread: int | None = None) -> None:
        self._log, self._names, self._thread = log, names, thread
        self._known: dict[str, str] = {}
        self._actors: dict[str, ActorHandle] = {}
        self._agents = Agents(log.watch_id)
        self._started: set[str] = set()
        self._ended: set[str] = set()
        self._early_end: tuning.EarlyEnd | None = None

    def _is_ours(self) -> bool:
        return self._thread in (None, threading.get_ident())

    def trial_changed(self, trial: Trial) -> None:
        if self._is_ours():
            self._log.guarded(self._report, trial, lost="Tune's trials cannot be followed")

    def trial_got_actor(self, trial: Trial, actor: ActorHandle | None) -> None:
        if self._is_ours():
            self._log.guarded(self._trace, trial, actor, lost="A trial cannot be traced")

    def trial_raised(self, trial: Trial, error: Exception) -> None:
        if self._is_ours() and (name := self._known.get(trial.trial_id)):
            self._log.guarded(tell_of_error, self._log, Lane(name, "main"), error)

    def rider_for(self, class_name: str, arguments: creation.Arguments) -> creation.Rider | None:
        trial_id = self._log.guarded(creation.trial_id_among, arguments)
        if not self._is_ours() or trial_id not in self._known:
            return None
        return constructor_rider(self._log, self._known[trial_id], "main", 0, peers=1)

    def tune_stepped(self) -> None:
        if self._is_ours():
            self._log.guarded(self._agents.raise_failures, lost="A trial cannot be traced")
        self._log.guarded(self._log.on_milestone)

    def ending_early(self, how: tuning.EarlyEnd | None) -> None:
        if self._is_ours():
            self._early_end = how

    def experiment_ended(self, trials: list[Trial]) -> None:
        if self._is_ours():
            self._log.guarded(self._end_the_rest, trials, lost="Tune's trials cannot be followed")

    def _end_the_rest(self, trials: list[Trial]) -> None:
        for trial in trials:
            if (name := self._known.get(trial.trial_id)) and name not in self._ended:
                self._end_early(name, "interrupted")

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
        self._log.emit(TrialChanged(name, "tune", state))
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
        self._actors[name] = actor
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
