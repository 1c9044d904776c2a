"""During the run: workers that stay in one call, and workers that have gone silent."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ....common.code import Function, Place, answerable, is_env_call
from ....common.findings import make_fix
from ....common.signs import SILENT, STUCK_AFTER_S, Stuck
from ....common.words import (
    LOOKED,
    ROLE_NAMES,
    SPAN_NAMES,
    STARTING_PHASES,
    first_line_of,
    listing,
    seconds,
    worker_title,
)
from ....recording.model import Trial, Worker
from ....recording.series import mean_over
from ...diagnosis import Diagnosis
from .. import speed
from ..recent import RecentIterations

_LONG_PATIENCE_S = 60.0  # an import, a large backward pass or rendering a video may take long
_CURRENT_S = 3.0  # a report comes each second
_BLOCKED_CPU_SHARE = 0.15
_EXPLAINS = (
    *speed.CODES.values(),
    *("slowed-down", "straggler", "sample-timeout", "idle-reservation"),
)


class _Stall(NamedTuple):
    seconds: float
    worker: Worker
    stuck: Stuck | None  # None if it is silent


def _is_framework(function: Function) -> bool:
    return function.owner == "rllib" or function.file.startswith("gymnasium/vector/")


def _patience_s(stuck: Stuck) -> float:
    functions = [place.function for place in stuck.stack]
    samples = stuck.phase in ("sample", "evaluate")
    is_in_env = samples and any(is_env_call(one) and not _is_framework(one) for one in functions)
    # Calls below it keep returning, and this may be a loop over envs or over their steps.
    is_uncounted = (samples or stuck.phase == "learn") and not (stuck.counts_steps or is_in_env)
    if not stuck.is_still and (_is_framework(functions[-1]) or is_uncounted):
        return math.inf
    if any(one.file.startswith("ray/data/") for one in functions) and not answerable(functions):
        return math.inf  # it waits for Ray Data's workers, and a large dataset takes its time
    is_importing = any("importlib" in one.file for one in functions)
    signs = [stuck.is_still, stuck.cpu_share < _BLOCKED_CPU_SHARE, bool(answerable(functions))]
    is_suspect = is_in_env or sum(signs) >= 2
    least_s = STUCK_AFTER_S if is_suspect and not is_importing else _LONG_PATIENCE_S
    return max(least_s, 3 * stuck.longest_before_s)


def _has_no_core(worker: Worker, since: float) -> bool:
    return mean_over(worker.usage.after(since), "cpu_wait_cores", since, math.inf) > 0.9


def _stalls(trial: Trial) -> Iterator[_Stall]:
    for worker in trial.workers.values():
        stuck = worker.stuck
        if trial.launch == "unknown" and stuck and worker.is_up:
            # Each look at a worker that is still stuck is followed by a report.
            is_current = len(worker.spans[LOOKED].after(stuck.until)) < 2
            if is_current and stuck.until - stuck.since >= _patience_s(stuck):
                yield _Stall(stuck.until - stuck.since, worker, stuck)
        if not (pulse := worker.pulse):
            continue
        # Its load and its pulse come in one report, so the way to it is open.
        silent_s = worker.usage.latest("end_s") - pulse.time
        is_kernel = trial.launch == "build" and worker.role == "main"  # it pulses only in a call
        if stuck and pulse.time - stuck.until < _CURRENT_S:
            if stuck.until - stuck.since >= _patience_s(stuck):
                yield _Stall(stuck.until - stuck.since, worker, stuck)
        elif silent_s >= STUCK_AFTER_S and not is_kernel and not _has_no_core(worker, pulse.time):
            yield _Stall(silent_s, worker, None)


def _may_wait_for_a_learner(stall: _Stall) -> bool:
    """Learners average their gradients inside torch, so one that is stuck holds up the others."""
    if stall.worker.role != "learner" or not stall.stuck:
        return False
    return not answerable([place.function for place in stall.stuck.stack])


def _where(stack: list[Place]) -> Place:
    """The user's innermost call if it answers for the stall, or else the innermost of all."""
    positions = answerable([place.function for place in stack])
    return stack[positions[-1] if positions else -1]


def _stuck_sentences(name: str, stall_s: float, stuck: Stuck) -> Iterator[str]:
    place = _where(stuck.stack)
    when = f"during {SPAN_NAMES.get(stuck.phase, stuck.phase)}"
    if stuck.phase in STARTING_PHASES:
        when = "while it starts"
    yield (
        f"{name} has made no progress for {seconds(stall_s)} {when}: it is in "
        f"{place.function.name} ({place})."
    )
    if place is not stuck.stack[-1]:
        yield f"That is in {stuck.stack[-1].function.name} ({stuck.stack[-1]})."


def _silent_sentences(name: str, stall_s: float, worker: Worker) -> Iterator[str]:
    silent = f"{name} has been silent for {seconds(stall_s)}"
    why = "code holds its GIL, or its process is suspended."
    last_pulse, stack = worker.silent_in or (math.nan, [])
    if stack and worker.pulse and worker.pulse.time == last_pulse:
        place = _where(stack)
        yield f"{silent}: it is in {place.function.name} ({place})."
        yield f"Native {why}"
    else:
        yield f"{silent}: native {why}"
        yield "To see where, install py-spy on that node. It needs the right to use ptrace."


def stalled(recent: RecentIterations) -> Diagnosis | None:
    if not (stalls := list(_stalls(recent.trial))):
        return None
    stalls.sort(key=lambda stall: (stall.stuck is None, -stall.seconds))
    stalls = [stall for stall in stalls if not _may_wait_for_a_learner(stall)] or stalls
    stall_s, worker, stuck = stalls[0]
    name = worker_title(worker.name)
    if recent.trial.launch == "unknown" and worker.process:  # its number is not RLlib's
        name = f"Inferred from stacks: {ROLE_NAMES[worker.role]} pid {worker.process.pid}"
    options = []
    if stuck:
        headline, *rest = _stuck_sentences(name, stall_s, stuck)
    else:
        headline, *rest = _silent_sentences(name, stall_s, worker)
        if process := worker.process:
            action = "See its native stack"
            cost = f"run this on {process.node}, where it needs ptrace"
            options = [make_fix(action, cost, python=f"!py-spy dump --native --pid {process.pid}")]
    if recent.trial.is_stopping and not (stuck and stuck.phase == "stop"):
        headline, later = first_line_of(headline, "algo.stop() waits for it.")
        rest += filter(None, [later])
    if len(stalls) > 1:
        rest.append(f"Also stalled: {listing(other.worker.name for other in stalls[1:])}.")
    marks = {one.worker.name: "stalled" if one.stuck else SILENT for one in stalls[:64]}
    return Diagnosis(
        "stalled", "error", headline, options, 1.0, _EXPLAINS, marks, details=" ".join(rest)
    )
