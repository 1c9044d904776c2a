"""A whole sweep on paper: Tune's trials in its own order, each taken to last equally long."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, islice, takewhile
from typing import NamedTuple

from ..adapter import search_spaces
from ..common.nodes import Node
from ..common.resources import Resources, covers, total
from ..common.states import Verdict
from .axes import Axis, axes_of, rank, searched_config, with_value
from .outcome import VERDICTS, Outcome, by_request
from .schedule import Schedule
from .scheduler import Scheduler
from .source import Source

# Beyond these, the waves so far stand for the rest.
_MOST_TRIALS, _MOST_STEPS = 5_000, 60_000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the range from 0 to 1 evenly


@dataclass(frozen=True)
class Sweep:
    """What `fit()` would do. The counts are None if the sweep is open-ended."""

    trials: int | None
    startable: int | None  # without those that wait forever behind one that never starts
    at_once: int  # at the most
    waves: int | None
    startable_share: float  # of the trials, those that have room by themselves
    is_exact: bool  # False if random draws decide, and the counts are what is to be expected


@dataclass(frozen=True)
class Waves:
    """A sweep, with what its words and findings need besides."""

    sweep: Sweep
    shares: dict[Verdict, float]
    fullest: list[Outcome]  # the trials of its largest wave
    fewest_at_once: int  # in any wave but the last
    blocked: int  # trials that have room, but that Tune never gets to
    places: int  # how many trials that never start it takes to hold up the rest


def trial_count(source: Source) -> int | None:
    tuning, values = source.tuning, vars(source.config)
    if tuning.samples is None or tuning.searcher:
        return tuning.samples
    trials = max(0, tuning.samples - len(tuning.presets)) * search_spaces.grid_size(values)
    for preset in tuning.presets:
        narrowed = values
        for path, _ in search_spaces.searched_in(values):
            if _sets(preset, path[source.is_opaque :]):
                narrowed = with_value(narrowed, path, None)
        trials += search_spaces.grid_size(narrowed)
    return trials


def _sets(preset: object, path: search_spaces.Path) -> bool:
    if not path or not isinstance(preset, dict):
        return True
    return path[0] in preset and _sets(preset[path[0]], path[1:])


def _in_turn(outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
    """Each as often as its share says, evenly mixed."""
    bounds = list(accumulate(one.share for one in outcomes))
    for turn in count():
        place = (0.5 + turn * _GOLDEN) % 1 * bounds[-1]
        yield outcomes[min(bisect(bounds, place), len(outcomes) - 1)]


class _Grid:
    """The variants by their place in the grids. Those in one cell differ by random draws."""

    def __init__(self, source: Source, outcomes: Sequence[Outcome]) -> None:
        def as_tune_names_it(axis: Axis) -> list[str]:
            top, *inner = axis.path
            return [top if top in source.held else top.lstrip("_"), *map(str, inner)]

        every = axes_of(source, searched_config(source))
        grids = (axis for axis in every if search_spaces.is_grid(axis.domain))
        self._axes = sorted(grids, key=as_tune_names_it)
        self._names = [axis.name for axis in self._axes if axis.name in outcomes[0].label]
        self.cells: dict[tuple[object, ...], list[Outcome]] = {}
        for outcome in outcomes:
            cell = tuple(rank(outcome.label[name]) for name in self._names)
            self.cells.setdefault(cell, []).append(outcome)

    def in_tunes_order(self) -> Iterator[Outcome]:
        """Tune sorts the grids by name, and turns the first one fastest."""
        turns = {cell: _in_turn(members) for cell, members in self.cells.items()}
        listed = [(axis.name, search_spaces.listed(axis.domain)) for axis in self._axes]
        for rest in count():
            cell = []
            for name, values in listed:
                rest, position = divmod(rest, len(values))
                if name in self._names:
                    cell.append(rank(values[position]))
            yield next(turns[tuple(cell)])


class _Nodes:
    """The cluster during one wave. What its totals have room for may still fit on no node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self.clear()

    def clear(self) -> None:
        self._scheduler = Scheduler(self._nodes, range(len(self._nodes)))
        self._refused: set[Outcome] = set()
        self.steps = len(self._nodes)

    def _place(self, trial: Outcome) -> bool:
        self.steps += len(trial.bundles)
        return self._scheduler.place_group(trial.placer.demand, trial.strategy or "PACK").complete

    def takes(self, trial: Outcome, free: Resources, beside: Sequence[Outcome]) -> bool:
        if trial.verdict != "fits" or trial in self._refused:
            return False
        if covers(free, trial.demand):
            if self._place(trial) or not beside:  # alone, Ray tries until it fits
                return True
            # Start over, without those of its bundles that were placed.
            self._scheduler = Scheduler(self._nodes, range(len(self._nodes)))
            for placed in beside:
                self._place(placed)
        self._refused.add(trial)
        return False


def _played(
    first: Outcome, queue: Iterator[Outcome], limit: float, most_pending: float
) -> tuple[list[list[Outcome]], bool]:
    """The waves, and whether they were cut short."""
    nodes = _Nodes(first.cluster.nodes)
    schedule = Schedule(first.cluster.free, limit, nodes.takes)
    queue = takewhile(lambda _: nodes.steps < 4 * _MOST_STEPS, queue)  # one wave may be endless
    waves, started, steps = [], 0, 0
    for wave in schedule.waves(queue, most_pending):
        waves.append(wave)
        started += len(wave)
        steps += nodes.steps + len(schedule.pending) // 8
        if started + len(schedule.pending) > _MOST_TRIALS or steps > _MOST_STEPS:
            return waves, True
        nodes.clear()
    return waves, False


def waves_of(source: Source, outcomes: Sequence[Outcome]) -> Waves:
    trials = trial_count(source)
    shares = {v: sum(one.share for one in outcomes if one.verdict == v) for v in VERDICTS}
    # Equal requests are one to the scheduler, whatever else sets their variants apart.
    kind_of = {one: same[0] for same in by_request(outcomes) for one in same}
    grid = _Grid(source, outcomes)
    mixed = [outcomes] if source.tuning.presets else list(grid.cells.values())
    is_exact = all(len({one.verdict for one in cell}) == 1 for cell in mixed)
    startable = None if trials is None else round(trials * shares["fits"])
    fitting = [one for one in outcomes if one.verdict == "fits"]
    if is_exact and shares["fits"]:
        queue = islice(grid.in_tunes_order(), trials)
        # One that is invalid holds no place. One that waits holds it only for a while.
        queue_of_kinds = (kind_of[one] for one in queue if one.verdict in ("fits", "never"))
    else:
        queue = islice(_in_turn(fitting), max(1, startable or 0) if trials else trials)
        queue_of_kinds = (kind_of[one] for one in (queue if fitting else ()))
    first = outcomes[0]
    limit = first.source.tuning.limit or math.inf
    most_pending = first.source.tuning.pending_places(first.cluster.total.get("CPU", 0))
    played, is_cut_short = _played(first, queue_of_kinds, limit, most_pending)
    sizes = [len(wave) for wave in played]
    waves, blocked = len(sizes), 0
    if startable is not None and is_cut_short:
        waves = math.ceil(startable * len(sizes) / sum(sizes))
    elif startable is not None and is_exact:
        blocked, startable = startable - sum(sizes), sum(sizes)
    at_once, counted = max(sizes, default=0), None if trials is None else waves
    sweep = Sweep(trials, startable, at_once, counted, round(shares["fits"], 4), is_exact)
    fullest, places = max(played, key=len, default=[]), int(min(limit, most_pending))
    return Waves(sweep, shares, fullest, min(sizes[:-1], default=at_once), blocked, places)


class Deadlock(NamedTuple):
    """Trials that each fit alone, but together leave no CPU for Ray Data's workers."""

    at_once: int
    cpus_left: float
    cpus_needed: float  # by the trial that needs the fewest
    safe_at_once: int

    @property
    def is_certain(self) -> bool:
        return self.cpus_left < self.cpus_needed


def _cpus_left(running: Sequence[Outcome]) -> float:
    held = total(one.demand for one in running)
    return running[0].cluster.free.get("CPU", 0) - held.get("CPU", 0)


def _is_roomy(running: Sequence[Outcome]) -> bool:
    return _cpus_left(running) >= sum(one.data_worker_cpus for one in running)


def deadlock_of(running: Sequence[Outcome]) -> Deadlock | None:
    if len(running) < 2 or _is_roomy(running) or running[0].cluster.may_grow_for([{"CPU": 1}]):
        return None
    needed = min(one.data_worker_cpus for one in running)
    safe = max(n for n in range(1, len(running)) if n == 1 or _is_roomy(running[:n]))
    return Deadlock(len(running), _cpus_left(running), needed, safe)
