"""Before the run: will it use the cores and GPUs well?"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator

from ...adapter.configs import is_async_mode
from ...common.findings import Fix
from ...common.settings import settings_fix
from ...common.words import ROLE_NAMES, count, listing, number
from ...planning.needs import eval_value, learner_cpus, learner_gpus, learner_is_local
from ...planning.outcome import Outcome
from ..diagnosis import SHARED_GPU, Diagnosis
from .resizing import with_runners

# RLlib's default networks are small: past this, more threads only add overhead.
_USEFUL_THREADS = 8
_CROWDED = 2  # busy threads per core


def cpus_miscounted(outcome: Outcome) -> Diagnosis | None:
    for node in outcome.cluster.nodes:
        counts, counted = node.cpus, node.total.get("CPU", 0)
        if not counts.allowed or counted < counts.allowed + 1:
            continue
        allowed = max(1, int(counts.allowed))
        message = (
            f"Ray counts {count(counted, 'CPU')} on {node.name}, but {counts.limited_by} allows "
            f"{number(counts.allowed)} (physical cores: {counts.physical or 'unknown'}, logical: "
            f"{counts.logical or 'unknown'}). Workers beyond that take turns on the same cores."
        )
        restart = "ray.shutdown()\n" * (outcome.cluster.kind == "connected")
        fix = Fix("Tell Ray the real count", None, f"{restart}ray.init(num_cpus={allowed})")
        return Diagnosis("cpus-miscounted", "warning", message, [fix])
    return None


def _wide_processes(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    asked = {
        "num_cpus_for_main_process": ("main", needs["num_cpus_for_main_process"]),
        "num_cpus_per_env_runner": ("env_runner", needs["num_cpus_per_env_runner"]),
        "num_cpus_per_learner": ("learner", learner_cpus(needs)),
    }
    present = {bundle.role for bundle in outcome.bundles}
    present |= {"learner"} if "main" in present else set()
    wide = {
        setting: (role, cpus)
        for setting, (role, cpus) in asked.items()
        if role in present and cpus >= 2 * _USEFUL_THREADS
    }
    if is_async_mode(needs["gym_env_vectorize_mode"]):
        wide.pop("num_cpus_per_env_runner", None)  # its envs are processes of their own
    if not wide:
        return None
    who = listing(
        f"the {ROLE_NAMES[role]} gets {count(cpus, 'CPU')}" for role, cpus in wide.values()
    )
    message = (
        f"{who[0].upper()}{who[1:]}, and torch starts as many threads. A network of usual size "
        f"gains nothing past about {_USEFUL_THREADS}, and they mostly wait for each other."
    )
    settings = {setting: 1 if role == "env_runner" else 4 for setting, (role, _) in wide.items()}
    fix = settings_fix("Fewer CPUs for it: a very large model may learn more slowly", **settings)
    return Diagnosis("too-many-threads", "warning", message, [fix])


def _crowded_cores(outcome: Outcome) -> Diagnosis | None:
    threads: Counter[str] = Counter()
    for role, resources in outcome.bundles:
        threads[role] += max(1, int(resources.get("CPU", 0)))
    train, evaluate = threads["env_runner"], threads["eval_runner"]
    parallel = outcome.needs["evaluation_parallel_to_training"]
    busy, cores = train + evaluate if parallel else max(train, evaluate), outcome.cluster.cores
    if outcome.room != "fits" or not cores or busy <= _CROWDED * cores:
        return None
    message = (
        f"{busy:,} runner threads work at once on {count(cores, 'core')}. That pays only if the "
        "env mostly waits; otherwise it is slower than one runner per core."
    )
    keep = max(1, int(cores) - 1)
    settings = with_runners(outcome, min(keep, outcome.needs["num_env_runners"]))
    if outcome.needs["evaluation_num_env_runners"] > keep:
        settings["evaluation_num_env_runners"] = keep
    fix = settings_fix(f"At most {count(keep, 'runner')}: one per core", **settings)
    return Diagnosis("too-many-threads", "warning", message, [fix])


def _unlimited_notebook(outcome: Outcome) -> Diagnosis | None:
    needs, cluster = outcome.needs, outcome.cluster
    if outcome.launch != "build" or not learner_is_local(needs) or learner_gpus(needs):
        return None
    threads = cluster.nodes[0].cpus.physical or 0
    if cluster.kind != "what-if" and "torch" in sys.modules:
        threads = sys.modules["torch"].get_num_threads()
    if threads < 2 * _USEFUL_THREADS:
        return None
    message = (
        f"The learner runs in the notebook's own process, where torch uses {threads} threads. "
        f"A network of usual size gains nothing past about {_USEFUL_THREADS}."
    )
    fix = Fix("Limit torch's threads", None, "torch.set_num_threads(4)")
    return Diagnosis("too-many-threads", "info", message, [fix])


def too_many_threads(outcome: Outcome) -> Diagnosis | None:
    return _wide_processes(outcome) or _crowded_cores(outcome) or _unlimited_notebook(outcome)


def _give_learner(outcome: Outcome, gpus: float) -> dict[str, float]:
    new_stack = outcome.needs["enable_rl_module_and_learner"]
    return {"num_gpus_per_learner" if new_stack else "num_gpus": gpus}


def ignored_gpu_setting(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    if not needs["enable_rl_module_and_learner"] or not needs["num_gpus"]:
        return None
    if needs["num_gpus"] == outcome.source.algorithm.get_default_config().num_gpus:
        return None  # IMPALA's own default, which the user has not set
    message = (
        f"num_gpus={number(needs['num_gpus'])} does nothing on the default API stack. "
        "The learner gets its GPU from num_gpus_per_learner."
    )

    def options() -> Iterator[Fix]:
        if not learner_gpus(needs):
            share = min(needs["num_gpus"], 1)
            summary = f"{count(share, 'GPU')} for the learner" + f": {SHARED_GPU}" * (share < 1)
            yield settings_fix(summary, num_gpus=0, num_gpus_per_learner=share)
        yield settings_fix("Remove the setting: nothing else changes", num_gpus=0)

    return Diagnosis("ignored-gpu-setting", "warning", message, options())


def gpu_unused(outcome: Outcome) -> Diagnosis | None:
    gpus = outcome.cluster.total.get("GPU")
    if not gpus or outcome.demand.get("GPU") or learner_gpus(outcome.needs):
        return None
    message = f"The cluster has {count(gpus, 'GPU')} and this config asks for none."
    summary = "1 GPU for the learner: it pays for large models and batches, seldom for small ones"
    return Diagnosis(
        "gpu-unused", "info", message, [settings_fix(summary, **_give_learner(outcome, 1))]
    )


def gpus_on_runners(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    runners = [b for b in outcome.bundles if b.role in ("env_runner", "eval_runner")]
    held = sum(bundle.resources.get("GPU", 0) for bundle in runners)
    if not held or outcome.source.replaced_request:
        return None
    starved = outcome.cluster.total.get("GPU", 0) - held < (learner_gpus(needs) or 0.01)
    message = (
        f"Runners hold {count(held, 'GPU')}"
        + (", which leaves too little for the learner. " if starved else ". ")
        + "A runner passes only a few observations through the model at a time, so a GPU "
        "rarely pays there unless the env itself needs one."
    )
    settings: dict[str, float] = {"num_gpus_per_env_runner": 0}
    if needs.get("num_gpus_per_eval_runner"):
        settings["num_gpus_per_eval_runner"] = 0
    if not needs["num_cpus_per_env_runner"] or not eval_value(needs, "num_cpus_per_eval_runner"):
        settings["num_cpus_per_env_runner"] = needs["num_cpus_per_env_runner"] or 1
    options = [settings_fix("No GPUs for runners: they run the model on their CPUs", **settings)]
    if not learner_gpus(needs):
        moved = settings | _give_learner(outcome, 1)
        options.insert(0, settings_fix("Give the GPU to the learner instead", **moved))
    return Diagnosis("gpus-on-runners", "warning", message, options)


RULES = (cpus_miscounted, too_many_threads, ignored_gpu_setting, gpus_on_runners, gpu_unused)
