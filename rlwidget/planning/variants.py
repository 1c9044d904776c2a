"""A search space, spread out into the configs that differ in what they reserve."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from ..adapter import configs
from .needs import COUNTS, CUSTOM, QUANTITIES
from .source import Source

MAX_VARIANTS = 1024
_MAX_RANGE = 64
_DECISIVE = {
    *COUNTS,
    *QUANTITIES,
    *CUSTOM,
    "placement_strategy",
    "evaluation_interval",
    "evaluation_parallel_to_training",
    "rollout_fragment_length",
    "train_batch_size",
    "_train_batch_size_per_learner",
    "minibatch_size",
    "framework_str",
    "enable_rl_module_and_learner",
    "enable_env_runner_and_connector_v2",
}

Path = tuple[Any, ...]


def _is_domain(value: Any) -> bool:
    return configs.is_instance(value, "ray.tune.search.sample", "Domain")


def is_searched(value: Any) -> bool:
    return _is_domain(value) or (isinstance(value, dict) and list(value) == ["grid_search"])


def _searched(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if path and is_searched(value):
        yield path, value
    elif isinstance(value, dict | list | tuple) and len(path) < 8 and len(value) < 1000:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _searched(inner, (*path, key))


def _choices(domain: Any) -> list[Any]:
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
        high -= step in (None, 1)  # only the quantised range includes its upper end
        step = step or 1
    elif math.isinf(high - low):
        return [getattr(domain.get_sampler(), "mean", 0.0)]
    if step:
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        multiples = range(first, last + 1) if last - first < _MAX_RANGE else (first, last)
        return [round(multiple * step, 10) for multiple in multiples]
    return [low, high]


def _with(container: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    changed = list(container) if isinstance(container, tuple) else copy.copy(container)
    changed[path[0]] = _with(container[path[0]], path[1:], value)
    return tuple(changed) if isinstance(container, tuple) else changed


def _resolved(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if next(_searched(values), None) is None:
        yield values
        return
    from ray.tune.search.variant_generator import generate_variants

    for _, spec in generate_variants({"config": values}, random_state=0):
        yield spec["config"]


def spread_out(source: Source) -> list[tuple[dict[str, Any], Source]]:
    """Each variant with the values that set it apart; none if this is no search space."""
    values = vars(source.config)
    searched = dict(_searched(values))
    if not searched:
        return []
    all_count = bool(source.replaced_request) or configs.has_own_request(source.algorithm)
    axes: dict[Path, list[Any]] = {}
    for path, domain in searched.items():
        choices = _choices(domain)
        if not choices:
            raise ValueError(f"The search over {path[0]} has no values.")
        is_discrete = isinstance(domain, dict) or hasattr(domain, "categories")
        is_decisive = bool(_DECISIVE.intersection(path)) or path == ("evaluation_config",)
        axes[path] = choices if is_decisive or (all_count and is_discrete) else choices[:1]
    if (size := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise ValueError(
            f"The search space has {size:,} variants that may differ in resources; "
            f"the limit is {MAX_VARIANTS:,}."
        )
    variants = []
    for picks in product(*axes.values()):
        chosen, label = values, {}
        for path, pick in zip(axes, picks, strict=True):
            chosen = _with(chosen, path, pick)
            if len(axes[path]) > 1:
                label[".".join(map(str, path)).lstrip("_")] = pick
        for resolved in _resolved(chosen):
            base = copy.copy(source.config)
            vars(base).update(resolved)
            variant = replace(
                source,
                base=base,
                changes={},
                all_strays=tuple(source.strays),
                all_refusals={k: v for k, v in source.all_refusals.items() if v in source.refusals},
            )
            variants.append((label, variant))
    return variants


def searched_values(source: Source) -> dict[str, list[Any]]:
    """The values of each top-level resource setting that is searched."""
    return {
        name: _choices(value)
        for name in (*COUNTS, *QUANTITIES, "placement_strategy")
        if is_searched(value := getattr(source.config, name, None))
        and not hasattr(value, "func")  # `sample_from` has no list of values
    }
