"""Times short real runs. It lives in an actor, which can be killed when an env hangs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from time import perf_counter, thread_time
from typing import Any

import psutil

from ..adapter import algorithms
from ..adapter.patching import Patches
from ..adapter.reuse import RunnerPool
from ..common.words import PHASES, SAMPLING_PARTS, describe_error
from .events import EventLog
from .shipping import call_in
from .tracer import AlgorithmTracer
from .worker_tracer import trace_sampling

_PROFILE_S = 0.5
# Next to an iteration this long, what a first one loses to warming up does not count.
_LONG_ITERATION_S = 4.0


def set_threads(_: Any, threads: int) -> None:
    import torch

    torch.set_num_threads(threads)


def _queueing_s() -> float:
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def _children_cpu_s() -> float:
    children = psutil.Process().children(recursive=True)
    return float(sum(sum(child.cpu_times()[:2]) for child in children))


def profile_sampling(runner: Any) -> dict[str, float]:
    """Seconds per step of all of a runner's envs: in all, on the CPU, and in each part."""
    envs, steps, log, patches = runner.config.num_envs_per_env_runner, 2, EventLog(), Patches()
    runner.sample(num_timesteps=envs)
    trace_sampling(runner, "sample", ("", ""), log, patches)
    try:
        while True:
            log.drain()
            before = _children_cpu_s(), _queueing_s(), thread_time(), perf_counter()
            runner.sample(num_timesteps=envs * steps)
            after = perf_counter(), thread_time(), _queueing_s(), _children_cpu_s()
            wall, cpu, queueing, children = (
                a - b for a, b in zip(after, before[::-1], strict=True)
            )
            if wall >= _PROFILE_S / 2:
                break
            steps = math.ceil(steps * min(20, _PROFILE_S / wall))
    finally:
        patches.undo()
    parts = {event[3]: event[6] for event in log.drain() if event[0] == "span"}
    spent = {"wall": wall - queueing, "cpu": cpu, "children": children}
    spent |= {part: parts.get(part, 0.0) for part in SAMPLING_PARTS}
    return {name: seconds / steps for name, seconds in spent.items()}


class _MainOnlyTracer(AlgorithmTracer):
    def _trace_remote_workers(self) -> None:
        """The phases of the main process are all that a measurement needs."""


class Bench:
    def __init__(self, reserve_cpus: bool) -> None:
        self._pool = RunnerPool(reserve_cpus=reserve_cpus)

    def run(self, task: str, config: Any, threads: int, *args: Any) -> dict[str, Any]:
        """Returns what the task measured, or {"error": why not}."""
        result: dict[str, Any]
        try:
            with self._built(config, threads) as algo:
                result = getattr(self, f"_{task}")(algo, *args)
        except Exception as error:
            result = {"error": self._reason(error)}
            self._pool.clear()
        return {**result, "runners": len(self._pool)}

    @contextlib.contextmanager
    def _built(self, config: Any, threads: int) -> Iterator[Any]:
        import ray

        self._pool.restarts.clear()
        set_threads(None, threads)
        algo = config.build_algo()
        try:
            ray.get(self._pool.restarts)
            each = max(1, int(config.num_cpus_per_env_runner))
            runners = [h for role, _, h in algorithms.remote_workers(algo) if role == "env_runner"]
            ray.get([call_in(runner, "bench", "set_threads", each) for runner in runners])
            yield algo
        finally:
            algo.stop()

    def _reason(self, error: BaseException) -> str:
        import ray

        try:
            ray.get(self._pool.restarts, timeout=1)
        except ray.exceptions.RayTaskError as constructor_error:
            error = constructor_error
        except ray.exceptions.RayError:
            pass  # that process is gone, and `error` says why
        while error.__cause__ and not isinstance(error, ray.exceptions.RayError):
            error = error.__cause__
        lines = [line.strip() for line in describe_error(error).splitlines() if line.strip()]
        # The text holds the whole remote traceback, and RLlib wraps an env's error in its own.
        causes = [line for line in lines if line.partition(":")[0].isidentifier() and ": " in line]
        causes = [line for line in causes if not line.startswith(("RayTaskError", "Actor"))]
        return (causes or lines)[-1][:300]

    def _profile(self, algo: Any) -> dict[str, float]:
        import ray

        for role, _, handle in algorithms.remote_workers(algo):
            if role == "env_runner":
                profile: dict[str, float] = ray.get(call_in(handle, "bench", "profile_sampling"))
                return profile
        return profile_sampling(algorithms.local_runner(algo))

    def _train(self, algo: Any, least_s: float, skip_warm_up: bool) -> dict[str, Any]:
        log = EventLog()
        _MainOnlyTracer(algo, "", "", log)

        def iterate() -> dict[str, float]:
            trained = algorithms.lifetime_trained_steps(algo)
            algo.train()
            row: dict[str, float] = next(e[3] for e in log.drain() if e[0] == "iteration")
            return row | {"trained_steps": algorithms.lifetime_trained_steps(algo) - trained}

        started, first = perf_counter(), iterate()
        counts = not skip_warm_up and first["total_s"] >= _LONG_ITERATION_S
        rows, warm = [first] if counts else [], first
        # A replay buffer fills, and an async pipeline starts, before anything is learned.
        while skip_warm_up and not (warm["learn_s"] and warm["env_steps"]):
            warm = iterate()
        while sum(row["total_s"] for row in rows) < least_s:
            rows.append(iterate())
        sums = ("total_s", "env_steps", "trained_steps", *(f"{phase}_s" for phase in PHASES))
        return {
            **{name: sum(row[name] for row in rows) for name in sums},
            "iterations": len(rows),
            "training_s": perf_counter() - started,
            "has_returns": not math.isnan((rows[-1] if skip_warm_up else first)["episode_return"]),
        }
