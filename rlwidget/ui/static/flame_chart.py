"""The profile as an Altair chart: the user's code in colour, and the rest folded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import altair as alt
import pandas as pd

from ...common.words import ROLE_NAMES, SPAN_NAMES, STARTING_PHASES
from ...recording.model import Trial
from ...recording.profiles import seconds_by_stack
from ...recording.store import Recording
from ..state.flames import Box, Boxes
from .assets import OWNER_COLOURS

_WIDTH, _ROW_PX, _LETTER_PX = 720, 22, 6.2
_LEAST_SHARE = 0.002
_OWNER_NAMES = {"user": "your code", "rllib": "RLlib", "library": "libraries", "part": "phases"}
_COLUMNS = ["function", "where", "owner", "seconds", "share", "left_s", "right_s", "depth", "label"]


@dataclass
class _Node:
    seconds: float = 0.0
    below: dict[Box, "_Node"] = field(default_factory=lambda: defaultdict(_Node))

    def add(self, path: list[Box], seconds: float) -> None:
        self.seconds += seconds
        if path:
            self.below[path[0]].add(path[1:], seconds)

    @property
    def has_users_code(self) -> bool:
        return any(box.owner == "user" or node.has_users_code for box, node in self.below.items())


def _tree(recording: Recording, trials: list[Trial]) -> _Node:
    root, workers = _Node(), [worker for trial in trials for worker in trial.workers.values()]
    kinds = {(worker.role, phase) for worker in workers for phase in worker.profile}
    # The start is drawn only while there is nothing else.
    for role, phase in {kind for kind in kinds if kind[1] not in STARTING_PHASES} or kinds:
        having = (w.profile[phase] for w in workers if w.role == role and phase in w.profile)
        stacks = seconds_by_stack(having)
        boxes = Boxes(recording.calls, stacks)
        top = Box(f"{ROLE_NAMES[role]}: {SPAN_NAMES.get(phase, phase)}", "", "part")
        for stack, seconds in stacks.items():
            root.add([top, *boxes.folded(stack)], seconds)
    return root


def _rows(node: _Node, left_s: float, depth: int, whole_s: float) -> Iterator[tuple[object, ...]]:
    def users_first(item: tuple[Box, _Node]) -> tuple[bool, float]:
        return not (item[0].owner == "user" or item[1].has_users_code), -item[1].seconds

    for box, inner in sorted(node.below.items(), key=users_first):
        if (share := inner.seconds / whole_s) >= _LEAST_SHARE:
            room = int(share * _WIDTH / _LETTER_PX) - 1
            label = box.name if len(box.name) <= room else f"{box.name[: room - 1]}…" * (room > 3)
            edges = (left_s, left_s + inner.seconds, depth, label)
            yield box.name, box.where, _OWNER_NAMES[box.owner], inner.seconds, share, *edges
            yield from _rows(inner, left_s, depth + 1, whole_s)
        left_s += inner.seconds


def flame(recording: Recording, trials: list[Trial]) -> alt.LayerChart | alt.FacetChart:
    root = _tree(recording, trials)
    data = pd.DataFrame(_rows(root, 0, 0, root.seconds), columns=_COLUMNS)
    subtitle = "Each box is called by the one above it. Waiting for other workers is left out."
    if data.empty:
        subtitle = "There are no samples: nothing has trained yet, or the profile was off."
    colours = alt.Scale(
        domain=list(_OWNER_NAMES.values()), range=[OWNER_COLOURS[o] for o in _OWNER_NAMES]
    )
    base = alt.Chart().encode(
        x=alt.X("left_s:Q", title="time, summed over workers (s)", scale=alt.Scale(nice=False)),
        y=alt.Y("depth:O", axis=None, scale=alt.Scale(paddingInner=0.05)),
        tooltip=[
            "function:N",
            "where:N",
            alt.Tooltip("seconds:Q", format=".2f"),
            alt.Tooltip("share:Q", format=".1%"),
        ],
    )
    boxes = base.mark_bar(stroke="white").encode(
        x2="right_s:Q",
        color=alt.Color("owner:N", scale=colours, legend=alt.Legend(orient="top", title=None)),
    )
    labels = base.mark_text(align="left", dx=3, color="#1c2128").encode(text="label:N")
    title = alt.Title("Where the time went, by function", subtitle=subtitle)
    return alt.layer(boxes, labels, data=data, title=title).properties(
        width=_WIDTH, height=alt.Step(_ROW_PX)
    )
