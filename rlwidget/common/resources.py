"""Bundles of resources, and sums over them."""

import math
import numbers
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

Resources = Mapping[str, float]

# Ray counts in ten-thousandths, and cuts off the rest.
UNIT = 10_000
_NUMBERS = (int, float, numbers.Real)  # the last takes in the others, but is slow to test


class Bundle(NamedTuple):
    role: str
    resources: Resources


def total(parts: Iterable[Resources]) -> dict[str, float]:
    """The sum as Ray's scheduler takes it, free of floating-point dust."""
    units: dict[str, int] = {}
    for part, equal_ones in groupby(parts):
        times = len(list(equal_ones))
        for name, value in part.items():
            units[name] = units.get(name, 0) + int(value * UNIT) * times
    return {name: value / UNIT for name, value in units.items()}


def covers(have: Resources, need: Resources) -> bool:
    return all(have.get(name, 0) >= value for name, value in need.items())


def shortfall(need: Resources, have: Resources) -> dict[str, float]:
    gaps = {name: round(value - have.get(name, 0), 4) for name, value in need.items()}
    return {name: gap for name, gap in gaps.items() if gap > 0}


def is_quantity(value: Any) -> bool:
    """A finite number that is not negative."""
    is_number = isinstance(value, _NUMBERS) and not isinstance(value, bool)
    return is_number and bool(0 <= value < math.inf)
