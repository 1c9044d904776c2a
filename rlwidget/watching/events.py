"""Tracers' events -> recording."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar, get_args

import msgspec

from ..common.nodes import node_name
from ..common.rows import IterationRow, ReturnRow, Row, SpanRow
from ..common.signs import Ending
from ..common.states import ENDED_STATES, WorkerState
from ..common.words import PARTS
from ..recording.endings import end_run
from ..recording.model import RETURNS, Mark, Process, Trial
from ..recording.series import Series
from ..recording.store import Recording
from ..remote.tracing import events
from ..remote.tracing.events import Event, LaneEvent
from .health import MOST_MODULES, HealthRecorder
from .profiles import ProfileRecorder
from .starts import StartRecorder
from .workers import KnownWorkers

R = TypeVar("R", bound=Row)
_KINDS = {kind.__name__: kind for kind in get_args(Event)}
_MOST_EARLY_EVENTS, _MOST_MARKS = 10_000, 100


def from_spool(written: dict[str, object]) -> Event:
    event: Event = msgspec.convert(written, _KINDS[str(written["kind"])])
    return event


def in_run_time(row: R, origin: float) -> R:
    """`origin` is when the run began, on the clock of the row's node."""
    return replace(row, start_s=row.start_s - origin, end_s=row.end_s - origin)


class EventRecorder:
    def __init__(
        self, recording: Recording, workers: KnownWorkers, cell_name: Callable[[str], str | None]
    ) -> None:
        self._recording, self._workers = recording, workers
        self._profiles = ProfileRecorder(recording, cell_name)
        self._health = HealthRecorder(recording, self._profiles.named)
        self.starts = StartRecorder(recording)
        self.storage_folder = ""  # of Tune's results
        self._iterations: list[events.IterationEnded] = []
        self._raised: dict[str, Ending] = {}  # by trial, unless it has trained since
        self._ending: Ending | None = None
        # A worker's events can arrive before its main process has named it.
        self._early: list[tuple[LaneEvent, float]] = []

    def record(self, arrived: Iterable[Event], origin: float) -> None:
        for event in arrived:
            self._record(event, origin)
        if len(self._early) > _MOST_EARLY_EVENTS:
            self._recording.notice(
                "Some timings were lost: their worker is unknown.", is_fault=True
            )
        waiting, self._early = self._early[-_MOST_EARLY_EVENTS:], []
        for event, its_origin in waiting:
            self._record_in_lane(event, its_origin)

    def _record(self, event: Event, origin: float) -> None:
        recording = self._recording
        if isinstance(event, LaneEvent):
            self._record_in_lane(event, origin)
        match event:
            case events.CallsSeen():
                self._profiles.record_calls(event)
            case events.IterationEnded():
                row = in_run_time(event.row, origin)
                self._iterations.append(replace(event, row=row))
                self._raised.pop(event.trial, None)
                self._record_returns(recording.trials[event.trial], row, event.returns)
            case events.SweepChanged():
                ends_by = event.facts.ends_by and event.facts.ends_by - origin
                recording.sweeps[event.sweep] = replace(event.facts, ends_by=ends_by)
                recording.version += 1
            case events.TrialVaried():
                trial = recording.trials[event.trial]
                trial.sweep, trial.config = event.sweep, event.config
                recording.version += 1
            case events.TrialReported():
                recording.trials[event.trial].results.append(in_run_time(event.row, origin))
                recording.trials[event.trial].note_return(event.row.episode_return)
            case events.TrialMarked():
                marks = recording.trials[event.trial].marks
                marks[:] = [*marks[-_MOST_MARKS:], Mark(recording.now, event.kind, event.other)]
                recording.version += 1
            case events.StopChecked():
                recording.trials[event.trial].unmet_stop = event.unmet
            case events.StorageUsed():
                self.storage_folder = event.folder
            case events.BufferMeasured():
                recording.trials[event.trial].buffer = event.buffer
            case events.RayStarted():
                self._ray_started(in_run_time(event.row, origin))
            case events.TrialChanged():
                self._change_state(recording.trial(event.trial, event.launch), event)
            case events.GroupRequested():
                recording.trial(event.trial, "tune").title = event.title
                self._workers.requests[event.trial], self._workers.changed = event, True
            case events.AlgorithmFound():
                trial = recording.trials[event.trial]
                trial.title, trial.family = event.title, event.family
                trial.settings = event.settings
                recording.version += 1
            case events.MadeWith():
                recording.note_config(event.config, event.versions)
            case events.WorkerJoined():
                self._add_worker(event, origin)
            case events.TrainRaised():
                self._train_raised(recording.trials[event.trial], event.ending)
            case events.AlgorithmStopping():
                recording.trials[event.trial].is_stopping = True
            case events.AlgorithmStopped():
                self._algorithm_stopped(recording.trials[event.trial], event.ending)
            case events.RunEnded():
                self._ending = self._ending or event.ending
            case events.Fault():
                recording.notice(f"{event.lost} ({event.error}).", is_fault=True)

    def _train_raised(self, trial: Trial, ending: Ending) -> None:
        is_interrupt = ending.how == "interrupted"
        if is_interrupt or (ending.how == "failed" and ending.error):
            what = f"raised {ending.error.type}" if ending.error else "was interrupted"
            self._recording.notice(f"{trial.name}: train() {what}.")
            if main := self._workers.by_lane.get(events.Lane(trial.name, "main")):
                main.is_interrupted = is_interrupt
        # Tune ends a trial by making its process exit, and the trial's state says why.
        if trial.launch == "build":
            self._raised[trial.name] = ending

    def _algorithm_stopped(self, trial: Trial, ending: Ending) -> None:
        trial.is_stopping = False
        if trial.launch == "build" and trial.state not in ENDED_STATES:
            if ending.how != "finished":
                self._raised[trial.name] = ending
            how = self._raised.get(trial.name, ending).how
            self._recording.set_state(trial, "stopped" if how == "finished" else how)
        self._end_workers(trial, spare_main=trial.launch != "build")

    def end_run(self, *, knows_ending: bool) -> None:
        """A job's script does not know how it will exit, unless it has been told."""
        recording, ending = self._recording, self._ending or Ending("finished")
        for name, raised in self._raised.items():
            if recording.trials[name].state not in ENDED_STATES:
                recording.set_state(recording.trials[name], raised.how)
        if self._ending or knows_ending:
            if ending.how == "finished":
                ending = next(reversed(self._raised.values()), ending)
            end_run(
                recording, replace(ending, error=ending.error and self._health.named(ending.error))
            )

    def _record_returns(
        self, trial: Trial, row: IterationRow, returns: dict[str, tuple[float, float]]
    ) -> None:
        if math.isnan(trial.results.latest("episode_return")):  # otherwise Tune's count
            trial.note_return(row.episode_return)
        for module, values in returns.items():
            if module not in trial.returns and len(trial.returns) < MOST_MODULES:
                trial.returns[module] = Series(RETURNS)
                self._recording.version += 1
            if module in trial.returns:
                trial.returns[module].append(
                    ReturnRow(row.start_s, row.end_s, row.iteration, *values)
                )

    def record_iterations(self) -> None:
        """After all nodes' events, since a pipeline's row needs its learners' spans."""
        ended, self._iterations = self._iterations, []
        for event in ended:
            trial, row = self._recording.trials[event.trial], event.row
            if trial.traits.is_pipeline and (learners := trial.by_role().get("learner")):
                # Its main process waits throughout: for the learner, or with it for samples.
                busy_s = max(
                    learner.busy_s(phase, row.start_s, row.end_s)
                    for learner in learners
                    for phase in ("learn", "aggregate")  # its threads work side by side
                )
                for_learner_s = min(row.sample_s, max(0.0, busy_s - row.learn_s))
                row.sample_s -= for_learner_s
                row.learn_s += for_learner_s
            if trial.settings.get("offline"):  # its learners wait for Ray Data in their update
                workers = trial.workers.values()
                reading_s = max(one.busy_s("read_data", row.start_s, row.end_s) for one in workers)
                reading_s = min(reading_s, row.learn_s)
                row.learn_s -= reading_s
                row.sample_s += reading_s
            trial.iterations.append(row)
            self._health.record_iteration(trial, row, event.learning)

    def _ray_started(self, row: SpanRow) -> None:
        self.starts.ray_started(row)
        for trial in self._recording.trials.values():
            if trial.launch == "build" and trial.state == "starting":
                self.starts.main_found(trial.workers["main"])

    def _add_worker(self, event: events.WorkerJoined, origin: float) -> None:
        trial = self._recording.trials[event.trial]
        state: WorkerState = "alive" if event.requested_at is None else "starting"
        known = self._workers.add(trial, event.role, event.index, event.actor_id, state=state)
        if trial.state in (*ENDED_STATES, "paused"):
            self._workers.end(known)
        elif event.requested_at is not None:
            self.starts.requested(known, event.requested_at - origin)
        elif known.worker.state == "starting":  # its constructor has returned
            self._recording.set_state(known.worker, "alive")

    def _record_in_lane(self, event: LaneEvent, origin: float) -> None:
        if (known := self._workers.by_lane.get(event.lane)) is None:
            self._early.append((event, origin))
            return
        worker = known.worker
        if isinstance(event, events.Pulsed | events.SpansOpen) and self.starts.awaits(known):
            return  # of the process that it had before a pause
        if isinstance(event, events.ProfileEvent):
            self._profiles.record(known, event, origin)
        if isinstance(event, events.HealthEvent):
            self._health.record(known, event, origin)
        match event:
            case events.SpanEnded():
                if event.phase not in worker.spans and event.phase not in PARTS:
                    self._recording.version += 1
                worker.add_span(event.phase, in_run_time(event.row, origin))
            case events.SpansOpen() if worker.state in ("starting", "alive"):
                worker.open_spans = {phase: at - origin for phase, at in event.starts.items()}
            case events.TracerStarted():
                self.starts.heard(known, event.time - origin)
            case events.Raised(lost_s=None):
                self._workers.changed = True  # Ray's tables may tell of a death behind it
            case events.ThreadsCounted():
                worker.torch_threads = event.torch_threads
            case events.GpusAssigned():
                known.visible_cards = event.visible

    def _change_state(self, trial: Trial, event: events.TrialChanged) -> None:
        if trial.launch == "build":  # its main process is this one
            main = self._workers.add(trial, "main", 0, None).worker
            if not main.process:
                self._recording.set_process(main, Process(node_name(0), os.getpid(), 0, 0))
            self.starts.main_found(main)
        # Tune passes through TERMINATED on its way to PAUSED.
        if event.state == "paused" and trial.state == "finished":
            trial.changes.pop()
        self._recording.set_state(trial, event.state, event.reason)
        self._workers.changed = True
        if event.state in (*ENDED_STATES, "paused"):
            self._end_workers(trial)

    def _end_workers(self, trial: Trial, *, spare_main: bool = False) -> None:
        for known in self._workers.of(trial):
            if not (spare_main and known.worker.role == "main"):
                self._workers.end(known)
