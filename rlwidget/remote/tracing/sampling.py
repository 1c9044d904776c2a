"""Traces a runner's sampling."""

from collections.abc import Callable
from functools import partial

from ...adapter import algorithms, envs, hooks
from ...adapter.hooks import Hooks
from ...adapter.patching import Patches
from ...adapter.ray_types import EnvRunner
from ..profiling.children import EnvChildren
from .events import Lane
from .log import EventLog
from .parts import time_method, time_pipeline
from .runner_checks import RunnerChecks
from .work import Work


class _Sampling(Work):
    """Its parts are timed only during a call, so that others find the runner as it was."""

    def __init__(
        self, runner: EnvRunner, lane: Lane, phase: str, log: EventLog, has_span: bool, peers: int
    ) -> None:
        super().__init__(runner, lane, phase, log, has_span=has_span)
        self._runner, self._timers = runner, Patches()
        self._timed: list[int] = []  # the `id` of its model and of each env
        self.children = EnvChildren(log, lane, phase, peers)

    def _time_parts(self) -> None:
        """Making the timers anew would cost 1% of a short call. A runner may replace its parts."""
        sub_envs = envs.sub_envs(self._runner)
        holders = [id(one) for one in (getattr(self._runner, "module", None), *sub_envs)]
        if holders == self._timed and self._timers.put_back():
            return
        parts, timers, self._timed = self._parts, Patches(), holders
        self._timers, reader = timers, self._log.hooks()
        for holder, name, part in algorithms.sampling_parts(self._runner, reader):
            time = time_pipeline if part == "connectors" else time_method
            time(timers, holder, name, parts, part)
        # A vector env resets its envs inside its own step.
        for env in sub_envs if "env_step" in parts.tallies else ():
            time_method(timers, env, "reset", parts, "env_reset")
        if reader.read(hooks.NEW_EPISODE, self._runner):
            timers.wrap(self._runner, hooks.NEW_EPISODE.name, parts.around_new_episode)

    def _begin(self) -> float:
        self._log.guarded(self._time_parts, lost="The parts of sampling are unknown")
        if self._log.watch_id and len(self._timed) <= 1:  # it has no envs in its own process
            lost = "The envs' own processes cannot be profiled"
            self._log.guarded(self.children.start, self._runner, lost=lost)
        return super()._begin()

    def _end(self, start: float) -> None:
        self._timers.lift()
        super()._end(start)


def trace_sampling(
    runner: EnvRunner,
    phase: str,
    lane: Lane,
    log: EventLog,
    patches: Hooks,
    *,
    has_span: bool = True,
    peers: int = 1,
) -> None:
    sampling = _Sampling(runner, lane, phase, log, has_span, peers)
    checks = RunnerChecks(runner, lane, log, trains=phase == "sample")

    def sample(call: Callable[[], object]) -> object:
        return sampling.timing.around(partial(checks.around_sample, call))

    patches.attach(hooks.SAMPLE, sample, runner)
    patches.attach(hooks.MAKE_ENV, checks.around_make_env, runner)
    patches.read(hooks.ONGOING_EPISODES, runner)  # to tell of its loss now
    patches.on_undo(partial(log.guarded, sampling.children.stop))
