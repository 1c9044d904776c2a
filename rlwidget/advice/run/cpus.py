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
_CROWDED = 0.3


def cpu_starved(recent: RecentIterations) -> Diagnosis | None:
    if not recent.is_starved:
        return None
    runners = recent.samplers
    used, waited = (recent.cores(runners, column) for column in ("cpu_cores", "cpu_wait_cores"))
    share, wanted = waited / (used + waited), used + waited
    if len(runners) == 1:
        who = "main process" if runners[0].role == "main" else "env runner"
        message = (
            f"The {who} spends {share:.0%} of its working time waiting for a core: it gets "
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

    is_main = runners[0].role == "main"
    held_up = 1.0 if is_main else recent.spent("sample_s") / recent.training_s
    explains = ("sampling-bound", "learner-bound") if is_main else ("sampling-bound",)
    return Diagnosis("cpu-starved", "warning", message, options(), share * held_up, explains)


def idle_reservation(recent: RecentIterations) -> Diagnosis | None:
    if recent.is_starved:  # they use little because they get little
        return None
    idle = []
    for role, workers in recent.roles.items():
        reserved = sum(worker.process.cpu_reserved for worker in workers if worker.process)
        used = recent.cores(workers, "cpu_cores")
        if recent.core_wait(workers) > _CROWDED:
            continue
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
