"""The watch inside a batch job's script: its file and its log."""

import faulthandler
import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...adapter.ray_types import Algorithm, AlgorithmConfig
from ...advice.run.findings import review
from ...common.limits import slurm_grant
from ...dashboards.sinks import Dashboards
from ...recording import writing
from ...recording.model import Grant
from ...recording.store import Recording
from ...remote.tracing.events import RunEnded
from ...watching.session import Session
from ...watching.sinks import FileSink
from ...watching.targets import CellTarget
from . import plan_findings
from .file import AFTER_THE_END, BY_SIGTERM, GOT_SIGTERM, say


class JobLog:
    """Each notice and each finding once. Of a sweep, each trial's errors, and the rest once."""

    lost = "Findings cannot be logged"

    def __init__(self) -> None:
        self._told: set[object] = set()

    def _once(self, key: object, text: str) -> None:
        if key not in self._told:
            self._told.add(key)
            say(f"rlwidget: {text}")

    def update(self, recording: Recording, *, at_once: bool) -> None:
        for notice in recording.notices:
            self._once(notice, notice.text)
        for period in recording.shown_findings():
            finding = period.in_full
            is_error = finding.severity == "error"
            if finding.code != AFTER_THE_END:
                # A plan and a run share some codes, such as exceeds-memory.
                kind = finding.code, finding.severity, period.is_from_plan
                self._once((kind, is_error and finding.trial), str(finding))


class JobWatch:
    """`message` is from `rlwidget run`, which has begun the file and will say how the job ended."""

    lost = "SIGTERM may be missed"

    def __init__(self, message: str) -> None:
        told = json.loads(message)
        self._path, self._sigterm_sign = told["path"], told["sigterm_sign"]
        self._pid, self._is_cut = os.getpid(), False
        target = CellTarget(self._before_build, told["profile"])
        target.before_sweep = lambda algorithm, config: self._plan(algorithm, config, "tune")
        self._session = Session(target, review, told["started_at"])
        self._recording, self._session.knows_ending = self._session.recording, False
        self._recording.writer, self._crash_log = told["writer"], told["crash_log"]
        self._recording.grant = Grant(*grant) if (grant := slurm_grant()) else None
        for text in told["notices"]:
            self._recording.notice(text, is_warning=True)
        self._log, self._file = JobLog(), FileSink(self._recording, self._path, is_begun=True)
        self._moved_to = Path(told["moved_to"])
        self._dashboards = list(Dashboards(told["tensorboard"]).sinks(self._recording))

    def start(self) -> None:
        self._session.sinks += [self._file, self, self._log, *self._dashboards]
        self._session.start()
        if not faulthandler.is_enabled():  # as Ray would, but to where the job's file learns of it
            with suppress(OSError):
                faulthandler.enable(os.open(self._crash_log, os.O_WRONLY), all_threads=False)

    def _before_build(self, algo: Algorithm, config: AlgorithmConfig) -> None:
        self._plan(type(algo), config, "build")

    def _plan(self, algorithm: type, config: object, launch: str) -> None:
        from ...plans import plan

        findings = plan(config, launch=launch, algorithm=algorithm).findings
        plan_findings.record(self._recording, findings)

    def _has_got_sigterm(self) -> bool:
        """Then Ray may be ending too, so it is asked nothing more."""
        if not self._is_cut and os.path.exists(self._sigterm_sign):
            self._is_cut = True
            self._session.target.log.add(RunEnded(BY_SIGTERM))
            with self._recording.lock:
                self._recording.notice(GOT_SIGTERM)
        return self._is_cut

    def update(self, recording: Recording, *, at_once: bool) -> None:
        """As a sink. The recording ends at SIGTERM, even if the script goes on."""
        if str(self._file.path) != self._path:
            self._path = str(self._file.path)
            self._moved_to.unlink(missing_ok=True)
            self._moved_to.symlink_to(self._path)
        plan_findings.end_disproved(recording)
        if not recording.ended and self._has_got_sigterm():
            self._session.end(hurries=self._has_got_sigterm)

    def end(self) -> None:
        if os.getpid() != self._pid:  # a fork of the script
            return
        raised = getattr(sys, "last_value", None)
        with self._recording.guard("The job's end cannot be recorded"):
            if grant := self._recording.grant:
                self._recording.grant = replace(grant, has_finished=raised is None)
            self._has_got_sigterm()  # which comes before what the script has made of it
            self._session.tell_ending(raised)
            self._session.end(hurries=self._has_got_sigterm)
            if not self._session.has_ended:  # it waits for Ray
                self._session.sinks.clear()
                self._recording.ended = True
                writing.save(self._recording, self._path)
        self._log.update(self._recording, at_once=True)
        if isinstance(raised, KeyboardInterrupt):
            # Python ends by SIGINT if the last text that it ran raised this, and imports run some.
            with suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")
