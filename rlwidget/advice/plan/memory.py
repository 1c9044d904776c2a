"""Before the run: will its processes and its replay buffer fit in memory?"""

import math
from collections import Counter

from ...common import words
from ...common.findings import Fix
from ...common.settings import settings_fix
from ...common.words import count
from ...planning.outcome import Outcome
from ..diagnosis import Diagnosis
from .resizing import with_runners

# A worker that has imported RLlib and torch, before any env or model of size.
PROCESS_BYTES = 400e6


def _replay_bytes(outcome: Outcome) -> float:
    """A full buffer's observations, where the config states their space."""
    config = outcome.source.config
    space, buffer = config.observation_space, getattr(config, "replay_buffer_config", None)
    if not outcome.family.replays or not buffer or not getattr(space, "shape", None):
        return 0
    return float(buffer.get("capacity", 0) * math.prod(space.shape) * space.dtype.itemsize)


def exceeds_memory(outcome: Outcome) -> Diagnosis | None:
    nodes = outcome.cluster.nodes
    placed = outcome.placement.nodes
    has_main = bool(outcome.bundles) and outcome.bundles[0].role == "main"
    main_node = placed[0] if has_main else 0
    processes = Counter(placed if has_main else [*placed, main_node])
    buffer = _replay_bytes(outcome)
    for position, number in processes.items():
        memory = None if position is None else nodes[position].memory
        replay = buffer if position == main_node else 0
        needed = number * PROCESS_BYTES + replay
        if position is None or not memory or needed <= memory:
            continue
        extra = f", and a full replay buffer of {words.size(replay)}," if replay else ""
        message = (
            f"{number:,} processes of about {words.size(PROCESS_BYTES)} each{extra} need "
            f"{words.size(needed)}, and {nodes[position].name} has {words.size(memory)}. "
            "Ray kills workers when memory runs out."
        )
        options = []
        keep = outcome.needs["num_env_runners"] - math.ceil((needed - memory) / PROCESS_BYTES)
        if keep > 0:
            summary = f"{count(keep, 'env runner')}: sampling may take longer"
            options.append(settings_fix(summary, **with_runners(outcome, keep)))
        spare = 0.8 * memory - number * PROCESS_BYTES
        if replay and spare > 0:
            capacity = int(outcome.source.config.replay_buffer_config["capacity"] * spare / replay)
            summary = f"Keep {capacity:,} steps for replay: this changes what is learned"
            code = f'config["replay_buffer_config"]["capacity"] = {capacity}'
            options.append(Fix(summary, None, code))
        return Diagnosis("exceeds-memory", "warning", message, options)
    return None
