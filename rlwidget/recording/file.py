"""The `.rlrun` file: a header, a whole recording, and while a run goes on, what was added since."""

from __future__ import annotations

import json
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..common.files import FilePath, write_atomically
from .document import from_document, to_document
from .model import USAGE, Recording
from .series import Rows

VERSION = 1
MAX_UNPACKED_BYTES = 512 << 20
MAX_DOCUMENT_BYTES = 64 << 20
_HEADER = re.compile(rb"rlwidget run (\d{1,9}) (whole|growing)\n")
_FRAME = struct.Struct("<QQQ")  # bytes: packed, of the document, of the rows

Key = tuple[str, ...]


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else dict(value)


def _content(recording: Recording, rows: dict[Key, Rows]) -> tuple[bytes, bytes]:
    listed = [[list(key), len(block)] for key, block in rows.items()]
    document = json.dumps({**to_document(recording), "series": listed}, default=_plain)
    return document.encode(), b"".join(block.astype("<f8").tobytes() for block in rows.values())


def _frame(document: bytes, numbers: bytes) -> bytes:
    packed = zlib.compress(document + numbers, 1)
    return _FRAME.pack(len(packed), len(document), len(numbers)) + packed


def _write_whole(recording: Recording, path: FilePath, mode: str) -> tuple[int, dict[Key, int]]:
    with recording.lock:
        series = dict(recording.all_series())
        content = _content(recording, {key: member.rows() for key, member in series.items()})
        marks = {key: member.appended for key, member in series.items()}
    write_atomically(path, f"rlwidget run {VERSION} {mode}\n".encode() + _frame(*content))
    return sum(map(len, content)), marks


def save(recording: Recording, path: FilePath) -> None:
    _write_whole(recording, path, "whole")


class GrowingFile:
    """Appends what is new, and starts afresh when the additions outweigh the recording."""

    def __init__(self, recording: Recording, path: FilePath) -> None:
        # Tune and users change the working directory.
        self.path = Path(path).expanduser().absolute()
        self._recording = recording
        self._rewrite()

    def _rewrite(self) -> None:
        size, self._marks = _write_whole(self._recording, self.path, "growing")
        self._room = max(size, 1 << 20)

    def update(self) -> None:
        with self._recording.lock:
            series = dict(self._recording.all_series())
            added = {key: s.added_since(self._marks.get(key, 0)) for key, s in series.items()}
            complete = {key: rows for key, rows in added.items() if rows is not None}
            content = _content(self._recording, {k: v for k, v in complete.items() if len(v)})
            marks = {key: member.appended for key, member in series.items()}
        room = self._room - sum(map(len, content))
        if room < 0 or len(complete) < len(added) or not self.path.exists():
            self._rewrite()
            return
        self._room = -1  # after a failed append, the next update must not follow a torn frame
        with self.path.open("ab") as file:
            file.write(_frame(*content))
        self._marks, self._room = marks, room

    def finish(self) -> None:
        save(self._recording, self.path)


class _Refused(Exception):
    pass


def _frames(file: BinaryIO, *, growing: bool) -> Iterator[tuple[bytes, bytes]]:
    size, unpacked = os.fstat(file.fileno()).st_size, 0
    while (head := file.read(_FRAME.size)) or not unpacked:
        packed, document, numbers = _FRAME.unpack(head.ljust(_FRAME.size, b"\0"))
        if len(head) < _FRAME.size or file.tell() + packed > size:
            if growing and unpacked:
                return  # its writer was killed, or is still at it
            raise _Refused("it is cut short")
        unpacked += document + numbers
        if max(unpacked, packed) > MAX_UNPACKED_BYTES or document > MAX_DOCUMENT_BYTES:
            raise _Refused(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB "
                f"({MAX_DOCUMENT_BYTES >> 20} MiB for its description)"
            )
        inflater = zlib.decompressobj()
        content = inflater.decompress(file.read(packed), document + numbers + 1)
        if not document or len(content) != document + numbers or not inflater.eof:
            raise ValueError("a frame does not have its stated size")
        yield content[:document], content[document:]


def _read(file: BinaryIO) -> Recording:
    line = file.readline(64)
    if not (header := _HEADER.fullmatch(line)):
        is_ours = b"rlwidget run ".startswith(line[:13]) and not line.endswith(b"\n")
        raise _Refused("it is cut short" if is_ours else "it is no rlwidget recording")
    if int(header[1]) > VERSION:
        raise _Refused(
            f"it has format version {int(header[1])}, from a newer rlwidget; this one reads "
            f"up to {VERSION}. Upgrade rlwidget"
        )
    blocks = []
    for text, numbers in _frames(file, growing=header[2] == b"growing"):
        document = json.loads(text)
        blocks.append((document["series"], np.frombuffer(numbers, "<f8")))
    recording = from_document(document)
    series = dict(recording.all_series())
    for listed, values in blocks:
        for key, count in listed:
            target = series[tuple(key)]
            size = count * target.layout.width
            rows, values = values[:size].reshape(count, target.layout.width), values[size:]
            if np.isinf(rows).any() or np.isnan(rows[:, :2]).any():
                raise ValueError("a row has no time")
            target.extend(rows)
    for trial in recording.trials.values():
        for worker in trial.workers.values():
            used = worker.usage.rows()[:, USAGE["process"]]
            if not np.isin(used, range(len(worker.processes))).all():
                raise ValueError("a reading is of no known process")
    return recording


def load(path: FilePath) -> Recording:
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(file)
        except _Refused as refusal:
            raise ValueError(f"Cannot load {os.fspath(path)}: {refusal}.") from None
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
            zlib.error,
        ) as error:
            raise ValueError(f"Cannot load {os.fspath(path)}: it is damaged ({error}).") from error
