"""A recording as the front end is sent it: a bounded snapshot, and a tail since that snapshot.

A browser cannot ask for anything while a cell is busy, and messages sent before it renders are
lost. Two traits that always hold the whole picture need neither.
"""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...common.resources import shortfall
from ...common.states import DIED_STATES, RELEASED_STATES
from ...common.words import NOT_DRAWN, STARTING_PHASES
from ...recording.model import (
    CARDS,
    ITERATIONS,
    LEARNING,
    RESULTS,
    RETURNS,
    SPANS,
    USAGE,
    FindingPeriod,
    Trial,
    Worker,
)
from ...recording.profiles import PROFILE
from ...recording.series import R, Rows, Series, Table
from ...recording.store import Recording
from . import schema
from .breakdowns import Breakdowns
from .findings import finding_state
from .node_map import Item, node_map
from .profile import ProfileState
from .sweep import Sweeps

_LIVE_ROWS, _FINAL_ROWS = 6_000, 30_000
_MOST_LANES, _LANES_PER_ROLE, _MOST_TRIALS, _MOST_CARDS = 64, 16, 200, 32
_MOST_PLACEMENTS, _MOST_FINDINGS, _MOST_BREAKDOWNS = 24, 300, 30
_RECENT_S, _LIVE_CHANGES = 60.0, 20
_AT_WORK = ("starting", "running")
_MOST_MODULES, _CURVE_POINTS = 8, 24
_TABLES = (SPANS, USAGE, CARDS, ITERATIONS, RESULTS, RETURNS, LEARNING)
_COLUMNS = {table.name: list(table.names) for table in _TABLES}

Range = tuple[float, float]
Lanes = dict[str, list[Worker]]  # by role


def _listed(table: Table[Any], rows: Rows) -> list[list[float | None]]:
    rounded = rows.view(np.float64).reshape(-1, len(rows.dtype.names or ())).copy()
    has_decimals = np.abs(rounded) < 1e15  # rounding a huge value would make it infinite
    digits = 8 if table.name == LEARNING.name else 3  # for its lr
    rounded[has_decimals] = rounded[has_decimals].round(digits)
    values = rounded.astype(object)
    values[np.isnan(rounded)] = None
    return list(values.tolist())


def _known(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 3)


def _thinned(table: Table[R], rows: Rows, most: int, fine: Range | None) -> Rows:
    """At most about `most` rows, most of them spent on the time range `fine`."""
    summarise = table.summarise
    if len(rows) <= most or fine is None:
        return summarise(rows, most)
    start, end = fine
    before, after = rows["end_s"] < start, rows["start_s"] > end
    rest = max(2, most // (6 if after.any() else 3))
    inside = summarise(rows[~before & ~after], 2 * most // 3)
    return np.concatenate([summarise(rows[before], rest), inside, summarise(rows[after], rest)])


def _chosen(workers: list[Worker], most: int, marked: Collection[str]) -> list[Worker]:
    """Of many workers: those in trouble, the least and the most busy, and an even spread."""
    if len(workers) <= most:
        return workers
    troubled = [w for w in workers if w.name in marked or w.state in DIED_STATES]
    troubled = troubled[: max(1, most // 4)]
    by_load = sorted(workers, key=lambda w: np.nan_to_num(w.usage.last(20)["cpu_cores"]).sum())
    spread = workers[:: math.ceil(len(workers) / most)]
    picks = {w.index: w for w in [*troubled, *by_load[:2], *by_load[-2:], *spread]}
    return sorted(list(picks.values())[:most], key=lambda worker: worker.index)


def _totals(workers: list[Worker], now: float) -> schema.Totals:
    """A stale reading counts as unknown."""
    living = [worker for worker in workers if worker.state == "alive"]
    read = [worker for worker in living if worker.usage.latest("end_s") > now - 10]
    held = [worker.process for worker in living or workers if worker.process]
    return {
        "cpu_cores": _known(sum(w.usage.latest("cpu_cores") for w in read)) if read else None,
        "memory_bytes": _known(sum(w.usage.latest("memory_bytes") for w in read)) if read else None,
        "cpu_reserved": sum(process.cpu_reserved for process in held),
        "gpu_reserved": sum(process.gpu_reserved for process in held),
    }


def _placements(recording: Recording, ended: bool) -> list[schema.PlacementState]:
    """Bundles on nodes over time. While the run goes on, only the present is needed."""
    nodes = [
        replace(node, free=shortfall(node.total, recording.left_on_nodes.get(name, {})))
        for name, node in recording.nodes.items()
        if node.is_alive
    ]
    log = recording.bundle_log
    times = sorted({change.time for change in log}) or [0.0]
    if not ended:
        times = times[-1:]
    elif len(times) > _MOST_PLACEMENTS:
        times = sorted({*times[:: math.ceil(len(times) / _MOST_PLACEMENTS)], *times[-2:]})
    several = len({change.trial for change in log}) > 1
    items: dict[tuple[str, int], Item] = {}
    placements: list[schema.PlacementState] = []
    changes = deque(log)
    for time in times:
        while changes and changes[0].time <= time:
            change = changes.popleft()
            held, place = change.held, (change.trial, change.bundle)
            trial = change.trial if several else ""
            items[place] = Item(held.role, held.index or 0, held.node, held.resources, trial)
            if held.state in RELEASED_STATES:
                del items[place]
        drawn = node_map(nodes, items.values())
        placements.append({"time": time, "holds_any": bool(items), "map": drawn})
    return placements


class RunState:
    """Call `snapshot`, then `tail` for what has come since. Hold the recording's lock."""

    def __init__(self, recording: Recording, *, is_export: bool = False) -> None:
        self._recording, self._is_export = recording, is_export
        self._sequence = 0
        self._marks: list[tuple[Series[Any], int]] = []
        self._lanes: list[Worker] = []
        self._fine: Range | None = None
        self._is_replay, self._samples_per_lane = False, 0
        self._profile: ProfileState
        self._sweeps = Sweeps(recording, in_full=not is_export)
        self._breakdowns, self._most_breakdowns = Breakdowns(recording), 1
        self._placements: tuple[int, list[schema.PlacementState]] = (-1, [])

    def snapshot(self, focus: schema.Focus, *, ended: bool) -> schema.Snapshot:
        """The snapshot of a run that has `ended` is finer, and holds what a replay needs."""
        recording, budget = self._recording, _FINAL_ROWS if ended else _LIVE_ROWS
        self._sequence += 1
        self._marks, self._lanes, self._is_replay = [], [], ended
        self._fine = None if ended else (recording.now - _RECENT_S, math.inf)
        if "start" in focus and "end" in focus:
            self._fine = focus["start"], focus["end"]
        self._profile = ProfileState(recording, partial(_thinned, PROFILE, fine=self._fine))
        trials = self._trials_and_lanes(focus.get("trial"))
        self._sweeps.begin([trial for trial, _ in trials], is_replay=ended)
        lane_count = sum(len(lanes) for _, roles in trials for lanes in roles.values())
        per_lane = min(budget // max(lane_count, 1), budget // 10)
        self._samples_per_lane = budget // 3 // max(lane_count, 1)
        per_trial = max(8, min(300, budget // 4 // max(len(trials), 1)))
        with_lanes = max(1, sum(bool(lanes) for _, lanes in trials))
        self._most_breakdowns = max(2, _MOST_BREAKDOWNS // with_lanes) if ended else 1
        if self._placements[0] != recording.version:
            self._placements = recording.version, _placements(recording, ended)
        cards = sorted(recording.cards.values(), key=lambda card: not card.users)[:_MOST_CARDS]
        periods = recording.findings[-_MOST_FINDINGS:] if ended else []
        periods = [p for p in periods if p.until is not None and not p.is_explained]
        periods += recording.shown_findings()[:100]
        return {
            "sequence": self._sequence,
            "started_at": recording.started_at,
            "now": recording.now,
            "ended": ended,
            "columns": _COLUMNS,
            "trial_count": len(recording.trials),
            "trials": [self._trial(*pair, per_trial, per_lane) for pair in trials],
            "sweep": self._sweeps.state(),
            "placements": self._placements[1],
            "cards": [
                {"card": card, "readings": self._series(card.readings, 30)} for card in cards
            ],
            "findings": list(map(self._period, sorted(periods, key=FindingPeriod.order))),
            "first_lines": self._sweeps.first_lines(),
            "flames": self._profile.tree(),  # after the trials, whose lanes name the stacks
            "notices": recording.notices[-30:],
        }

    def _period(self, period: FindingPeriod) -> schema.PeriodState:
        return {
            "finding": finding_state(period.finding if self._is_export else period.in_full),
            "since": period.since,
            "until": period.until,
            "marks": period.marks,
        }

    def _trials_and_lanes(self, focus: str | None) -> list[tuple[Trial, Lanes]]:
        """Lanes go to the trial in focus, then to those that run, the best, and the latest."""
        trials = list(self._recording.trials.values())
        latest_first = reversed(trials)
        best = self._sweeps.best()
        ranked = sorted(
            latest_first,
            key=lambda t: (t.name != focus, t.state not in _AT_WORK, t is not best, not t.workers),
        )
        ranked, room, lanes = ranked[:_MOST_TRIALS], _MOST_LANES, {}
        active = [period for period in self._recording.active_findings() if period.marks]
        running = max(1, sum(trial.state == "running" for trial in ranked))
        for trial in ranked:
            share = _LANES_PER_ROLE if trial.name == focus else _MOST_LANES // running - 2
            most = max(1, min(_LANES_PER_ROLE, share))
            roles = trial.by_role() if room > 0 else {}
            marked = {name for p in active if p.finding.trial == trial.name for name in p.marks}
            lanes[trial.name] = {
                role: _chosen(workers, most, marked) for role, workers in roles.items()
            }
            room -= sum(map(len, lanes[trial.name].values()))
        return [(trial, lanes[trial.name]) for trial in trials if trial.name in lanes]

    def _series(self, series: Series[R], most: int) -> schema.Series:
        self._marks.append((series, series.appended))
        table = series.table
        rows = _listed(table, _thinned(table, series.rows(), max(most, 6), self._fine))
        return {"id": len(self._marks) - 1, "table": table.name, "rows": rows}

    def _trial(
        self, trial: Trial, lanes: Lanes, per_trial: int, per_lane: int
    ) -> schema.TrialState:
        recording = self._recording
        modules = list(trial.returns.items())[:_MOST_MODULES] if lanes else []
        learning = list(trial.learning.items())[:_MOST_MODULES] if lanes else []
        roles: list[schema.RoleState] = []
        for role, workers in trial.by_role().items():
            sent = lanes.get(role, [])
            totals = _totals(workers, recording.now) if len(sent) < len(workers) else None
            drawn = [self._lane(worker, per_lane) for worker in sent]
            roles.append({"role": role, "count": len(workers), "totals": totals, "lanes": drawn})
        return {
            "name": trial.name,
            "title": trial.title,
            "launch": trial.launch,
            **self._sweeps.sent[trial.name],
            "sweep": trial.sweep,
            "settings": self._sweeps.settings_of(trial),
            "marks": trial.marks,
            "iterations": self._series(trial.iterations, per_trial),
            "results": self._series(trial.results, min(2 * per_trial, _CURVE_POINTS)),
            "returns": {name: self._series(rows, per_trial) for name, rows in modules},
            "learning": {name: self._series(rows, per_trial // 3) for name, rows in learning},
            "breakdowns": self._breakdowns.of(trial, self._most_breakdowns) if lanes else [],
            "roles": roles,
        }

    def _lane(self, worker: Worker, most: int) -> schema.LaneState:
        self._lanes.append(worker)
        phases = {name: spans for name, spans in worker.spans.items() if name not in NOT_DRAWN}
        repeated = len(phases.keys() - STARTING_PHASES.keys())
        each = 2 * most // 3 // max(repeated, 1) * (2 if repeated > 2 else 1)
        return {
            "id": len(self._lanes) - 1,
            "name": worker.name,
            "is_thread_of_main": worker.role != "main" and worker.index == 0,
            "changes": worker.changes[0 if self._is_replay else -_LIVE_CHANGES :],
            "process": worker.process,
            "gpu_note": worker.gpu_note,
            "usage": self._series(worker.usage, most // 3),
            "spans": {name: self._series(spans, each) for name, spans in phases.items()},
            "samples": self._profile.samples(worker, self._samples_per_lane),
        }

    def tail(self) -> schema.Tail:
        return {
            "sequence": self._sequence,
            "now": self._recording.now,
            "rows": {
                position: _listed(
                    series.table, series.table.summarise(series.last(series.appended - mark), 40)
                )
                for position, (series, mark) in enumerate(self._marks)
                if series.appended > mark
            },
            "open": {
                position: worker.open_spans
                for position, worker in enumerate(self._lanes)
                if worker.open_spans
            },
            "news": self._sweeps.news(),
            "first_lines": self._sweeps.first_lines()[-1:],
            "sweep": self._sweeps.state(),
        }
