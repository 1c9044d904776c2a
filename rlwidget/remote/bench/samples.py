"""The samples of one phase, from a short run."""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter

from ...adapter import algorithms
from ...adapter.hooks import Hooks
from ...adapter.ray_types import Algorithm
from ..profiling.sampler import Sampler
from ..tracing.algorithm import AlgorithmTracer
from ..tracing.events import Call, CallsSeen, Event, Lane, Sampled
from ..tracing.log import EventLog
from ..tracing.sampling import trace_sampling

_LEAST_S = 2.5
# Plain values, since this package has another name where it is shipped to.
Frame = tuple[str, str, str, int]  # a function's name, file and owner, and the line
PlainSample = tuple[list[Frame], list[float]]  # a stack, and its seconds as `Sampled` has them


def _samples(events: list[Event], phase: str) -> Iterator[PlainSample]:
    calls: dict[int, Call] = {}
    for event in events:
        if isinstance(event, CallsSeen):
            calls |= {call.number: call for call in event.calls}
        elif isinstance(event, Sampled) and event.phase == phase:
            for number, spent in zip(event.calls, event.spent, strict=True):
                stack: list[Frame] = []
                while number:
                    place, number = calls[number].place, calls[number].caller
                    function = place.function
                    stack.insert(0, (function.name, function.file, function.owner, place.line))
                yield stack, spent


def sample_phase(algo: Algorithm, phase: str) -> list[PlainSample]:
    """For "sample", the algorithm must sample in this process."""
    log, patches = EventLog(profiles=True), Hooks()
    work: Callable[[], object] = algo.train
    if phase == "sample":
        runner = algorithms.local_runner(algo)
        assert runner is not None
        trace_sampling(runner, phase, Lane("", "main"), log, patches)
        work = partial(runner.sample, num_timesteps=8 * runner.config.num_envs_per_env_runner)
    else:
        patches.on_undo(AlgorithmTracer(algo, "", log).remove)
    sampler, end = Sampler(log), perf_counter() + _LEAST_S
    try:
        while perf_counter() < end:
            work()
    finally:
        sampler.stop()
        patches.undo()
    return list(_samples(log.drain(), phase))
