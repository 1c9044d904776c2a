"""Writes a recording as an `.rlrun` file. `docs/format.md` describes it."""

import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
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


class Frame:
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
                    contents.tables[key.table] = series.table.rules
                    contents.series.append(Block(key.table, dict(sorted(key.labels)), len(rows)))
                    blocks.append(rows.astype(rows.dtype.newbyteorder("<"), copy=False))
            document = msgspec.to_builtins(recording, enc_hook=lambda number: number.item())
        document = _with_unknown(document, recording.document_as_read)
        self._document = json.dumps(document | msgspec.to_builtins(contents)).encode()
        self._blocks = blocks
        self._rows_size = sum(block.nbytes for block in blocks)
        self.size = len(self._document) + self._rows_size

    def packed(self) -> list[bytes]:
        deflater = zlib.compressobj(1)
        parts = [deflater.compress(self._document)]
        parts += [deflater.compress(block.view(np.uint8).data) for block in self._blocks]
        parts.append(deflater.flush())
        sizes = FRAME_SIZES.pack(sum(map(len, parts)), len(self._document), self._rows_size)
        return [sizes, *parts]

    def replace_file(self, path: FilePath, mode: str, keep_old_as: Path | None = None) -> None:
        header = f"rlwidget run {VERSION} {mode}\n".encode()
        write_atomically(path, header, *self.packed(), keep_old_as=keep_old_as)


def save(recording: Recording, path: FilePath) -> None:
    Frame(recording).replace_file(path, "whole")
