"""Whether a winner is really faster, from pairs of runs against the original."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..common.words import PHASES

LEAST_GAIN = 1.05  # below this, a win is taken for noise
LEAST_PAIRS, _USUAL_PAIRS, _MOST_PAIRS = 2, 3, 5
_CLEAR_GAIN = 1.3


class Pair(NamedTuple):
    ratio: float  # of the winner's speed to the original's
    is_won: bool

    @classmethod
    def of(
        cls, winner: Mapping[str, float], original: Mapping[str, float], same_learning: bool
    ) -> Pair:
        """From seconds by phase. Where learning is the same work in both, it adds only noise."""
        after, before = (sum(run[phase] for phase in PHASES) for run in (winner, original))
        saved_elsewhere = (before - original["learn"]) - (after - winner["learn"])
        is_won = after < before or (same_learning and saved_elsewhere > (LEAST_GAIN - 1) * before)
        return cls(before / after, is_won)


def pairs_to_expect(gain: float) -> int:
    """A small gain takes more of them."""
    return LEAST_PAIRS if gain > _CLEAR_GAIN**2 else _MOST_PAIRS


def _losses(pairs: Sequence[Pair]) -> int:
    return sum(not pair.is_won for pair in pairs)


def beats_the_noise(pairs: Sequence[Pair]) -> bool:
    """By its median, and in every pair or four of five."""
    may_lose = 1 if len(pairs) >= _MOST_PAIRS else 0
    return _losses(pairs) <= may_lose and statistics.median(p.ratio for p in pairs) >= LEAST_GAIN


def is_settled(pairs: Sequence[Pair]) -> bool:
    """Whether another pair is not worth its time."""
    if len(pairs) >= _MOST_PAIRS or _losses(pairs) > 1:
        return True
    if len(pairs) >= LEAST_PAIRS and all(pair.ratio > _CLEAR_GAIN for pair in pairs):
        return True
    return len(pairs) >= _USUAL_PAIRS and beats_the_noise(pairs)
