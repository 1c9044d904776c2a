"""The values that Tune would try for a setting."""

import math
from collections.abc import Iterator, Sized
from typing import Any

from .configs import is_instance

_MAX_RANGE = 64
_RANGES = {
    ("Float", "_Uniform"): "uniform",
    ("Float", "_LogUniform"): "loguniform",
    ("Integer", "_Uniform"): "randint",
    ("Integer", "_LogUniform"): "lograndint",
}


def is_searched(value: object) -> bool:
    is_grid = isinstance(value, dict) and list(value) == ["grid_search"]
    return is_grid or is_instance(value, "ray.tune.search.sample", "Domain")


def is_discrete(domain: object) -> bool:
    return isinstance(domain, dict) or hasattr(domain, "categories")


def is_computed(domain: object) -> bool:
    """`sample_from`, which has no list of values."""
    return hasattr(domain, "func")


def choices(domain: Any) -> list[object]:
    """Every value if there are few; the two ends of a wide range."""
    if isinstance(domain, dict):
        return list(domain["grid_search"])
    if hasattr(domain, "categories"):
        return list(domain.categories)
    if not hasattr(domain, "lower"):
        return [domain]  # `sample_from`: resolved once the others have values
    step = getattr(domain.get_sampler(), "q", None)
    low, high = domain.lower, domain.upper
    if type(domain).__name__ == "Integer":
        if step in (None, 1):  # only the quantised range includes its upper end
            high -= 1
        step = step or 1
    elif math.isinf(high - low):
        return [getattr(domain.get_sampler(), "mean", 0.0)]
    if step:
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        multiples = range(first, last + 1) if last - first < _MAX_RANGE else (first, last)
        return [round(multiple * step, 10) for multiple in multiples]
    return [low, high]


def size(domain: object) -> int:
    """Of a grid, which may be a range too long to list."""
    values = domain.get("grid_search") if isinstance(domain, dict) else None
    return len(values) if isinstance(values, Sized) else 0


def as_call(domain: Any) -> tuple[str, list[object]] | None:
    """The function of Tune that makes this domain, and its arguments; None for the rarer kinds."""
    if not is_instance(domain, "ray.tune.search.sample", "Domain"):
        return None
    kind = type(domain).__name__
    sampler = type(domain.get_sampler()).__name__
    if kind == "Categorical" and sampler == "_Uniform":
        return "choice", [list(domain.categories)]
    function = _RANGES.get((kind, sampler))
    return (function, [domain.lower, domain.upper]) if function else None


def sampled(values: dict[str, object]) -> Iterator[dict[str, object]]:
    """As Tune would fill in what is still searched, the same each time."""
    from ray.tune.search.variant_generator import generate_variants

    for _, spec in generate_variants({"config": values}, random_state=0):
        yield spec["config"]
