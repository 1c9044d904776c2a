"""A recording as the front end is sent it: a bounded snapshot, and a tail since that snapshot.

A browser cannot ask for anything while a cell is busy, and messages sent before it renders are
lost. Two traits that always hold the whole picture need neither.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..advice.run.pending import waits_for
from ..common.words import SAMPLING_PARTS
from ..recording.model import ENDED_STATES, SPANS, USAGE, Recording, Trial, Worker
from ..recording.series import END, START, Rows, Series, sum_over
from .node_map import Item, node_map
from .plan_state import finding_state

_LIVE_ROWS, _FINAL_ROWS = 6_000, 30_000
_MOST_LANES, _LANES_PER_ROLE, _MOST_TRIALS, _MOST_CARDS = 64, 16, 200, 32
_MOST_LAYOUTS, _MOST_FINDINGS = 24, 300
_RECENT_S = 60.0
_GONE = ("REMOVED", "DEAD")


def _listed(rows: Rows) -> list[Any]:
    rounded = rows.round(3)
    unknown = np.isnan(rounded)
    listed: list[Any] = (np.where(unknown, None, rounded) if unknown.any() else rounded).tolist()  # type: ignore[call-overload]
    return listed


def _known(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 3)


def _thinned(series: Series, most: int, fine: tuple[float, float] | None) -> Rows:
    """At most about `most` rows, most of them spent on the time range `fine`."""
    rows, summarise = series.rows(), series.layout.summarise
    if len(rows) <= most or fine is None:
        return summarise(rows, most)
    before, after = rows[:, END] < fine[0], rows[:, START] > fine[1]
    rest = max(2, most // (6 if after.any() else 3))
    inside = summarise(rows[~before & ~after], 2 * most // 3)
    return np.concatenate([summarise(rows[before], rest), inside, summarise(rows[after], rest)])


def _chosen(workers: list[Worker], most: int) -> list[Worker]:
    """Of many workers: those in trouble, the least and the most busy, and an even spread."""
    if len(workers) <= most:
        return workers
    troubled = [w for w in workers if w.state in ("dead", "restarting")][: most // 4]
    by_load = sorted(
        workers, key=lambda w: np.nan_to_num(w.usage.last(20)[:, USAGE["cpu_cores"]]).sum()
    )
    spread = workers[:: math.ceil(len(workers) / most)]
    picks = {w.index: w for w in [*troubled, *by_load[:2], *by_load[-2:], *spread]}
    return sorted(list(picks.values())[:most], key=lambda worker: worker.index)


def _totals(workers: list[Worker], now: float) -> dict[str, Any]:
    """Of a role whose workers are not all sent. A stale reading counts as unknown."""
    living = [worker for worker in workers if worker.state == "alive"]
    read = [worker for worker in living if worker.usage.latest("end_s") > now - 10]
    held = [worker.process for worker in living or workers if worker.process]
    return {
        "cpu": _known(sum(w.usage.latest("cpu_cores") for w in read)) if read else None,
        "memory": _known(sum(w.usage.latest("memory_bytes") for w in read)) if read else None,
        "read": len(read),
        "cpuReserved": sum(process.cpu_reserved for process in held),
        "gpuReserved": sum(process.gpu_reserved for process in held),
    }


def _sampling_parts(workers: list[Worker]) -> dict[str, float]:
    """Shares of the most recent minute of sampling."""
    samplers = [w for w in workers if "sample" in w.spans and w.spans.keys() & SAMPLING_PARTS]
    if not samplers:
        return {}
    start = max(worker.spans["sample"].latest("end_s") for worker in samplers) - _RECENT_S

    def busy(phase: str) -> float:
        series = (worker.spans[phase] for worker in samplers if phase in worker.spans)
        return sum(sum_over(s.after(start), SPANS["busy_s"], start, math.inf) for s in series)

    whole = busy("sample")
    return {part: round(busy(part) / whole, 3) for part in SAMPLING_PARTS} if whole else {}


def _layouts(recording: Recording, ended: bool) -> list[Any]:
    """Bundles on nodes over time. While the run goes on, only the present is needed."""
    nodes = [node.emptied() for node in recording.nodes.values() if node.is_alive]
    log = recording.bundle_log
    times = sorted({change.time for change in log}) or [0.0]
    if len(times) > _MOST_LAYOUTS or not ended:
        spaced = times[:: math.ceil(len(times) / _MOST_LAYOUTS)] if ended else []
        times = sorted({*spaced, *times[-2 if ended else -1 :]})
    several = len({change.trial for change in log}) > 1
    held: dict[tuple[str, int], Item] = {}
    layouts, position = [], 0
    for time in times:
        while position < len(log) and log[position].time <= time:
            _, trial, index, (role, node, state, worker, resources) = log[position]
            digits = (worker or "").rpartition(" ")[2]
            number = int(digits) if digits.isdecimal() else 0
            held[trial, index] = Item(role, number, node, resources, trial if several else "")
            if state in _GONE:
                del held[trial, index]
            position += 1
        layouts.append([time, bool(held), node_map(nodes, held.values())])
    return layouts


class RunState:
    """Call `snapshot`, then `tail` for what has come since. Hold the recording's lock."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._sequence = 0
        self._marks: list[tuple[Series, int]] = []
        self._lanes: list[Worker] = []
        self._layouts: tuple[int, list[Any]] = (-1, [])

    def snapshot(self, focus: Mapping[str, Any], *, ended: bool) -> dict[str, Any]:
        """The snapshot of a run that has `ended` is finer, and holds what a replay needs."""
        recording, budget = self._recording, _FINAL_ROWS if ended else _LIVE_ROWS
        self._sequence += 1
        self._marks, self._lanes = [], []
        fine = None if ended else (recording.now - _RECENT_S, math.inf)
        if "start" in focus:
            fine = float(focus["start"]), float(focus["end"])
        trials = self._trials_and_lanes(focus.get("trial"))
        lane_count = sum(len(lanes) for _, roles in trials for lanes in roles.values())
        per_lane = min(budget // max(lane_count, 1), budget // 10)
        per_trial = max(8, min(300, budget // 4 // max(len(trials), 1)))
        if self._layouts[0] != recording.version:
            self._layouts = recording.version, _layouts(recording, ended)
        cards = sorted(recording.cards.values(), key=lambda card: not card.users)[:_MOST_CARDS]
        periods = recording.findings[-_MOST_FINDINGS:] if ended else []
        periods = [p for p in periods if p.until is not None] + recording.active_findings()[-100:]
        return {
            "sequence": self._sequence,
            "now": recording.now,
            "ended": ended,
            "trialCount": len(recording.trials),
            "trials": [self._trial(*pair, per_trial, per_lane, fine) for pair in trials],
            "layouts": self._layouts[1],
            "cards": [
                {
                    **{name: getattr(card, name) for name in ("uuid", "node", "name", "note")},
                    "users": card.users[:12],
                    "memoryTotal": card.memory_total,
                    "readings": self._series(card.readings, 30, fine),
                }
                for card in cards
            ],
            "findings": [
                {**finding_state(p.finding), "since": p.since, "until": p.until} for p in periods
            ],
            "notices": recording.notices[-30:],
        }

    def _trials_and_lanes(self, focus: Any) -> list[tuple[Trial, dict[str, list[Worker]]]]:
        """Lanes go to the trial in focus, then to those that run, then to the latest."""
        trials = list(self._recording.trials.values())
        latest_first = reversed(trials)
        ranked = sorted(latest_first, key=lambda t: (t.name != focus, t.state in ENDED_STATES))
        ranked, room, lanes = ranked[:_MOST_TRIALS], _MOST_LANES, {}
        running = max(1, sum(trial.state == "running" for trial in ranked))
        for trial in ranked:
            share = _LANES_PER_ROLE if trial.name == focus else _MOST_LANES // running - 2
            most = max(1, min(_LANES_PER_ROLE, share))
            roles = trial.by_role() if room > 0 else {}
            lanes[trial.name] = {role: _chosen(workers, most) for role, workers in roles.items()}
            room -= sum(map(len, lanes[trial.name].values()))
        return [(trial, lanes[trial.name]) for trial in trials if trial.name in lanes]

    def _series(self, series: Series, most: int, fine: tuple[float, float] | None) -> Any:
        self._marks.append((series, series.appended))
        return {"id": len(self._marks) - 1, "rows": _listed(_thinned(series, max(most, 6), fine))}

    def _trial(
        self,
        trial: Trial,
        lanes: dict[str, list[Worker]],
        per_trial: int,
        per_lane: int,
        fine: tuple[float, float] | None,
    ) -> dict[str, Any]:
        recording = self._recording
        wait = next((wait for wait in recording.waits if wait.trial == trial.name), None)
        roles = []
        for role, workers in trial.by_role().items():
            sent = lanes.get(role, [])
            roles.append(
                {
                    "role": role,
                    "count": len(workers),
                    "totals": _totals(workers, recording.now) if len(sent) < len(workers) else None,
                    "lanes": [self._lane(worker, per_lane, fine) for worker in sent],
                }
            )
        return {
            **{name: getattr(trial, name) for name in ("name", "title", "family", "launch")},
            "changes": trial.changes[-20:],
            "waitsFor": waits_for(wait, recording) if wait else "",
            "iterations": self._series(trial.iterations, per_trial, fine),
            "parts": _sampling_parts(lanes.get("env_runner") or lanes.get("main", [])),
            "roles": roles,
        }

    def _lane(self, worker: Worker, most: int, fine: tuple[float, float] | None) -> dict[str, Any]:
        self._lanes.append(worker)
        phases = {name: spans for name, spans in worker.spans.items() if name not in SAMPLING_PARTS}
        each = 2 * most // 3 // max(len(phases), 1) * (2 if len(phases) > 2 else 1)
        return {
            "id": len(self._lanes) - 1,
            "name": worker.name,
            "changes": worker.changes[-20:],
            "process": worker.process and worker.process._asdict(),
            "gpuNote": worker.gpu_note,
            "usage": self._series(worker.usage, most // 3, fine),
            "spans": {name: self._series(spans, each, fine) for name, spans in phases.items()},
        }

    def tail(self) -> dict[str, Any]:
        return {
            "sequence": self._sequence,
            "now": self._recording.now,
            "rows": {
                position: _listed(series.layout.summarise(series.last(series.appended - mark), 40))
                for position, (series, mark) in enumerate(self._marks)
                if series.appended > mark
            },
            "open": {
                position: worker.open_spans
                for position, worker in enumerate(self._lanes)
                if worker.open_spans
            },
        }


def replay_state(recording: Recording) -> dict[str, Any]:
    return RunState(recording).snapshot({}, ended=True)
