"""Reads a file that another process writes: only what is new, unless the file was replaced."""

import os
import time
from dataclasses import fields
from pathlib import Path
from typing import BinaryIO

from ..common.files import FilePath, check_is_file
from ..common.words import rough_duration
from .endings import end_if_cut_off, is_writer_alive
from .model import Notice
from .reading import Frames, load, refusing
from .store import Recording

# A writer adds to it each second, unless it has a thousand workers or native code holds its GIL.
QUIET_AFTER_S = 15.0
_IDENTIFYING_BYTES, _COPYING_PAUSE_S = 256, 1.0


def _shape(recording: Recording) -> object:
    """All that is no row or open span."""
    trials = recording.trials.values()
    workers = [worker for trial in trials for worker in trial.workers.values()]
    return (
        [
            (trial.name, trial.title, trial.changes[-1:], trial.config, trial.marks)
            for trial in trials
        ],
        [(one.changes[-1:], one.process, list(one.spans), one.gpu_note) for one in workers],
        [(period.since, period.until) for period in recording.findings],
        (len(recording.bundle_log), list(recording.cards), recording.sweeps, recording.notices),
    )


class FollowedFile:
    """`recording` stays the same object, and so do its workers: a view holds on to them."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).expanduser().absolute()
        self.recording = Recording()
        self.bytes_read = 0
        self.is_whole = False
        self._frames: Frames | None = None
        self._identity: tuple[int, bytes] | None = None
        self._heard_at = 0.0  # on this machine's clock, which the writer's may differ from
        self._status: os.stat_result | None = None  # of the file, before it was last read
        self._own_notice: Notice | None = None
        self._shape: object = None

    @property
    def is_over(self) -> bool:
        """Nothing more will be written."""
        has_ended = self.recording.ending is not None
        return self.is_whole or (has_ended and is_writer_alive(self.recording) is False)

    @property
    def status(self) -> str:
        """Empty while the job is at work."""
        if self._frames is None:
            lack = "is still being created" if self._status else "is not there yet"
            return f"Waiting for {self.path.name}, which {lack}."
        if self.is_over:
            return "The job has ended."
        if (quiet_s := time.time() - self._heard_at) < QUIET_AFTER_S:
            return ""
        why = "may be frozen" if is_writer_alive(self.recording) else "may have been killed"
        return f"The job has written nothing for {rough_duration(quiet_s // 5 * 5)}. It {why}."

    def begin(self) -> None:
        """Refuses a file that is empty or cut short, unless it is just being written."""
        self.update()
        if self._status and not self._frames:
            size = self._status.st_size
            time.sleep(_COPYING_PAUSE_S)
            self.update()
            if not self._frames and self._status.st_size == size:
                load(self.path)  # for its words

    def update(self) -> None:
        """Raises for a file that is no recording."""
        check_is_file(self.path)
        try:
            # Opened anew each time: only then does a network's file system look for changes.
            with self.path.open("rb", buffering=0) as file, refusing(self.path):
                self._read(file)
        except FileNotFoundError:
            pass
        if self._frames and self._status and not self.is_whole:
            with self.recording.lock, refusing(self.path):
                end_if_cut_off(self.recording, self.path, self._status, self._heard_at)
        self._tell_status()

    def _read(self, file: BinaryIO) -> None:
        status, first = os.fstat(file.fileno()), file.read(_IDENTIFYING_BYTES)
        # A job that has nothing to write yet only touches its file.
        if not self._status or status.st_mtime != self._status.st_mtime:
            self._heard_at = time.time() if self._status else min(time.time(), status.st_mtime)
        frames, before, self._status = self._frames, self._identity, status
        is_same = before is not None and before[0] == status.st_ino and first.startswith(before[1])
        if frames is None or not is_same or status.st_size < frames.position:
            if not (frames := Frames.begun_in(file)):
                return  # it is still being copied here
        elif self.is_whole or status.st_size == frames.position:
            return
        start = frames.position
        frames.read_on(file)
        self.bytes_read += frames.position - start
        if frames.position == start:
            return
        self._adopt(frames.recording(), is_new_file=frames is not self._frames)
        self._frames, self._identity, self.is_whole = (
            frames,
            (status.st_ino, first),
            not frames.is_growing,
        )

    def _adopt(self, read: Recording, *, is_new_file: bool) -> None:
        recording, shape = self.recording, _shape(read)
        with recording.lock:
            recording.version += recording.ending != read.ending
            for name, trial in read.trials.items():
                before = recording.trials[name].workers if name in recording.trials else {}
                for worker in trial.workers.keys() & before.keys():
                    vars(before[worker]).update(vars(trial.workers[worker]))
                    trial.workers[worker] = before[worker]
            names = [one.name for one in fields(Recording)]
            for name in (*names, "calls", "space", "goes_on", "document_as_read", "unknown_series"):
                setattr(recording, name, getattr(read, name))
            recording.notices = [*read.notices, *filter(None, [self._own_notice])]
            recording.version += is_new_file or shape != self._shape
        self._shape = shape

    def _tell_status(self) -> None:
        recording, status, before = self.recording, self.status, self._own_notice
        if status != (before.text if before else ""):
            self._own_notice = Notice(recording.now, status) if status else None
            with recording.lock:
                others = [notice for notice in recording.notices if notice is not before]
                recording.notices = [*others, *filter(None, [self._own_notice])]
                recording.version += 1
