"""During the run: workers that are starved, idle, slow, silent, growing or dead."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...common import words
from ...common.findings import Fix
from ...common.settings import settings_fix
from ...common.words import count, listing, seconds
from ...recording.model import ITERATIONS, SPANS, USAGE, Worker
from ...recording.series import mean_over
from ..diagnosis import Diagnosis
from .bottlenecks import MEASURE
from .recent import Evidence

_CPU_SETTINGS = {
    "main": "num_cpus_for_main_process",
    "env_runner": "num_cpus_per_env_runner",
    "eval_runner": "num_cpus_per_eval_runner",
    "learner": "num_cpus_per_learner",
}
_LEAST_GROWTH_WINDOW_S, _GROWTH_WINDOW_S, _GROWTH_HORIZON_S = 6.0, 120.0, 3600.0
_LEAST_GROWTH_BYTES = 100e6


def cpu_starved(evidence: Evidence) -> Diagnosis | None:
    runners = evidence.roles.get("env_runner", [])
    used, waited = (evidence.cores(runners, column) for column in ("cpu_cores", "cpu_wait_cores"))
    threshold = evidence.family.usual_core_wait
    if not (used > 0.05 and evidence.passes("cpu-starved", waited / (used + waited), threshold)):
        return None
    message = (
        f"The {count(len(runners), 'env runner')} spend {waited / (used + waited):.0%} of their "
        f"working time waiting for a core: they get {used:.1f} cores and want {used + waited:.1f}. "
        "Adding runners cannot help; fewer would do the same work with less overhead."
    )

    def options() -> Iterator[Fix]:
        keep = max(1, round(len(runners) * used / (used + waited)))
        if not evidence.family.replays and evidence.settings and keep < len(runners):
            envs = evidence.settings["num_envs_per_env_runner"] * max(1, len(runners) // keep)
            yield settings_fix(
                f"{count(keep, 'env runner')} with {count(envs, 'env')} each",
                num_env_runners=keep,
                num_envs_per_env_runner=envs,
                **({"rollout_fragment_length": "auto"} if evidence.family.splits_batch else {}),
            )
        yield MEASURE

    return Diagnosis("cpu-starved", "warning", message, options())


def idle_reservation(evidence: Evidence) -> Diagnosis | None:
    idle = []
    for role, workers in evidence.roles.items():
        reserved = sum(worker.process.cpu_reserved for worker in workers if worker.process)
        used = evidence.cores(workers, "cpu_cores")
        if reserved >= 2 and evidence.passes("idle-reservation", reserved / max(used, 1e-3), 4):
            idle.append((reserved - used, role, reserved, used))
    if not idle:
        return None
    unused, role, reserved, used = max(idle)
    workers = evidence.roles[role]
    who = "The main process" if role == "main" else count(len(workers), words.ROLE_NAMES[role])
    message = (
        f"{who}: {count(reserved, 'CPU')} reserved, {used:.1f} used on average. "
        "Other trials cannot have the rest."
    )
    each = reserved / len(workers)
    less = max(1, math.ceil(2 * used / len(workers))) if each > 1 else each / 2
    options = []
    if role in _CPU_SETTINGS:
        summary = f"{count(less, 'CPU')} each: frees CPUs for other trials; this one gets no faster"
        options.append(settings_fix(summary, **{_CPU_SETTINGS[role]: less}))
    return Diagnosis("idle-reservation", "warning" if unused >= 8 else "info", message, options)


def straggler(evidence: Evidence) -> Diagnosis | None:
    runners = [w for w in evidence.roles.get("env_runner", []) if "sample" in w.spans]
    if len(runners) < 2 or evidence.family.is_pipeline:
        return None
    *others, (slowest, name) = sorted((evidence.busy(w, "sample"), w.name) for w in runners)
    usual = statistics.median(busy for busy, _ in others)
    lost = (slowest - others[-1][0]) / evidence.training_s
    if not (
        evidence.passes("straggler", slowest / max(usual, 1e-6), 1.8)
        and evidence.passes("straggler", lost, 0.15)
    ):
        return None
    process = evidence.trial.workers[name].process
    where = f" (pid {process.pid} on {process.node})" if process else ""
    message = (
        f"{name.capitalize()}{where} samples for {seconds(evidence.per_iteration(slowest))} per "
        f"iteration and the others for {seconds(evidence.per_iteration(usual))}. They all wait "
        f"for it: at their pace, training would be at most {1 / (1 - min(lost, 0.99)):.1f}× faster."
    )
    options = [Fix("See which part of its sampling is slow", None, _parts_of(name))]
    return Diagnosis("straggler", "warning", message, options)


def _parts_of(worker: str) -> str:
    return f'run.spans.query("worker == {worker!r}").groupby("phase").busy_s.sum()'


def no_episodes(evidence: Evidence) -> Diagnosis | None:
    rows = evidence.trial.iterations.last(50)
    # Once RLlib has a return to report, long episodes are no trouble.
    silent = np.isnan(rows[:, ITERATIONS["episode_return"]]) & ~(
        rows[:, ITERATIONS["episodes"]] > 0
    )
    steps = np.nansum(rows[:, ITERATIONS["env_steps"]])
    if not silent.all() or (rows[:, ITERATIONS["env_steps"]] > 0).sum() < 2:
        return None
    settings = evidence.settings
    envs = (settings.get("num_env_runners") or 1) * (settings.get("num_envs_per_env_runner") or 1)
    message = (
        f"No episode has ended in {steps:,.0f} steps ({steps / envs:,.0f} for each of "
        f"{count(envs, 'env')}), so the return is NaN. The episodes are longer than that, "
        "or the env never sets terminated or truncated."
    )
    limit = "env = gymnasium.wrappers.TimeLimit(env, max_episode_steps=1000)"
    options = [Fix("Give episodes a time limit: this changes the task", None, limit)]
    if settings.get("num_envs_per_env_runner", 1) > 1 and evidence.family.splits_batch:
        summary = "1 env per runner: each gets further, but sampling may take longer"
        options.insert(0, settings_fix(summary, num_envs_per_env_runner=1))
    return Diagnosis("no-episodes", "warning", message, options)


def sample_timeout(evidence: Evidence) -> Diagnosis | None:
    timeout, main = evidence.settings.get("sample_timeout_s"), evidence.trial.workers.get("main")
    runners = evidence.roles.get("env_runner", [])
    if not timeout or evidence.family.is_pipeline or not main or "sample" not in main.spans:
        return None
    waits = main.spans["sample"].last(3)
    if not (waits[:, SPANS["busy_s"]] / waits[:, SPANS["count"]] >= timeout).any():
        return None

    def longest(worker: Worker) -> float:
        running = evidence.recording.now - worker.open_spans.get("sample", math.inf)
        rows = worker.spans["sample"].last(3) if "sample" in worker.spans else np.ones((0, 4))
        return float(max([running, *rows[:, SPANS["busy_s"]] / rows[:, SPANS["count"]]]))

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


def _growth(worker: Worker, start: float, end: float) -> float:
    """Bytes per second, if memory rose from each quarter of the window to the next."""
    rows = worker.usage.after(start)
    if (
        not len(rows)
        or rows[-1, USAGE["memory_bytes"]] - rows[0, USAGE["memory_bytes"]] < _LEAST_GROWTH_BYTES
    ):
        return 0.0
    edges = np.linspace(start, end, 5)
    rises = np.diff([mean_over(rows, USAGE["memory_bytes"], *pair) for pair in pairwise(edges)])
    return (
        float(rises.mean() / (edges[1] - edges[0])) if rises.min() > 0.3 * rises.mean() > 0 else 0.0
    )


def memory_growth(evidence: Evidence) -> Diagnosis | None:
    warm = evidence.trial.iterations.earliest("end_s")
    start, end = max(warm, evidence.end - _GROWTH_WINDOW_S), evidence.end
    if end - start < _LEAST_GROWTH_WINDOW_S:
        return None
    growing: dict[str, list[tuple[float, Worker]]] = {}
    for worker in evidence.trial.workers.values():
        if worker.process and worker.process.node and (rate := _growth(worker, start, end)):
            growing.setdefault(worker.process.node, []).append((rate, worker))
    for node, rates in growing.items():
        free = getattr(evidence.recording.nodes.get(node), "memory_free", None)
        left = free / sum(rate for rate, _ in rates) if free else math.inf
        if evidence.passes("memory-growth", _GROWTH_HORIZON_S / left, 1):
            rate, worker = max(rates, key=lambda pair: pair[0])
            is_buffer = evidence.family.replays and worker.role == "main"
            message = (
                f"The memory of {worker.name} grows by {words.size(60 * rate)} a minute and is at "
                f"{words.size(worker.usage.latest('memory_bytes'))}. At this rate {node} runs out "
                f"in {count(math.ceil(left / 60), 'minute')}"
                + (", unless the replay buffer is full before." if is_buffer else ".")
            )
            code = f'run.usage.query("worker == {worker.name!r}").plot("time_s", "memory_bytes")'
            summary = "See when it grows; look for a list or cache in the env or a callback"
            return Diagnosis("memory-growth", "warning", message, [Fix(summary, None, code)])
    return None


def worker_restarted(evidence: Evidence) -> Diagnosis | None:
    deaths = sorted(
        (change, worker.name)
        for worker in evidence.trial.workers.values()
        for change in worker.changes
        if change.state in ("restarting", "dead")
    )
    if not deaths:
        return None
    last, name = deaths[-1]
    fate = "and Ray restarts it" if last.state == "restarting" else "for good"
    message = f"{name.capitalize()} died at {seconds(last.time)}, {fate}."
    if len(deaths) > 1:
        message += (
            f" That is {len(deaths)} deaths, of {listing(dict.fromkeys(n for _, n in deaths))}."
        )
    return Diagnosis("worker-restarted", "warning", f"{message} Ray says: {last.reason}")


NEED_ITERATIONS = (cpu_starved, idle_reservation, straggler, memory_growth)
ANY_TIME = (no_episodes, sample_timeout, worker_restarted)
