"""The fixes for each kind of node of a breakdown, the most promising first."""

from collections.abc import Callable, Iterable, Iterator

from ....accounting.causes import Cause
from ....accounting.node import Node
from ....common.findings import Fix, make_fix
from ..recent import RecentIterations
from . import learning, overheads, sampling

Remedy = Callable[[RecentIterations, Node], Iterable[Fix]]
SEE_FLAME = make_fix("See what it calls, in the flame graph", python='run.chart("flame")')
# The parts of these are no reason for other fixes than their own.
_WHOLES = ("evaluate", "tune", "checkpoint", "sync", "copy", "transfer")
_REMEDIES: dict[str, tuple[Remedy, ...]] = {
    "gc": (overheads.fewer_collections,),
    "env_step": (sampling.wait_side_by_side,),
    "env_reset": (sampling.wait_side_by_side,),
    "inference": (sampling.more_envs,),
    "connectors": (sampling.more_envs,),
    "sample": (sampling.more_runners, sampling.measure),
    "learn": (learning.on_a_gpu, learning.fewer_updates, sampling.measure),
    "replay": (learning.lighter_replay,),
    "evaluate": (overheads.lighter_evaluation,),
    "transfer": (overheads.no_remote_runners, overheads.smaller_episodes),
    "episode_copy": (overheads.smaller_episodes,),
    "sync": (overheads.no_remote_runners, overheads.fewer_weights),
    "copy": (overheads.fewer_weights,),
    "checkpoint": (overheads.fewer_checkpoints,),
    "tune": (overheads.less_logging,),
}


def _nodes_to_fix(cause: Cause) -> list[Node]:
    """Its own largest parts, itself, and then all that it lies in."""
    path = cause.paths[0]
    if whole := next((node for node in path if node.kind in _WHOLES), None):
        return [whole]
    return [*(node for node in cause.node.children if node.kind not in _WHOLES), *reversed(path)]


def remedies(cause: Cause, recent: RecentIterations) -> Iterator[Fix]:
    if cause.node.place:
        yield SEE_FLAME
    for node in _nodes_to_fix(cause) if recent.settings else ():
        if node.kind != "gc" or node is cause.node or node.seconds > cause.node.seconds / 2:
            for remedy in _REMEDIES.get(node.kind, ()):
                yield from remedy(recent, node)
