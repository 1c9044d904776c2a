"""Rows over time, in bounded memory: recent ones in full, older ones summarised."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]
# How a column is summarised. Rows that differ in a "key" are never merged.
Rule = Literal["sum", "mean", "last", "key"]
START, END = 0, 1


class Layout:
    """The columns of a series. The first two are always the start and the end, in seconds."""

    def __init__(self, **rules: Rule) -> None:
        self.rules = rules
        self.names = ("start_s", "end_s", *rules)
        self.width = len(self.names)

    def __getitem__(self, name: str) -> int:
        return self.names.index(name)

    def summarise(self, rows: Rows, most: int) -> Rows:
        """About `most` rows, of equal lengths of time. Sums and time-weighted means are kept."""
        if len(rows) <= most:
            return rows
        extent = max(rows[:, START].max() - rows[:, START].min(), 1e-6)
        # Powers of two, so that earlier summaries fall whole into later ones.
        step = 2.0 ** math.ceil(math.log2(extent / max(most - 1, 1)))
        keys = [rows[:, self[name]] for name, rule in self.rules.items() if rule == "key"]
        groups = np.column_stack([rows[:, START] // step, *keys])
        firsts = np.flatnonzero(np.r_[True, (groups[1:] != groups[:-1]).any(axis=1)])
        lasts = np.r_[firsts[1:], len(rows)] - 1
        merged: Rows = rows[lasts]
        merged[:, START] = np.minimum.reduceat(rows[:, START], firsts)
        merged[:, END] = np.maximum.reduceat(rows[:, END], firsts)
        lengths = np.maximum(rows[:, END] - rows[:, START], 1e-9)
        for column, rule in enumerate(self.rules.values(), start=2):
            if rule in ("sum", "mean"):
                known = ~np.isnan(rows[:, column])
                weights = known * (lengths if rule == "mean" else 1.0)
                sums = np.add.reduceat(np.where(known, rows[:, column], 0) * weights, firsts)
                weight = np.add.reduceat(weights, firsts)
                divisor = np.where(weight > 0, weight if rule == "mean" else 1, np.nan)
                merged[:, column] = sums / divisor
        return merged


class Series:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.appended = 0  # rows ever added, which marks a place across trimming
        self._whole = 0  # rows at the end that have not been summarised
        self._values = array("d")

    def __len__(self) -> int:
        return len(self._values) // self.layout.width

    def append(self, row: Iterable[float]) -> None:
        self._values.extend(array("d", row))
        self.appended += 1
        self._whole += 1

    def extend(self, rows: Rows) -> None:
        self._values.frombytes(np.ascontiguousarray(rows, dtype=np.float64).tobytes())
        self.appended += len(rows)
        self._whole += len(rows)

    def rows(self, first: int = 0) -> Rows:
        width = self.layout.width
        return np.frombuffer(self._values[first * width :]).reshape(-1, width)

    def last(self, count: int) -> Rows:
        return self.rows(max(0, len(self) - count))

    def earliest(self, name: str) -> float:
        return self._values[self.layout[name]] if self._values else math.nan

    def latest(self, name: str) -> float:
        return self._values[self.layout[name] - self.layout.width] if self._values else math.nan

    def after(self, time: float) -> Rows:
        """The rows that end after `time`."""
        width, values = self.layout.width, self._values
        return self.rows(bisect_left(range(len(self)), time, key=lambda i: values[i * width + END]))

    def added_since(self, mark: int) -> Rows | None:
        """The rows added since `appended` was `mark`; None if some are summarised by now."""
        count = self.appended - mark
        return self.last(count) if count <= self._whole else None

    def trim(self, most: int) -> None:
        if len(self) > most:
            rows, kept = self.rows(), most // 2
            older = self.layout.summarise(rows[:-kept], most // 4)
            self._values = array("d", np.concatenate([older, rows[-kept:]]).tobytes())
            self._whole = min(self._whole, kept)


def mean_over(rows: Rows, column: int, start: float, end: float) -> float:
    """The time-weighted mean between two times; NaN if nothing is known."""
    overlap = np.minimum(rows[:, END], end) - np.maximum(rows[:, START], start)
    weights = np.clip(overlap, 0, None) * ~np.isnan(rows[:, column])
    total = weights.sum()
    return float(np.nansum(rows[:, column] * weights) / total) if total else math.nan


def sum_over(rows: Rows, column: int, start: float, end: float) -> float:
    """The sum between two times. A row that lies partly outside counts in proportion."""
    overlap = np.minimum(rows[:, END], end) - np.maximum(rows[:, START], start)
    share = np.clip(overlap / np.maximum(rows[:, END] - rows[:, START], 1e-9), 0, 1)
    return float(np.nansum(rows[:, column] * share))
