"""The profile as the front end is sent it. It must draw any flame graph without asking."""

from collections import defaultdict
from collections.abc import Callable

from ...recording.model import Worker
from ...recording.profiles import Stack
from ...recording.series import Rows
from ...recording.store import Recording
from . import schema
from .flames import Box, Boxes

_LEAST_ROWS = 6


class ProfileState:
    """Call `samples` for each lane, and then `tree`."""

    def __init__(self, recording: Recording, thin: Callable[[Rows, int], Rows]) -> None:
        self._calls, self._thin = recording.calls, thin
        self._positions: dict[Stack, int] = {}
        self._seconds: dict[Stack, float] = defaultdict(float)

    def samples(self, worker: Worker, most: int) -> dict[str, list[schema.Sample]]:
        by_phase = {phase: series.rows() for phase, series in worker.profile.items()}
        count = max(1, sum(map(len, by_phase.values())))
        return {
            phase: self._listed(self._thin(rows, max(_LEAST_ROWS, most * len(rows) // count)))
            for phase, rows in by_phase.items()
        }

    def _listed(self, rows: Rows) -> list[schema.Sample]:
        listed = []
        for start, end, call, seconds, in_child in rows[
            ["start_s", "end_s", "call", "seconds", "in_child"]
        ].tolist():
            stack = Stack(int(call), in_child > 0)
            self._seconds[stack] += seconds
            position = self._positions.setdefault(stack, len(self._positions))
            listed.append((round((start + end) / 2, 2), position, round(1000 * seconds)))
        return listed

    def tree(self) -> schema.FlameTree:
        boxes = Boxes(self._calls, self._seconds)
        labels: dict[Box, int] = {}
        nodes: dict[tuple[int, int], int] = {}

        def node_of(path: list[Box]) -> int:
            node = -1
            for box in path:
                node = nodes.setdefault((node, labels.setdefault(box, len(labels))), len(nodes))
            return node

        stacks = [(node_of(boxes.folded(one)), node_of(boxes.full(one))) for one in self._positions]
        return {"stacks": stacks, "nodes": list(nodes), "labels": list(labels)}
