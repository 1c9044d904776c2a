"""Before the run: would RLlib or Ray refuse it, or read it otherwise than it was meant?"""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterator
from typing import Any

from ...adapter.configs import vector_mode
from ...common.findings import Fix, Severity
from ...common.settings import in_rllib_terms, merged, settings_fix
from ...common.words import amounts, count, listing
from ...planning.machine import visible_gpus
from ...planning.needs import learner_cpus, learner_gpus
from ...planning.outcome import Outcome
from ...planning.scheduler import STRATEGIES
from ...planning.source import Stray
from ..diagnosis import Diagnosis
from .resizing import most_runners, ways_to_start, with_runners


def _reasons(outcome: Outcome, code: str) -> str:
    return " ".join(problem.reason for problem in outcome.problems if problem.code == code)


def _mends(outcome: Outcome, reasons: str) -> Iterator[tuple[str, dict[str, Any]]]:
    needs, config = outcome.needs, outcome.source.config
    if config.framework_str != "torch" and needs["enable_rl_module_and_learner"]:
        yield "Use torch: a custom TensorFlow model must be rewritten", {"framework": "torch"}
    if "rollout_fragment_length" in reasons:
        yield "Let RLlib size the fragments", {"rollout_fragment_length": "auto"}
    for name in ("num_gpus_per_learner", "num_gpus_per_env_runner", "num_gpus"):
        if needs[name] > 1 and needs[name] % 1:
            whole = math.floor(needs[name])
            yield f"{count(whole, 'whole GPU')} in {name}", {name: whole}
    if needs["num_aggregator_actors_per_learner"] and not outcome.family.is_pipeline:
        yield "No aggregators", {"num_aggregator_actors_per_learner": 0}
    if needs["evaluation_parallel_to_training"] and not needs["evaluation_num_env_runners"]:
        yield "Evaluate after training", {"evaluation_parallel_to_training": False}
    if not needs["num_envs_per_env_runner"]:
        yield "1 env per runner", {"num_envs_per_env_runner": 1}
    if "dataset_num_iters_per_learner" in reasons:
        yield "One update from the data per iteration", {"dataset_num_iters_per_learner": 1}
    if "async vector mode" in reasons:
        yield "Step a runner's envs in turn", {"gym_env_vectorize_mode": vector_mode("sync")}
    if "placement strategy" in reasons:
        typed = str(needs["placement_strategy"]).upper()
        nearest = difflib.get_close_matches(typed, STRATEGIES, n=1, cutoff=0)[0]
        yield f"Strategy {nearest}", {"placement_strategy": nearest}
    if "no room for it there" in reasons and not needs["num_cpus_for_main_process"]:
        yield "1 CPU for the main process", {"num_cpus_for_main_process": 1}
    for stray in outcome.source.strays:
        if stray.meant and repr(stray.key) in reasons:
            yield f"Rename {stray.key} to {stray.meant}", {stray.meant: stray.value}


def invalid_config(outcome: Outcome) -> Diagnosis | None:
    if not (reasons := _reasons(outcome, "invalid-config")):
        return None
    mends = dict(_mends(outcome, reasons))
    settings = {name: value for part in mends.values() for name, value in part.items()}
    options = [settings_fix("; ".join(mends), **settings)] if mends else []
    return Diagnosis("invalid-config", "error", reasons, options)


def zero_cpu_workers(outcome: Outcome) -> Diagnosis | None:
    empty = sum(not bundle.resources for bundle in outcome.bundles)
    if not empty:
        return None

    def options() -> Iterator[Fix]:
        needs = outcome.needs
        runners = needs["num_env_runners"]

        def each(cpus: float) -> dict[str, Any]:
            settings = {}
            if not needs["num_cpus_per_env_runner"]:
                settings["num_cpus_per_env_runner"] = cpus
            if "num_cpus_per_eval_runner" in needs:
                settings["num_cpus_per_eval_runner"] = needs["num_cpus_per_eval_runner"] or cpus
            if needs["num_learners"] and not learner_cpus(needs) and not learner_gpus(needs):
                settings["num_cpus_per_learner"] = cpus
            return settings

        cores = max(1, int(outcome.cluster.cores) - (outcome.launch == "tune"))
        if (most := most_runners(outcome, min(runners, cores), each(1))) == runners:
            yield settings_fix("1 CPU for each", **each(1))
        elif most:
            summary = f"{count(most, 'env runner')} with 1 CPU each: one per core"
            yield settings_fix(summary, **each(1), **with_runners(outcome, most))
        if share := next((s for s in (0.5, 0.25, 0.1) if outcome.would_fit(each(s))), None):
            yield settings_fix(f"{share} CPU for each: they share cores", **each(share))
        elif not most:  # give them CPUs, and then make room
            funded = Outcome(outcome.source.changed(each(1)), outcome.cluster, outcome.launch)
            for fix in ways_to_start(funded):
                settings = merged(in_rllib_terms(each(1)), fix.settings or {})
                yield settings_fix(f"1 CPU for each; {fix.summary}", **settings)

    if outcome.launch == "tune":
        message = _reasons(outcome, "zero-cpu-workers")
        return Diagnosis("zero-cpu-workers", "error", message, options())
    message = (
        f"No CPU is reserved for {count(empty, 'worker')}, so Ray starts them however few cores "
        "there are. Under Tune the same config raises."
    )
    return Diagnosis("zero-cpu-workers", "warning", message, options())


def _renaming(strays: list[Stray]) -> dict[str, Any]:
    return {stray.meant: stray.value for stray in strays if stray.meant}


def renamed_setting(outcome: Outcome) -> Diagnosis | None:
    old = [stray for stray in outcome.source.strays if stray.is_old_name]
    if not old:
        return None
    message = (
        f"{listing((f'{stray.key} is now {stray.meant}' for stray in old), most=12)}. This plan "
        "uses the new names; RLlib ignores or refuses most old ones."
    )
    options = [settings_fix("Use the new names", **_renaming(old))]
    return Diagnosis("renamed-setting", "warning", message, options)


def unknown_setting(outcome: Outcome) -> Diagnosis | None:
    unknown = [stray for stray in outcome.source.strays if not stray.is_old_name]
    if not unknown:
        return None
    names = listing(
        f"{stray.key!r}" + (f" (did you mean {stray.meant}?)" if stray.meant else "")
        for stray in unknown
    )
    message = f"RLlib has no setting {names}, so it has no effect unless your own code reads it."
    if not (renaming := _renaming(unknown)):
        return Diagnosis("unknown-setting", "info", message)
    # With a key left over the finding stays, so the rename is only a line to run.
    settings = renaming if all(stray.meant for stray in unknown) else None
    fix = Fix(f"Set {listing(renaming)} instead", settings, outcome.source.python(renaming))
    return Diagnosis("unknown-setting", "warning", message, [fix])


def resources_overridden(outcome: Outcome) -> Diagnosis | None:
    if not outcome.source.replaced_request or outcome.launch != "tune":
        return None
    misfit = _reasons(outcome, "resources-overridden")
    message = (
        f"Tune reserves {amounts(outcome.demand)} in {count(len(outcome.bundles), 'bundle')}, "
        "as tune.with_resources or a function trainable sets, instead of RLlib's own bundles. "
        + (misfit or "The workers fit in them now, but they do not follow changes to the config.")
    )
    fix = Fix(
        "Give Tune the algorithm itself, so that RLlib asks for what it needs",
        None,
        f"tuner = tune.Tuner({outcome.source.algorithm.__name__!r}, param_space=config)",
    )
    return Diagnosis("resources-overridden", "error" if misfit else "warning", message, [fix])


def gpu_invisible(outcome: Outcome) -> Diagnosis | None:
    severity: Severity = "error"
    if not (reason := _reasons(outcome, "gpu-invisible")):
        cluster = outcome.cluster
        is_here = cluster.kind != "what-if" and len(cluster.nodes) == 1 and outcome.room == "fits"
        if not (is_here and outcome.demand.get("GPU")) or visible_gpus():
            return None
        severity = "warning"
        reason = (
            "Ray counts GPUs on this machine, but torch sees none: a worker that uses one raises."
        )
    new_stack = outcome.needs["enable_rl_module_and_learner"]
    options = []
    if new_stack and outcome.cluster.kind == "what-if":
        options.append(settings_fix("A remote learner, on a node with a GPU", num_learners=1))
    options += [
        settings_fix("Use the first GPU", local_gpu_idx=0),
        settings_fix(
            "Learn on the CPU: a large model learns more slowly",
            **{"num_gpus_per_learner" if new_stack else "num_gpus": 0},
        ),
        Fix(
            "Check that torch is a CUDA build and that no card is hidden",
            None,
            'print(torch.version.cuda, os.environ.get("CUDA_VISIBLE_DEVICES"))',
        ),
    ]
    return Diagnosis("gpu-invisible", severity, reason, options)


RULES = (
    invalid_config,
    zero_cpu_workers,
    gpu_invisible,
    resources_overridden,
    renamed_setting,
    unknown_setting,
)
