"""A trial's breakdown as the front end is sent it: the latest one, or for a replay several."""

import math

from ...accounting.node import Node
from ...accounting.outline import outline
from ...accounting.stretches import after_warm_up, as_last_read, working_tree
from ...recording.model import Trial
from ...recording.store import Recording
from ..text.breakdown import title
from .schema import BreakdownRow, BreakdownState

Bounds = tuple[float, float]
_MOST_ROWS = 12


def _rows(tree: Node) -> list[BreakdownRow]:
    return [
        {
            "depth": row.depth,
            "kind": row.node.kind,
            "name": row.node.name,
            "where": str(row.node.place or ""),
            "seconds": round(row.node.seconds, 3),
            "share": round(row.share, 4),
            "mostly": "" if row.node.children else row.node.split.mostly,
            "phase": row.phase,
            "profiles": list(row.profiles),
        }
        for row in outline(tree, _MOST_ROWS)
    ]


class Breakdowns:
    """Each is of the stretch that the findings were read from, so that their figures agree."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._made: dict[str, dict[Bounds, BreakdownState]] = {}  # by trial

    def _earlier(self, trial: Trial) -> dict[float, Bounds]:
        """By the time from which each is shown."""
        own = (one for one in self._recording.findings if one.finding.trial == trial.name)
        if read := {one.since: one.stretch for one in own if one.stretch}:
            return read
        warm = after_warm_up(trial)  # as in a file of an earlier release
        ends = range(1, len(warm.rows) + 1, math.ceil(len(warm.rows) / 100)) if warm else ()
        stretches = (warm.part(0, stop).latest() for stop in ends if warm)
        return {one.end: (one.start, one.end) for one in stretches}

    def _state(self, trial: Trial, bounds: Bounds, time: float) -> BreakdownState:
        if made := self._made.get(trial.name, {}).get(bounds):
            return made
        rows = _rows(working_tree(self._recording, trial, *bounds))
        start, end = bounds
        return {
            "time": time,
            "start": start,
            "end": end,
            "title": title(trial, *bounds),
            "rows": rows,
        }

    def of(self, trial: Trial, most: int) -> list[BreakdownState]:
        if (last := as_last_read(self._recording, trial)) is None:
            return []
        earlier = sorted(self._earlier(trial).items()) if most > 1 else []
        since = next((time for time, bounds in earlier if bounds == last), last[1])
        chosen = [one for one in earlier[:: math.ceil(len(earlier) / most) or 1] if one[0] < since]
        made = {
            bounds: self._state(trial, bounds, time) for time, bounds in (*chosen, (since, last))
        }
        self._made[trial.name] = {} if most > 1 else made
        return [one for one in made.values() if one["rows"]]
