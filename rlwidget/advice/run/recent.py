"""What a trial's recent iterations show. The first one is warm-up, and is left out."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ...accounting.causes import largest_phase
from ...accounting.node import Node
from ...accounting.stretches import Present, present
from ...common.rows import SpanRow
from ...common.settings import Settings
from ...common.states import ENDED_STATES
from ...recording.model import Trial, Worker
from ...recording.series import Series, busy_until, mean_over
from ...recording.store import Recording

_LEAST_ITERATIONS, _USUAL_ITERATIONS = 2, 5
_USUAL_WINDOW_S, _NEWS_S = 10.0, 60.0


class RecentIterations:
    def __init__(self, recording: Recording, trial: Trial, held: Iterable[str]) -> None:
        self.recording, self.trial = recording, trial
        self.settings: Settings = trial.settings
        self.family = trial.traits
        self.roles = trial.by_role()
        self._held = set(held)
        rows = trial.iterations.last(min(50, len(trial.iterations) - 1))
        if self.family.is_pipeline and (learners := self.roles.get("learner")):
            # It warms up until the first batch has reached its learner.
            spans = learners[0].spans.get("learn")
            rows = rows[rows["start_s"] > spans.earliest("start_s")] if spans else rows
        lately = (
            int((rows["end_s"] > rows["end_s"][-1] - _USUAL_WINDOW_S).sum()) if len(rows) else 0
        )
        self.rows = rows = rows[-max(lately, _USUAL_ITERATIONS) :]
        self.is_enough = len(self.rows) >= _LEAST_ITERATIONS
        self.start = float(rows["start_s"][0]) if len(rows) else 0.0
        self.end = float(rows["end_s"][-1]) if len(rows) else 0.0

    @cached_property
    def present(self) -> Present | None:
        return present(self.recording, self.trial)

    @property
    def tree(self) -> Node:
        return self.present.tree if self.present else Node("wall", 0.0)

    @cached_property
    def largest_phase(self) -> str:
        phase = largest_phase(self.tree)
        return phase.node.kind if phase else ""

    @property
    def is_over(self) -> bool:
        return self.recording.ended or self.trial.state in ENDED_STATES

    def is_news(self, time: float) -> bool:
        """What happened then is none any more once training has gone on for a while."""
        has_gone_on = self.trial.iterations.latest("end_s") > time + _NEWS_S
        return not has_gone_on or self.trial.state == "failed"

    def iteration_at(self, time: float) -> int:
        if len(later := self.trial.iterations.after(time)):
            return int(later["iteration"][0])
        done = self.trial.iterations.latest("iteration")
        return 1 + int(self.settings.get("earlier_iterations", 0) if math.isnan(done) else done)

    def passes(self, code: str, value: float, threshold: float) -> bool:
        return value >= self.threshold(code, threshold)

    def threshold(self, code: str, usual: float) -> float:
        """A finding that is showing stays until its value falls well below the usual one."""
        return usual * (0.8 if code in self._held else 1)

    def spent(self, column: str) -> float:
        return float(np.nansum(self.rows[column]))

    @cached_property
    def training_s(self) -> float:
        """The window without the pauses between calls of `train()`."""
        return self.spent("total_s")

    def per_iteration(self, seconds: float) -> float:
        return seconds / self.spent("count")

    def busy(self, worker: Worker, phase: str) -> float:
        whole = worker.busy_s(phase, self.start, self.end)
        if self.family.is_pipeline:  # its workers go on between the calls
            return whole * self.training_s / (self.end - self.start)
        return whole

    def mean(self, worker: Worker, column: str) -> float:
        return mean_over(worker.usage.after(self.start), column, self.start, self.end)

    def cores(self, workers: Iterable[Worker], column: str) -> float:
        """Cores that these workers used or waited for while training. NaN if one is unknown."""
        mean = sum(self.mean(worker, column) for worker in workers)
        return mean * (self.end - self.start) / self.training_s if self.training_s else math.nan

    def cores_during(self, worker: Worker, spans: Series[SpanRow], column: str) -> float:
        """Its mean, with each reading weighted by how much of it lay in these spans."""
        readings, inside = worker.usage.after(self.start), spans.after(self.start)
        readings = readings[(readings["start_s"] < self.end) & ~np.isnan(readings[column])]
        busy = busy_until(inside, readings["end_s"]) - busy_until(inside, readings["start_s"])
        weights = busy**2 / np.maximum(readings["end_s"] - readings["start_s"], 1e-9)
        return float(readings[column] @ weights / weights.sum()) if weights.sum() else math.nan

    @property
    def is_starved(self) -> bool:
        """Whether those who sample spend much of their working time waiting for a core."""
        share = self.core_wait(self.samplers)
        return self.passes("cpu-starved", share, self.family.usual_core_wait)

    def core_wait(self, workers: list[Worker]) -> float:
        """The share of their working time that they wait for a core. NaN if that is unknown."""
        used, waited = (self.cores(workers, column) for column in ("cpu_cores", "cpu_wait_cores"))
        return waited / (used + waited) if max(used, waited) > 0.05 else math.nan

    @property
    def samplers(self) -> list[Worker]:
        return self.roles.get("env_runner") or self.roles.get("main", [])
