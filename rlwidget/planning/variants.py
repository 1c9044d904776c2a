"""A search space, spread out into the configs that differ in what they reserve."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise, product
from operator import getitem
from typing import Any, NamedTuple

from ..adapter import search_spaces
from ..common.literals import plain
from ..common.settings import Settings
from .axes import MAX_VARIANTS, Axis, axes_of, check_size, searched_config, with_value
from .source import Source

_DRAWS = 64  # of a `sample_from` that may change what is reserved, over all variants


class Variant(NamedTuple):
    label: Settings  # the values that set it apart
    source: Source
    share: float = 1.0  # of the trials
    is_random: bool = False  # so that its share is only what is to be expected


def _resolved(chosen: dict[str, Any], picks: Sequence[object], draws: int) -> list[dict[str, Any]]:
    if not any(search_spaces.searched_in(picks)):
        return [chosen]
    return [one for seed in range(draws) for one in search_spaces.sampled(chosen, seed)]


def _spread(source: Source, values: dict[str, Any], axes: Sequence[Axis]) -> Iterator[Variant]:
    computed = [axis for axis in axes if axis.matters and search_spaces.is_computed(axis.domain)]
    draws = max(1, _DRAWS // math.prod(len(axis.values) for axis in axes)) if computed else 1
    is_random = any(axis.is_random for axis in axes)
    for positions in product(*(range(len(axis.values)) for axis in axes)):
        chosen, picks, label, share = values, [], {}, 1.0
        for axis, position in zip(axes, positions, strict=True):
            picks.append(axis.values[position])
            chosen = with_value(chosen, axis.path, picks[-1])
            share *= axis.shares[position]
            if len(axis.values) > 1:
                label[axis.name] = plain(picks[-1])
        every = _resolved(chosen, picks, draws)
        alike: dict[str, list[tuple[dict[str, object], dict[str, Any]]]] = {}
        for position, one in enumerate(every):
            drawn = {axis.name: plain(reduce(getitem, axis.path, one)) for axis in computed}
            alike.setdefault(repr(drawn or position), []).append((drawn, one))
        for same in alike.values():
            drawn, one = same[0]
            its_share = share * len(same) / len(every)
            yield Variant(
                {**label, **drawn}, source.variant(one), its_share, is_random or len(alike) > 1
            )


def _edges(axis: Axis, fate: Callable[[float], object]) -> set[float]:
    """The neighbours between which a thinned range of integers changes its fate."""
    step, found = int(search_spaces.step_of(axis.domain)), set[float]()
    if all(high - low == step for low, high in pairwise(axis.values)):
        return found
    fates = [fate(value) for value in axis.values]
    changes = [at for at, (one, other) in enumerate(pairwise(fates)) if one != other]
    for at in changes[:2]:
        low, high = axis.values[at : at + 2]
        while high - low > step:
            middle = low + (high - low) // step // 2 * step
            low, high = (middle, high) if fate(middle) == fates[at] else (low, middle)
        found |= {low, high}
    return found


def _sharpened(
    source: Source, values: dict[str, Any], axes: list[Axis], fate: Callable[[Variant], object]
) -> list[Axis]:
    """With the last value that starts and the first that does not, the other axes at their ends."""
    sharp = list(axes)
    for at, axis in enumerate(axes):
        if not (search_spaces.is_of_integers(axis.domain) and len(axis.values) > 1):
            continue
        added: set[float] = set()
        for end in {0, -(sum(len(other.values) > 1 for other in axes) > 1)}:
            pinned = [replace(other, values=[other.values[end]]) for other in axes]

            def fate_at(value: float, at: int = at, pinned: list[Axis] = pinned) -> object:
                pinned[at] = replace(pinned[at], values=[value])
                return fate(next(_spread(source, values, pinned)))

            added |= _edges(axis, fate_at)
        sharp[at] = replace(axis, values=sorted({*axis.values, *added}))
    return sharp if math.prod(len(axis.values) for axis in sharp) <= MAX_VARIANTS else axes


def is_search_space(source: Source) -> bool:
    return any(search_spaces.searched_in(searched_config(source)))


def variants_of(source: Source, fate: Callable[[Variant], object]) -> list[Variant]:
    """None if this is no search space. `fate` tells where in a wide range to look closer."""
    values = searched_config(source)
    if not (axes := axes_of(source, values)):
        return []
    variants = list(_spread(source, values, _sharpened(source, values, axes, fate)))
    check_size(len(variants))
    return variants
