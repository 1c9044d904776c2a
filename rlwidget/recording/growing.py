"""The file of a run that goes on. It has one writer, and never replaces another run's data."""

import errno
import hashlib
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import filelock

from ..common.files import FilePath, real_path, unused_name
from .endings import is_writer_alive, this_writer
from .reading import load
from .store import Recording, SeriesKey
from .writing import Frame

_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class PathTaken(ValueError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"Another watch is writing to {path}. Choose another path, or end that watch with "
            "run.detach()."
        )


def _is_written_from_elsewhere(path: Path) -> bool:
    with suppress(OSError, ValueError):
        recording = load(path) if is_recording(path, b"growing") else None
        if recording and recording.writer and recording.goes_on:
            return is_writer_alive(recording) is None
    return False


def is_recording(path: Path, mode: bytes = b"") -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(64)
    return header.startswith(b"rlwidget run ") and mode in header


def _claim(path: Path) -> filelock.BaseFileLock:
    """It holds among this user's processes on this machine, and ends with its process."""
    name = hashlib.sha256(bytes(Path.home()) + bytes(path)).hexdigest()[:24]
    claim = filelock.FileLock(
        Path(tempfile.gettempdir(), f"rlwidget-{name}.lock"), thread_local=False
    )
    try:
        claim.acquire(timeout=0)
    except filelock.Timeout:
        raise PathTaken(path) from None
    if _is_written_from_elsewhere(path):
        claim.release()
        raise PathTaken(path)
    return claim


def _fingerprint(path: Path) -> tuple[int, int] | None:
    """None if there is nothing there to lose."""
    if not path.is_file() or not (status := path.stat()).st_size:
        return None
    return status.st_ino, status.st_size


class GrowingFile:
    """Appends what is new, and starts afresh when the additions outweigh the recording."""

    def __init__(self, recording: Recording, path: FilePath, *, is_begun: bool = False) -> None:
        """It `is_begun` if the process that started this one wrote it, and holds its claim."""
        self.path = real_path(path)  # now, since Tune and users change the working directory
        self._recording, self._claim = recording, ExitStack()
        recording.writer = recording.writer or this_writer()
        self._marks: dict[SeriesKey, int] = {}
        self._spare_bytes = -1
        self._as_left: tuple[int, int] | None = None
        if not is_begun:
            with ExitStack() as claim:
                claim.callback(_claim(self.path).release)
                self._begin()
                self._claim = claim.pop_all()

    def _begin(self) -> None:
        aside = unused_name(self.path) if _fingerprint(self.path) else None
        try:
            self._rewrite("growing", keep_old_as=aside)
        except OSError as error:
            if aside and not _fingerprint(aside):
                aside.unlink()
            if error.errno not in _DISK_IS_FULL:
                raise
            self._tell(f"{self.path.name} cannot be written yet: {error.strerror}.")
            return
        if aside:
            self._tell(f"The file that was at {self.path.name} is now {aside.name}.")

    def _tell(self, text: str) -> None:
        with self._recording.lock:
            self._recording.notice(text, is_warning=True)

    def _rewrite(self, mode: str, keep_old_as: Path | None = None) -> None:
        frame = Frame(self._recording)
        frame.replace_file(self.path, mode, keep_old_as)
        self._marks, self._spare_bytes = frame.marks, max(frame.size, 1 << 20)
        self._as_left = _fingerprint(self.path)

    def _holds_this_run(self) -> bool:
        try:
            return load(self.path).started_at == self._recording.started_at
        except ValueError:
            return False

    def _make_way_if_taken(self) -> None:
        """`run.save`, an editor or a writer on another machine may have replaced the file."""
        found = _fingerprint(self.path)
        if found and found != self._as_left and not self._holds_this_run():
            taken, self.path = self.path, unused_name(self.path)
            self._tell(f"Something else wrote {taken.name}. This run goes on in {self.path.name}.")

    def update(self) -> None:
        self._make_way_if_taken()
        frame = Frame(self._recording, self._marks)
        spare_bytes = self._spare_bytes - frame.size
        if spare_bytes < 0 or frame.has_gaps or _fingerprint(self.path) != self._as_left:
            self._rewrite("growing")
            return
        self._spare_bytes = -1  # after a failed append, the next must not follow a torn frame
        with self.path.open("ab") as file:
            file.write(b"".join(frame.packed()))
        self._marks, self._spare_bytes = frame.marks, spare_bytes
        self._as_left = _fingerprint(self.path)

    def show_life(self) -> None:
        """Until another process takes over the writing."""
        with suppress(OSError):
            if _fingerprint(self.path) == self._as_left:
                os.utime(self.path)

    def release(self) -> None:
        self._claim.close()

    def finish(self) -> None:
        """A job's file stays a growing one until the job's ending is known."""
        try:
            self._make_way_if_taken()
            self._rewrite("whole" if self._recording.ending else "growing")
        finally:
            self._claim.close()
