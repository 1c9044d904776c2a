"""During the run: a function of the user's that holds the iteration up."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from ...common.code import Function, Place
from ...common.findings import Fix
from ...common.words import SPAN_NAMES, seconds
from ...recording.calls import CallTree
from ...recording.model import Worker
from ...recording.profiles import seconds_by_stack, sure_seconds
from ..diagnosis import Diagnosis
from . import bottlenecks
from .recent import RecentIterations

_LARGE_SHARE = 0.25  # of an iteration
_LEAST_SAMPLED_S = 0.5  # about thirty samples
_FIRST_ITERATION_S = 12.0  # of one phase, after which a first iteration is not waited for
_MOST_WORKERS = 32
_SURE_SHARE = 0.95  # of the samples, for each function to be right to within five points
# The part of an iteration that a phase can hold up. A learner waits for batches as for samples.
_COLUMNS = {phase: phase for phase in ("sample", "learn", "evaluate", "sync", "replay", "other")}
_COLUMNS["aggregate"] = "sample"
_SEE = Fix("See its flame graph, or the table in run.hotspots", None, 'run.chart("flame")')


@dataclass
class _Phase:
    """Of one role. Each stack is the user's places that answer for it, with its share."""

    name: str
    busy_s: float  # of all of its workers
    stacks: list[tuple[list[Place], float]]
    is_rough: bool  # then a function may have had much more than its share here


def _phase(calls: CallTree, workers: list[Worker], name: str, start: float, end: float) -> _Phase:
    profiles = [worker.profile[name] for worker in workers]
    stacks = seconds_by_stack(profiles, start, end)
    sure = seconds_by_stack(profiles, start, end, of=sure_seconds)
    own_s = sum(spent for stack, spent in stacks.items() if not stack.in_child)
    children_s = sum(stacks.values()) - own_s
    busy_s = max(own_s, sum(worker.busy_s(name, start, end) for worker in workers), 1e-9)
    # Async envs run side by side: together they take the time that their runner waits.
    child_scale = min(1.0, (busy_s - own_s) / children_s) if children_s > 0 else 0.0
    found = []
    for stack, spent in sure.items():
        if places := calls.answerable(stack.call):
            share = spent * (child_scale if stack.in_child else 1) / busy_s
            found.append((places, share))
    return _Phase(name, busy_s, found, sum(sure.values()) < _SURE_SHARE * sum(stacks.values()))


def _culprit(phase: _Phase, least_share: float) -> tuple[Place, float] | None:
    """Of the functions with that share, the one that does not merely call another of them."""
    shares: dict[Function, float] = defaultdict(float)
    for places, share in phase.stacks:
        for function in {place.function for place in places}:
            shares[function] += share
    least_share = max(least_share, _LEAST_SAMPLED_S / phase.busy_s)
    by_line: dict[Function, dict[Place, float]] = defaultdict(lambda: defaultdict(float))
    for places, share in phase.stacks:
        if large := [place for place in places if shares[place.function] >= least_share]:
            by_line[large[-1].function][large[-1]] += share
    if not by_line:
        return None
    function, lines = max(by_line.items(), key=lambda item: sum(item[1].values()))
    return max(lines, key=lines.__getitem__), min(1.0, shares[function])


def _profiled(recent: RecentIterations) -> Iterator[tuple[list[Worker], str]]:
    for workers in recent.roles.values():
        for phase in _COLUMNS:
            if having := [worker for worker in workers if phase in worker.profile]:
                yield having[:: math.ceil(len(having) / _MOST_WORKERS)], phase


def _in_iterations(latest: RecentIterations) -> Iterator[Diagnosis]:
    for workers, name in _profiled(latest):
        recent = latest.over_whole_evaluations() if name == "evaluate" else latest
        least_s = recent.threshold("slow-code", _LARGE_SHARE) * recent.training_s
        held_up_s = recent.spent(f"{_COLUMNS[name]}_s")
        if held_up_s <= least_s:
            continue
        if recent.family.is_pipeline and name == "learn" and not bottlenecks.is_saturated(recent):
            continue
        phase = _phase(recent.recording.calls, workers, name, recent.start, recent.end)
        # The main process has no spans of its other work.
        length_s = max(recent.busy(worker, name) for worker in workers) or phase.busy_s
        if not (culprit := _culprit(phase, least_s / length_s)):
            continue
        place, share = culprit
        cost = min(share * length_s, held_up_s) / recent.training_s
        of_what = f"{cost:.0%} of each iteration"
        if name != "other":
            of_what = f"{share:.0%} of {SPAN_NAMES[name]}"
        most = f"up to {1 / (1 - cost):.1f}×" if cost < 0.95 else "up to many times"
        claim = f"{of_what} ({place}); without it, training is {most} as fast."
        if phase.is_rough:
            claim = f"at least {of_what} ({place}). The profile of that thread is a rough one."
        message = (
            f"{place.function.name} takes {claim} "
            f"An iteration takes {seconds(recent.per_iteration(recent.training_s))}."
        )
        explained, faster = bottlenecks.OF_PHASE.get(name, ("", lambda _: iter(())))
        options = chain([_SEE], faster(recent))
        yield Diagnosis("slow-code", "info", message, options, cost, (explained,))


def _so_far(recent: RecentIterations) -> Iterator[Diagnosis]:
    """Before an iteration has ended, a phase's share of it is unknown."""
    now = recent.recording.now
    for workers, name in _profiled(recent):
        if max(worker.busy_s(name, -math.inf, now) for worker in workers) < _FIRST_ITERATION_S:
            continue
        phase = _phase(recent.recording.calls, workers, name, -math.inf, now)
        if culprit := _culprit(phase, 0.5):
            place, share = culprit
            much = f"{'at least ' * phase.is_rough}{share:.0%}"
            message = f"{place.function.name} takes {much} of {SPAN_NAMES[name]} so far ({place})."
            yield Diagnosis("slow-code", "info", message, [_SEE], share)


def slow_code(recent: RecentIterations) -> Diagnosis | None:
    found = _in_iterations(recent) if len(recent.rows) else _so_far(recent)
    return max(found, key=lambda diagnosis: diagnosis.cost, default=None)
