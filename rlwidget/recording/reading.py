"""Reads an `.rlrun` file of any format. It may come from anyone, so every value is checked."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from ..common import words
from ..common.files import FilePath, check_is_file
from .calls import CALLS
from .endings import end_if_cut_off
from .migration import ending_of_old_file, from_version_1, with_headlines_and_costs
from .model import CARDS, ITERATIONS, LEARNING, RESULTS, RETURNS, SPACE, SPANS, USAGE
from .profiles import PROFILE
from .series import Series, Table
from .store import Recording, SeriesKey, logger, series_key
from .writing import FRAME_SIZES, MAX_DOCUMENT_BYTES, MAX_UNPACKED_BYTES, VERSION, Contents

_HEADER = re.compile(rb"rlwidget run (\d{1,9}) (whole|growing)\n")
_TABLES = (SPANS, USAGE, CARDS, ITERATIONS, RESULTS, RETURNS, PROFILE, CALLS, LEARNING, SPACE)
_KNOWN_RULES = {table.name: table.rules for table in _TABLES}
_PIECE_BYTES = 1 << 20
_SEAM = b"\0\0\0\0\x78\x01"
_MOST_DEFLATION = 1032  # zlib packs no tighter, so a larger claim is damage
_MOST_DAMAGED_FRAMES = 1000
_WRONG_SIZE = "a frame does not have its stated size"
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    msgspec.ValidationError,
    zlib.error,
)


Found = dict[SeriesKey, Series[Any]]


class _Refused(Exception):
    pass


class _CutShort(Exception):
    pass


class _Inflater:
    """One frame's content, a piece at a time, so that a large one is never in memory twice."""

    def __init__(self, file: BinaryIO, packed: int) -> None:
        self._file, self._left, self._stream = file, packed, zlib.decompressobj()

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the stream's end."""
        pieces = []
        while size and not self._stream.eof:
            if not (packed := self._stream.unconsumed_tail):
                packed = self._file.read(min(self._left, _PIECE_BYTES))
                self._left -= len(packed)
            pieces.append(self._stream.decompress(packed, size))
            size -= len(pieces[-1])
            if not (packed or pieces[-1] or self._stream.eof):
                raise _CutShort if self._left else ValueError(_WRONG_SIZE)
        return b"".join(pieces)

    def read_exactly(self, size: int) -> bytes:
        if len(content := self.read(size)) != size:
            raise ValueError(_WRONG_SIZE)
        return content

    def check_end(self) -> None:
        if self.read(1) or self._left or self._stream.unused_data:
            raise ValueError(_WRONG_SIZE)


def _read_rows(inflater: _Inflater, contents: Contents, size: int) -> Found:
    tables: dict[str, Table[Any]] = {}
    for table, rules in contents.tables.items():
        unknown = {name: rules[name] for name in rules if name not in _KNOWN_RULES.get(table, ())}
        tables[table] = Table(table, _KNOWN_RULES.get(table, {}) | unknown)
    if size != sum(8 * b.rows * len(contents.tables[b.table]) for b in contents.series):
        raise ValueError(_WRONG_SIZE)
    found: Found = {}
    for block in contents.series:
        columns = np.dtype([(name, "<f8") for name in contents.tables[block.table]])
        series = found.setdefault(
            series_key(block.table, block.labels), Series(tables[block.table])
        )
        at_once = 1 + _PIECE_BYTES // columns.itemsize
        for first in range(0, block.rows, at_once):
            piece = inflater.read_exactly(min(at_once, block.rows - first) * columns.itemsize)
            rows = np.frombuffer(piece, columns)
            if not np.isfinite([rows["start_s"], rows["end_s"]]).all():
                raise ValueError("a row has no time")
            series.extend(rows)
    return found


class Frames:
    """Reads frame after frame. Of a growing file, it passes over those that are damaged."""

    def __init__(self, file: BinaryIO, version: int, *, growing: bool) -> None:
        self._file, self._version, self.is_growing = file, version, growing
        self.position = file.tell()  # where the next frame starts
        self._unpacked = self._unpacked_before = 0  # the latter up to `position`
        self.document: dict[str, object] = {}  # the last one
        self.found: Found = {}
        self.damaged = 0

    @staticmethod
    def begun_in(file: BinaryIO) -> "Frames | None":
        """None if even its first line is cut short."""
        file.seek(0)
        line = b"".join(file.read(64).partition(b"\n")[:2])
        if not (header := _HEADER.fullmatch(line)):
            if b"rlwidget run ".startswith(line[:13]) and not line.endswith(b"\n"):
                return None
            raise _Refused("it is not an rlwidget recording")
        if (version := int(header[1])) > VERSION:
            raise _Refused(
                f"it has format version {version}, from a newer rlwidget; this one reads "
                f"up to {VERSION}. Upgrade rlwidget"
            )
        file.seek(len(line))
        return Frames(file, version, growing=header[2] == b"growing")

    def recording(self) -> Recording:
        if not self.document:
            raise _Refused("it is damaged" if self.damaged else "it is cut short")
        recording = msgspec.convert(with_headlines_and_costs(self.document), Recording)
        recording.ended, recording.document_as_read = True, self.document
        _attach(recording, dict(self.found))
        if "ending" not in self.document and not self.is_growing:
            recording.ending = ending_of_old_file(recording)
        if self.damaged:
            lost = words.count(self.damaged, "part")
            recording.notice(
                f"This file is damaged: the rows of {lost} of it are missing. The rest is here.",
                is_warning=True,
            )
        return recording

    def read_on(self, file: BinaryIO) -> None:
        """Up to the end, or to a last frame that is not whole."""
        self._file, self._unpacked = file, self._unpacked_before
        start: int | None = self.position
        while start is not None and self.damaged < _MOST_DAMAGED_FRAMES:
            self._file.seek(start)
            try:
                self._read_one()
                start = self.position = self._file.tell()
                self._unpacked_before = self._unpacked
            except _CutShort:
                if not self.is_growing or (start := self._next_frame(start)) is None:
                    break  # the end, or its writer was killed or is still at it
                self.damaged += 1
            except _DAMAGE:
                if not self.is_growing:
                    raise
                self.damaged += 1
                start = self._next_frame(start)

    def _read_one(self) -> None:
        if len(head := self._file.read(FRAME_SIZES.size)) < FRAME_SIZES.size:
            raise _CutShort
        packed, document_size, rows_size = FRAME_SIZES.unpack(head)
        if self.is_growing and document_size + rows_size > _MOST_DEFLATION * packed:
            raise ValueError(_WRONG_SIZE)
        self._unpacked += document_size + rows_size
        if self._unpacked > MAX_UNPACKED_BYTES or document_size > MAX_DOCUMENT_BYTES:
            raise _Refused(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB "
                f"({MAX_DOCUMENT_BYTES >> 20} MiB for its description)"
            )
        inflater = _Inflater(self._file, packed)
        text = inflater.read_exactly(document_size)
        if not rows_size:
            inflater.check_end()
        document = from_version_1(json.loads(text)) if self._version == 1 else json.loads(text)
        added = _read_rows(inflater, msgspec.convert(document, Contents), rows_size)
        inflater.check_end()
        self.document = document
        for key, series in added.items():
            if key in self.found:
                self.found[key].extend(series.rows())
            else:
                self.found[key] = series

    def _next_frame(self, after: int) -> int | None:
        """Where the next one seems to start: a size's zero bytes stand just before zlib's own."""
        position = after + FRAME_SIZES.size
        while True:
            self._file.seek(position)
            piece = self._file.read(_PIECE_BYTES)
            if (at := piece.find(_SEAM)) >= 0:
                return position + at + 4 - FRAME_SIZES.size
            if len(piece) < _PIECE_BYTES:
                return None
            position += _PIECE_BYTES - len(_SEAM)


def _of_known_calls(samples: Series[Any], call_count: int) -> Series[Any]:
    """A damaged file may have lost the others."""
    rows, known = samples.rows(), Series(samples.table)
    if not ((rows["call"] >= 0) & (rows["seconds"] >= 0) & (rows["seconds"] < 1e18)).all():
        raise ValueError("a sample has no stack or no time")
    known.extend(rows[rows["call"] < call_count])
    return known


def _attach(recording: Recording, found: Found) -> None:
    if calls := found.pop(series_key("calls", {}), None):
        recording.calls.restore(calls)
    for key, series in found.items():
        labels = dict(key.labels)
        match key.table, sorted(labels):
            case "cards", ["card"]:
                recording.cards[labels["card"]].readings = series
            case "iterations", ["trial"]:
                recording.trials[labels["trial"]].iterations = series
            case "results", ["trial"]:
                recording.trials[labels["trial"]].results = series
            case "returns", ["module", "trial"]:
                recording.trials[labels["trial"]].returns[labels["module"]] = series
            case "learning", ["module", "trial"]:
                recording.trials[labels["trial"]].learning[labels["module"]] = series
            case "space", ["node", "store"]:
                recording.space[labels["node"], labels["store"]] = series
            case "spans", ["phase", "trial", "worker"]:
                worker = recording.trials[labels["trial"]].workers[labels["worker"]]
                worker.spans[labels["phase"]] = series
            case "profile", ["phase", "trial", "worker"]:
                worker = recording.trials[labels["trial"]].workers[labels["worker"]]
                worker.profile[labels["phase"]] = _of_known_calls(series, len(recording.calls))
            case "usage", ["trial", "worker"]:
                worker = recording.trials[labels["trial"]].workers[labels["worker"]]
                worker.usage = series
                if not np.isin(series.column("process"), range(len(worker.processes))).all():
                    raise ValueError("a reading is of no known process")
            case _:
                recording.unknown_series[key] = series


@contextmanager
def refusing(path: FilePath) -> Iterator[None]:
    """Whatever is wrong with the file becomes one kind of error, which names it."""
    try:
        yield
    except _Refused as refusal:
        raise ValueError(f"Cannot load {os.fspath(path)}: {refusal}.") from None
    except _DAMAGE as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: it is damaged ({error}).") from error


def load(path: FilePath) -> Recording:
    if not (real := Path(path).expanduser()).is_dir():  # for which `open` has its own error
        check_is_file(real)
    with real.open("rb") as file, refusing(path):
        status = os.fstat(file.fileno())
        if (frames := Frames.begun_in(file)) is None:
            raise _Refused("it is cut short" if status.st_size else "it is empty")
        frames.read_on(file)
        recording = frames.recording()
        if frames.is_growing:
            end_if_cut_off(recording, real, status, status.st_mtime)
    if frames.damaged:
        logger.warning("rlwidget: %s", recording.notices[-1].text)
    return recording
