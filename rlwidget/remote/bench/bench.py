"""Builds candidates for short runs. It lives in an actor, which can be killed when an env hangs."""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from ...adapter import algorithms, priority
from ...adapter.reuse import RunnerPool
from ...common.words import describe_error
from ..shipping import call_in
from .profiling import profile_sampling
from .timing import Timer


def set_threads(_: Any, threads: int) -> None:
    import torch

    torch.set_num_threads(threads)


def yield_to_main(_: Any) -> None:
    priority.become_a_worker()


def skip_teardown(_: Any) -> None:
    """Unloading torch would take a core from the next run, for seconds."""
    atexit.register(os._exit, 0)


class Bench:
    def __init__(self, reserve_cpus: bool) -> None:
        self._pool = RunnerPool(reserve_cpus=reserve_cpus)

    def run(self, task: str, config: Any, threads: int, *args: Any) -> dict[str, Any]:
        """Returns what the task measured, or {"error": why not}."""
        result: dict[str, Any]
        started = perf_counter()
        try:
            with self._built(config, threads) as algo:
                result = getattr(self, f"_{task}")(algo, *args)
        except Exception as error:
            result = {"error": self._reason(error)}
            self._pool.clear()
        return {**result, "runners": len(self._pool), "busy_s": perf_counter() - started}

    @contextlib.contextmanager
    def _built(self, config: Any, threads: int) -> Iterator[Any]:
        import ray

        self._pool.restarts.clear()
        set_threads(None, threads)
        algo = config.build_algo()
        try:
            ray.get(self._pool.restarts)
            each = max(1, int(config.num_cpus_per_env_runner))
            calls = []
            for role, _, worker in algorithms.remote_workers(algo):
                if role == "env_runner":
                    calls.append(call_in(worker, "bench.bench", "set_threads", each))
                if role == "learner":
                    calls.append(call_in(worker, "bench.bench", "skip_teardown"))
                if priority.stands_in_for_a_driver():
                    calls.append(call_in(worker, "bench.bench", "yield_to_main"))
            ray.get(calls)
            yield algo
        finally:
            algo.stop()
            algorithms.stop_learner_threads()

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
                return dict(ray.get(call_in(handle, "bench.profiling", "profile_sampling")))
        return profile_sampling(algorithms.local_runner(algo))

    def _train(self, algo: Any, least_s: float) -> dict[str, Any]:
        return Timer(algo).run(least_s)
