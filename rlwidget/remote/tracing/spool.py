"""Events on their way from a worker to its node's probe, as lines in Ray's session folder.

A call to a worker queues behind its sampling, so the worker must push. Appending to a local
file costs it microseconds and cannot block on the network or on whoever reads.
"""

import contextlib
import json
import os
import threading
import time
from dataclasses import is_dataclass
from pathlib import Path

import psutil

from ...adapter import connection
from .log import EventLog

_SEGMENT_BYTES = 1 << 20
_MOST_SEGMENTS = 16
_GATHER_S = 0.2


def spool_folder(watch_id: str) -> Path:
    return Path(connection.session_folder(), "rlwidget", watch_id, connection.own_node())


def _plain(value: object) -> object:
    if is_dataclass(value):
        return vars(value)
    return value.item() if hasattr(value, "item") else str(getattr(value, "value", value))


class Pusher:
    """Writes a log's events out: at once after a milestone, else a few times a second."""

    def __init__(self, log: EventLog, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._log, self._folder = log, folder
        self._stem, self._segment = f"{os.getpid()}-{time.time_ns()}", 0
        self._file = self._path(0).open("ab", buffering=0)
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="rlwidget-pusher", daemon=True)
        log.on_milestone = self._push
        self._thread.start()

    def _path(self, segment: int) -> Path:
        return self._folder / f"{self._stem}-{segment:09}"

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._log.changed.wait()
            self._stopping.wait(_GATHER_S)
            self._log.guarded(self._push, lost="Some spans were lost: a worker cannot write them")

    def _push(self) -> None:
        with self._lock:
            events = [{"kind": type(one).__name__, **vars(one)} for one in self._log.drain()]
            if not events or self._file.closed:
                return
            self._file.write(json.dumps(events, default=_plain).encode() + b"\n")
            if self._file.tell() > _SEGMENT_BYTES:
                self._file.close()
                self._segment += 1
                self._file = self._path(self._segment).open("ab", buffering=0)
                if (unread := self._path(self._segment - _MOST_SEGMENTS)).exists():
                    unread.unlink()
                    raise OSError("no probe has read this node for too long")

    def stop(self) -> None:
        self._stopping.set()
        self._log.changed.set()
        self._thread.join(1)
        self._log.guarded(self._push)
        with self._lock:
            self._file.close()


def read_spool(
    folder: Path, cursors: dict[str, int], *, tidy: bool
) -> tuple[list[dict[str, object]], dict[str, int]]:
    """What was written past `cursors`, and the new cursors.

    The caller keeps the cursors, so a probe that dies loses nothing. `tidy` removes the files
    that it has read to their end.
    """
    events: list[dict[str, object]] = []
    moved = {}
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return events, cursors
    for name in names:
        path, cursor = f"{folder}{os.sep}{name}", cursors.get(name, 0)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            moved[name] = cursor
            if os.stat(path).st_size > cursor:
                with open(path, "rb") as file:
                    file.seek(cursor)
                    *whole_lines, _unfinished = file.read().split(b"\n")
                for line in whole_lines:
                    moved[name] += len(line) + 1
                    events += json.loads(line)
            elif tidy and _is_finished(name, names):
                os.unlink(path)
    return events, moved


def _is_finished(name: str, names: list[str]) -> bool:
    stem, _, segment = name.rpartition("-")
    has_successor = f"{stem}-{int(segment) + 1:09}" in names
    return has_successor or not psutil.pid_exists(int(stem.partition("-")[0]))
