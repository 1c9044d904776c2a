"""Events on their way from a worker to its node's probe, as lines in Ray's session folder.

A call to a worker queues behind its sampling, so the worker must push. Appending to a local
file costs it microseconds and cannot block on the network or on whoever reads.
"""

import contextlib
import json
import os
import re
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

import psutil

from ...adapter import connection
from .log import EventLog

_SEGMENT_BYTES = 1 << 20
_MOST_SEGMENTS = 16
_GATHER_S = 0.4
_MOST_UNSENT = 5_000  # lines, kept while the disk is full
_SEGMENT_NAME = re.compile(r"\d+-\d+-\d+")


def spool_folder(watch_id: str) -> Path:
    if connection.session_name() is None:  # an algorithm with no remote workers needs no Ray
        return Path(tempfile.gettempdir(), f"rlwidget-{watch_id}", "local")
    return Path(connection.session_folder(), "rlwidget", watch_id, connection.own_node())


def _plain(value: object) -> object:
    if hasattr(value, "__dataclass_fields__"):
        return vars(value)
    return value.item() if hasattr(value, "item") else str(getattr(value, "value", value))


class Pusher:
    """Writes a log's events out: at once after a milestone, else a few times a second."""

    def __init__(self, log: EventLog, folder: Path) -> None:
        self._log, self._folder = log, folder
        self._stem, self._segment = f"{os.getpid()}-{time.time_ns()}", 0
        self._written = 0  # bytes in the present segment
        self._unsent: deque[bytes] = deque()
        self._lock, self._stopping = threading.RLock(), threading.Event()
        self._is_pushing = False
        self._thread = threading.Thread(target=self._run, name="rlwidget-pusher", daemon=True)
        log.on_milestone = self._push
        self._thread.start()

    def _path(self, segment: int) -> Path:
        return self._folder / f"{self._stem}-{segment:09}"

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._log.changed.wait()
            self._stopping.wait(_GATHER_S)
            self._log.guarded(self._push, lost="Some timings were lost: a worker cannot write them")

    def _push(self) -> None:
        with self._lock:
            if self._is_pushing:  # and a signal handler has interrupted that
                return
            try:
                self._is_pushing = True
                self._write_all()
            finally:
                self._is_pushing = False

    def _write_all(self) -> None:
        if events := [{"kind": type(one).__name__, **vars(one)} for one in self._log.drain()]:
            self._unsent.append(json.dumps(events, default=_plain).encode() + b"\n")
        try:
            while self._unsent:
                self._append(self._unsent[0])
                self._unsent.popleft()
        except OSError as error:
            self._log.fault("Some timings came late: a worker could not write them", error)
            if len(self._unsent) > _MOST_UNSENT:
                del self._unsent[_MOST_UNSENT // 2]  # the first ones introduce the worker
                self._log.fault("Some timings were lost: a worker could not write them", error)
            self._log.changed.set()  # so that it tries again

    def _append(self, line: bytes) -> None:
        path = self._path(self._segment)
        try:
            size = os.stat(path).st_size
        except FileNotFoundError:
            size = 0
        if size < self._written:
            if self._stopping.is_set():
                return  # the watch has ended, and has removed it
            self._log.fault("Some timings may be lost", OSError("their file was deleted"))
        if size != self._written:  # if it is longer, a failed write has left half a line
            self._next_segment()
        if not self._written:
            self._folder.mkdir(parents=True, exist_ok=True)
        with open(self._path(self._segment), "ab") as file:
            file.write(line)
        self._written += len(line)
        if self._written > _SEGMENT_BYTES:
            self._next_segment()

    def _next_segment(self) -> None:
        self._segment, self._written = self._segment + 1, 0
        if (unread := self._path(self._segment - _MOST_SEGMENTS)).exists():
            unread.unlink()
            error = OSError("rlwidget has not read them for too long")
            self._log.fault("Some timings were lost", error)

    def stop(self) -> None:
        self._stopping.set()
        self._log.changed.set()
        self._thread.join(1)
        self._log.guarded(self._push)
        self._log.on_milestone = lambda: None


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
    for name in filter(_SEGMENT_NAME.fullmatch, names):
        path, cursor = f"{folder}{os.sep}{name}", cursors.get(name, 0)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            moved[name] = cursor
            is_finished = tidy and _is_finished(name, names)  # asked first: it may still write
            if os.stat(path).st_size > cursor:
                with open(path, "rb") as file:
                    file.seek(cursor)
                    *whole_lines, _unfinished = file.read().split(b"\n")
                for line in whole_lines:
                    moved[name] += len(line) + 1
                    events += _parsed(line)
            if is_finished and moved[name] == cursor:
                os.unlink(path)
    return events, moved


def _parsed(line: bytes) -> list[dict[str, object]]:
    try:
        return list(json.loads(line))
    except ValueError:
        return [
            {"kind": "Fault", "lost": "Some timings were lost", "error": "their file is damaged"}
        ]


def _is_finished(name: str, names: list[str]) -> bool:
    stem, _, segment = name.rpartition("-")
    has_successor = f"{stem}-{int(segment) + 1:09}" in names
    return has_successor or not psutil.pid_exists(int(stem.partition("-")[0]))
