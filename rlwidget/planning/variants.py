"""A search space, spread out into the configs that differ in what they reserve."""

import copy
import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from ..adapter import configs, search_spaces
from ..common.settings import Settings
from .needs import COUNTS, CUSTOM, QUANTITIES
from .source import Source

MAX_VARIANTS = 1024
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

Path = tuple[Any, ...]  # keys and positions


def _searched(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    if path and search_spaces.is_searched(value):
        yield path, value
    elif isinstance(value, dict | list | tuple) and len(path) < 8 and len(value) < 1000:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _searched(inner, (*path, key))


def _with(container: Any, path: Path, value: object) -> Any:
    if not path:
        return value
    changed = list(container) if isinstance(container, tuple) else copy.copy(container)
    changed[path[0]] = _with(container[path[0]], path[1:], value)
    return tuple(changed) if isinstance(container, tuple) else changed


def variants_of(source: Source) -> list[tuple[Settings, Source]]:
    """Each variant with the values that set it apart; none if this is no search space."""
    values = vars(source.config)
    searched = dict(_searched(values))
    if not searched:
        return []
    any_may_matter = source.overrides_resources or configs.has_own_request(source.algorithm)
    axes: dict[Path, list[object]] = {}
    for path, domain in searched.items():
        choices = search_spaces.choices(domain)
        if not choices:
            raise ValueError(f"The search over {path[0]} has no values.")
        is_decisive = bool(_DECISIVE.intersection(path)) or path == ("evaluation_config",)
        may_matter = is_decisive or (any_may_matter and search_spaces.is_discrete(domain))
        axes[path] = choices if may_matter else [choices[0]]
    if (size := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise ValueError(
            f"The search space has {size:,} variants that may differ in resources; "
            f"the limit is {MAX_VARIANTS:,}."
        )
    variants: list[tuple[Settings, Source]] = []
    for picks in product(*axes.values()):
        chosen, label = values, {}
        for path, pick in zip(axes, picks, strict=True):
            chosen = _with(chosen, path, pick)
            if len(axes[path]) > 1:
                label[".".join(map(str, path)).lstrip("_")] = pick
        is_resolved = next(_searched(chosen), None) is None
        for resolved in [chosen] if is_resolved else search_spaces.sampled(chosen):
            variants.append((label, source.variant(resolved)))
    return variants


def searched_values(source: Source) -> dict[str, list[object]]:
    """The values of each top-level resource setting that is searched."""
    names = (*COUNTS, *QUANTITIES, "placement_strategy")
    values = {name: getattr(source.config, name, None) for name in names}
    return {
        name: search_spaces.choices(value)
        for name, value in values.items()
        if search_spaces.is_searched(value) and not search_spaces.is_computed(value)
    }
