"""Before the run: would RLlib or Ray refuse it, or not know a setting's name?"""

import difflib
import math
from collections.abc import Iterator

from ...adapter import envs
from ...common.findings import Fix, Severity, Step, in_turn, make_fix
from ...common.settings import Settings, in_rllib_terms, merged, settings_fix
from ...common.words import amounts, count, fits_first_line, listing
from ...planning.needs import learner_cpus, learner_gpus
from ...planning.outcome import Outcome
from ...planning.problems import Cause
from ...planning.resizing import most_runners, ways_to_start, with_runners
from ...planning.scheduler import STRATEGIES
from ...planning.source import UnknownKey
from ..diagnosis import REGISTER_ENV, Diagnosis

# The other causes have findings of their own.
_INVALID = {
    Cause.REFUSED,
    Cause.ASYNC_MULTI_AGENT,
    Cause.UNKNOWN_STRATEGY,
    Cause.BUNDLE_TOO_SMALL,
    Cause.SENSELESS_SIZE,
    Cause.NO_EVALUATION_ENVS,
}
_SIZES = {
    "train_batch_size",
    "train_batch_size_per_learner",
    "minibatch_size",
    "num_epochs",
    "local_gpu_idx",
}
_WHERE_CPUS_ARE_SET = (
    "CPUs are set for each kind of process, with num_cpus_per_env_runner, num_cpus_per_learner "
    "and num_cpus_for_main_process; the cluster's own count with ray.init(num_cpus=...)."
)


def _corrections(outcome: Outcome) -> Iterator[tuple[Step, Settings]]:
    needs, config, causes = outcome.needs, outcome.source.config, outcome.causes
    blamed = {name for problem in outcome.problems for name in problem.blamed}
    if config.framework_str != "torch" and outcome.is_new_stack:
        yield (
            Step("Use torch", "a custom TensorFlow model must be rewritten"),
            {"framework": "torch"},
        )
    if "rollout_fragment_length" in blamed:
        if outcome.family.is_pipeline:  # these cannot work it out
            length = outcome.source.algorithm.get_default_config().rollout_fragment_length
            yield Step(f"Fragments of {length} steps"), {"rollout_fragment_length": length}
        else:
            yield Step("Let RLlib size the fragments"), {"rollout_fragment_length": "auto"}
    for name in ("num_gpus_per_learner", "num_gpus_per_env_runner", "num_gpus"):
        if needs[name] > 1 and needs[name] % 1:
            whole = math.floor(needs[name])
            yield Step(f"{count(whole, 'whole GPU')} in {name}"), {name: whole}
    if needs["num_aggregator_actors_per_learner"] and not outcome.family.is_pipeline:
        yield Step("No aggregators"), {"num_aggregator_actors_per_learner": 0}
    if needs["evaluation_parallel_to_training"] and not needs["evaluation_num_env_runners"]:
        yield Step("Evaluate after training"), {"evaluation_parallel_to_training": False}
    if not needs["num_envs_per_env_runner"]:
        yield Step("1 env per runner"), {"num_envs_per_env_runner": 1}
    if Cause.NO_EVALUATION_ENVS in causes:
        yield (
            Step("1 env per eval runner"),
            {"evaluation_config": {"num_envs_per_env_runner": 1}},
        )
    for name in sorted(blamed & _SIZES if Cause.SENSELESS_SIZE in causes else ()):
        default = getattr(outcome.source.algorithm.get_default_config(), name)
        yield Step(f"RLlib's default {name}"), {name: default}
    if "dataset_num_iters_per_learner" in blamed:
        yield Step("One update from the data per iteration"), {"dataset_num_iters_per_learner": 1}
    if Cause.ASYNC_MULTI_AGENT in causes:
        yield (
            Step("Step a runner's envs one after another"),
            {"gym_env_vectorize_mode": outcome.sync_vector_mode},
        )
    if Cause.UNKNOWN_STRATEGY in causes:
        typed = str(needs["placement_strategy"]).upper()
        nearest = difflib.get_close_matches(typed, STRATEGIES, n=1, cutoff=0)[0]
        yield Step(f"Strategy {nearest}"), {"placement_strategy": nearest}
    if Cause.BUNDLE_TOO_SMALL in causes and not needs["num_cpus_for_main_process"]:
        yield Step("1 CPU for the main process"), {"num_cpus_for_main_process": 1}
    for unknown in outcome.source.unknown_keys:
        if unknown.meant and unknown.key in blamed:
            yield Step(f"Rename {unknown.key} to {unknown.meant}"), {unknown.meant: unknown.value}


def invalid_config(outcome: Outcome) -> Diagnosis | None:
    if not outcome.causes & _INVALID:
        return None
    corrections = dict(_corrections(outcome))
    settings = {name: value for one in corrections.values() for name, value in one.items()}
    options = [settings_fix(*in_turn(corrections), **settings)] if settings else []
    headline, *rest = outcome.reasons(*_INVALID)
    if not fits_first_line(headline):  # it is in RLlib's words
        headline, rest = "RLlib would raise an error.", [headline, *rest]
    return Diagnosis("invalid-config", "error", headline, options, details=" ".join(rest))


def zero_cpu_workers(outcome: Outcome) -> Diagnosis | None:
    empty = sum(not bundle.resources for bundle in outcome.bundles)
    if not empty:
        return None

    def options() -> Iterator[Fix]:
        needs = outcome.needs
        runners = needs["num_env_runners"]

        def each(cpus: float) -> dict[str, float]:
            settings = {}
            if not needs["num_cpus_per_env_runner"]:
                settings["num_cpus_per_env_runner"] = cpus
            if "num_cpus_per_eval_runner" in needs:
                settings["num_cpus_per_eval_runner"] = needs["num_cpus_per_eval_runner"] or cpus
            if needs["num_learners"] and not learner_cpus(needs) and not learner_gpus(needs):
                settings["num_cpus_per_learner"] = cpus
            return settings

        for_main = 1 if outcome.launch == "tune" else 0
        cores = max(1, int(outcome.cluster.cores) - for_main)
        most = most_runners(outcome, min(runners, cores), each(1))
        if most == runners:
            yield settings_fix("1 CPU for each", **each(1))
        elif most:
            action, cost = f"{count(most, 'env runner')} with 1 CPU each", "one per core"
            yield settings_fix(action, cost, **each(1), **with_runners(outcome, most))
        if share := next((s for s in (0.5, 0.25, 0.1) if outcome.would_fit(each(s))), None):
            yield settings_fix(f"{share} CPU for each", "they share cores", **each(share))
        elif not most:  # give them CPUs, and then make room
            for fix in ways_to_start(outcome.changed(each(1))):
                settings = merged(in_rllib_terms(each(1)), fix.settings or {})
                yield settings_fix(f"1 CPU for each; {fix.action}", fix.cost, **settings)

    if outcome.launch == "tune":
        headline, *rest = outcome.reasons(Cause.EMPTY_BUNDLE)
        return Diagnosis("zero-cpu-workers", "error", headline, options(), details=" ".join(rest))
    headline = (
        f"No CPU is reserved for {count(empty, 'worker')}, so Ray starts them even if no core "
        "is free."
    )
    details = "Under Tune, the same config raises an error."
    return Diagnosis("zero-cpu-workers", "warning", headline, options(), details=details)


def resources_overridden(outcome: Outcome) -> Diagnosis | None:
    if not outcome.source.overrides_resources or outcome.launch != "tune":
        return None
    severity: Severity = "warning"
    effect = "The workers fit in them now, but they do not follow changes to the config."
    if Cause.OVERRIDDEN_BUNDLE_TOO_SMALL in outcome.causes:
        severity, effect = "error", " ".join(outcome.reasons(Cause.OVERRIDDEN_BUNDLE_TOO_SMALL))
    headline = (
        f"Tune reserves {amounts(outcome.demand)} in {count(len(outcome.bundles), 'bundle')}, "
        "instead of RLlib's own bundles."
    )
    effect = f"That is set by tune.with_resources or by a function trainable. {effect}"
    fix = make_fix(
        "Give Tune the algorithm itself, so that RLlib asks for what it needs",
        python=f"tuner = tune.Tuner({outcome.source.algorithm.__name__!r}, param_space=config)",
    )
    return Diagnosis("resources-overridden", severity, headline, [fix], details=effect)


def env_unknown(outcome: Outcome) -> Diagnosis | None:
    is_remote = outcome.launch == "tune" or outcome.needs["num_env_runners"]
    if not (is_remote and envs.is_registered_only_here(name := outcome.source.config.env)):
        return None
    headline = f"The env {name!r} is registered only in this process, not in Ray's workers."
    details = "They will not find it, unless something that they import registers it too."
    return Diagnosis("env-unknown", "warning", headline, [REGISTER_ENV], details=details)


def _renaming(keys: list[UnknownKey]) -> dict[str, object]:
    return {one.meant: one.value for one in keys if one.meant}


def renamed_setting(outcome: Outcome) -> Diagnosis | None:
    old = [one for one in outcome.source.unknown_keys if one.is_old_name]
    if not old:
        return None
    renamed = [f"{one.key} is now {one.meant}" for one in old]
    headline = f"{listing(renamed[:4])}."
    details = "This plan uses the new names. RLlib ignores or refuses most old ones."
    if renamed[4:]:
        details = f"Also, {listing(renamed[4:], most=8)}. {details}"
    options = [settings_fix("Use the new names", **_renaming(old))]
    return Diagnosis("renamed-setting", "warning", headline, options, details=details)


def unknown_setting(outcome: Outcome) -> Diagnosis | None:
    unknown = [one for one in outcome.source.unknown_keys if not one.is_old_name]
    if not unknown:
        return None
    headline = f"RLlib has no setting {listing(repr(one.key) for one in unknown)}."
    said = [f"For {one.key!r}, did you mean {one.meant}?" for one in unknown if one.meant][:6]
    said.append("An unknown setting has no effect, unless your own code reads it.")
    counts_cpus = any(one.counts_cpus and not one.meant for one in unknown)
    details = " ".join([*said, _WHERE_CPUS_ARE_SET] if counts_cpus else said)
    if not (renaming := _renaming(unknown)):
        severity: Severity = "warning" if counts_cpus else "info"
        return Diagnosis("unknown-setting", severity, headline, details=details)
    # With a key left over the finding stays, so the rename is only a line to run.
    settings = renaming if all(one.meant for one in unknown) else None
    code = outcome.source.python(renaming)
    fix = make_fix(f"Set {listing(renaming)} instead", python=code, settings=settings)
    return Diagnosis("unknown-setting", "warning", headline, [fix], details=details)
