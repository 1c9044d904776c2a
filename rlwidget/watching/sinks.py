"""What reads a session: a file and the log here, and the notebook's view in `ui/`."""

import logging
from pathlib import Path
from typing import Protocol

from ..common.files import FilePath
from ..common.pacing import Pace
from ..recording.growing import GrowingFile
from ..recording.model import Notice
from ..recording.store import Recording

logger = logging.getLogger("rlwidget")
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "info": logging.INFO}


class Sink(Protocol):
    lost: str  # what the user is told if it raises

    def update(self, recording: Recording, *, at_once: bool) -> None:
        """Called on the session's thread after each poll; the last time with `recording.ended`.

        It may keep a pace of its own, unless `at_once`.
        """


class FileSink:
    """Raises at once for a path that can never be written."""

    def __init__(self, recording: Recording, path: FilePath, *, is_begun: bool = False) -> None:
        self._file, self._pace = GrowingFile(recording, path, is_begun=is_begun), Pace(0.9, 0.02)
        self.lost = f"The run cannot be saved to {self.path.name}"

    @property
    def path(self) -> Path:
        return self._file.path

    def update(self, recording: Recording, *, at_once: bool) -> None:
        if recording.ended:
            self._file.finish()
        elif at_once or self._pace.is_due:
            with self._pace.running():
                self._file.update()


class LogSink:
    """Each finding as it begins, and each notice once."""

    lost = "Findings cannot be logged"

    def __init__(self) -> None:
        self._version = -1
        self._active: set[object] = set()
        self._told: set[Notice] = set()

    def update(self, recording: Recording, *, at_once: bool) -> None:
        if recording.version == self._version:
            return
        self._version = recording.version
        before, self._active = self._active, set()
        for period in recording.shown_findings():
            if period.topic not in before | self._active:
                logger.log(_LEVELS[period.finding.severity], "%s", period.in_full)
            self._active.add(period.topic)
        for notice in recording.notices:
            if notice not in self._told:
                level = logging.WARNING if notice.is_fault or notice.is_warning else logging.INFO
                logger.log(level, "rlwidget: %s", notice.text)
        self._told = set(recording.notices)
