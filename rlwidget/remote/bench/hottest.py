"""The function that takes most of a phase, from the samples of a short run."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TypedDict

from ...adapter import algorithms
from ...adapter.hooks import Hooks
from ...adapter.ray_types import Algorithm
from ...common.code import Place, answerable
from ..profiling.sampler import Sampler
from ..tracing.events import Call, CallsSeen, Event, Lane, Sampled
from ..tracing.log import EventLog
from ..tracing.sampling import trace_sampling
from .timing import MainOnlyTracer

_LEAST_S = 2.5
_USERS_SHARE = 0.2  # from which a function of theirs is named before a hotter one of a library


class Hottest(TypedDict):
    function: str  # empty if there were no samples
    place: str
    share: float  # of the phase


def _hottest(events: list[Event], phase: str) -> Hottest:
    calls: dict[int, Call] = {}
    users: Counter[Place] = Counter()
    anyones: Counter[Place] = Counter()
    whole = 0  # all three are in microseconds
    for event in events:
        if isinstance(event, CallsSeen):
            calls |= {call.number: call for call in event.calls}
        elif isinstance(event, Sampled) and event.phase == phase:
            for number, (seconds, *_, guessed_s) in zip(event.calls, event.spent, strict=True):
                whole, sure = whole + round(1e6 * seconds), round(1e6 * (seconds - guessed_s))
                stack: list[Place] = []
                while number:
                    stack.insert(0, calls[number].place)
                    number = calls[number].caller
                anyones[stack[-1]] += sure
                for position in answerable([place.function for place in stack])[-1:]:
                    users[stack[position]] += sure
    for by_place, least_share in ((users, _USERS_SHARE), (anyones, 0)):
        by_function = Counter[object]()
        for place, microseconds in by_place.items():
            by_function[place.function] += microseconds
        for function, microseconds in by_function.most_common(1):
            if (share := microseconds / max(1, whole)) >= least_share:
                place = next(one for one, _ in by_place.most_common() if one.function == function)
                return Hottest(function=place.function.name, place=str(place), share=share)
    return Hottest(function="", place="", share=0)


def find_hottest(algo: Algorithm, phase: str) -> Hottest:
    """For "sample", the algorithm must sample in this process."""
    log, patches = EventLog(profiles=True), Hooks()
    work: Callable[[], object] = algo.train
    if phase == "sample":
        runner = algorithms.local_runner(algo)
        assert runner is not None
        trace_sampling(runner, phase, Lane("", "main"), log, patches)
        work = partial(runner.sample, num_timesteps=8 * runner.config.num_envs_per_env_runner)
    else:
        patches.on_undo(MainOnlyTracer(algo, "", log).remove)
    sampler, end = Sampler(log), perf_counter() + _LEAST_S
    try:
        while perf_counter() < end:
            work()
    finally:
        sampler.stop()
        patches.undo()
    return _hottest(log.drain(), phase)
