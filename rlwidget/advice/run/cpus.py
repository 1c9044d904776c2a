"""During the run: workers that wait for a core, or leave theirs idle."""

import math
from collections.abc import Iterator

from ...accounting.causes import LEAST_SHARE, largest_phase
from ...common import words
from ...common.findings import Fix, Severity, make_fix
from ...common.settings import settings_fix
from ...common.words import count
from ..diagnosis import Diagnosis
from .recent import RecentIterations
from .remedies.sampling import MEASURE

_CPU_SETTINGS = {
    "main": "num_cpus_for_main_process",
    "env_runner": "num_cpus_per_env_runner",
    "eval_runner": "num_cpus_per_eval_runner",
    "learner": "num_cpus_per_learner",
}
_CROWDED = 0.3


def cpu_starved(recent: RecentIterations) -> Diagnosis | None:
    learner = _learner_starved(recent)
    found = filter(None, [_runners_starved(recent, learner), learner])
    return max(found, key=lambda diagnosis: diagnosis.cost, default=None)


def _learner_starved(recent: RecentIterations) -> Diagnosis | None:
    tree, phase = recent.tree, largest_phase(recent.tree)
    if not phase or phase.node.kind != "learn" or recent.family.is_pipeline:
        return None
    waited = phase.split.core_wait / phase.seconds
    if not recent.passes("cpu-starved", waited, _CROWDED):
        return None
    share, lost = phase.seconds / tree.seconds, phase.split.core_wait / tree.seconds
    headline = (
        f"Learning takes {share:.0%} of the time, and spends {waited:.0%} of that waiting for a "
        "core."
    )
    details, options = "This machine has more busy threads than cores.", []
    threads = recent.trial.workers["main"].torch_threads or 1
    if threads > 1 and recent.trial.launch == "build":
        details += f" Each of torch's {threads} threads then waits for the others."
        options = [make_fix("1 thread for torch", python="torch.set_num_threads(1)")]
    # Threads that spin while they wait lose more than this share, so it gives no gain.
    explains = ("learner-bound",)
    return Diagnosis("cpu-starved", "warning", headline, options, lost, explains, details=details)


def _runners_starved(recent: RecentIterations, learner: Diagnosis | None) -> Diagnosis | None:
    tree, runners = recent.tree, recent.samplers
    if not recent.is_starved or not tree.split.core_wait > 0:
        return None
    lost = theirs = tree.split.core_wait / tree.seconds
    is_main = runners[0].role == "main"  # then its load is that of learning too
    if not is_main and not recent.family.is_pipeline:  # they rest while it learns
        learning = (path[-1].split for path in tree.outermost(lambda node: node.kind == "learn"))
        theirs -= sum(split.core_wait for split in learning if split.core_wait > 0) / tree.seconds
    if not recent.passes("cpu-starved", theirs, LEAST_SHARE):
        return None
    used, waited = (recent.cores(runners, column) for column in ("cpu_cores", "cpu_wait_cores"))
    share = waited / (used + waited)
    who = f"The {count(len(runners), 'env runner')} spend {share:.0%} of their"
    if len(runners) == 1:
        who = f"The {words.ROLE_NAMES[runners[0].role]} spends {share:.0%} of its"
    headline = f"{who} working time waiting for a core."
    details = (
        f"{'It' if is_main else 'Sampling'} gets {used:.1f} cores and could use "
        f"{used + waited:.1f}. Waiting for a core takes {lost:.0%} of the run's time."
    )
    if is_main and learner:
        details += f" {learner.details}"

    def options() -> Iterator[Fix]:
        if is_main and learner:
            yield from learner.options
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

    explains = ("sampling-bound", "learner-bound")[: 2 if is_main else 1]
    return Diagnosis(
        "cpu-starved", "warning", headline, options(), theirs, explains, details=details, saves=lost
    )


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
    headline = f"{who}: {count(reserved, 'CPU')} reserved, {used:.1f} used on average."
    details = "Other trials cannot have the rest."
    each = reserved / len(workers)
    less = max(1, math.ceil(2 * used / len(workers))) if each > 1 else each / 2
    options = []
    if role in _CPU_SETTINGS:
        cost = "frees CPUs for other trials; this one gets no faster"
        options = [settings_fix(f"{count(less, 'CPU')} each", cost, **{_CPU_SETTINGS[role]: less})]
    severity: Severity = "warning" if unused >= 8 else "info"
    return Diagnosis("idle-reservation", severity, headline, options, details=details)
