"""The settings that a search space varies, each with the values to plan it at."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..adapter import configs, search_spaces
from ..adapter.resource_settings import COUNTS, CUSTOM, QUANTITIES
from ..adapter.search_spaces import Path
from ..common.literals import plain
from .source import OWN_SPACE, Source

MAX_VARIANTS = 1024
# Ranges are thinned, so that they make about this many variants at most.
_USUAL_VARIANTS, _MOST_POINTS, _CONTINUOUS_POINTS = 256, 128, 33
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


def rank(value: object) -> tuple[int, float, str]:
    """An order for any values, so that nothing depends on the order of a grid."""
    number = plain(value)
    if isinstance(number, int | float) and abs(number) < 1e300:
        return 0, number, repr(number)
    return 1, 0, repr(number)


@dataclass(frozen=True)
class Axis:
    path: Path
    name: str
    domain: object
    values: list[Any]  # one, where it does not matter; for `sample_from`, the domain itself
    matters: bool

    @cached_property
    def shares(self) -> list[float]:
        """Of the trials, for each of its values."""
        if len(self.values) == 1:
            return [1.0]
        if search_spaces.is_range(self.domain):
            return search_spaces.shares_near(self.domain, self.values)
        times = Counter(map(repr, search_spaces.listed(self.domain)))
        return [times[repr(value)] / times.total() for value in self.values]

    @property
    def is_random(self) -> bool:
        return len(self.values) > 1 and not search_spaces.is_grid(self.domain)


def with_value(container: Any, path: Path, value: object) -> Any:
    if not path:
        return value
    changed = list(container) if isinstance(container, tuple) else copy.copy(container or {})
    inner = changed.get(path[0]) if isinstance(changed, dict) else changed[path[0]]
    changed[path[0]] = with_value(inner, path[1:], value)
    return tuple(changed) if isinstance(container, tuple) else changed


def searched_config(source: Source) -> dict[str, Any]:
    """The config's attributes, under the searcher's own space."""
    values: dict[str, Any] = vars(source.config)
    for name, domain in source.tuning.own_space.items():
        top, *inner = name.split("/")
        if source.is_opaque:
            path = (OWN_SPACE, top, *inner)
        else:
            top = configs.attribute_name(source.config, configs.RENAMED.get(top, top))
            path = (f"_{top}" if f"_{top}" in values else top, *inner)
        values = with_value(values, path, domain)
    return values


def check_size(size: int) -> None:
    if size > MAX_VARIANTS:
        raise ValueError(
            f"The search space has {size:,} variants that may differ in resources; "
            f"the limit is {MAX_VARIANTS:,}."
        )


def _values(path: Path, domain: object, points: int) -> list[Any]:
    if search_spaces.is_range(domain):
        most = points if search_spaces.step_of(domain) else min(points, _CONTINUOUS_POINTS)
        values: list[Any] = search_spaces.points_of(domain, most)
    elif search_spaces.is_discrete(domain):
        try:
            values = list({repr(one): one for one in search_spaces.listed(domain)}.values())
        except TypeError:
            message = f"The search over {path[0]} needs a list, not {domain!r:.80}."
            raise ValueError(message) from None
    else:
        values = [domain]  # it is resolved once the others have values
    if not values:
        raise ValueError(f"The search over {path[0]} has no values.")
    return values


def _is_decisive(source: Source, path: Path) -> bool:
    if source.is_opaque:
        return source.request_may_vary
    return bool(DECISIVE.intersection(path)) or path == ("evaluation_config",)


def _count(axes: Iterable[Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes)


def axes_of(source: Source, values: dict[str, Any]) -> list[Axis]:
    searched = dict(search_spaces.searched_in(values))
    computes = any(
        search_spaces.is_computed(domain) and _is_decisive(source, path)
        for path, domain in searched.items()
    )
    axes: dict[Path, Axis] = {}
    for path, domain in searched.items():
        may_matter = (computes or source.request_may_vary) and search_spaces.is_discrete(domain)
        matters = may_matter or _is_decisive(source, path)
        if matters:
            check_size(search_spaces.size(domain))
        few = _values(path, domain, points=2)
        name = ".".join(map(str, path[source.is_opaque :])).lstrip("_")
        axes[path] = Axis(path, name, domain, few if matters else [min(few, key=rank)], matters)
    check_size(_count(axes.values()))
    ranges = [
        axis for axis in axes.values() if axis.matters and search_spaces.is_range(axis.domain)
    ]
    # A narrow range goes first, and leaves its room to the others.
    ranges.sort(key=lambda axis: axis.values[-1] - axis.values[0])
    for done, axis in enumerate(ranges):
        others = _count(axes.values()) // _count(ranges[done:])
        fair = int((_USUAL_VARIANTS / others) ** (1 / (len(ranges) - done)))
        points = max(2, min(fair, _MOST_POINTS))
        axes[axis.path] = replace(axis, values=_values(axis.path, axis.domain, points))
    for path, axis in axes.items():
        is_advisory = path[0] in _ADVISORY and not source.is_opaque
        if is_advisory and not axis.matters and search_spaces.is_discrete(axis.domain):
            every = _values(path, axis.domain, points=0)
            if _count(axes.values()) * len(every) <= MAX_VARIANTS:
                axes[path] = replace(axis, values=every)
    return list(axes.values())


def searched_settings(source: Source) -> dict[str, object]:
    """The domain of each top-level resource setting that is searched."""
    values = searched_config(source)
    names = (*COUNTS, *QUANTITIES, "placement_strategy")
    return {
        name: values[name]
        for name in names
        if search_spaces.is_searched(values.get(name))
        and not search_spaces.is_computed(values[name])
    }
