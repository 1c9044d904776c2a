"""The values that Tune would try for a setting, and how often."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from .configs import is_instance, quietly

Path = tuple[Any, ...]  # keys and positions

_DRAWS = 40_000
_RANGES = {
    ("Float", "_Uniform"): "uniform",
    ("Float", "_LogUniform"): "loguniform",
    ("Integer", "_Uniform"): "randint",
    ("Integer", "_LogUniform"): "lograndint",
}


def is_grid(value: object) -> bool:
    return isinstance(value, dict) and list(value) == ["grid_search"]


def is_searched(value: object) -> bool:
    return is_grid(value) or is_instance(value, "ray.tune.search.sample", "Domain")


def is_discrete(domain: object) -> bool:
    return isinstance(domain, dict) or hasattr(domain, "categories")


def is_computed(domain: object) -> bool:
    """`sample_from`, which has no list of values."""
    return hasattr(domain, "func")


def is_range(domain: object) -> bool:
    return is_searched(domain) and not is_discrete(domain) and hasattr(domain, "lower")


def is_of_integers(domain: object) -> bool:
    return type(domain).__name__ == "Integer"


def searched_in(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    if path and is_searched(value):
        yield path, value
    elif isinstance(value, dict | list | tuple) and len(path) < 8 and len(value) < 1000:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from searched_in(inner, (*path, key))


def listed(domain: Any) -> Sequence[object]:
    """Of a grid or a choice, with its repeats."""
    values = domain["grid_search"] if isinstance(domain, dict) else domain.categories
    return values if isinstance(values, Sequence) else list(values)


def step_of(domain: Any) -> float:
    """Between a range's values; 0 if it is continuous."""
    return getattr(domain.get_sampler(), "q", None) or int(is_of_integers(domain))


def _multiples(domain: Any) -> range | None:
    """Of its step, if it has one and is bounded."""
    step, low, high = step_of(domain), domain.lower, domain.upper
    if not step or math.isinf(high - low):
        return None
    if is_of_integers(domain) and step == 1:  # only a quantised range includes its upper end
        high -= 1
    return range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)


def _draws(domain: Any) -> "np.ndarray[Any, Any]":
    return np.asarray(domain.sample(size=_DRAWS, random_state=0), float)


def points_of(domain: Any, most: int) -> list[float]:
    """Of a range: every value if there are few, else its ends and evenly likely ones between."""
    multiples, step = _multiples(domain), step_of(domain)
    if multiples is not None and multiples.stop - multiples.start <= most:
        return [round(multiple * step, 10) for multiple in multiples]
    ends = [end for end in (domain.lower, domain.upper) if math.isfinite(end)]
    if multiples is not None:
        ends = [round(multiple * step, 10) for multiple in (multiples[0], multiples[-1])]
    shares = np.linspace(0, 1, most - len(ends) + 2)[1:-1]
    between = np.quantile(_draws(domain), shares, method="lower").tolist() if len(shares) else []
    if is_of_integers(domain):
        between = [int(value) for value in between]
    elif not step:
        between = [float(f"{value:.3g}") for value in between]
    inside = (value for value in between if domain.lower <= value <= domain.upper)
    return sorted({*ends, *inside})


def shares_near(domain: Any, points: Sequence[float]) -> list[float]:
    """For each of these sorted values of a range, the share of its draws that is nearest to it."""
    multiples = _multiples(domain)
    is_even = type(domain.get_sampler()).__name__ == "_Uniform"
    if is_even and multiples is not None and multiples.stop - multiples.start == len(points):
        return [1 / len(points)] * len(points)
    borders = (np.array(points[:-1], float) + np.array(points[1:], float)) / 2
    counts = np.bincount(np.searchsorted(borders, _draws(domain)), minlength=len(points))
    return list(map(float, counts / _DRAWS))


def narrowed(domain: Any, kept: Sequence[Any]) -> object:
    """The same kind of search, over these values only. A range goes from the first to the last."""
    if is_grid(domain):
        return {"grid_search": list(kept)}
    narrow = copy.copy(domain)
    if is_discrete(domain):
        narrow.categories = list(kept)
    else:
        excludes_end = is_of_integers(domain) and step_of(domain) == 1
        narrow.lower, narrow.upper = kept[0], kept[-1] + excludes_end
    return narrow


def can_narrow(domain: Any) -> bool:
    """A normal distribution takes no bounds."""
    return is_discrete(domain) or (is_range(domain) and math.isfinite(domain.upper - domain.lower))


def size(domain: object) -> int:
    """Of a grid, which may be a range too long to list."""
    values = domain.get("grid_search") if isinstance(domain, dict) else None
    return len(values) if isinstance(values, Sized) else 0


def grid_size(space: object) -> int:
    """How many trials one sample makes of all the grids in it. A grid's value may hold another."""
    trials = 1
    for _, domain in searched_in([space]):
        if is_grid(domain):
            values = listed(domain)
            trials *= len(values) if len(values) > 1000 else sum(map(grid_size, values))
    return trials


def as_call(domain: Any) -> tuple[str, list[object]] | None:
    """The function of Tune that makes this domain, and its arguments; None for the rarer kinds."""
    if not is_instance(domain, "ray.tune.search.sample", "Domain"):
        return None
    kind, sampler = type(domain).__name__, domain.get_sampler()
    if kind == "Categorical" and type(sampler).__name__ == "_Uniform":
        return "choice", [list(domain.categories)]
    if hasattr(sampler, "q"):
        function = _RANGES.get((kind, type(sampler.sampler).__name__))
        return (f"q{function}", [domain.lower, domain.upper, sampler.q]) if function else None
    function = _RANGES.get((kind, type(sampler).__name__))
    return (function, [domain.lower, domain.upper]) if function else None


def sampled(values: Mapping[str, object], seed: int = 0) -> list[dict[str, object]]:
    """As Tune would fill in what is still searched."""
    from ray.tune.search.variant_generator import generate_variants

    # A `sample_from` may read a setting by the name that it was given, not by its attribute's.
    given = {name.strip("_"): value for name, value in values.items() if not is_searched(value)}
    with quietly():
        specs = [spec for _, spec in generate_variants({**given, **values}, random_state=seed)]
    return [{name: spec[name] for name in values} for spec in specs]
