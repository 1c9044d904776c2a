"""Each function's time, and what it was made of, as a DataFrame."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter

import pandas as pd

from ..common.code import GARBAGE_COLLECTION, Function
from ..common.rows import ProfileRow
from ..common.words import STARTING_PHASES
from .calls import CallTree
from .model import Trial
from .profiles import Stack, seconds_by_stack, time_by_function
from .series import Series
from .store import Recording

_KINDS: dict[str, type] = {
    **dict.fromkeys(("trial", "role", "phase", "function", "file"), object),
    "line": int,
    "owner": object,
    **dict.fromkeys(("self_s", "total_s", "share"), float),
    **dict.fromkeys(("computing_s", "blocked_s", "core_wait_s", "gc_s", "guessed_s"), float),
    "method": object,
}
_OF_LAUNCH: dict[str, dict[str, object]] = {"unknown": {"method": "py-spy", "gc_s": None}}


def _totals(calls: CallTree, stacks: Mapping[Stack, float]) -> Mapping[Function, float]:
    return defaultdict(float, {f: t.total_s for f, t in time_by_function(calls, stacks).items()})


def _of_phase(calls: CallTree, profiles: list[Series[ProfileRow]]) -> Iterator[dict[str, object]]:
    stacks = seconds_by_stack(profiles)
    blocked, core_wait, guessed = (
        _totals(calls, seconds_by_stack(profiles, of=itemgetter(column)))
        for column in ("blocked_s", "core_wait_s", "guessed_s")
    )
    untimed = _totals(
        calls, seconds_by_stack(profiles, of=lambda rows: rows["seconds"] * (rows["by_timer"] != 1))
    )
    collecting = (one for one in stacks if calls.place(one.call).function == GARBAGE_COLLECTION)
    garbage = _totals(calls, {stack: stacks[stack] for stack in collecting})
    for function, time in time_by_function(calls, stacks).items():
        is_old = pd.isna(guessed[function])  # its recording has no garbage collection either
        yield {
            "function": function.name,
            "file": function.file,
            "line": time.line,
            "owner": function.owner,
            "self_s": time.self_s,
            "total_s": time.total_s,
            "computing_s": max(time.total_s - blocked[function] - core_wait[function], 0.0),
            "blocked_s": blocked[function],
            "core_wait_s": core_wait[function],
            "gc_s": None if is_old else garbage[function],
            "guessed_s": guessed[function],
            "method": "thread" if untimed[function] else "timer",
        }


def _of_trial(calls: CallTree, trial: Trial) -> Iterator[dict[str, object]]:
    for role, workers in trial.by_role().items():
        for phase in sorted({phase for worker in workers for phase in worker.profile}):
            labels = {"trial": trial.name, "role": role, "phase": phase}
            for row in _of_phase(calls, [w.profile[phase] for w in workers if phase in w.profile]):
                yield {**row, **labels, **_OF_LAUNCH.get(trial.launch, {})}


def hotspots(recording: Recording) -> pd.DataFrame:
    rows = [row for trial in recording.trials.values() for row in _of_trial(recording.calls, trial)]
    frame = pd.DataFrame(rows, columns=list(_KINDS)).astype(_KINDS)
    wholes = frame.groupby([frame.trial, frame.role, frame.phase.isin(STARTING_PHASES)]).self_s
    frame["share"] = frame.total_s / wholes.transform("sum")
    return frame.sort_values(["self_s", "total_s"], ascending=False, ignore_index=True)
