"""Whether a winner is really faster, from its ratios to the original in pairs of runs."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

LEAST_GAIN = 1.05  # below this, a win is taken for noise
LEAST_PAIRS, _USUAL_PAIRS, _MOST_PAIRS = 2, 3, 5
_CLEAR_GAIN = 1.3


def _losses(ratios: Sequence[float]) -> int:
    return sum(ratio <= 1 for ratio in ratios)


def beats_the_noise(ratios: Sequence[float]) -> bool:
    """It won every pair, or four of five."""
    may_lose = len(ratios) >= _MOST_PAIRS
    return _losses(ratios) <= may_lose and statistics.median(ratios) >= LEAST_GAIN


def is_settled(ratios: Sequence[float]) -> bool:
    """Whether another pair is not worth its time."""
    if len(ratios) >= _MOST_PAIRS or _losses(ratios) > 1:
        return True
    if len(ratios) >= LEAST_PAIRS and min(ratios) > _CLEAR_GAIN:
        return True
    return len(ratios) >= _USUAL_PAIRS and not _losses(ratios)
