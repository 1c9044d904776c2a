"""Builds candidates for short runs. It lives in an actor, which can be killed when an env hangs."""

import atexit
import contextlib
import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from time import perf_counter
from typing import cast

from ...adapter import actors, algorithms, failures, hardware, priority
from ...adapter.ray_types import Algorithm, AlgorithmConfig
from ...adapter.reuse import RunnerPool, keep_logs_with_rays
from ..shipping import call_in
from .samples import sample_phase
from .side_by_side import WaveTiming, time_wave
from .timing import Profile, Reply, Timer, profile_sampling

Measure = Callable[[Algorithm], object]


def set_threads(_: object, threads: int) -> None:
    import torch

    torch.set_num_threads(threads)


def yield_to_main(_: object) -> None:
    priority.become_a_worker()


def skip_teardown(_: object) -> None:
    """Unloading torch would take a core from the next run, for seconds."""
    atexit.register(os._exit, 0)


def end_env_processes(_: object) -> None:
    """Of async envs that RLlib did not close. A runner that is kept would keep them too."""
    for process in multiprocessing.active_children():
        if "VectorEnv>" in process.name:  # as gymnasium names them
            process.kill()
            process.join()


class Bench:
    """`worker_threads` is 0 unless it is exported. With `cards` it stands in for the notebook."""

    def __init__(
        self, reserve_cpus: bool, worker_threads: int, cards: Mapping[str, str | None] | None
    ) -> None:
        if cards is not None:
            hardware.use_cards_as_a_driver(cards)
        self._pool, self._worker_threads = RunnerPool(reserve_cpus=reserve_cpus), worker_threads
        keep_logs_with_rays()

    def train(self, config: AlgorithmConfig, threads: int, least_s: float) -> Reply:
        return self._run(config, threads, lambda algo: Timer(algo).run(least_s))

    def profile(self, config: AlgorithmConfig, threads: int) -> Reply:
        return self._run(config, threads, _profile)

    def samples(self, config: AlgorithmConfig, threads: int, phase: str) -> Reply:
        return self._run(config, threads, lambda algo: sample_phase(algo, phase))

    def wave(
        self,
        algorithm: type[Algorithm],
        config: AlgorithmConfig,
        copies: int,
        evaluated_share: float,
        checkpoints: bool,
    ) -> Reply:
        measured: WaveTiming | None
        started, cause = perf_counter(), ""
        self._pool.clear()
        try:
            measured = time_wave(algorithm, config, copies, evaluated_share, checkpoints)
        except Exception as error:
            measured, cause = None, failures.root_cause(error.__cause__ or error, [])
        return Reply(measured=measured, error=cause, runners=0, busy_s=perf_counter() - started)

    def _run(self, config: AlgorithmConfig, threads: int, measure: Measure) -> Reply:
        started, cause = perf_counter(), ""
        try:
            with self._built(config, threads) as algo:
                measured = measure(algo)
        except Exception as error:
            measured, cause = None, failures.root_cause(error, self._pool.constructors)
            self._pool.clear()
        busy_s = perf_counter() - started
        return Reply(measured=measured, error=cause, runners=len(self._pool), busy_s=busy_s)

    @contextlib.contextmanager
    def _built(self, config: AlgorithmConfig, threads: int) -> Iterator[Algorithm]:
        self._pool.constructors.clear()
        set_threads(None, threads)
        end_env_processes(None)
        for call in [call_in(one, "bench.bench", "end_env_processes") for one in self._pool.idle]:
            actors.result(call)
        algo = config.build_algo()
        try:
            for constructor in self._pool.constructors:
                actors.result(constructor)
            each = self._worker_threads or max(1, int(config.num_cpus_per_env_runner))
            calls = []
            for role, _, worker in algorithms.remote_workers(algo):
                if role == "env_runner":
                    calls.append(call_in(worker, "bench.bench", "set_threads", each))
                if role == "learner":
                    calls.append(call_in(worker, "bench.bench", "skip_teardown"))
                if priority.stands_in_for_a_driver():
                    calls.append(call_in(worker, "bench.bench", "yield_to_main"))
            for call in calls:
                actors.result(call)
            yield algo
        finally:
            algo.stop()
            algorithms.stop_learner_threads()


def _profile(algo: Algorithm) -> Profile:
    for role, _, handle in algorithms.remote_workers(algo):
        if role == "env_runner":
            call = call_in(handle, "bench.timing", "profile_sampling")
            return cast(Profile, actors.result(call))
    return profile_sampling(algorithms.local_runner(algo))
