"""The first value in a runner's samples that is NaN or infinite."""

import math
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from ..common.signs import NotFinite
from .modules import ONLY_MODULE

# In the order in which a step makes them, each with its column on the old API stack.
_COLUMNS = {"observation": "obs", "action": "actions", "reward": "rewards"}


def _by_module(samples: Any, module: str = ONLY_MODULE) -> Iterator[tuple[str, list[Any]]]:
    """The columns of each agent's episode, or of each batch."""
    if isinstance(samples, list | tuple):
        for one in samples:
            yield from _by_module(one)
    elif hasattr(samples, "agent_episodes"):
        for episode in samples.agent_episodes.values():
            yield from _by_module(episode, str(episode.module_id))
    elif hasattr(samples, "observations"):
        yield module, [samples.observations.data, samples.actions.data, samples.rewards.data]
    elif hasattr(samples, "policy_batches"):
        for name, batch in samples.policy_batches.items():
            yield from _by_module(batch, str(name))
    elif isinstance(samples, dict):
        yield module, [dict.get(samples, name) for name in _COLUMNS.values()]


def _bad_value(value: Any) -> float | None:
    if isinstance(value, float):
        return None if math.isfinite(value) else value
    if isinstance(value, dict | tuple | list):
        parts = value.values() if isinstance(value, dict) else value
        return next((bad for bad in map(_bad_value, parts) if bad is not None), None)
    if getattr(getattr(value, "dtype", None), "kind", "") != "f":
        return None
    numpy = sys.modules["numpy"]
    is_finite = numpy.isfinite(value)
    return None if is_finite.all() else float(numpy.ravel(value)[is_finite.argmin()])


def _first_bad_step(column: Any) -> float:
    """A column is a list of steps, or arrays over them, which may lie in dicts and tuples."""
    if _bad_value(column) is None:
        return math.inf
    if isinstance(column, dict | tuple):
        return min(map(_first_bad_step, column.values() if isinstance(column, dict) else column))
    return next(step for step, value in enumerate(column) if _bad_value(value) is not None)


def first_not_finite(samples: object) -> NotFinite | None:
    found = []
    for module, columns in _by_module(samples):
        for order, (what, column) in enumerate(zip(_COLUMNS, columns, strict=True)):
            if (value := _bad_value(column)) is not None:
                found.append((_first_bad_step(column), order, what, module, math.isnan(value)))
        if found:
            return NotFinite(*min(found)[2:])
    return None


def held_by_sampling(runner: object, error: BaseException) -> list[Any]:
    """The episodes that had ended in a call that raised: only its variables have them.

    RLlib also computes an action for an episode's last observation, which may be the NaN.
    """
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
    values = [one for names in frames if names.get("self") is runner for one in names.values()]
    lists = (value for value in values if type(value) is list)
    return [one for some in lists for one in some if hasattr(type(one), "is_done")]
