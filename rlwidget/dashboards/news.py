"""What a recording has that a dashboard has not been told: iterations in numbers, and findings."""

import math
from collections.abc import Iterator
from time import thread_time

import numpy as np

from ..accounting.breakdown import breakdown
from ..accounting.causes import every_cause
from ..common.pacing import Allowance
from ..common.states import ENDED_STATES
from ..common.words import PARTS, PHASES
from ..recording.model import FindingPeriod, Trial, Worker
from ..recording.series import mean_over
from ..recording.store import Recording
from .tensorboard import PREFIX, Iteration

_SETTLED_S = 2.0  # by then the workers' spans and samples of an iteration have come
_READING_S = 0.5  # an iteration may be shorter than the time between two readings
_MAIN_PARTS = (*PARTS, "transfer", "gc", "checkpoint", "between")
_LOADS = ("cpu_cores", "memory_bytes", "gpu_util", "gpu_memory_bytes")
# Where iterations are so short that a breakdown of each would slow training, some go without.
_MOST_OF_A_CORE, _COST_S = 0.01, 0.005


def _load(workers: list[Worker], column: str, start: float, end: float) -> float:
    start = min(start, end - _READING_S)
    means = [mean_over(worker.usage.after(start), column, start, end) for worker in workers]
    return math.nan if np.isnan(means).all() else float(np.nansum(means))


class NewIterations:
    """With `needs_step`, a trial's iteration waits until Tune has got a result after it."""

    def __init__(self, *, needs_step: bool = False) -> None:
        self._needs_step = needs_step
        self._told_until: dict[str, float] = {}  # by trial
        self._allowance = Allowance(_MOST_OF_A_CORE, burst_s=100)

    def _parts(
        self, recording: Recording, trial: Trial, start: float, end: float
    ) -> dict[str, float]:
        if not self._allowance.covers(_COST_S):
            return {}
        began = thread_time()
        causes = every_cause(breakdown(recording, trial, start, end))
        self._allowance.spend(thread_time() - began)
        return {f"parts/{part}_s": causes[part].seconds for part in _MAIN_PARTS if part in causes}

    def _figures(self, recording: Recording, trial: Trial, row: np.void) -> dict[str, float]:
        start, end = float(row["start_s"]), float(row["end_s"])
        figures = {name: row[name] for name in ("iteration", "total_s", "env_steps")}
        figures["env_steps_per_s"] = row["env_steps"] / max(row["total_s"], 1e-9)
        figures |= {f"phases/{phase}_s": row[f"{phase}_s"] for phase in PHASES}
        figures |= self._parts(recording, trial, self._told_until.get(trial.name, start), end)
        for role, workers in trial.by_role().items():
            figures |= {f"{one}/{role}": _load(workers, one, start, end) for one in _LOADS}
        return {PREFIX + name: float(one) for name, one in figures.items() if math.isfinite(one)}

    def _step(self, trial: Trial, row: np.void, *, is_over: bool) -> int | None:
        if self._needs_step and trial.launch == "tune":
            # From its middle, which is safe against a small error in another node's clock.
            later = trial.results.after((row["start_s"] + row["end_s"]) / 2)
            if not (len(later) or is_over):
                return None
            for result in (later if len(later) else trial.results.last(1))[:1]:
                step = result["iteration"] if math.isnan(result["step"]) else result["step"]
                return int(step if math.isfinite(step) else row["iteration"])
        return int(row["iteration"])

    def take(self, recording: Recording) -> Iterator[Iteration]:
        for trial in recording.trials.values():
            is_over = recording.ended or trial.state in ENDED_STATES
            for row in trial.iterations.after(self._told_until.get(trial.name, -math.inf)):
                if row["end_s"] <= self._told_until.get(trial.name, -math.inf):
                    continue
                if not recording.ended and recording.now < row["end_s"] + _SETTLED_S:
                    break
                if (step := self._step(trial, row, is_over=is_over)) is None:
                    break
                if row["count"] == 1:  # and not a summary of old ones
                    figures = self._figures(recording, trial, row)
                    yield Iteration(trial.name, step, recording.started_at + row["end_s"], figures)
                self._told_until[trial.name] = float(row["end_s"])


class NewFindings:
    """Each once, however its numbers move, and advice that trials share once for all of them."""

    def __init__(self) -> None:
        self._told: set[object] = set()

    def take(self, recording: Recording) -> Iterator[FindingPeriod]:
        for period in recording.shown_findings():
            if (key := (period.topic, period.finding.severity, period.rank)) not in self._told:
                self._told.add(key)
                yield period
