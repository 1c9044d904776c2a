"""Times the calls inside a span, such as each env step. It runs unguarded, and must be quick."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

from ...adapter.patching import Patches, StandIn

T = TypeVar("T")


@dataclass
class Tally:
    busy_s: float = 0.0
    count: int = 0


class Parts:
    """The time and the count of the calls inside one span. No second counts for two parts."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self.began = 0.0  # the span that is under way
        self.timed_s = 0.0  # of all parts so far
        self.longest_episode = 0  # in steps of all envs, as `episode_steps` is
        self._episode_began = 0

    def tally(self, part: str) -> Tally:
        return self.tallies.setdefault(part, Tally())

    @property
    def episode_steps(self) -> int:
        """Since an episode last ended, or since the span began."""
        steps = self.tallies.get("env_step")
        return steps.count - self._episode_began if steps else 0

    def around_new_episode(
        self, original: Callable[..., T], /, *args: object, **kwargs: object
    ) -> T:
        steps = self.episode_steps
        self.longest_episode = max(self.longest_episode, steps)
        self._episode_began += steps
        return original(*args, **kwargs)

    def clear(self) -> None:
        for tally in self.tallies.values():
            tally.busy_s, tally.count = 0.0, 0
        self._episode_began = 0


def _timed(target: Callable[..., T], parts: Parts, part: str) -> Callable[..., T]:
    """A plain function, since an object that is called costs three times as much."""
    tally = parts.tally(part)

    def timed(*args: object, **kwargs: object) -> T:
        # What inner calls add to `timed_s` meanwhile is not this one's.
        start = perf_counter() - parts.timed_s
        try:
            return target(*args, **kwargs)
        finally:
            took = perf_counter() - parts.timed_s - start
            parts.timed_s += took
            tally.busy_s += took
            tally.count += 1

    return timed


def time_method(patches: Patches, owner: object, name: str, parts: Parts, part: str) -> None:
    patches.replace(owner, name, _timed(getattr(owner, name), parts, part))


def time_pipeline(patches: Patches, owner: object, name: str, parts: Parts, part: str) -> None:
    pipeline = getattr(owner, name)
    timed = staticmethod(_timed(pipeline, parts, part))
    patches.stand_in(owner, name, type("TimedPipeline", (StandIn,), {"__call__": timed})(pipeline))
