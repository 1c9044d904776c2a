"""Times a built algorithm: a few iterations phase by phase, or one step of a runner's envs."""

import contextlib
import math
from collections.abc import Callable
from time import perf_counter, thread_time
from typing import TypedDict

import psutil

from ...adapter import algorithms, configs, hooks
from ...adapter import envs as vector_envs
from ...adapter.hooks import Hooks
from ...adapter.ray_types import Algorithm, EnvRunner
from ...common.words import PHASES
from ..tracing.algorithm import AlgorithmTracer
from ..tracing.events import IterationEnded, Lane, SpanEnded
from ..tracing.log import EventLog
from ..tracing.sampling import trace_sampling

Row = dict[str, float]

_PROFILE_S = 0.5
_LEAST_UPDATES = 2  # a slow learner takes cores from the runners only once it is busy


# What the bench sends back is plain dicts, since its classes have other names over there.
class Timing(TypedDict):
    """Sums over the iterations that count."""

    iterations: int
    total_s: float
    phases: dict[str, float]  # seconds
    evaluation_s: float  # its whole length, also where it ran beside training
    env_steps: float
    updates: float  # NaN unless the learner runs beside sampling
    has_returns: bool
    episode_steps: float  # the mean length of those that ended; NaN if none did


class Profile(TypedDict):
    """Seconds per step of all of one runner's envs."""

    wall: float  # without waiting for a core
    cpu: float
    children: float  # CPU in the processes of async envs
    env_step: float
    inference: float


class EnvProfile(Profile):
    spaces: str  # of one env
    has_native_vector: bool


class Reply(TypedDict):
    measured: object  # what that method of the bench measures, or None
    error: str  # why nothing was measured
    runners: int  # whose processes are kept for the next run
    busy_s: float


class _Arrivals:
    """When samples reach an async driver. They come in lumps that a short window would cut."""

    def __init__(self, algo: Algorithm) -> None:
        self._algo, self._before = algo, algorithms.lifetime_steps(algo)
        self._seen: list[tuple[float, float]] = []
        Hooks().attach(hooks.TRAINING_STEP, self._step, algo)

    def _step(self, original: Callable[[], object]) -> object:
        result, steps = original(), algorithms.lifetime_steps(self._algo)
        if steps > (self._seen[-1][1] if self._seen else self._before):
            self._seen.append((perf_counter(), steps))
        return result

    def env_steps_per_s(self) -> float:
        """Over whole rounds of all the runners; NaN until there has been one."""
        runners = max(1, self._algo.config.num_env_runners)
        whole = (len(self._seen) - 1) // runners * runners
        if whole < 1:
            return math.nan
        (start, before), (end, after) = self._seen[-1 - whole], self._seen[-1]
        return (after - before) / (end - start)


class Timer:
    def __init__(self, algo: Algorithm) -> None:
        self._algo, self._log = algo, EventLog()
        AlgorithmTracer(algo, "", self._log)

    def _iterate(self) -> Row:
        episode_steps = algorithms.episode_steps(self._algo.train())
        events = self._log.drain()
        row = next(event.row for event in events if isinstance(event, IterationEnded))
        spans = (event for event in events if isinstance(event, SpanEnded))
        evaluation_s = sum(span.row.busy_s for span in spans if span.phase == "evaluate")
        return vars(row) | {"evaluation_s": evaluation_s, "episode_steps": episode_steps}

    def _iterate_for(self, least_s: float) -> list[Row]:
        rows: list[Row] = []
        while sum(row["total_s"] for row in rows) < least_s:
            rows.append(self._iterate())
        return rows

    def run(self, least_s: float) -> Timing:
        """The iterations that count last `least_s` or more."""
        family = configs.family(type(self._algo))
        if family.splits_batch:
            first = self._iterate()  # it warms up, and may load CUDA or compile for a long time
            return _summed(self._iterate_for(least_s), [first])
        return self._run_async(least_s) if family.is_pipeline else self._run_replay(least_s)

    def _run_replay(self, least_s: float) -> Timing:
        while not self._iterate()["learn_s"]:
            pass  # the buffer fills
        rows = self._iterate_for(least_s)
        return _summed(rows, rows)

    def _run_async(self, least_s: float) -> Timing:
        while not (updates := algorithms.updates_since_first_asked(self._algo)):
            self._iterate()  # the pipeline fills
        arrivals = _Arrivals(self._algo)
        rows = self._iterate_for(least_s)
        while True:
            rate = arrivals.env_steps_per_s()
            made = algorithms.updates_since_first_asked(self._algo) - updates
            if made >= _LEAST_UPDATES and not math.isnan(rate):
                break
            rows.append(self._iterate())
        result = _summed(rows, rows)
        result["env_steps"], result["updates"] = rate * result["total_s"], made
        return result


def _summed(rows: list[Row], telling_returns: list[Row]) -> Timing:
    """An async iteration that no sample reached has no return, even after episodes have ended."""
    lengths = [row["episode_steps"] for row in [*rows[::-1], *telling_returns]]
    return Timing(
        iterations=len(rows),
        total_s=sum(row["total_s"] for row in rows),
        phases={phase: sum(row[f"{phase}_s"] for row in rows) for phase in PHASES},
        evaluation_s=sum(row["evaluation_s"] for row in rows),
        env_steps=sum(row["env_steps"] for row in rows),
        updates=math.nan,
        episode_steps=next((steps for steps in lengths if steps > 0), math.nan),
        has_returns=any(not math.isnan(row["episode_return"]) for row in telling_returns),
    )


def _queueing_s() -> float:
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def _children_cpu_s() -> float:
    children = psutil.Process().children(recursive=True)
    return float(sum(sum(child.cpu_times()[:2]) for child in children))


def profile_sampling(runner: EnvRunner) -> EnvProfile:
    """When nothing else runs."""
    envs, steps, log, patches = runner.config.num_envs_per_env_runner, 2, EventLog(), Hooks()
    runner.sample(num_timesteps=envs)
    trace_sampling(runner, "sample", Lane("", ""), log, patches)
    try:
        while True:
            log.drain()
            # Reading the children is slow, so it stays outside the other clocks.
            children, queueing = _children_cpu_s(), _queueing_s()
            cpu, wall = thread_time(), perf_counter()
            runner.sample(num_timesteps=envs * steps)
            wall, cpu = perf_counter() - wall, thread_time() - cpu
            queueing, children = _queueing_s() - queueing, _children_cpu_s() - children
            if wall >= _PROFILE_S / 2:
                break
            steps = math.ceil(steps * min(20, _PROFILE_S / wall))
    finally:
        patches.undo()
    parts = {e.phase: e.row.busy_s for e in log.drain() if isinstance(e, SpanEnded)}
    return EnvProfile(
        spaces=vector_envs.spaces(runner),
        has_native_vector=vector_envs.has_native_vector(runner),
        wall=(wall - queueing) / steps,
        cpu=cpu / steps,
        children=children / steps,
        env_step=(parts.get("env_step", 0.0) + parts.get("env_reset", 0.0)) / steps,
        inference=parts.get("inference", 0.0) / steps,
    )
