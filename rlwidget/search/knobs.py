"""The settings that a search turns, none of which changes what is learned."""

from __future__ import annotations

from typing import NamedTuple

from ..adapter.configs import is_async_mode
from ..common.settings import Launch, Settings
from ..common.words import count
from ..planning.needs import learner_cpus


class Knobs(NamedTuple):
    runners: int
    envs: int
    is_async: bool
    remote_learners: int
    learner_threads: int  # 0: as many as the notebook's own process has
    eval_runners: int
    parallel_eval: bool

    @classmethod
    def of(cls, needs: Settings, launch: Launch) -> Knobs:
        learners = needs["num_learners"] if needs["enable_rl_module_and_learner"] else 0
        cpus = learner_cpus(needs)
        if not learners:
            cpus = max(cpus, needs["num_cpus_for_main_process"])
        evaluates = bool(needs["evaluation_interval"])
        return cls(
            needs["num_env_runners"],
            needs["num_envs_per_env_runner"],
            is_async_mode(needs["gym_env_vectorize_mode"]),
            learners,
            max(1, int(cpus)) if learners or launch == "tune" else 0,
            needs["evaluation_num_env_runners"] if evaluates else 0,
            bool(evaluates and needs["evaluation_parallel_to_training"]),
        )

    @property
    def total_envs(self) -> int:
        return max(1, self.runners) * self.envs

    @property
    def sampling(self) -> tuple[int, int, bool]:
        return self.runners, self.envs, self.is_async

    @property
    def learner(self) -> tuple[int, int]:
        return self.remote_learners, self.learner_threads

    def label(self, original: Knobs) -> str:
        runners = count(self.runners, "runner") if self.runners else "main process"
        mode = " (async)" if self.is_async else ""
        parts = [f"{runners} × {count(self.envs, 'env')}{mode}"]
        if self.learner != original.learner:
            threads = f", {count(self.learner_threads, 'thread')}" if self.learner_threads else ""
            parts.append(f"{'remote' if self.remote_learners else 'local'} learner{threads}")
        if self.eval_runners != original.eval_runners:
            parts.append(count(self.eval_runners, "eval runner"))
        if self.parallel_eval != original.parallel_eval:
            parts.append(f"{'parallel' if self.parallel_eval else 'sequential'} evaluation")
        return ", ".join(parts)
