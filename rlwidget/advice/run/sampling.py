"""During the run: runners that are slow or late, and episodes that do not end."""

import math
import statistics

import numpy as np

from ...common.findings import Fix
from ...common.settings import settings_fix
from ...common.words import count, seconds
from ...recording.model import Worker
from ..diagnosis import Diagnosis
from .recent import RecentIterations


def straggler(recent: RecentIterations) -> Diagnosis | None:
    runners = [w for w in recent.roles.get("env_runner", []) if "sample" in w.spans]
    if len(runners) < 2 or recent.family.is_pipeline:
        return None
    busy = {runner.name: recent.busy(runner, "sample") for runner in runners}
    name = max(busy, key=busy.__getitem__)
    slowest = busy.pop(name)
    usual = statistics.median(busy.values())
    lost = (slowest - max(busy.values())) / recent.training_s
    if not (
        recent.passes("straggler", slowest / max(usual, 1e-6), 1.8)
        and recent.passes("straggler", lost, 0.15)
    ):
        return None
    process = recent.trial.workers[name].process
    where = f" (pid {process.pid} on {process.node})" if process else ""
    message = (
        f"{name.capitalize()}{where} samples for {seconds(recent.per_iteration(slowest))} per "
        f"iteration and the others for {seconds(recent.per_iteration(usual))}. They all wait "
        f"for it: at their pace, training would be at most {1 / (1 - min(lost, 0.99)):.1f}× faster."
    )
    options = [Fix("See which part of its sampling is slow", None, _parts_of(name))]
    return Diagnosis("straggler", "warning", message, options)


def _parts_of(worker: str) -> str:
    return f'run.spans.query("worker == {worker!r}").groupby("phase").busy_s.sum()'


def no_episodes(recent: RecentIterations) -> Diagnosis | None:
    rows = recent.trial.iterations.last(50)
    # Once RLlib has a return to report, long episodes are no trouble.
    silent = np.isnan(rows["episode_return"]) & ~(rows["episodes"] > 0)
    steps = np.nansum(rows["env_steps"])
    if not silent.all() or (rows["env_steps"] > 0).sum() < 2:
        return None
    settings = recent.settings
    envs = (settings.get("num_env_runners") or 1) * (settings.get("num_envs_per_env_runner") or 1)
    message = (
        f"No episode has ended in {steps:,.0f} steps ({steps / envs:,.0f} for each of "
        f"{count(envs, 'env')}), so the return is NaN. The episodes are longer than that, "
        "or the env never sets terminated or truncated."
    )
    limit = "env = gymnasium.wrappers.TimeLimit(env, max_episode_steps=1000)"
    options = [Fix("Give episodes a time limit: this changes the task", None, limit)]
    if settings.get("num_envs_per_env_runner", 1) > 1 and recent.family.splits_batch:
        summary = "1 env per runner: each gets further, but sampling may take longer"
        options.insert(0, settings_fix(summary, num_envs_per_env_runner=1))
    return Diagnosis("no-episodes", "warning", message, options)


def sample_timeout(recent: RecentIterations) -> Diagnosis | None:
    timeout, main = recent.settings.get("sample_timeout_s"), recent.trial.workers.get("main")
    runners = recent.roles.get("env_runner", [])
    if not timeout or recent.family.is_pipeline or not main or "sample" not in main.spans:
        return None
    waits = main.spans["sample"].last(3)
    if not (waits["busy_s"] / waits["count"] >= timeout).any():
        return None

    def longest(worker: Worker) -> float:
        running = recent.recording.now - worker.open_spans.get("sample", math.inf)
        if "sample" not in worker.spans:
            return running
        rows = worker.spans["sample"].last(3)
        return float(max([running, *rows["busy_s"] / rows["count"]]))

    late = [took for worker in runners if (took := longest(worker)) >= 0.95 * timeout]
    if not late:
        return None
    message = (
        f"{len(late)} of {count(len(runners), 'env runner')} took longer than sample_timeout_s "
        f"({seconds(timeout)}), up to {seconds(max(late))}. RLlib drops late samples"
        + (", so nothing is learned." if len(late) == len(runners) else ".")
    )
    longer = math.ceil(3 * max(late))
    options = [settings_fix(f"Wait up to {longer:,} s for a sample", sample_timeout_s=longer)]
    return Diagnosis(
        "sample-timeout", "error" if len(late) == len(runners) else "warning", message, options
    )
