"""How full an algorithm's replay buffer is, and what a step in it weighs."""

from itertools import islice
from typing import Any

from ..common.signs import ReplayBuffer
from .ray_types import Algorithm

_EPISODES_WEIGHED = 3


def _bytes(data: Any) -> int:
    """Of the arrays alone, so it is never too much."""
    if isinstance(data, dict):
        return sum(map(_bytes, data.values()))
    if isinstance(data, list):  # of steps, which weigh alike
        return len(data) * _bytes(data[-1]) if data else 0
    if isinstance(data, tuple):
        return sum(map(_bytes, data))
    return int(getattr(data, "nbytes", 8))


def _episode_bytes(episode: Any) -> int:
    if hasattr(episode, "agent_episodes"):
        return sum(map(_episode_bytes, episode.agent_episodes.values()))
    columns = [episode.observations, episode.actions, episode.rewards]
    return sum(_bytes(column.data) for column in [*columns, *episode.extra_model_outputs.values()])


def has_its_own(algo: Algorithm) -> bool:
    """DreamerV3 fills one of its own, and leaves the usual one empty."""
    return getattr(algo, "replay_buffer", None) is not None


def buffer_of(algo: Algorithm) -> Any:
    return algo.replay_buffer if has_its_own(algo) else getattr(algo, "local_replay_buffer", None)


def replay_buffer(algo: Algorithm) -> ReplayBuffer | None:
    """None unless it has one of RLlib's buffers of episodes, with something in it."""
    buffer = buffer_of(algo)
    if not getattr(buffer, "episodes", None) or not hasattr(buffer, "get_num_timesteps"):
        return None
    latest = list(islice(reversed(buffer.episodes), _EPISODES_WEIGHED))
    # An episode also keeps an observation from before its first step, and after its last.
    steps = sum(len(episode) + 1 for episode in latest)
    weight = sum(map(_episode_bytes, latest)) / steps
    return ReplayBuffer(float(buffer.get_num_timesteps()), float(buffer.capacity), weight)
