"""What one step of a runner's envs costs, when nothing else runs."""

import contextlib
import math
from time import perf_counter, thread_time

import psutil

from ...adapter.patching import Patches
from ...adapter.ray_types import EnvRunner
from ..tracing.events import Lane, SpanEnded
from ..tracing.log import EventLog
from ..tracing.spans import trace_sampling
from .results import Profile

_PROFILE_S = 0.5


def _queueing_s() -> float:
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def _children_cpu_s() -> float:
    children = psutil.Process().children(recursive=True)
    return float(sum(sum(child.cpu_times()[:2]) for child in children))


def profile_sampling(runner: EnvRunner) -> Profile:
    envs, steps, log, patches = runner.config.num_envs_per_env_runner, 2, EventLog(), Patches()
    runner.sample(num_timesteps=envs)
    trace_sampling(runner, "sample", Lane("", ""), log, patches)
    try:
        while True:
            log.drain()
            # Reading the children is slow, so it stays outside the other clocks.
            children, queueing = _children_cpu_s(), _queueing_s()
            cpu, wall = thread_time(), perf_counter()
            runner.sample(num_timesteps=envs * steps)
            wall, cpu = perf_counter() - wall, thread_time() - cpu
            queueing, children = _queueing_s() - queueing, _children_cpu_s() - children
            if wall >= _PROFILE_S / 2:
                break
            steps = math.ceil(steps * min(20, _PROFILE_S / wall))
    finally:
        patches.undo()
    parts = {e.phase: e.row.busy_s for e in log.drain() if isinstance(e, SpanEnded)}
    return Profile(
        wall=(wall - queueing) / steps,
        cpu=cpu / steps,
        children=children / steps,
        env_step=parts.get("env_step", 0.0) / steps,
        inference=parts.get("inference", 0.0) / steps,
    )
