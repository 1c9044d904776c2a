"""Times trials that run at once, from their start to their end."""

import math
from collections.abc import Mapping
from statistics import fmean
from time import perf_counter
from typing import Any, NamedTuple, TypedDict

from ...adapter import algorithms, configs, short_fit
from ...adapter.ray_types import Algorithm, AlgorithmConfig

_LEAST_S = 3.0


class WaveTiming(TypedDict):
    """Means over the trials."""

    start_s: float  # until it trains at its usual speed
    step_s: float  # per env step of one trial
    end_s: float  # from its last result
    fit_s: float  # what Tune takes once, before the first trial and after the last


class _Iteration(NamedTuple):
    start: float
    end: float
    steps: float  # so far
    evaluation_s: float


class _Watch:
    """An iteration counts if every trial was training throughout it."""

    def __init__(self, copies: int, least_s: float) -> None:
        self._copies, self._least_s = copies, least_s
        self.iterations: dict[str, list[_Iteration]] = {}
        self.counted: dict[str, range] = {}

    def is_enough(self, trial: str, result: Mapping[str, Any]) -> bool:
        now, seen = perf_counter(), self.iterations.setdefault(trial, [])
        start = seen[-1].end if seen else now - result["time_this_iter_s"]
        seen.append(_Iteration(start, now, *algorithms.steps_and_evaluation_s(result)))
        if not self.counted and len(self.iterations) == self._copies:
            counted = {name: self._that_count(rows) for name, rows in self.iterations.items()}
            self.counted = counted if all(counted.values()) else {}
        return bool(self.counted)

    def _that_count(self, rows: list[_Iteration]) -> range:
        all_train = max(other[0].start for other in self.iterations.values())
        for first, row in enumerate(rows):
            length = row.end - row.start
            if first and row.start > all_train - length / 4:  # the first one warms up
                has_steps = rows[-1].steps > rows[first - 1].steps
                is_enough = has_steps and rows[-1].end - row.start >= self._least_s
                return range(first, len(rows) if is_enough else 0)
        return range(0)


def time_wave(
    algorithm: type[Algorithm],
    config: AlgorithmConfig,
    copies: int,
    evaluated_share: float,
    checkpoints: bool,
) -> WaveTiming:
    """`config` evaluates in every iteration, and the real one in `evaluated_share` of them."""
    watch = _Watch(copies, max(_LEAST_S, configs.family(algorithm).least_timed_s))

    def is_enough(trial: str, result: Mapping[str, Any]) -> bool:
        return watch.is_enough(trial, result)

    began = perf_counter()
    made, ends = short_fit.fit_copies(algorithm, config, copies, is_enough, checkpoints=checkpoints)
    fit_s = made - began + perf_counter() - max(ends.values())
    seconds = steps = unusual_s = 0.0
    for trial, counted in watch.counted.items():
        rows, first = watch.iterations[trial], counted[0]
        seconds += rows[counted[-1]].end - rows[first].start
        steps += rows[counted[-1]].steps - rows[first - 1].steps
        unusual_s += math.fsum(rows[at].evaluation_s for at in counted) * (1 - evaluated_share)
    firsts = [rows[0] for rows in watch.iterations.values()]
    return WaveTiming(
        start_s=fmean(
            max(first.start, first.end - first.steps * seconds / steps) - made for first in firsts
        ),
        step_s=max(seconds - unusual_s, evaluated_share * seconds) / steps,
        end_s=fmean(ends[trial] - rows[-1].end for trial, rows in watch.iterations.items()),
        fit_s=fit_s,
    )
