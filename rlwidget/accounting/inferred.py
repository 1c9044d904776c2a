"""The breakdown of a job that has no tracers, from the stacks that py-spy has read."""

from collections import defaultdict

from ..common.words import LOOKED
from ..recording.calls import CallTree
from ..recording.model import Trial, Worker
from .functions import Sampled, sampled_nodes, samples_of
from .node import Node, branch, seconds_of, whole_of

# Roles whose work adds up to more than this work side by side, as in IMPALA and APPO.
_SIDE_BY_SIDE = 1.1
_NODE_OF_PHASE = {"outside": "between"}


def _phase(calls: CallTree, phase: str, samples: list[Sampled]) -> Node:
    by_part: dict[str, list[Sampled]] = defaultdict(list)
    for sample in samples:
        by_part[calls.part(*sample.stack)[0] if phase in ("sample", "learn") else ""].append(sample)
    nodes = sampled_nodes(calls, by_part.pop("", []), phase)
    for part, own in by_part.items():
        seconds = sum(sample.seconds for sample in own)
        nodes.append(branch(part, seconds, sampled_nodes(calls, own, phase), rest="rest"))
    return branch(_NODE_OF_PHASE.get(phase, phase), seconds_of(nodes), nodes, rest="rest")


def _work(calls: CallTree, worker: Worker, start: float, end: float) -> list[Node]:
    """It is read for only a part of the time, which stands for the whole."""
    if not (looked_s := worker.busy_s(LOOKED, start, end)):
        return []
    weight = (end - start) / looked_s
    by_phase = {phase: samples_of(worker, phase, start, end, weight) for phase in worker.profile}
    return [_phase(calls, phase, samples) for phase, samples in by_phase.items()]


def inferred(calls: CallTree, trial: Trial, start: float, end: float) -> Node:
    """Of each role it follows the busiest worker, which the others wait for."""
    roles = [
        max((_work(calls, worker, start, end) for worker in workers), key=seconds_of)
        for workers in trial.by_role().values()
    ]
    nodes = [node for role in roles for node in role]
    if seconds_of(nodes) > _SIDE_BY_SIDE * (end - start):
        nodes = max(roles, key=seconds_of)
    tree = branch("wall", end - start, nodes)
    return tree if tree.children else whole_of("wall", [Node("unknown", end - start)])
