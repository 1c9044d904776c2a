"""Faster configs that change what is learned or reported. They are offered, and never chosen."""

import math
from collections.abc import Iterator, Sequence

from ..common.settings import Settings, merged
from ..common.words import count, number
from .candidates import Candidate, Knobs
from .choosing import not_failed
from .model import Model
from .space import Space

_WORTH_OFFERING = 1.3  # over the winner
_LEARNERS_SHARE = 0.5
_MOST_ENVS = 32  # someone's simulators, for a config that they may not want


def shorter_fragments(space: Space, knobs: Knobs) -> str:
    steps = math.ceil(space.fragment_of(knobs))
    text = f"Each env takes {count(steps, 'step')} per iteration"
    cut_off = "advantages rely more on the value function"
    if not space.episode_steps:
        return f"{text}, so returns are reported later, and {cut_off}."
    first = math.ceil(space.episode_steps / steps)
    return (
        f"{text}, of an episode's {space.episode_steps:,.0f}: the first return comes in iteration "
        f"{first:,}, and {cut_off}."
    )


def with_more_envs(
    space: Space, model: Model, best: Candidate, tried: Sequence[Candidate]
) -> list[Knobs]:
    """The fastest first. After one, only a milder one, with half of its envs or fewer."""
    offered = [one.knobs.total_envs for one in tried if one.status == "rejected"]
    if not space.base.family.splits_batch or len(offered) > 1:
        return []
    most = offered[0] // 2 if offered else max(_MOST_ENVS, 4 * best.knobs.total_envs)
    options = [
        knobs
        for knobs in not_failed(space.relaxed().candidates(best.knobs.learner), tried)
        if knobs.total_envs <= most
        and not space.suits(knobs)
        and model.gain(best.knobs, knobs) > _WORTH_OFFERING
    ]
    return sorted(
        options, key=lambda knobs: model.forecast(knobs).seconds * (1 + knobs.runners) ** 0.05
    )


def with_less_learning(space: Space, best: Candidate) -> Iterator[tuple[str, Settings, str]]:
    """Where the learner is the limit: what is done, its settings, and what that changes."""
    family, config, phases = space.base.family, space.base.source.config, best.phases
    learning_s = phases["learn"] + (phases["replay"] + phases["sync"] if family.replays else 0)
    if family.is_pipeline or learning_s * best.rate < _LEARNERS_SHARE:
        return
    change: Settings
    if family.replays:
        if intensity := getattr(config, "training_intensity", None):
            change = {"training_intensity": intensity / 2}
        else:
            change = {"rollout_fragment_length": int(2 * space.fragment_of(best.knobs))}
        effect = "Each step is replayed half as often, so learning may take more steps."
    elif (epochs := space.base.needs["num_epochs"] or 1) > 1:
        change = {"num_epochs": epochs // 2}
        effect = (
            f"Each batch is learned from {count(epochs // 2, 'time')} instead of {epochs}, so "
            "learning may take more steps."
        )
    else:
        return
    if not space.touches_kept(change):
        ((name, value),) = change.items()
        yield f"{name}={number(value)}", merged(best.settings, change), effect
