"""During the run: workers that wait for a core, or leave theirs idle."""

import math
from collections.abc import Iterator

from ...common import words
from ...common.findings import Fix
from ...common.settings import settings_fix
from ...common.words import count
from ..diagnosis import Diagnosis
from .bottlenecks import MEASURE
from .recent import RecentIterations

_CPU_SETTINGS = {
    "main": "num_cpus_for_main_process",
    "env_runner": "num_cpus_per_env_runner",
    "eval_runner": "num_cpus_per_eval_runner",
    "learner": "num_cpus_per_learner",
}


def cpu_starved(recent: RecentIterations) -> Diagnosis | None:
    runners = recent.roles.get("env_runner", [])
    used, waited = (recent.cores(runners, column) for column in ("cpu_cores", "cpu_wait_cores"))
    threshold = recent.family.usual_core_wait
    if not (used > 0.05 and recent.passes("cpu-starved", waited / (used + waited), threshold)):
        return None
    share, wanted = waited / (used + waited), used + waited
    if len(runners) == 1:
        message = (
            f"The env runner spends {share:.0%} of its working time waiting for a core: it gets "
            f"{used:.1f} cores and wants {wanted:.1f}. Adding runners cannot help."
        )
    else:
        message = (
            f"The {count(len(runners), 'env runner')} spend {share:.0%} of their working time "
            f"waiting for a core: they get {used:.1f} cores and want {wanted:.1f}. Adding runners "
            "cannot help; fewer would do the same work with less overhead."
        )

    def options() -> Iterator[Fix]:
        keep = max(1, round(len(runners) * used / (used + waited)))
        if not recent.family.replays and recent.settings and keep < len(runners):
            envs = recent.settings["num_envs_per_env_runner"] * max(1, len(runners) // keep)
            yield settings_fix(
                f"{count(keep, 'env runner')} with {count(envs, 'env')} each",
                num_env_runners=keep,
                num_envs_per_env_runner=envs,
                **({"rollout_fragment_length": "auto"} if recent.family.splits_batch else {}),
            )
        yield MEASURE

    return Diagnosis("cpu-starved", "warning", message, options())


def idle_reservation(recent: RecentIterations) -> Diagnosis | None:
    idle = []
    for role, workers in recent.roles.items():
        reserved = sum(worker.process.cpu_reserved for worker in workers if worker.process)
        used = recent.cores(workers, "cpu_cores")
        if reserved >= 2 and recent.passes("idle-reservation", reserved / max(used, 1e-3), 4):
            idle.append((reserved - used, role, reserved, used))
    if not idle:
        return None
    unused, role, reserved, used = max(idle)
    workers = recent.roles[role]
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
