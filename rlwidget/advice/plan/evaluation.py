"""Before the run: do the evaluation runners earn what they reserve?"""

from ...common.settings import settings_fix
from ...common.words import count, number
from ...planning.needs import eval_value
from ...planning.outcome import Outcome
from ..diagnosis import Diagnosis


def idle_eval_runners(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    evaluators = needs["evaluation_num_env_runners"]
    each = eval_value(needs, "num_cpus_per_eval_runner")
    held = f"{count(evaluators, 'evaluation runner')} with {count(evaluators * each, 'CPU')}"
    if not evaluators:
        return None
    if not needs["evaluation_interval"]:
        message = f"train() never uses the {held}, because evaluation_interval is not set."
        options = [
            settings_fix(
                "No evaluation runners",
                evaluation_num_env_runners=0,
                evaluation_parallel_to_training=False,
            ),
            settings_fix(
                "Evaluate beside every iteration",
                evaluation_interval=1,
                evaluation_parallel_to_training=True,
            ),
        ]
        return Diagnosis("idle-eval-runners", "warning", message, options)
    if needs["evaluation_parallel_to_training"] or each < 1:
        return None
    reserved = outcome.demand.get("CPU", 0)
    message = (
        f"Training and evaluation take turns, so the {held}, of {number(reserved)} reserved, "
        "do nothing while training runs, and the env runners nothing while evaluation does."
    )
    halved = {"num_cpus_per_env_runner": 0.5}
    if "num_cpus_per_eval_runner" in needs:
        halved["num_cpus_per_eval_runner"] = 0.5
    options = [
        settings_fix(
            "Evaluate beside training: iterations get shorter on the same CPUs, "
            "and each evaluation is of the weights before that iteration",
            evaluation_parallel_to_training=True,
        ),
        settings_fix(
            "0.5 CPU per runner: both kinds share cores in turn, so fewer CPUs are reserved, "
            "but iterations get no shorter",
            **halved,
        ),
    ]
    is_large = evaluators * each >= max(4, reserved / 4)
    return Diagnosis("idle-eval-runners", "warning" if is_large else "info", message, options)
