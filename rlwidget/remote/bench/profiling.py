"""What one step of a runner's envs costs, when nothing else runs."""

from __future__ import annotations

import contextlib
import math
from time import perf_counter, thread_time
from typing import Any

import psutil

from ...adapter.patching import Patches
from ...common.words import SAMPLING_PARTS
from ..tracing.events import Lane, SpanEnded
from ..tracing.log import EventLog
from ..tracing.workers import trace_sampling

_PROFILE_S = 0.5


def _queueing_s() -> float:
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def _children_cpu_s() -> float:
    children = psutil.Process().children(recursive=True)
    return float(sum(sum(child.cpu_times()[:2]) for child in children))


def profile_sampling(runner: Any) -> dict[str, float]:
    """Seconds per step of all of a runner's envs: in all, on the CPU, and in each part."""
    envs, steps, log, patches = runner.config.num_envs_per_env_runner, 2, EventLog(), Patches()
    runner.sample(num_timesteps=envs)
    trace_sampling(runner, "sample", Lane("", ""), log, patches)
    try:
        while True:
            log.drain()
            before = _children_cpu_s(), _queueing_s(), thread_time(), perf_counter()
            runner.sample(num_timesteps=envs * steps)
            after = perf_counter(), thread_time(), _queueing_s(), _children_cpu_s()
            wall, cpu, queueing, children = (
                a - b for a, b in zip(after, before[::-1], strict=True)
            )
            if wall >= _PROFILE_S / 2:
                break
            steps = math.ceil(steps * min(20, _PROFILE_S / wall))
    finally:
        patches.undo()
    parts = {e.phase: e.row.busy_s for e in log.drain() if isinstance(e, SpanEnded)}
    spent = {"wall": wall - queueing, "cpu": cpu, "children": children}
    spent |= {part: parts.get(part, 0.0) for part in SAMPLING_PARTS}
    return {name: seconds / steps for name, seconds in spent.items()}
