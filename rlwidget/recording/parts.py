"""What sampling and learning were made of."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..common.words import LEARNING_PARTS, SAMPLING_PARTS
from .model import Worker
from .profiles import Stack, seconds_by_stack
from .series import busy_until
from .store import Recording

Times = NDArray[np.float64]
PARTS_OF_PHASE = {"sample": SAMPLING_PARTS, "learn": LEARNING_PARTS}


def _busy(workers: Sequence[Worker], phase: str, ends: Times, length_s: float) -> Times:
    seconds = np.zeros(len(ends))
    for worker in workers:
        if phase in worker.spans:
            spans = worker.spans[phase].after(ends[0] - length_s)
            seconds += busy_until(spans, ends) - busy_until(spans, ends - length_s)
    return seconds


def _stacks(workers: Sequence[Worker], phase: str, start: float, end: float) -> dict[Stack, float]:
    return seconds_by_stack((w.profile[phase] for w in workers if phase in w.profile), start, end)


def _resets_in_children(recording: Recording, stacks: dict[Stack, float]) -> float:
    """Their share of the time of async envs. Their runner cannot tell them from steps."""
    in_children = {stack: seconds for stack, seconds in stacks.items() if stack.in_child}
    resets = (
        seconds
        for stack, seconds in in_children.items()
        if recording.calls.part(*stack)[0] == "env_reset"
    )
    return sum(resets) / sum(in_children.values()) if in_children else 0.0


def part_shares(
    recording: Recording, workers: Sequence[Worker], phase: str, ends: Times, length_s: float
) -> dict[str, Times]:
    """Each part's share of the phase, in the stretch before each time. NaN where there is none."""
    whole = _busy(workers, phase, ends, length_s)
    whole[whole <= 0] = np.nan
    timed = (part for part in PARTS_OF_PHASE[phase] if any(part in w.spans for w in workers))
    shares = {part: np.minimum(_busy(workers, part, ends, length_s) / whole, 1) for part in timed}
    if "env_step" in shares:
        stacks = (_stacks(workers, phase, end - length_s, end) for end in ends)
        resets = shares["env_step"] * [_resets_in_children(recording, one) for one in stacks]
        shares["env_step"] = shares["env_step"] - resets
        shares["env_reset"] = shares.get("env_reset", 0) + resets
    return shares


def connector_shares(
    recording: Recording, workers: Sequence[Worker], phase: str, start: float, end: float
) -> dict[str, float]:
    """Each connector's share of all connectors' time, by the profile. The largest is the first."""
    seconds: dict[str, float] = defaultdict(float)
    for stack, spent in _stacks(workers, phase, start, end).items():
        part, connector = recording.calls.part(*stack)
        if part.endswith("connectors"):
            seconds[connector] += spent
    ordered = sorted(seconds, key=lambda name: (not name, -seconds[name]))
    whole_s = sum(seconds.values())
    return {name or "the pipeline itself": seconds[name] / whole_s for name in ordered}
