"""Before the run: will the GPUs go to those who can use them?"""

from collections.abc import Iterator

from ...common.findings import SHARED_GPU, Fix, Severity, make_fix
from ...common.settings import settings_fix
from ...common.words import count, number
from ...planning.needs import learner_gpus
from ...planning.outcome import Outcome
from ...planning.problems import Cause
from ...planning.resizing import LEARN_ON_CPU, NO_RUNNER_GPUS, without_runner_gpus
from ..diagnosis import Diagnosis


def ignored_gpu_setting(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    if not outcome.is_new_stack or not needs["num_gpus"]:
        return None
    if needs["num_gpus"] == outcome.source.algorithm.get_default_config().num_gpus:
        return None  # IMPALA's own default, which the user has not set
    headline = f"num_gpus={number(needs['num_gpus'])} does nothing on the default API stack."
    details = "The learner gets its GPU from num_gpus_per_learner."

    def options() -> Iterator[Fix]:
        if not learner_gpus(needs) and not outcome.cluster.has_foreign_gpu:
            share = 1 if needs["num_learners"] > 1 else min(needs["num_gpus"], 1)
            action, cost = f"{count(share, 'GPU')} for the learner", SHARED_GPU if share < 1 else ""
            yield settings_fix(action, cost, num_gpus=0, num_gpus_per_learner=share)
        yield settings_fix("Remove the setting", "nothing else changes", num_gpus=0)

    return Diagnosis("ignored-gpu-setting", "warning", headline, options(), details=details)


def gpu_unused(outcome: Outcome) -> Diagnosis | None:
    gpus = outcome.cluster.total.get("GPU")
    if not gpus or outcome.demand.get("GPU") or learner_gpus(outcome.needs):
        return None
    if outcome.cluster.has_foreign_gpu:
        return None
    headline = f"The cluster has {count(gpus, 'GPU')} and this config asks for none."
    action = "1 GPU for the learner"
    cost = "that helps with large models and batches, seldom with small ones"
    fix = settings_fix(action, cost, **{outcome.learner_gpu_setting: 1})
    return Diagnosis("gpu-unused", "info", headline, [fix])


def gpus_on_runners(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    runners = [b for b in outcome.bundles if b.role in ("env_runner", "eval_runner")]
    held = sum(bundle.resources.get("GPU", 0) for bundle in runners)
    if not held or outcome.source.overrides_resources:
        return None
    gpus = outcome.cluster.total.get("GPU", 0)
    starved = gpus - held < (learner_gpus(needs) or 0.01)
    effect = ", which leaves too little for the learner" if starved else ""
    headline = f"Runners hold {count(held, 'GPU')}{effect}."
    details = (
        "A runner passes only a few observations through the model at a time, so a GPU "
        "rarely helps there unless the env itself needs one."
    )
    settings = without_runner_gpus(outcome)
    options = [settings_fix(*NO_RUNNER_GPUS, **settings)]
    if gpus and not learner_gpus(needs) and not outcome.cluster.has_foreign_gpu:
        moved = settings | {outcome.learner_gpu_setting: 1}
        options.insert(0, settings_fix("Give the GPU to the learner instead", **moved))
    return Diagnosis("gpus-on-runners", "warning", headline, options, details=details)


def gpu_invisible(outcome: Outcome) -> Diagnosis | None:
    severity: Severity = "error"
    said = outcome.reasons(Cause.GPU_INVISIBLE)
    if Cause.GPU_INVISIBLE not in outcome.causes:
        is_here = outcome.cluster.is_only_this_machine and outcome.placement_verdict == "fits"
        if not (is_here and outcome.demand.get("GPU")) or outcome.notebook_gpus:
            return None
        severity = "warning"
        said = [
            "Ray counts GPUs on this machine, but torch sees none, so a worker that uses one fails."
        ]
    cluster, on_cpu = outcome.cluster, {outcome.learner_gpu_setting: 0}
    if cluster.has_foreign_gpu:
        said.append(f"RLlib runs only on CUDA and ROCm GPUs, not on {cluster.gpu_maker}'s.")
        fix = settings_fix("Use no GPU", **on_cpu, **without_runner_gpus(outcome))
        return Diagnosis("gpu-invisible", severity, said[0], [fix], details=" ".join(said[1:]))
    options = []
    if outcome.is_new_stack and not cluster.is_only_this_machine:
        options.append(settings_fix("A remote learner, on a node with a GPU", num_learners=1))
    build, library = ("ROCm", "HIP") if cluster.gpu_maker == "AMD" else ("CUDA", "CUDA")
    code = f'print(torch.version.{library.lower()}, os.environ.get("{library}_VISIBLE_DEVICES"))'
    options += [
        settings_fix("Use the first GPU", local_gpu_idx=0),
        settings_fix(*LEARN_ON_CPU, **on_cpu),
        make_fix(f"Check that torch is a {build} build and that no GPU is hidden", python=code),
    ]
    return Diagnosis("gpu-invisible", severity, said[0], options, details=" ".join(said[1:]))
