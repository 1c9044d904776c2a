"""Joins a live watch to what follows it: findings, the view, the log and the growing file."""

from __future__ import annotations

import atexit
import logging
import threading
from collections.abc import Callable
from typing import Any

from .advice.run.findings import review
from .common.files import FilePath
from .common.pacing import Pace
from .recording.file import GrowingFile
from .recording.model import ENDED_STATES
from .ui.notebook import hosts
from .watching.watcher import Watcher

logger = logging.getLogger("rlwidget")
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "info": logging.INFO}


class Following:
    """`ends_with_algorithm` makes it detach by itself once its algorithm is stopped or dropped."""

    def __init__(self, *, whole_cluster: bool = False, ends_with_algorithm: bool = False) -> None:
        self.watcher = Watcher(whole_cluster=whole_cluster)
        self.recording = self.watcher.recording
        self.view: Any = None
        self.is_attached = True
        self._ends_with_algorithm = ends_with_algorithm
        self._panel = self.watcher.poller.panel
        self._files: list[GrowingFile] = []
        self._review_pace, self._save_pace = Pace(2.5, 0.02), Pace(1.9, 0.02)
        self._cell_push_pace = Pace(0.5, 0.02)
        self._saving, self._detaching = threading.Lock(), threading.RLock()
        self._logged_faults: set[str] = set()

    def save_to(self, path: FilePath) -> None:
        self._files.append(GrowingFile(self.recording, path))

    def start(self) -> None:
        atexit.register(self.detach)
        if shell := hosts.shell():
            shell.events.register("post_run_cell", self.refresh)
        if hosts.needs_pushes_from_the_cell():
            self.watcher.log.on_milestone = self._push_from_the_cell
        self.watcher.start(self._after_poll, hosts.thread_class())

    def _push_from_the_cell(self) -> None:
        is_due = self.view and self._cell_push_pace.is_due and self.is_attached
        if is_due and self.recording.lock.acquire(blocking=False):  # training waits for nobody
            try:
                with self._cell_push_pace.running():
                    self.view.push(resend=True)
            finally:
                self.recording.lock.release()

    def _after_poll(self) -> None:
        if self._review_pace.is_due:
            with self._review_pace.running():
                self._review()
        if self.view:
            self.view.push()
        if self._files and self._save_pace.is_due:
            with self._save_pace.running():
                self._save(GrowingFile.update)
        if self._ends_with_algorithm:
            stopped = all(t.state in ENDED_STATES for t in list(self.recording.trials.values()))
            if stopped or not self.watcher.has_algorithms:
                self.detach(wait=False)

    def _review(self, *, reword: bool = False) -> None:
        with self._panel("Findings cannot be worked out"), self.recording.lock:
            fresh = review(self.recording, reword=reword)
            for period in fresh if self.view is None else ():
                logger.log(_LEVELS[period.finding.severity], "%s", period.finding)
        for notice in list(self.recording.notices) if self.view is None else ():
            if notice.is_fault and notice.text not in self._logged_faults:
                self._logged_faults.add(notice.text)
                logger.warning("rlwidget: %s", notice.text)

    def _save(self, write: Callable[[GrowingFile], None]) -> None:
        with self._saving:
            for file in self._files:
                with self._panel(f"The run cannot be saved to {file.path.name}"):
                    write(file)

    def catch_up(self, *, findings: bool = False) -> None:
        if self.is_attached:
            self.watcher.poll()
            if findings:
                self._review(reword=True)

    def refresh(self, *_: Any) -> None:
        """When a cell ends, its notebook may be saved: leave the view and the file current."""
        self.catch_up(findings=True)
        self._show_now()
        if self.is_attached:
            self._save(GrowingFile.update)

    def _show_now(self) -> None:
        with self._panel("The view cannot be updated"):
            if self.view:
                self.view.push(at_once=True)

    def detach(self, *, wait: bool = True) -> None:
        """The poller must not `wait` for another caller, who is waiting for it to end."""
        if not self._detaching.acquire(blocking=wait):
            return
        try:
            if self.is_attached:
                self.is_attached = False
                self._finish()
        finally:
            self._detaching.release()

    def _finish(self) -> None:
        atexit.unregister(self.detach)
        if (shell := hosts.shell()) and self.refresh in shell.events.callbacks["post_run_cell"]:
            shell.events.unregister("post_run_cell", self.refresh)
        self.watcher.stop()
        self._review(reword=True)
        self._save(GrowingFile.finish)
        self._files = []
        self._review()  # logs a failed save
        self._show_now()
