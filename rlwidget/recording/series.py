"""Rows over time, in bounded memory: recent ones in full, older ones summarised."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections.abc import Mapping
from operator import attrgetter
from typing import Generic, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ..common.rows import Row

Rows = NDArray[np.void]  # a structured array: rows["end_s"] is a column
R = TypeVar("R", bound=Row)


class Table(Generic[R]):
    """The columns of one table, each with the rule that summarises it."""

    def __init__(self, name: str, rules: Mapping[str, str]) -> None:
        self.name, self.rules = name, dict(rules)
        self.names = tuple(rules)
        self.dtype = np.dtype([(name, np.float64) for name in rules])
        self.values_of = attrgetter(*rules)

    @staticmethod
    def of(table: str, row: type[R]) -> Table[R]:
        hints = get_type_hints(row, include_extras=True)
        return Table(table, {name: get_args(hint)[1] for name, hint in hints.items()})

    @np.errstate(invalid="ignore")  # returns of both infinities have no mean
    def summarise(self, rows: Rows, most: int) -> Rows:
        """About `most` rows, of equal lengths of time. Sums and time-weighted means are kept."""
        if len(rows) <= most:
            return rows
        starts, ends = rows["start_s"], rows["end_s"]
        extent = max(starts.max() - starts.min(), 1e-6)
        # Powers of two, so that earlier summaries fall whole into later ones.
        step = 2.0 ** math.ceil(math.log2(extent / max(most - 1, 1)))
        keys = [rows[name] for name, rule in self.rules.items() if rule == "key"]
        groups = np.column_stack([starts // step, *keys])
        firsts = np.flatnonzero(np.r_[True, (groups[1:] != groups[:-1]).any(axis=1)])
        lasts = np.r_[firsts[1:], len(rows)] - 1
        merged: Rows = rows[lasts]
        merged["start_s"] = np.minimum.reduceat(starts, firsts)
        merged["end_s"] = np.maximum.reduceat(ends, firsts)
        lengths = np.maximum(ends - starts, 1e-9)
        for name, rule in self.rules.items():
            if rule in ("sum", "mean"):
                known = ~np.isnan(rows[name])
                weights = known * (lengths if rule == "mean" else 1.0)
                sums = np.add.reduceat(np.where(known, rows[name], 0) * weights, firsts)
                weight = np.add.reduceat(weights, firsts)
                merged[name] = sums / np.where(weight > 0, weight if rule == "mean" else 1, np.nan)
        return merged


class Series(Generic[R]):
    def __init__(self, table: Table[R]) -> None:
        self.table = table
        self.appended = 0  # rows ever added, which marks a place across trimming
        self._whole = 0  # rows at the end that have not been summarised
        self._width = len(table.names)
        self._values = array("d")

    def __len__(self) -> int:
        return len(self._values) // self._width

    def append(self, row: R) -> None:
        self._values.extend(array("d", self.table.values_of(row)))
        self.appended += 1
        self._whole += 1

    def extend(self, rows: Rows) -> None:
        """Columns go by name, and one that `rows` lacks is unknown."""
        if rows.dtype != self.table.dtype:
            given, rows = rows, np.full(len(rows), np.nan, self.table.dtype)
            for name in given.dtype.names or ():
                rows[name] = given[name]
        self._values.frombytes(rows.tobytes())
        self.appended += len(rows)
        self._whole += len(rows)

    def rows(self, first: int = 0) -> Rows:
        return np.frombuffer(self._values[first * self._width :], self.table.dtype)

    def column(self, name: str) -> NDArray[np.float64]:
        return np.frombuffer(self._values[self.table.names.index(name) :: self._width])

    def last(self, count: int) -> Rows:
        return self.rows(max(0, len(self) - count))

    def earliest(self, name: str) -> float:
        return self._values[self.table.names.index(name)] if self._values else math.nan

    def latest(self, name: str) -> float:
        column = self.table.names.index(name)
        return self._values[column - self._width] if self._values else math.nan

    def after(self, time: float) -> Rows:
        """The rows that end after `time`."""
        column = self.table.names.index("end_s")

        def end_of(row: int) -> float:
            return self._values[row * self._width + column]

        return self.rows(bisect_left(range(len(self)), time, key=end_of))

    def added_since(self, mark: int) -> Rows | None:
        """The rows added since `appended` was `mark`; None if some are summarised by now."""
        count = self.appended - mark
        return self.last(count) if count <= self._whole else None

    def trim(self, most: int) -> None:
        if len(self) > most:
            rows, kept = self.rows(), most // 2
            older = self.table.summarise(rows[:-kept], most // 4)
            self._values = array("d", older.tobytes() + rows[-kept:].tobytes())
            self._whole = min(self._whole, kept)


def _overlap(rows: Rows, start: float, end: float) -> NDArray[np.float64]:
    overlap = np.minimum(rows["end_s"], end) - np.maximum(rows["start_s"], start)
    return np.asarray(np.maximum(overlap, 0))


def mean_over(rows: Rows, column: str, start: float, end: float) -> float:
    """The time-weighted mean between two times; NaN if nothing is known."""
    weights = _overlap(rows, start, end) * ~np.isnan(rows[column])
    total = weights.sum()
    return float(np.nansum(rows[column] * weights) / total) if total else math.nan


def share_inside(rows: Rows, start: float, end: float) -> NDArray[np.float64]:
    lengths = np.maximum(rows["end_s"] - rows["start_s"], 1e-9)
    return np.asarray(np.minimum(_overlap(rows, start, end) / lengths, 1))


def sum_over(rows: Rows, column: str, start: float, end: float) -> float:
    """The sum between two times. A row that lies partly outside counts in proportion."""
    return float(np.nansum(rows[column] * share_inside(rows, start, end)))


def busy_until(spans: Rows, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The spans' seconds up to each time. A row that it falls in counts in proportion."""
    if not len(spans):
        return np.zeros(len(times))
    busy = np.nan_to_num(spans["busy_s"])
    edges = np.maximum.accumulate(np.column_stack([spans["start_s"], spans["end_s"]]).ravel())
    so_far = np.column_stack([busy.cumsum() - busy, busy.cumsum()]).ravel()
    return np.asarray(np.interp(times, edges, so_far))
