"""A worker's samples over time, and their sums by stack and by function."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.code import Function
from ..common.rows import ProfileRow
from .calls import CallTree
from .series import Rows, Series, Table, share_inside

Seconds = NDArray[np.float64]


class _Resampled(Table[ProfileRow]):
    def summarise(self, rows: Rows, most: int) -> Rows:
        """A sample of the samples. Their total stays, and no stack is favoured."""
        if len(rows) <= most or not (total := float(rows["seconds"].sum())) > 0:
            return rows[:most]
        # At a fixed place in each stretch, the draws could fall into step with the iterations.
        offsets = np.random.default_rng(len(rows)).random(most)
        draws = np.searchsorted(
            rows["seconds"].cumsum(), (np.arange(most) + offsets) * total / most
        )
        positions, times = np.unique(np.minimum(draws, len(rows) - 1), return_counts=True)
        drawn: Rows = rows[positions]
        scale = times * total / most / np.maximum(drawn["seconds"], 1e-12)
        for name in (name for name, rule in PROFILE.rules.items() if rule == "sum"):
            drawn[name] *= scale
        return drawn


PROFILE = _Resampled("profile", Table.of("profile", ProfileRow).rules)


class Stack(NamedTuple):
    call: int
    in_child: bool


def sure_seconds(rows: Rows) -> Seconds:
    """Those that are known to have been spent in their stack."""
    return np.asarray(rows["seconds"] - np.nan_to_num(rows["guessed_s"]))


def seconds_by_stack(
    profiles: Iterable[Series[ProfileRow]],
    start: float = -math.inf,
    end: float = math.inf,
    *,
    of: Callable[[Rows], Seconds] = itemgetter("seconds"),
) -> dict[Stack, float]:
    if not (parts := [profile.after(start) for profile in profiles]):
        return {}
    rows = np.concatenate([part[list(PROFILE.names)].astype(PROFILE.dtype) for part in parts])
    keys = (2 * rows["call"] + (rows["in_child"] > 0)).astype(int)
    sums = np.bincount(keys, of(rows) * share_inside(rows, start, end))
    return {Stack(int(key) // 2, bool(key % 2)): float(sums[key]) for key in np.flatnonzero(sums)}


@dataclass
class FunctionTime:
    self_s: float = 0.0
    total_s: float = 0.0
    # Seconds by line: its own, and with what it calls.
    own_lines: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    lines: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def line(self) -> int:
        lines = self.own_lines or self.lines
        return max(lines, key=lines.__getitem__)


def time_by_function(
    calls: CallTree, stacks: Mapping[Stack, float]
) -> dict[Function, FunctionTime]:
    times: dict[Function, FunctionTime] = defaultdict(FunctionTime)
    for stack, seconds in stacks.items():
        places = calls.places(stack.call)
        # By function, so that one which calls itself counts once.
        for function, line in {place.function: place.line for place in places}.items():
            times[function].total_s += seconds
            times[function].lines[line] += seconds
        innermost = times[places[-1].function]
        innermost.self_s += seconds
        innermost.own_lines[places[-1].line] += seconds
    return times
