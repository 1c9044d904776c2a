"""Before the run: how the batch is shared out among the envs."""

import math
from collections.abc import Iterator

from ...common.findings import CHANGES_LEARNING, Fix, Severity
from ...common.settings import Settings, settings_fix
from ...common.words import count
from ...planning.outcome import Outcome
from ...planning.resizing import with_runners
from ..diagnosis import Diagnosis

# A new policy falls over in these long before their time limit.
_ENDS_EARLY = ("CartPole", "LunarLander", "Hopper", "Walker2d", "Humanoid-", "Inverted", "Frozen")
_EARLY_EPISODE_STEPS = 30
_USUAL_EPISODE_STEPS = 200
BATCH_TOLERANCE = 0.03  # when a batch does not divide evenly among the envs


def steps_for_an_episode(outcome: Outcome) -> int:
    """How many steps an env needs per iteration for returns to be reported from the start."""
    env = outcome.source.config.env
    if isinstance(env, str) and env.startswith(_ENDS_EARLY):
        return _EARLY_EPISODE_STEPS
    return outcome.episode_limit or _USUAL_EPISODE_STEPS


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
    cuts_episodes = outcome.family.splits_batch and needs["batch_mode"] == "truncate_episodes"
    if not cuts_episodes or needs["offline"]:
        return None
    runners, per_runner = needs["num_env_runners"] or 1, needs["num_envs_per_env_runner"]
    envs, enough = runners * per_runner, steps_for_an_episode(outcome)
    if not batch or envs <= 1:
        return None
    steps = max(1, batch // envs)
    if steps >= enough:
        return None
    headline = f"Each of {envs:,} envs gets {count(steps, 'step')} per iteration."
    severity: Severity = "warning"
    if enough == outcome.episode_limit:
        first = math.ceil(enough / steps)
        details = (
            f"If episodes run to their limit of {enough:,} steps, returns stay NaN "
            f"until iteration {first:,}."
        )
    else:
        details = (
            "Returns stay NaN until an episode ends, which takes several iterations if they "
            "are longer than that."
        )
        severity = "warning" if steps < _EARLY_EPISODE_STEPS else "info"

    def options() -> Iterator[Fix]:
        most = max(1, batch // enough)
        if per_runner > 1 and most >= runners:
            action, cost = f"{count(most // runners, 'env')} per runner", "sampling may take longer"
            settings = with_runners(outcome, needs["num_env_runners"])
            yield settings_fix(action, cost, **settings, num_envs_per_env_runner=most // runners)
        if most >= per_runner:
            action, cost = count(most // per_runner, "env runner"), "sampling may take longer"
            yield settings_fix(action, cost, **with_runners(outcome, most // per_runner))
        if outcome.is_new_stack:
            larger = math.ceil(enough * envs / (needs["num_learners"] or 1))
            action = f"A batch of {larger:,} steps per learner"
            cost = CHANGES_LEARNING
            yield settings_fix(action, cost, train_batch_size_per_learner=larger)
        yield settings_fix(
            "Sample whole episodes",
            "batches grow, which changes what is learned",
            batch_mode="complete_episodes",
        )

    return Diagnosis("short-fragments", severity, headline, options(), details=details)
