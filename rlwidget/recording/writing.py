"""Writes a recording as an `.rlrun` file, whole or growing. `docs/format.md` describes it."""

import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ..common.files import FilePath, write_atomically
from .series import Rows
from .store import Recording, SeriesKey

VERSION = 2
MAX_UNPACKED_BYTES = 512 << 20
MAX_DOCUMENT_BYTES = 64 << 20
FRAME_SIZES = struct.Struct("<QQQ")  # bytes: packed, of the document, of the rows


@dataclass
class Block:
    """The rows that one frame adds to one series."""

    table: str
    labels: dict[str, str]
    rows: Annotated[int, Meta(ge=0)]


@dataclass
class Contents:
    """The keys of a document that describe the frame's rows. Its other keys are the recording's."""

    tables: dict[str, dict[str, str]]  # each table's columns in order, with their rules
    series: list[Block]


def _with_unknown(known: object, as_read: object) -> Any:
    """Puts back the keys, at any depth, that a later release wrote and this one passed over."""
    if isinstance(known, dict) and isinstance(as_read, dict):
        return as_read | {key: _with_unknown(known[key], as_read.get(key)) for key in known}
    if isinstance(known, list | tuple) and isinstance(as_read, list) and len(known) == len(as_read):
        return [_with_unknown(*pair) for pair in zip(known, as_read, strict=True)]
    return known


class _Frame:
    """Made under the recording's lock, and packed after it. With `marks`, of newer rows only."""

    def __init__(self, recording: Recording, marks: dict[SeriesKey, int] | None = None) -> None:
        contents, blocks = Contents({}, []), list[Rows]()
        self.marks: dict[SeriesKey, int] = {}
        self.has_gaps = False  # rows were summarised before they were written
        with recording.lock:
            for key, series in [*recording.all_series(), *recording.unknown_series.items()]:
                self.marks[key] = series.appended
                rows = series.rows() if marks is None else series.added_since(marks.get(key, 0))
                if rows is None:
                    self.has_gaps = True
                elif len(rows):
                    contents.tables[key.table] = series.layout.rules
                    contents.series.append(Block(key.table, dict(sorted(key.labels)), len(rows)))
                    blocks.append(rows.astype(rows.dtype.newbyteorder("<"), copy=False))
            document = msgspec.to_builtins(recording, enc_hook=lambda number: number.item())
        document = _with_unknown(document, recording.document_as_read)
        self._document = json.dumps(document | msgspec.to_builtins(contents)).encode()
        self._numbers = b"".join(block.tobytes() for block in blocks)
        self.size = len(self._document) + len(self._numbers)

    def packed(self) -> bytes:
        packed = zlib.compress(self._document + self._numbers, 1)
        return FRAME_SIZES.pack(len(packed), len(self._document), len(self._numbers)) + packed

    def replace_file(self, path: FilePath, mode: str) -> None:
        write_atomically(path, f"rlwidget run {VERSION} {mode}\n".encode() + self.packed())


def save(recording: Recording, path: FilePath) -> None:
    _Frame(recording).replace_file(path, "whole")


class GrowingFile:
    """Appends what is new, and starts afresh when the additions outweigh the recording."""

    def __init__(self, recording: Recording, path: FilePath) -> None:
        # Tune and users change the working directory.
        self.path = Path(path).expanduser().absolute()
        self._recording = recording
        self._rewrite()

    def _rewrite(self) -> None:
        frame = _Frame(self._recording)
        frame.replace_file(self.path, "growing")
        self._marks, self._spare_bytes = frame.marks, max(frame.size, 1 << 20)

    def update(self) -> None:
        frame = _Frame(self._recording, self._marks)
        spare_bytes = self._spare_bytes - frame.size
        if spare_bytes < 0 or frame.has_gaps or not self.path.exists():
            self._rewrite()
            return
        self._spare_bytes = -1  # after a failed append, the next must not follow a torn frame
        with self.path.open("ab") as file:
            file.write(frame.packed())
        self._marks, self._spare_bytes = frame.marks, spare_bytes

    def finish(self) -> None:
        save(self._recording, self.path)
