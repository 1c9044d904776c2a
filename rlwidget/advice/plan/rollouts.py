"""Before the run: how sampling and evaluation are shared out."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...common.findings import Fix, Severity
from ...common.resources import is_quantity
from ...common.settings import Settings, settings_fix
from ...common.words import count, number
from ...planning.needs import eval_value
from ...planning.outcome import Outcome
from ..diagnosis import Diagnosis
from .resizing import with_runners

_LIMIT_NAMES = ("max_episode_steps", "max_steps", "max_cycles", "horizon", "episode_length")
# A new policy falls over in these long before their time limit.
_ENDS_EARLY = ("CartPole", "LunarLander", "Hopper", "Walker2d", "Humanoid-", "Inverted", "Frozen")
_EARLY_EPISODE_STEPS = 30
_USUAL_EPISODE_STEPS = 200
BATCH_TOLERANCE = 0.03  # when a batch does not divide evenly among the envs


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


def episode_limit(outcome: Outcome) -> int | None:
    """An episode's time limit, where it can be read without making the env."""
    import gymnasium

    config = outcome.source.config
    spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
    stated = [
        *(dict(config.env_config or {}).get(name) for name in _LIMIT_NAMES),
        *(getattr(holder, name, None) for holder in (spec, config.env) for name in _LIMIT_NAMES),
    ]
    return next((int(limit) for limit in stated if limit and is_quantity(limit)), None)


def steps_for_an_episode(outcome: Outcome) -> int:
    """How many steps an env needs per iteration for returns to be reported from the start."""
    env = outcome.source.config.env
    if isinstance(env, str) and env.startswith(_ENDS_EARLY):
        return _EARLY_EPISODE_STEPS
    return episode_limit(outcome) or _USUAL_EPISODE_STEPS


def keeps_async_batch(needs: Settings, batch: float, fragment: int, other_envs: int) -> bool:
    """IMPALA and APPO learn from whole samples, as many as it takes to reach the batch size."""
    if needs["num_aggregator_actors_per_learner"]:
        batch /= needs["num_learners"] or 1

    def learned_at_once(envs: int) -> int:
        return math.ceil(batch / (fragment * envs)) * fragment * envs

    before, after = learned_at_once(needs["num_envs_per_env_runner"]), learned_at_once(other_envs)
    return abs(after - before) <= BATCH_TOLERANCE * before


def short_fragments(outcome: Outcome) -> Diagnosis | None:
    needs, batch = outcome.needs, outcome.batch_size
    if (
        not outcome.family.splits_batch
        or needs["offline"]
        or needs["batch_mode"] != "truncate_episodes"
    ):
        return None
    runners, per_runner = needs["num_env_runners"] or 1, needs["num_envs_per_env_runner"]
    envs, enough = runners * per_runner, steps_for_an_episode(outcome)
    if not batch or envs <= 1 or (steps := max(1, batch // envs)) >= enough:
        return None
    message = f"Each of {envs:,} envs gets {count(steps, 'step')} per iteration. "
    severity: Severity = "warning"
    if enough == episode_limit(outcome):
        first = math.ceil(enough / steps)
        message += (
            f"If episodes run to their limit of {enough:,} steps, returns stay NaN "
            f"until iteration {first:,}."
        )
    else:
        message += "Returns stay NaN until an episode ends, which takes several iterations if they "
        message += "are longer than that."
        severity = "warning" if steps < _EARLY_EPISODE_STEPS else "info"

    def options() -> Iterator[Fix]:
        most = max(1, batch // enough)
        if per_runner > 1 and most >= runners:
            summary = f"{count(most // runners, 'env')} per runner: sampling may take longer"
            settings = with_runners(outcome, needs["num_env_runners"])
            yield settings_fix(summary, **settings, num_envs_per_env_runner=most // runners)
        if most >= per_runner:
            summary = f"{count(most // per_runner, 'env runner')}: sampling may take longer"
            yield settings_fix(summary, **with_runners(outcome, most // per_runner))
        if needs["enable_rl_module_and_learner"]:
            larger = math.ceil(enough * envs / (needs["num_learners"] or 1))
            summary = f"A batch of {larger:,} steps per learner: this changes what is learned"
            yield settings_fix(summary, train_batch_size_per_learner=larger)
        yield settings_fix(
            "Sample whole episodes: batches grow, which changes what is learned",
            batch_mode="complete_episodes",
        )

    return Diagnosis("short-fragments", severity, message, options())


RULES = (idle_eval_runners, short_fragments)
