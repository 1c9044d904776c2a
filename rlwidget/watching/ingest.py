"""Tracers' events -> recording."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from ..common.nodes import node_name
from ..common.resources import Bundle
from ..common.words import SAMPLING_PARTS
from ..recording.model import ENDED_STATES, ITERATIONS, Process, Recording, Trial, Worker
from ..remote.tracing.log import Event
from .workers import Roster


class Ingest:
    def __init__(self, recording: Recording, roster: Roster) -> None:
        self._recording, self._roster = recording, roster
        # A worker's events can arrive before its main process has named it.
        self._early: list[tuple[Event, float]] = []

    def take(self, events: Iterable[Event], origin: float) -> None:
        """`origin` is when the run began, on the clock of the events' node."""
        for event in events:
            kind, *details = event
            if kind in ("span", "open", "cards"):
                if not self._to_worker(event, origin):
                    self._early.append((event, origin))
            elif kind == "iteration":
                self._on_iteration(details[0], details[1] - origin, details[2])
            else:
                getattr(self, f"_on_{kind}")(*details)
        self._early = [early for early in self._early[-10_000:] if not self._to_worker(*early)]

    def _to_worker(self, event: Event, origin: float) -> bool:
        kind, trial, name, *rest = event
        member = self._roster.members.get((trial, name))
        if member is None:
            return False
        worker: Worker = member.worker
        if kind == "span":
            phase, start, end, busy, count = rest
            if phase not in worker.spans and phase not in SAMPLING_PARTS:
                self._recording.version += 1
            worker.add_span(phase, start - origin, end - origin, busy, count)
        elif kind == "cards":
            member.visible_cards = rest[0]
        elif worker.state == "alive":
            worker.open_spans = {phase: start - origin for phase, start in rest[0].items()}
        return True

    def _trial(self, name: str) -> Trial:
        return self._recording.trials[name]

    def _on_built_here(self, name: str, state: str) -> None:
        trial = self._recording.trial(name, "build")
        main = self._roster.claim(trial, "main", 0, None).worker
        if not main.process:
            self._recording.set_process(main, Process(node_name(0), os.getpid(), 0, 0))
        self._recording.set_state(trial, state)
        if state in ENDED_STATES:
            self._end_workers(trial)

    def _on_trial(self, name: str, state: str, about: Any) -> None:
        trial = self._recording.trial(name, "tune")
        if about:
            trial.title, bundles, strategy = about
            self._roster.requests[name] = [Bundle(*bundle) for bundle in bundles], strategy
        # Tune passes through TERMINATED on its way to PAUSED.
        if state == "paused" and trial.state == "finished":
            trial.changes.pop()
        self._recording.set_state(trial, state)
        self._roster.changed = True
        if state not in ("pending", "running"):
            self._end_workers(trial)

    def _on_algorithm(self, name: str, title: str, family: str, *about: Any) -> None:
        trial = self._trial(name)
        trial.title, trial.family, (trial.settings, self._recording.versions) = title, family, about
        self._recording.version += 1

    def _on_workers(self, name: str, joined: list[Any]) -> None:
        trial = self._trial(name)
        for actor_id, role, index in joined:
            member = self._roster.claim(trial, role, index, actor_id)
            if trial.state in (*ENDED_STATES, "paused"):
                self._roster.end(member)

    def _on_iteration(self, name: str, start: float, row: dict[str, float]) -> None:
        row = {**row, "start_s": start, "count": 1}
        row["end_s"] = row["start_s"] + row["total_s"]
        self._trial(name).iterations.append(row[column] for column in ITERATIONS.names)

    def _on_raised(self, name: str, error: str) -> None:
        what = "was interrupted" if error == "KeyboardInterrupt" else f"raised {error}"
        self._recording.notice(f"{name}: train() {what}.")

    def _on_stopped(self, name: str) -> None:
        trial = self._trial(name)
        if trial.launch == "build":
            self._recording.set_state(trial, "stopped")
        self._end_workers(trial, spare_main=trial.launch != "build")

    def _on_fault(self, message: str) -> None:
        self._recording.notice(f"{message}.", is_fault=True)

    def _end_workers(self, trial: Trial, *, spare_main: bool = False) -> None:
        for member in self._roster.of(trial):
            if not (spare_main and member.worker.role == "main"):
                self._roster.end(member)
