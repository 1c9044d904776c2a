"""The tree over a stretch of a trial's wall time."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..common.states import ENDED_STATES
from ..common.words import PHASES
from ..recording.model import Trial, Worker
from ..recording.series import sum_over
from ..recording.store import Recording
from .critical_path import CriticalPath, Rounds, rounds_of
from .functions import sampled_nodes, samples_of, waits_for_tune
from .inferred import inferred
from .node import Node, branch, seconds_of, whole_of, with_children

_ROLES_OF_PHASE = {
    "sample": ("env_runner",),
    "learn": ("learner",),
    "evaluate": ("eval_runner", "offline_eval_runner"),
}
# What the main process waits for before the slowest worker begins, and after it has ended.
_AROUND_WORKERS = {
    "sample": ("sync", "transfer"),
    "learn": ("transfer", "sync"),
    "evaluate": ("sync", "transfer"),
}
# A pipeline's runners never wait for a learner that is this busy: their samples are dropped.
SATURATED = 0.8


def lifetime(recording: Recording, trial: Trial) -> tuple[float, float]:
    """From when it was first seen until it ended, or until now."""
    start = trial.changes[0].time if trial.changes else recording.now
    end = trial.changes[-1].time if trial.state in ENDED_STATES else recording.now
    # A state is noted at the next poll, and an iteration at once.
    start = float(np.fmin(start, trial.iterations.earliest("start_s")))
    return start, max(start, float(np.fmax(end, trial.iterations.latest("end_s"))))


def breakdown(recording: Recording, trial: Trial, start: float, end: float) -> Node:
    if trial.launch == "unknown":
        return inferred(recording.calls, trial, start, end)
    return _Accountant(recording, trial, start, end).wall()


class _Accountant:
    def __init__(self, recording: Recording, trial: Trial, start: float, end: float) -> None:
        self._recording, self._calls, self._trial = recording, recording.calls, trial
        self._start, self._end = start, end
        self._roles = trial.by_role()
        self._main = trial.workers.get("main") or Worker("main", 0)
        rows = trial.iterations.after(start)
        self._rows = rows[rows["start_s"] < end]

    def _column(self, name: str) -> float:
        return max(0.0, sum_over(self._rows, name, self._start, self._end))

    def _main_busy_s(self, phase: str) -> float:
        return self._main.busy_s(phase, self._start, self._end)

    def _state_s(self, *states: str) -> float:
        times = [*(change.time for change in self._trial.changes), math.inf]
        return sum(
            max(0.0, min(until, self._end) - max(since, self._start))
            for change, (since, until) in zip(self._trial.changes, pairwise(times), strict=True)
            if change.state in states
        )

    @cached_property
    def _finished_iterations(self) -> Rounds:
        edges = (self._rows[name].clip(self._start, self._end) for name in ("start_s", "end_s"))
        return Rounds(*edges)

    def wall(self) -> Node:
        # A callback may save a checkpoint inside an iteration.
        saving_s = float(self._finished_iterations.busy(self._main, "checkpoint").sum())
        saving_s = min(saving_s, self._column("other_s"))
        left_s, nodes = self._end - self._start, []
        # The most exact figures go first, and each of the others gets at most what is left.
        for node in (
            self._iterations(self._column("other_s") - saving_s),
            self._of_main("checkpoint", self._main_busy_s("checkpoint")),
            self._startup(),
            Node("pending", self._state_s("pending", "paused")),
        ):
            nodes.append(node if node.seconds <= left_s else node.times(left_s / node.seconds))
            left_s = max(0.0, left_s - node.seconds)
        has_iterations = self._trial.iterations or nodes[0].seconds
        rest = self._between(left_s) if has_iterations else Node("unknown", left_s)
        return whole_of("wall", [*nodes, rest])

    def _startup(self) -> Node:
        steps = [Node(phase, self._main_busy_s(phase)) for phase in ("import", "build")]
        starting = branch("startup", max(self._state_s("starting"), seconds_of(steps)), steps)
        steps = starting.children or [Node("unknown", starting.seconds)]
        return whole_of("startup", [*steps, Node("restore", self._main_busy_s("restore"))])

    def _between(self, seconds: float) -> Node:
        if not self._recording.samples_between_iterations:
            return Node("between", seconds)
        samples = samples_of(self._main, "outside", self._start, self._end)
        own = [one for one in samples if not waits_for_tune(self._calls, one.stack)]
        nodes = sampled_nodes(self._calls, own, "outside")
        if not self._trial.settings.get("evaluation_parallel_to_training"):
            by_hand_s = self._main_busy_s("evaluate") - self._column("evaluate_s")
            nodes.append(self._phase("evaluate", by_hand_s if by_hand_s > 1e-3 else 0.0))
        left_s = max(0.0, seconds - seconds_of(nodes))
        rest = self._tune(left_s) if self._trial.launch == "tune" else Node("idle", left_s)
        return branch("between", seconds, [*nodes, rest])

    def _tune(self, seconds: float) -> Node:
        """One loop serves all of a sweep's trials, so each waits for its work on the others too."""
        samples = [
            sample
            for trial in self._recording.trials.values()
            if trial.sweep == self._trial.sweep and (main := trial.workers.get("main"))
            if "tune" in main.profile and main.profile["tune"].latest("end_s") > self._start
            for sample in samples_of(main, "tune", self._start, self._end)
        ]
        return branch("tune", seconds, sampled_nodes(self._calls, samples, "tune"), rest="rest")

    def _of_main(self, phase: str, seconds: float, kind: str = "") -> Node:
        """Its waiting for other workers has no samples, so these may leave a rest."""
        samples = samples_of(self._main, phase, self._start, self._end)
        nodes = sampled_nodes(self._calls, samples, phase)
        return branch(kind or phase, seconds, nodes, rest="rest")

    def _iterations(self, other_s: float) -> Node:
        spent = {phase: self._column(f"{phase}_s") for phase in PHASES} | {"other": other_s}
        if self._trial.traits.is_pipeline:
            nodes = [self._pipeline(spent.pop("sample") + spent.pop("learn"))]
        elif self._trial.settings.get("offline"):
            nodes = [Node("read_data", spent.pop("sample"))]
        else:  # spans also cover an iteration that is under way, or that raised
            nodes = []
            for phase in ("sample", "learn", "sync", "replay"):
                spent[phase] = max(spent[phase], self._main_busy_s(phase))
        nodes += [self._phase(phase, seconds) for phase, seconds in spent.items()]
        whole = whole_of("iterations", nodes)
        if self._trial.settings.get("evaluation_parallel_to_training"):
            # Faster training would only wait longer for it.
            slack_s = max(0.0, whole.seconds - self._main_busy_s("evaluate"))
            for node in (one for one in nodes if one.kind in ("sample", "learn")):
                node.slack_s = min(node.slack_s, slack_s)
        return whole

    def _workers(self, phase: str) -> list[Worker]:
        every = (w for role in _ROLES_OF_PHASE[phase] for w in self._roles.get(role, ()))
        return [one for one in every if phase in one.spans or phase in one.open_spans]

    def _phase(self, phase: str, seconds: float) -> Node:
        if phase == "sync" and not self._roles.keys() & {"env_runner", "learner"}:
            return self._of_main(phase, seconds, kind="copy")
        if phase not in _ROLES_OF_PHASE or not seconds:
            return self._of_main(phase, seconds)
        remote = self._workers(phase)
        rounds = rounds_of(self._main, phase, self._start, self._end)
        path = CriticalPath(self._calls, remote or [self._main], phase, rounds)
        # An iteration counts an offline learner's waiting for data as reading it.
        nodes = [node for node in path.nodes() if node.kind != "read_data"]
        if remote and (around_s := seconds - seconds_of(nodes)) > 0:
            before, after = _AROUND_WORKERS[phase]
            before_s = min(path.late_start_s(self._main), around_s)
            nodes += [Node(before, before_s), self._of_main(phase, around_s - before_s, kind=after)]
        return path.with_split(branch(phase, seconds, nodes))

    def _used_share(self) -> float:
        """Of a pipeline's samples. 0 if that is unknown, so that it limits no gain."""
        learners = self._workers("learn")
        trained = sum(one.sum_over("learn", "steps", self._start, self._end) for one in learners)
        return min(1.0, trained / max(self._column("env_steps"), 1))

    def _pipeline(self, loop_s: float) -> Node:
        """Its stages work side by side. The busiest sets the pace, and the others cost nothing."""
        rounds, under_way_s = self._finished_iterations, 0.0
        last_end = np.fmax(self._trial.iterations.latest("end_s"), self._start)
        if self._main.pulse and self._trial.state == "running" and last_end < self._end:
            rounds = Rounds(np.r_[rounds.starts, last_end], np.r_[rounds.ends, self._end])
            under_way_s = self._end - last_end - self._state_s("pending", "starting")
        loop_s += max(0.0, under_way_s)
        if not (whole_s := float((rounds.ends - rounds.starts).sum())):
            return Node("sample", 0.0)
        batchers = self._roles.get("aggregator") or self._roles.get("learner", [])
        workers = {"sample": self._workers("sample"), "aggregate": batchers}
        workers["learn"] = self._workers("learn")
        stages = [
            CriticalPath(self._calls, some, phase, rounds, follows_slowest=phase == "learn")
            for phase, some in workers.items()
            if some
        ]
        saturated = [stage for stage in stages if stage.seconds >= SATURATED * whole_s]
        if not workers["sample"]:  # the main process samples
            stages = saturated
        if not stages:
            return Node("sample", loop_s)
        pace = saturated[-1] if saturated else max(stages, key=lambda stage: stage.seconds)
        needed = {stage.phase: stage.seconds for stage in stages if stage is not pace}
        # Where samples are dropped, only the work for those that are learned from is needed.
        others_s = max(needed.values(), default=0.0) * (
            self._used_share() if pace.phase == "learn" else 1
        )
        nodes = [node.times(loop_s / whole_s) for node in pace.nodes()]
        rest = Node("transfer", max(0.0, loop_s - seconds_of(nodes)))
        node = pace.with_split(with_children(Node(pace.phase, loop_s), [*nodes, rest]))
        return replace(node, slack_s=max(0.0, loop_s - others_s))
