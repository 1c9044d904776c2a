"""How far measurements lie from a formula, carried over to points that were not measured."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

Point = TypeVar("Point")


@dataclass(frozen=True)
class Residual(Generic[Point]):
    knobs: Point
    ratio: float  # measured over the formula's
    noise: float  # the standard deviation of its logarithm


class Residuals(Generic[Point]):
    """A Gaussian process on the logarithms, so that one noisy run moves its neighbours little."""

    def __init__(
        self, covariance: Callable[[Point, Point], float], seen: Sequence[Residual[Point]]
    ) -> None:
        self._covariance, self._points = covariance, [one.knobs for one in seen]
        matrix = np.diag([one.noise**2 for one in seen]).reshape(len(seen), len(seen))
        for row, knobs in enumerate(self._points):
            matrix[row] += self._with_seen(knobs)
        self._inverse = np.linalg.inv(matrix)
        self._weights = self._inverse @ [math.log(one.ratio) for one in seen]

    def _with_seen(self, knobs: Point) -> list[float]:
        return [self._covariance(knobs, other) for other in self._points]

    def at(self, knobs: Point) -> tuple[float, float]:
        """The factor on the formula, and the standard deviation of its logarithm."""
        shared = np.array(self._with_seen(knobs))
        variance = self._covariance(knobs, knobs) - shared @ self._inverse @ shared
        return math.exp(shared @ self._weights), math.sqrt(max(0.0, variance))
