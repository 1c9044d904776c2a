"""A search space, spread out into the configs that differ in what they reserve."""

import copy
import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from ..adapter import configs, search_spaces
from ..common.literals import plain
from ..common.settings import Settings
from .needs import COUNTS, CUSTOM, QUANTITIES
from .source import Source

MAX_VARIANTS = 1024
DECISIVE = {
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
# These change findings only, so they are spread out only while there is room for it.
_ADVISORY = {
    "env",
    "env_config",
    "batch_mode",
    "gym_env_vectorize_mode",
    "evaluation_duration",
    "evaluation_config",
    "num_epochs",
    "n_step",
    "replay_buffer_config",
    "map_batches_kwargs",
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


def rank(value: object) -> tuple[int, float, str]:
    """An order for any values, so that nothing depends on the order of a grid."""
    number = plain(value)
    if isinstance(number, int | float) and abs(number) < 1e300:
        return 0, number, repr(number)
    return 1, 0, repr(number)


def _choices(path: Path, domain: object) -> list[object]:
    try:
        choices = search_spaces.choices(domain)
    except TypeError:
        raise ValueError(f"The search over {path[0]} needs a list, not {domain!r:.80}.") from None
    if not choices:
        raise ValueError(f"The search over {path[0]} has no values.")
    return list({repr(choice): choice for choice in choices}.values())


def _check_size(size: int) -> None:
    if size > MAX_VARIANTS:
        raise ValueError(
            f"The search space has {size:,} variants that may differ in resources; "
            f"the limit is {MAX_VARIANTS:,}."
        )


def _axes(source: Source, searched: dict[Path, object]) -> dict[Path, list[object]]:
    """The values to plan with: all of them where they may matter, else one."""
    any_may_matter = source.overrides_resources or configs.has_own_request(source.algorithm)
    axes: dict[Path, list[object]] = {}
    advisory: dict[Path, list[object]] = {}
    for path, domain in searched.items():
        is_decisive = bool(DECISIVE.intersection(path)) or path == ("evaluation_config",)
        if is_decisive or (any_may_matter and search_spaces.is_discrete(domain)):
            _check_size(search_spaces.size(domain))
            axes[path] = _choices(path, domain)
        else:
            choices = _choices(path, domain)
            axes[path] = [min(choices, key=rank)]
            if path[0] in _ADVISORY and search_spaces.is_discrete(domain):
                advisory[path] = choices
    _check_size(math.prod(map(len, axes.values())))
    for path, choices in advisory.items():
        if math.prod(map(len, axes.values())) * len(choices) <= MAX_VARIANTS:
            axes[path] = choices
    return axes


def variants_of(source: Source) -> list[tuple[Settings, Source]]:
    """Each variant with the values that set it apart; none if this is no search space."""
    values = vars(source.config)
    searched = dict(_searched(values))
    if not searched:
        return []
    axes = _axes(source, searched)
    variants: list[tuple[Settings, Source]] = []
    for picks in product(*axes.values()):
        chosen, label = values, {}
        for path, pick in zip(axes, picks, strict=True):
            chosen = _with(chosen, path, pick)
            if len(axes[path]) > 1:
                label[".".join(map(str, path)).lstrip("_")] = plain(pick)
        is_resolved = next(_searched(picks), None) is None
        for resolved in [chosen] if is_resolved else search_spaces.sampled(chosen):
            variants.append((label, source.variant(resolved)))
    _check_size(len(variants))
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
