"""Times the calls inside a span, such as each env step. It runs unguarded, and must be quick."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

from ...adapter.patching import StandIn, Wrapper
from ...common.rows import SpanRow

T = TypeVar("T")


@dataclass
class Tally:
    busy_s: float = 0.0
    count: int = 0


class Parts:
    """The time and the count of the calls inside one span. No second counts for two parts."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self.calls = 0
        self.began = 0.0  # the span that is under way
        self.nested_s = 0.0
        self.longest_episode = 0  # in steps of all envs, as `episode_steps` is
        self._episode_began = 0

    def tally(self, part: str) -> Tally:
        if part not in self.tallies:
            self.tallies[part] = Tally()
        return self.tallies[part]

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

    def take_rows(self) -> dict[str, SpanRow]:
        rows = {part: SpanRow(0, 0, one.busy_s, one.count) for part, one in self.tallies.items()}
        for tally in self.tallies.values():
            tally.busy_s, tally.count = 0.0, 0
        self._episode_began = 0
        return rows


class _Timed:
    """One frame of Python for each call: three, as a plain `Wrapper` has, cost 2% of CartPole."""

    _target: Any
    _parts: Parts
    _tally: Tally

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        parts, tally = self._parts, self._tally
        outer_s, parts.nested_s = parts.nested_s, 0.0
        start = perf_counter()
        try:
            return self._target(*args, **kwargs)
        finally:
            took = perf_counter() - start
            tally.busy_s += took - parts.nested_s
            tally.count += 1
            parts.nested_s = outer_s + took
            parts.calls += 1


class TimedMethod(_Timed, Wrapper):
    def __init__(self, owner: object, name: str, parts: Parts, part: str) -> None:
        super().__init__(owner, name, around=_Timed.__call__)
        self._target, self._parts, self._tally = self._original, parts, parts.tally(part)


class TimedPipeline(_Timed, StandIn):
    def __init__(self, pipeline: object, parts: Parts, part: str) -> None:
        vars(self).update(_target=pipeline, _parts=parts, _tally=parts.tally(part))
