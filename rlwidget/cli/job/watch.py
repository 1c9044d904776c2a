"""The watch of a batch job: its file, its log, and its last lines."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...adapter.ray_types import Algorithm, AlgorithmConfig
from ...advice.run.findings import review
from ...planning.limits import slurm_grant
from ...recording import writing
from ...recording.model import Grant
from ...recording.store import Recording
from ...ui.terminal.report import printable, report_text
from ...watching.session import Session
from ...watching.sinks import FileSink
from ...watching.targets import CellTarget

_AFTER_THE_END = "over-requested"


def _say(text: str) -> None:
    """Past `logging` and `sys.stderr`, which are the script's to set up."""
    os.write(2, f"{printable(text)}\n".encode(errors="backslashreplace"))


class JobLog:
    """Each notice and each finding once. Of a sweep, each trial's errors, and the rest once."""

    lost = "Findings cannot be logged"

    def __init__(self) -> None:
        self._told: set[object] = set()

    def _once(self, key: object, text: str) -> None:
        if key not in self._told:
            self._told.add(key)
            _say(f"rlwidget: {text}")

    def update(self, recording: Recording, *, at_once: bool) -> None:
        for notice in recording.notices:
            self._once(notice, notice.text)
        for period in recording.shown_findings():
            finding = period.in_full
            is_error = finding.severity == "error"
            if finding.code != _AFTER_THE_END:
                self._once(
                    (finding.code, finding.severity, is_error and finding.trial), str(finding)
                )


class JobWatch:
    """`told` is from `rlwidget run`, which has begun the file."""

    def __init__(self, told: Mapping[str, Any]) -> None:
        self._path, self._has_reported, self._is_over = told["path"], False, False
        self._planned: set[str] = set()
        target = CellTarget(self._before_build, told["profile"])
        target.before_sweep = lambda algorithm, config: self._plan(algorithm, config, "tune")
        self._session = Session(target, review, told["started_at"])
        self._recording = self._session.recording
        self._recording.grant = Grant(*grant) if (grant := slurm_grant()) else None
        for text in told["notices"]:
            self._recording.notice(text, is_warning=True)
        self._log = JobLog()

    def start(self) -> None:
        self._session.sinks += [FileSink(self._recording, self._path, is_begun=True), self._log]
        self._session.start()

    def _before_build(self, algo: Algorithm, config: AlgorithmConfig) -> None:
        self._plan(type(algo), config, "build")

    def _plan(self, algorithm: type, config: object, launch: str) -> None:
        """Nobody sees a plan in a batch job, so its warnings go to the log and the file."""
        from ...plans import plan

        for finding in plan(config, launch=launch, algorithm=algorithm).findings:
            is_passing = finding.code in ("resources-busy", "other-cluster")
            if finding.severity != "info" and not is_passing and finding.code not in self._planned:
                self._planned.add(finding.code)
                with self._recording.lock:
                    self._recording.notice(str(finding), is_warning=True)

    def cut(self) -> None:
        """Ray is ending too, so there is nothing more to ask it."""
        if not self._is_over:
            with self._recording.lock:
                self._recording.notice("The job got SIGTERM, as at its time limit or from scancel.")
            self._session.end(in_haste=True)
            self._close()

    def end(self, *, has_raised: bool) -> None:
        if not self._is_over:
            if grant := self._recording.grant:
                self._recording.grant = replace(grant, has_finished=not has_raised)
            self._session.end()
            self._close()

    def _close(self) -> None:
        self._is_over = True
        if not self._session.has_ended:  # it never began, or it waits for Ray
            self._session.sinks.clear()
            self._recording.ended = True
            writing.save(self._recording, self._path)
            self._log.update(self._recording, at_once=True)

    def report(self) -> None:
        if self._has_reported:
            return
        self._has_reported = True
        with self._recording.lock:
            lines = [report_text(self._recording, with_findings=False)]
            findings = (period.finding for period in self._recording.active_findings())
            lines += [str(finding) for finding in findings if finding.code == _AFTER_THE_END]
        _say("\n".join([f"\nrlwidget: the run is in {self._path}", *lines]))
