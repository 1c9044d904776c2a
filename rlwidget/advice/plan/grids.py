"""Advice for a search space: which variants a finding is about, and how to narrow the search."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import prod
from operator import itemgetter

from ...adapter import search_spaces
from ...adapter.resource_settings import COUNTS, CUSTOM, QUANTITIES
from ...adapter.search_spaces import is_searched
from ...common.findings import Fix, make_fix
from ...common.resources import covers, total
from ...common.settings import Settings, settings_fix
from ...common.words import listing
from ...planning.axes import rank, searched_settings
from ...planning.needs import changed_needs, expected_bundles
from ...planning.outcome import Outcome, outcomes_of, variant_outcomes
from ...planning.source import Source
from ...planning.variants import Variant, is_search_space

# Up to this many variants, a fix is planned again for each of them.
_FEW = 32
_MOST_NAMED = 8
_FREE = {"num_envs_per_env_runner"}  # a count that reserves nothing
_RESERVING = {*COUNTS, *QUANTITIES, *CUSTOM, "placement_strategy", "evaluation_config"} - _FREE


def label_text(label: Settings) -> str:
    return ", ".join(f"{name}={value!r:.40}" for name, value in label.items())


def _values(name: str, outcomes: Iterable[Outcome]) -> list[object]:
    by_rank = {rank(outcome.label[name]): outcome.label[name] for outcome in outcomes}
    return [by_rank[place] for place in sorted(by_rank)]


def which(some: Sequence[Outcome], every: Sequence[Outcome]) -> str:
    """How many of the variants these are, and which."""
    if len(some) == len(every):
        return f"all {len(every):,} variants"
    share = f"{len(some):,} of {len(every):,} variants"
    if every[0].is_random:
        share = f"about {sum(one.share for one in some):.0%} of the trials"
    return f"{share}: {values_of(some, every)}"


def values_of(some: Sequence[Outcome], every: Sequence[Outcome]) -> str:
    """These variants in words: by their values if that says it exactly, else one by one."""
    axes = {name: (_values(name, some), _values(name, every)) for name in every[0].label}
    if prod(len(held) for held, _ in axes.values()) == len(some):
        narrowed = [
            _span(name, *axis) for name, axis in axes.items() if len(axis[0]) < len(axis[1])
        ]
        return "; ".join(narrowed) or "all"
    in_order = sorted(some, key=lambda outcome: outcome.rank)
    labels = [f"({label_text(one.label)})" for one in in_order]
    return listing(labels, _MOST_NAMED if len(some) <= _MOST_NAMED else 3)


def _span(name: str, held: list[object], searched: list[object]) -> str:
    places = [rank(value) for value in searched]
    is_unbroken = places.index(rank(held[-1])) - places.index(rank(held[0])) == len(held) - 1
    if len(held) > _MOST_NAMED and is_unbroken:
        return f"{name} from {held[0]!r:.40} to {held[-1]!r:.40}"
    return f"{name}={listing((f'{value!r:.40}' for value in held), _MOST_NAMED)}"


def narrowings(source: Source, outcomes: Sequence[Outcome]) -> Iterator[Fix]:
    """Keep the values of one searched setting for which every variant starts."""
    for name, domain in searched_settings(source).items():
        if name not in outcomes[0].label or not search_spaces.can_narrow(domain):
            continue
        failing = {rank(one.label[name]) for one in outcomes if one.verdict != "fits"}
        fates = [(rank(value) in failing, value) for value in _values(name, outcomes)]
        runs = groupby(fates, key=itemgetter(0))
        unbroken = [[value for _, value in run] for fails, run in runs if not fails]
        if not unbroken:
            continue
        if search_spaces.is_range(domain):
            kept = max(unbroken, key=len)
            action = f"Search {name} from {kept[0]} to {kept[-1]} only"
        else:
            kept = [value for values in unbroken for value in values]
            action = f"Search {name} over {listing(map(str, kept))} only"
        if name in source.tuning.own_space:
            yield make_fix(action, python=f"# In {source.tuning.searcher}'s own space: {action}")
        else:
            yield settings_fix(action, **{name: search_spaces.narrowed(domain, kept)})


def _ends(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The first and the last in the order of their values, the smallest and the largest."""
    in_order = sorted(outcomes, key=lambda outcome: outcome.rank)
    by_demand = sorted(in_order, key=lambda outcome: sum(outcome.demand.values()))
    return [in_order[0], in_order[-1], by_demand[0], by_demand[-1]]


def extremes(outcomes: Sequence[Outcome], groups: Iterable[Iterable[Outcome]]) -> list[Outcome]:
    """The variants to try a fix on: of a large grid, the ends of each group and of each axis."""
    if len(outcomes) <= _FEW:
        return list(outcomes)
    chosen = [end for group in (outcomes, *groups) for end in _ends(group)]
    for name in outcomes[0].label:
        values = _values(name, outcomes)
        for place in (rank(values[0]), rank(values[-1])):
            chosen += _ends([one for one in outcomes if rank(one.label[name]) == place])[:2]
    return list(dict.fromkeys(chosen))


def misfits(outcomes: Sequence[Outcome], settings: Settings) -> list[Outcome]:
    """One variant that this change leaves short of resources, and one that it leaves unplaced.

    Whether bundles pack does not follow their size, so the extremes do not speak for the rest.
    """
    if _RESERVING.isdisjoint(settings) or any(map(is_searched, settings.values())):
        return []
    found: dict[bool, Outcome] = {}
    seen: set[str] = set()
    for outcome in sorted(outcomes, key=lambda outcome: outcome.rank):
        kept = {k: v for k, v in outcome.label.items() if k not in settings and k not in _FREE}
        if repr(kept) in seen:
            continue
        seen.add(repr(kept))
        bundles = expected_bundles(changed_needs(outcome.needs, settings), outcome.launch)
        is_short = not covers(outcome.cluster.total, total(one.resources for one in bundles))
        if is_short not in found and (is_short or not outcome.would_fit(settings)):
            found[is_short] = outcome
    return list(found.values())


def replanned(
    source: Source, outcomes: Sequence[Outcome], sample: Sequence[Outcome], settings: Settings
) -> list[Outcome]:
    """A sample of a large grid, as it is after this change."""
    cluster, launch = outcomes[0].cluster, outcomes[0].launch
    searches = {name: value for name, value in settings.items() if is_searched(value)}
    if not searches and source.tuning.own_space.keys().isdisjoint(settings):
        # Variants that differed only in what the change sets are now one.
        merged = {
            label_text({k: v for k, v in one.label.items() if k not in settings}): one
            for one in sample
        }
        changed = [Variant(one.label, one.source.changed(settings)) for one in merged.values()]
        if not is_search_space(changed[0].source):
            return variant_outcomes(changed, cluster, launch)
    elif (
        len(searches) == len(settings)
        and searches.keys() <= outcomes[0].label.keys()
        and all(map(search_spaces.is_discrete, searches.values()))
    ):
        # A narrower search, all of whose variants have been planned.
        kept = {name: set(map(rank, search_spaces.listed(one))) for name, one in searches.items()}
        if all(kept[name] <= set(map(rank, _values(name, outcomes))) for name in kept):
            left = [o for o in outcomes if all(rank(o.label[name]) in kept[name] for name in kept)]
            return extremes(left, [])
    return outcomes_of(source.changed(settings), cluster, launch)
