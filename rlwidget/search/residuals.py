"""How far measurements lie from a formula, carried over to points that were not measured."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .candidates import Knobs

Covariance = Callable[[Knobs, Knobs], float]


class Residual(NamedTuple):
    knobs: Knobs
    ratio: float  # measured over the formula's
    noise: float  # the standard deviation of its logarithm


class Residuals:
    """A Gaussian process on the logarithms, so that one noisy run moves its neighbours little."""

    def __init__(self, covariance: Covariance, seen: Sequence[Residual]) -> None:
        self._covariance, self._points = covariance, [one.knobs for one in seen]
        matrix = np.diag([one.noise**2 for one in seen]).reshape(len(seen), len(seen))
        for row, knobs in enumerate(self._points):
            matrix[row] += self._with_seen(knobs)
        self._inverse = np.linalg.inv(matrix)
        self._weights = self._inverse @ [math.log(one.ratio) for one in seen]

    def _with_seen(self, knobs: Knobs) -> list[float]:
        return [self._covariance(knobs, other) for other in self._points]

    def at(self, knobs: Knobs) -> tuple[float, float]:
        """The factor on the formula, and the standard deviation of its logarithm."""
        shared = np.array(self._with_seen(knobs))
        variance = self._covariance(knobs, knobs) - shared @ self._inverse @ shared
        return math.exp(shared @ self._weights), math.sqrt(max(0.0, variance))
