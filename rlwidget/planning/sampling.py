"""Sizes of samples and batches that make no sense. RLlib's check of them may never end."""

from collections.abc import Iterator

from ..adapter import configs
from ..adapter.ray_types import AlgorithmConfig
from ..adapter.resource_settings import batch_size
from ..common.literals import plain
from ..common.resources import is_quantity
from ..common.settings import Settings
from .problems import Cause, Problem
from .source import Source

_ENVS, _FRAGMENT = "num_envs_per_env_runner", "rollout_fragment_length"
# RLlib's check counts up to the batch, one round of fragments at a time, and passes from 10 on.
_SURELY_PASSES = 100
_TAKES_MINUTES = 1e9


def senseless_sizes(config: AlgorithmConfig, needs: Settings) -> Iterator[Problem]:
    """RLlib must not be asked about a config that has one of these."""
    batch_name, batch = configs.own_batch_size(config)
    # Each with its least value, and the values that leave it to RLlib.
    sizes = [
        (_ENVS, needs[_ENVS], 1, ()),
        (_FRAGMENT, needs[_FRAGMENT], 1, ("auto",)),
        (batch_name, batch, 1, (None,)),
        ("minibatch_size", needs["minibatch_size"], 0, (None, "auto")),
        ("num_epochs", needs["num_epochs"], 0, (None,)),
        ("local_gpu_idx", config.local_gpu_idx, 0, (None,)),
    ]
    for name, value, least, left_open in sizes:
        if isinstance(value, str | None) and value in left_open:
            continue
        if needed := _unmet(plain(value), least):
            reason = f"{name} must be {needed}, not {plain(value)!r:.80}."
            yield Problem(reason, Cause.SENSELESS_SIZE, frozenset([name]))
    if (config.evaluation_config or {}).get(_ENVS) == 0 and (
        needs["evaluation_interval"] or needs["evaluation_num_env_runners"]
    ):
        reason = f"{_ENVS} in evaluation_config must be 1 or more."
        yield Problem(reason, Cause.NO_EVALUATION_ENVS)


def _unmet(value: object, least: int) -> str | None:
    if not isinstance(value, int | float) or not is_quantity(value) or value < least:
        return f"a number, {least} or more"
    return "at most 1e15" if value > 1e15 else None


def endless_check(source: Source, needs: Settings) -> Iterator[Problem]:
    if (rounds := _rounds(source, needs)) > _TAKES_MINUTES:
        reason = (
            f"The batch takes {rounds:,.0f} rounds of fragments, and RLlib's check of the config "
            "counts them one by one."
        )
        yield Problem(reason, blamed=frozenset([_FRAGMENT]))


def quicker_to_check(source: Source, needs: Settings) -> Settings:
    """A change that spares RLlib's check its counting, and leaves its answer as it is."""
    return {_FRAGMENT: "auto"} if _rounds(source, needs) > _SURELY_PASSES else {}


def _rounds(source: Source, needs: Settings) -> float:
    if not configs.family(source.algorithm).splits_batch or needs[_FRAGMENT] == "auto":
        return 0
    at_once = (needs["num_env_runners"] or 1) * needs[_ENVS] * needs[_FRAGMENT]
    return float((batch_size(source.config) or 0) / at_once)
