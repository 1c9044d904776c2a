"""During the run: a learner that has too few threads, or gets more than it can train on."""

import math

from ...accounting.causes import largest_phase
from ...common.findings import Fix, make_fix
from ...common.settings import settings_fix
from ...common.words import count, seconds
from ...planning.needs import learner_gpus, learner_is_local
from ...recording.model import Worker
from ..diagnosis import Diagnosis
from ..plan.cpus import USEFUL_THREADS
from .recent import RecentIterations
from .remedies import remedies

_LARGE_MINIBATCH_S = 0.015  # in a shorter one, Python takes much of the time
_DROPPED_RATIO, _LEAST_UPDATES = 2.0, 5


def _idle_cores(recent: RecentIterations, process: Worker) -> float:
    """On its node while it learns."""
    node = process.process and recent.recording.nodes.get(process.process.node or "")
    if not node:
        return 0.0
    beside = [
        worker
        for trial in recent.recording.trials.values()
        # The others of its own trial wait meanwhile, unless it is a pipeline.
        if trial is not recent.trial or recent.family.is_pipeline
        for worker in trial.workers.values()
        if worker is not process and worker.process and worker.process.node == node.name
    ]
    loads = [recent.mean(worker, "cpu_cores") for worker in beside]
    used = sum(load for load in loads if not math.isnan(load))
    waited = recent.mean(process, "cpu_wait_cores")
    learners = 1 if recent.family.is_pipeline else len(recent.roles.get("learner", [process]))
    unused = (node.cores - used) / learners - 1
    # Work that nobody watches may have the rest.
    return 0.0 if waited > 0.25 else min(unused, recent.recording.idle_cores.get(node.name, 0))


def _more_threads(recent: RecentIterations, process: Worker, threads: int) -> Fix:
    is_local = learner_is_local(recent.settings)
    if is_local and recent.trial.launch == "build":
        return make_fix(f"{threads} threads", python=f"torch.set_num_threads({threads})")
    if process.process and process.process.cpu_reserved >= 2:
        action = "Unset OMP_NUM_THREADS before Ray starts, so that each CPU gives a worker a thread"
        return make_fix(action, python='os.environ.pop("OMP_NUM_THREADS")')
    setting = "num_cpus_for_main_process" if is_local else "num_cpus_per_learner"
    action = f"{count(threads, 'CPU')} for the learner, which gives it as many threads"
    return settings_fix(action, "more CPUs are reserved", **{setting: threads})


def learner_threads(recent: RecentIterations) -> Diagnosis | None:
    main = recent.trial.workers.get("main")
    learner = recent.roles.get("learner", [main])[0]
    if not (learner and main and learner.torch_threads == 1 and recent.settings):
        return None
    phase = largest_phase(recent.tree)
    if learner_gpus(recent.settings) or not phase or phase.node.kind != "learn":
        return None
    process = main if learner_is_local(recent.settings) else learner
    in_torch_s = recent.busy(learner, "forward") + recent.busy(learner, "backward")
    idle = round(_idle_cores(recent, process))
    computes = recent.cores_during(process, learner.spans["learn"], "cpu_cores") > 0.6
    if idle < 1 or not computes or in_torch_s < 0.5 * recent.busy(learner, "learn"):
        return None
    passes = learner.sum_over("backward", "count", recent.start, recent.end)
    each_s, threads = in_torch_s / max(passes, 1), min(idle + 1, USEFUL_THREADS)
    share = phase.seconds / recent.tree.seconds
    headline = (
        f"Learning takes {share:.0%} of the time, and the learner has one thread while "
        f"{count(idle, 'core')} {'is' if idle == 1 else 'are'} idle."
    )
    fix = _more_threads(recent, process, threads)
    if each_s < _LARGE_MINIBATCH_S:
        details = f"A minibatch takes only {1000 * each_s:.0f} ms, so threads may gain little."
        return Diagnosis("learner-threads", "info", headline, [fix], details=details)
    options, details = [fix, *remedies(phase, recent)], f"A minibatch takes {seconds(each_s)}."
    saves = phase.saves(recent.tree) * (1 - 1 / threads)
    return Diagnosis(
        "learner-threads",
        "info",
        headline,
        options,
        saves,
        ("learner-bound",),
        details=details,
        saves=saves,
    )


def samples_dropped(recent: RecentIterations) -> Diagnosis | None:
    learners, start, end = recent.roles.get("learner", []), recent.start, recent.end
    trained = sum(one.sum_over("learn", "steps", start, end) for one in learners)
    done = sum(one.sum_over("learn", "count", start, end) for one in learners)
    # Samples arrive in lumps, and a learner with time to spare takes them all in the end.
    if not (trained and done >= _LEAST_UPDATES and recent.largest_phase == "learn"):
        return None
    sampling, training = recent.spent("env_steps") / recent.training_s, trained / (end - start)
    if not recent.passes("samples-dropped", sampling / training, _DROPPED_RATIO):
        return None
    dropped = 1 - training / sampling
    headline = (
        f"At least {dropped:.0%} of the samples are never learned from: the learner is too slow."
    )
    details = (
        f"The runners sample {sampling:,.0f} env steps a second and the learner trains on "
        f"{training:,.0f}."
    )
    runners = recent.settings.get("num_env_runners") or 0
    options = []
    if (enough := math.ceil(runners * training / sampling * 1.2)) < runners:
        cost = "frees CPUs, and fewer samples are dropped"
        options.append(settings_fix(count(enough, "env runner"), cost, num_env_runners=enough))
    return Diagnosis("samples-dropped", "warning", headline, options, dropped, details=details)
