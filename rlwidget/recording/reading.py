"""Reads an `.rlrun` file of any format. It may come from anyone, so every value is checked."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from ..common.files import FilePath
from .migration import from_version_1
from .model import CARDS, ITERATIONS, SPANS, USAGE
from .series import Layout, Series
from .store import Recording, SeriesKey, series_key
from .writing import FRAME_SIZES, MAX_DOCUMENT_BYTES, MAX_UNPACKED_BYTES, VERSION, Contents

_HEADER = re.compile(rb"rlwidget run (\d{1,9}) (whole|growing)\n")
_KNOWN_RULES = {layout.table: layout.rules for layout in (SPANS, USAGE, CARDS, ITERATIONS)}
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


class _Refused(Exception):
    pass


def _frames(file: BinaryIO, *, growing: bool) -> Iterator[tuple[bytes, bytes]]:
    size, unpacked = os.fstat(file.fileno()).st_size, 0
    while (head := file.read(FRAME_SIZES.size)) or not unpacked:
        packed, document, numbers = FRAME_SIZES.unpack(head.ljust(FRAME_SIZES.size, b"\0"))
        if len(head) < FRAME_SIZES.size or file.tell() + packed > size:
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


def _add_rows(found: dict[SeriesKey, Series[Any]], contents: Contents, numbers: bytes) -> None:
    layouts: dict[str, Layout[Any]] = {}
    for table, rules in contents.tables.items():
        unknown = {name: rules[name] for name in rules if name not in _KNOWN_RULES.get(table, ())}
        layouts[table] = Layout(table, _KNOWN_RULES.get(table, {}) | unknown)
    offset = 0
    for block in contents.series:
        columns = np.dtype([(name, "<f8") for name in contents.tables[block.table]])
        rows = np.frombuffer(numbers, columns, block.rows, offset)
        offset += rows.nbytes
        if not np.isfinite([rows["start_s"], rows["end_s"]]).all():
            raise ValueError("a row has no time")
        key = series_key(block.table, block.labels)
        found.setdefault(key, Series(layouts[block.table])).extend(rows)


def _attach(recording: Recording, found: dict[SeriesKey, Series[Any]]) -> None:
    for key, series in found.items():
        labels = dict(key.labels)
        match key.table, sorted(labels):
            case "cards", ["card"]:
                recording.cards[labels["card"]].readings = series
            case "iterations", ["trial"]:
                recording.trials[labels["trial"]].iterations = series
            case "spans", ["phase", "trial", "worker"]:
                worker = recording.trials[labels["trial"]].workers[labels["worker"]]
                worker.spans[labels["phase"]] = series
            case "usage", ["trial", "worker"]:
                worker = recording.trials[labels["trial"]].workers[labels["worker"]]
                worker.usage = series
                if not np.isin(series.rows()["process"], range(len(worker.processes))).all():
                    raise ValueError("a reading is of no known process")
            case _:
                recording.unknown_series[key] = series


def _read(file: BinaryIO) -> Recording:
    line = file.readline(64)
    if not (header := _HEADER.fullmatch(line)):
        is_ours = b"rlwidget run ".startswith(line[:13]) and not line.endswith(b"\n")
        raise _Refused("it is cut short" if is_ours else "it is no rlwidget recording")
    if (version := int(header[1])) > VERSION:
        raise _Refused(
            f"it has format version {version}, from a newer rlwidget; this one reads "
            f"up to {VERSION}. Upgrade rlwidget"
        )
    found: dict[SeriesKey, Series[Any]] = {}
    for text, numbers in _frames(file, growing=header[2] == b"growing"):
        document = from_version_1(json.loads(text)) if version == 1 else json.loads(text)
        _add_rows(found, msgspec.convert(document, Contents), numbers)
    recording = msgspec.convert(document, Recording)
    recording.ended, recording.document_as_read = True, document
    _attach(recording, found)
    return recording


def load(path: FilePath) -> Recording:
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(file)
        except _Refused as refusal:
            raise ValueError(f"Cannot load {os.fspath(path)}: {refusal}.") from None
        except _DAMAGE as error:
            raise ValueError(f"Cannot load {os.fspath(path)}: it is damaged ({error}).") from error
