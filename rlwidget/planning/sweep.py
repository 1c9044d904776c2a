"""A whole sweep on paper: Tune's trials in its own order, each taken to last equally long."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, islice

from ..adapter import search_spaces
from ..common.resources import covers, shortfall
from ..common.states import Verdict
from .axes import Axis, axes_of, rank, searched_config, with_value
from .outcome import VERDICTS, Outcome, request_key
from .scheduler import Scheduler
from .source import Source

# Beyond these, the waves so far stand for the rest.
_MOST_TRIALS, _MOST_STEPS = 5_000, 60_000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the range from 0 to 1 evenly


@dataclass(frozen=True)
class Sweep:
    """What `fit()` would do. The counts are None if the sweep is open-ended."""

    trials: int | None
    startable: int | None  # without those that wait for ever behind one that never starts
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


class _Room:
    """The cluster during one wave."""

    def __init__(self, first: Outcome) -> None:
        self._nodes, self._left = first.cluster.nodes, first.cluster.free
        self._scheduler = Scheduler(self._nodes, range(len(self._nodes)))
        self._refused: set[Outcome] = set()
        self.running: list[Outcome] = []
        self.steps = len(self._nodes)

    def _place(self, trial: Outcome) -> bool:
        self.steps += len(trial.bundles)
        return self._scheduler.place_group(trial.placer.demand, trial.strategy or "PACK").complete

    def takes(self, trial: Outcome) -> bool:
        if trial.verdict != "fits" or trial in self._refused:
            return False
        if not covers(self._left, trial.demand):
            self._refused.add(trial)
            return False
        if not self._place(trial) and self.running:  # alone, Ray tries until it fits
            self._refused.add(trial)
            self._scheduler = Scheduler(self._nodes, range(len(self._nodes)))
            for placed in self.running:
                self._place(placed)
            return False
        self._left = shortfall(self._left, trial.demand)
        self.running.append(trial)
        return True


class _Fit:
    """Tune makes trials while it has places for them, and Ray starts each that has room."""

    def __init__(self, first: Outcome, queue: Iterator[Outcome]) -> None:
        tuning = first.source.tuning
        self._first, self._queue, self._pending = first, queue, list[Outcome]()
        self._limit = tuning.limit or math.inf
        self._most_pending = tuning.pending_places(first.cluster.total.get("CPU", 0))
        self.places = int(min(self._limit, self._most_pending))
        self.waves: list[list[Outcome]] = []
        self.made, self.steps, self.is_cut_short = 0, 0, False

    def _next_wave(self) -> list[Outcome]:
        room = _Room(self._first)
        self._pending = [trial for trial in self._pending if not room.takes(trial)]
        while (
            len(self._pending) < self._most_pending
            and len(self._pending) + len(room.running) < self._limit
            and room.steps < 4 * _MOST_STEPS
            and (trial := next(self._queue, None))
        ):
            self.made += 1
            if not room.takes(trial):
                self._pending.append(trial)
        self.steps += room.steps + len(self._pending) // 8
        return room.running

    def run(self) -> None:
        while wave := self._next_wave():
            self.waves.append(wave)
            if self.made > _MOST_TRIALS or self.steps > _MOST_STEPS:
                self.is_cut_short = True
                return


def waves_of(source: Source, outcomes: Sequence[Outcome]) -> Waves:
    trials = trial_count(source)
    shares = {v: sum(one.share for one in outcomes if one.verdict == v) for v in VERDICTS}
    # Equal requests are one to the scheduler, whatever else sets their variants apart.
    keys, kinds = {one: request_key(one) for one in outcomes}, dict[str, Outcome]()
    for outcome, key in keys.items():
        kinds.setdefault(key, outcome)
    grid = _Grid(source, outcomes)
    mixed = [outcomes] if source.tuning.presets else list(grid.cells.values())
    is_exact = all(len({one.verdict for one in cell}) == 1 for cell in mixed)
    startable = None if trials is None else round(trials * shares["fits"])
    fitting = [one for one in outcomes if one.verdict == "fits"]
    if is_exact and shares["fits"]:
        queue = islice(grid.in_tunes_order(), trials)
        # One that is invalid holds no place. One that waits holds it only for a while.
        queue_of_kinds = (kinds[keys[one]] for one in queue if one.verdict in ("fits", "never"))
    else:
        queue = islice(_in_turn(fitting), max(1, startable or 0) if trials else trials)
        queue_of_kinds = (kinds[keys[one]] for one in (queue if fitting else ()))
    fit = _Fit(outcomes[0], queue_of_kinds)
    fit.run()
    sizes = [len(wave) for wave in fit.waves]
    waves, blocked = len(sizes), 0
    if startable is not None and fit.is_cut_short:
        waves = math.ceil(startable * len(sizes) / sum(sizes))
    elif startable is not None and is_exact:
        blocked, startable = startable - sum(sizes), sum(sizes)
    at_once, counted = max(sizes, default=0), None if trials is None else waves
    sweep = Sweep(trials, startable, at_once, counted, round(shares["fits"], 4), is_exact)
    fullest = max(fit.waves, key=len, default=[])
    return Waves(sweep, shares, fullest, min(sizes[:-1], default=at_once), blocked, fit.places)
