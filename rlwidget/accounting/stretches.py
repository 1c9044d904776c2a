"""Which iterations tell how a trial runs now, and what has grown since earlier ones."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..common.words import LOOKED, PHASES
from ..recording.model import Trial
from ..recording.series import Rows
from ..recording.store import Recording
from .breakdown import breakdown, lifetime
from .causes import Cause, every_cause
from .node import Node, at_work

_LONGEST_S, _ENOUGH_ITERATIONS = 600.0, 20  # beyond both, more history adds nothing but work
_LEAST_ITERATIONS = 3  # on either side of a change
# A smaller change is within what an episode's length or the machine's speed does by itself.
LEAST_RATIO = 1.3
LONG_S = 12.0  # for which a user can be asked to wait for an iteration's end
_NO_PLACE = ("itself", "rest", "unknown", "iterations")


class Stretch(NamedTuple):
    """Some iterations in a row, each with the pause before it."""

    start: float
    rows: Rows

    @property
    def end(self) -> float:
        return float(self.rows["end_s"][-1])

    @property
    def work(self) -> float:
        """Env steps, since some algorithms' iterations last a fixed time. Else iterations."""
        return float(np.nansum(self.rows["env_steps"]) or self.rows["count"].sum())

    def part(self, first: int, stop: int | None = None) -> "Stretch":
        start = float(self.rows["end_s"][first - 1]) if first else self.start
        return Stretch(start, self.rows[first:stop])

    def latest(self) -> "Stretch":
        first = int(np.searchsorted(self.rows["end_s"], self.end - _LONGEST_S))
        return self.part(max(0, min(first, len(self.rows) - _ENOUGH_ITERATIONS)))

    def costs(self) -> NDArray[np.float64]:
        """The logarithm of each iteration's time for its work."""
        steps = self.rows["env_steps"]
        work = np.fmax(steps, 1) if np.nansum(steps) else self.rows["count"]
        seconds = np.diff(self.rows["end_s"], prepend=self.start)
        return np.asarray(np.log(np.fmax(seconds, 1e-6) / np.fmax(work, 1)))


class Growth(NamedTuple):
    since_iteration: int
    ratio: float  # of the time for the same work
    cause: Cause  # in the later tree
    share: float  # of the added time, that this cause accounts for


class Present(NamedTuple):
    bounds: tuple[float, float]
    tree: Node
    is_steady: bool = False  # it is of whole iterations, after the warm-up
    growth: Growth | None = None


def after_warm_up(trial: Trial) -> Stretch | None:
    """Warm-up is the first iteration, and all until the first update has been made."""
    rows = trial.iterations.rows()
    if not ((rows["env_steps"] != 0) | (rows["learn_s"] > 0)).any():
        return None  # a pipeline's iterations end on time, also while its actors still start
    first = int(np.argmax(rows["learn_s"] > 0)) + 1
    return Stretch(0.0, rows).part(first) if first < len(rows) else None


def _split_at(stretch: Stretch) -> int:
    """Where the pace changes most, if that is beyond its noise. Otherwise 0."""
    if (count := len(stretch.rows)) < 2 * _LEAST_ITERATIONS:
        return 0
    # One long iteration, as with a checkpoint, is no change.
    costs = np.median(sliding_window_view(np.pad(stretch.costs(), 1, "reflect"), 3), axis=1)
    places = np.arange(_LEAST_ITERATIONS, count - _LEAST_ITERATIONS + 1)
    sums = (costs - costs.mean()).cumsum()[places - 1]
    at = int(places[np.argmax(sums**2 / (places * (count - places)))])
    quartiles = (np.quantile(side, [0.25, 0.5, 0.75]) for side in (costs[:at], costs[at:]))
    quick, slow = sorted(quartiles, key=lambda one: one[1])
    return at if slow[0] > quick[2] and slow[1] - quick[1] >= math.log(LEAST_RATIO) else 0


def _at_one_pace(stretch: Stretch, depth: int = 3) -> list[Stretch]:
    if not (depth and (at := _split_at(stretch))):
        return [stretch]
    sides = stretch.part(0, at), stretch.part(at)
    return [one for side in sides for one in _at_one_pace(side, depth - 1)]


def _active_s(nodes: list[Node]) -> float:
    """The time that would grow on a slower machine."""
    return float(sum(node.seconds - np.nan_to_num(node.split.blocked) for node in nodes))


def what_grew(before: Node, after: Node) -> tuple[Cause, float] | None:
    """The deepest cause that has most of the added time, with its share. Both did the same work.

    None if all grew alike, as on a machine that has become slower.
    """
    is_longer = after.seconds >= LEAST_RATIO * before.seconds
    return grown_cause(before, after, LEAST_RATIO**2) if is_longer else None


def grown_cause(before: Node, after: Node, least_ratio: float) -> tuple[Cause, float] | None:
    """It has grown by `least_ratio` more than all else has."""
    earlier, added_s = every_cause(before), after.seconds - before.seconds
    grown = []
    for key, cause in every_cause(after).items():
        was = earlier.get(key, Cause([]))
        share = (cause.seconds - was.seconds) / added_s
        if share <= 0.5 or cause.node.kind in _NO_PLACE:
            continue
        rest_before = _active_s([before]) - _active_s(was.nodes)
        rest_after = _active_s([after]) - _active_s(cause.nodes)
        machine = max(1.0, rest_after / rest_before) if rest_before > 0 else 1.0
        if cause.seconds > least_ratio * machine * was.seconds:
            grown.append((cause, min(share, 1.0)))
    return max(grown, key=lambda one: (bool(one[0].node.place), len(one[0].paths[0])), default=None)


def working_tree(recording: Recording, trial: Trial, start: float, end: float) -> Node:
    return at_work(breakdown(recording, trial, start, end))


def _since_the_last_change(recording: Recording, trial: Trial, warm: Stretch) -> Present:
    """Only a change that has a cause counts."""

    def tree(stretch: Stretch) -> Node:
        return working_tree(recording, trial, stretch.start, stretch.end)

    *earlier, last = (one.latest() for one in _at_one_pace(warm))
    if earlier:
        now, quickest = tree(last), min(earlier, key=lambda one: np.median(one.costs()))
        before = tree(quickest).times(last.work / quickest.work)
        if grown := what_grew(before, now):
            since = int(quickest.rows["iteration"][-1]) + 1
            growth = Growth(since, now.seconds / before.seconds, *grown)
            return Present((last.start, last.end), now, True, growth)
        if what_grew(now, tree(earlier[-1]).times(last.work / earlier[-1].work)):
            return Present((last.start, last.end), now, True)  # a cause has gone
    last = warm.latest()
    return Present((last.start, last.end), tree(last), True)


def _unusual_span_since(trial: Trial, now: float) -> float | None:
    """The start of an open span that has lasted far longer than an iteration does."""
    spans = (span for worker in trial.workers.values() for span in worker.open_spans.items())
    start = min((since for phase, since in spans if phase in PHASES), default=now)
    rows = trial.iterations.last(_ENOUGH_ITERATIONS)
    usual_s = (rows["total_s"] / rows["count"]).max(initial=0)
    is_holding_up = len(rows) and start >= rows["end_s"][-1]
    return start if is_holding_up and now - start > max(LONG_S, 3 * usual_s) else None


def _warm_up(trial: Trial, now: float) -> tuple[float, float] | None:
    if trial.iterations:
        return trial.iterations.earliest("start_s"), trial.iterations.latest("end_s")
    if trial.launch == "unknown":
        looks = [one.spans[LOOKED] for one in trial.workers.values() if LOOKED in one.spans]
        first = min((one.earliest("start_s") for one in looks), default=now)
        return (max(first, now - _LONGEST_S), now) if first < now else None
    starts = []
    for worker in trial.workers.values():
        starts += [worker.open_spans[phase] for phase in PHASES if phase in worker.open_spans]
        starts += [
            worker.spans[phase].earliest("start_s") for phase in PHASES if worker.spans.get(phase)
        ]
    return (min(starts), now) if starts else None


def present(recording: Recording, trial: Trial) -> Present | None:
    """The stretch that tells how the trial runs now. None before it has begun to train."""
    now = lifetime(recording, trial)[1]
    if (since := _unusual_span_since(trial, now)) is not None:
        return Present((since, now), working_tree(recording, trial, since, now))
    if warm := after_warm_up(trial):
        return _since_the_last_change(recording, trial, warm)
    bounds = _warm_up(trial, now)
    return bounds and Present(bounds, working_tree(recording, trial, *bounds))


def as_last_read(recording: Recording, trial: Trial) -> tuple[float, float] | None:
    """The stretch that the trial's findings are of or, if it has none, the present one."""
    own = (one for one in reversed(recording.findings) if one.finding.trial == trial.name)
    if read := next((one.stretch for one in own if one.until is None and one.stretch), None):
        return read
    return now.bounds if (now := present(recording, trial)) else None
