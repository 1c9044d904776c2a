"""What is called inside a Ray actor to start and stop tracing it. Each watch has its own agent."""

import os
import weakref
from collections.abc import Callable
from functools import partial
from time import perf_counter

from ...adapter import algorithms, creation, hooks
from ...adapter.ray_types import Algorithm, AlgorithmConfig
from ...common.signs import Pulse
from ...common.words import worker_name
from ..profiling.sampler import Sampler
from .algorithm import AlgorithmTracer
from .events import GpusAssigned, Lane, Pulsed, TracerStarted
from .learning import trace_remote_learner
from .log import LONG_SPAN_S, EventLog
from .sampling import trace_sampling
from .spans import as_span, during
from .spool import Pusher, spool_folder
from .startup import catch_algorithms
from .tracks import Activity

_WORK_OF_OTHERS = {
    "offline_eval_runner": (hooks.EVALUATE_OFFLINE, "evaluate"),
    "aggregator": (hooks.AGGREGATE, "aggregate"),
}


class _Agent:
    def __init__(self, watch_id: str, profiles: bool, lane: Lane, peers: int) -> None:
        self.lane, self.log = lane, EventLog(watch_id, profiles)
        self.patches = self.log.hooks()
        self.tracers: weakref.WeakSet[AlgorithmTracer] = weakref.WeakSet()
        self.pusher = Pusher(self.log, spool_folder(watch_id))
        cards = GpusAssigned(lane, os.environ.get("CUDA_VISIBLE_DEVICES"))
        now, pid = perf_counter(), os.getpid()
        # The first pulse is written at once: native code may keep the GIL from the first call on.
        self.log.emit(TracerStarted(lane, now, pid), cards, Pulsed(lane, Pulse(now, pid)))
        self.sampler = Sampler(self.log, (lane,), peers)

    def name_build(self, algo: Algorithm) -> str:
        return self.lane.trial

    def building(self, algo: Algorithm, config: AlgorithmConfig) -> None:
        """Tune has planned it."""

    def failed(self, algo: Algorithm, error: BaseException) -> None:
        """Tune tells the trial's state."""

    def found(self, algo: Algorithm) -> None:
        if all(tracer.algo is not algo for tracer in self.tracers):
            self.tracers.add(AlgorithmTracer(algo, self.lane.trial, self.log))


class _ConstructorAgent(_Agent):
    def found(self, algo: Algorithm) -> None:
        """The agent that follows this one traces it."""


_AGENTS: dict[str, _Agent] = {}


def _start(watch_id: str, profiles: bool, lane: Lane, peers: int) -> _Agent | None:
    """None if this actor is traced already. Tune may hand it on to another trial."""
    if watch_id in _AGENTS and _AGENTS[watch_id].lane == lane:
        return None
    untrace(None, watch_id)
    _AGENTS[watch_id] = _Agent(watch_id, profiles, lane, peers)
    return _AGENTS[watch_id]


def trace_constructor(
    watch_id: str, profiles: bool, trial: str, role: str, index: int, peers: int
) -> None:
    """A call of `untrace` follows, once it is built."""
    if (instance := creation.instance_being_created()) is None:
        return
    lane = Lane(trial, worker_name(role, index))
    agent = _AGENTS[watch_id] = _ConstructorAgent(watch_id, profiles, lane, peers)
    agent.log.guarded(_trace_constructor, agent, instance, role, lost="A worker's start is unknown")


def _trace_constructor(agent: _Agent, instance: object, role: str) -> None:
    log, lane = agent.log, agent.lane
    if role == "main":
        catch_algorithms(agent.patches, log, agent)
        return
    start = log.begin(lane, "build")
    log.tracks.own().depth = 0  # the frames that are under way now only unpickle
    agent.patches.on_undo(lambda: log.end(lane, "build", start))
    for hook, phase in ((hooks.MAKE_ENV, "make_env"), (hooks.MAKE_MODULE, "make_model")):
        agent.patches.attach(hook, as_span(log, lane, phase, tells_errors=True).around, instance)


def _stop_runner(log: EventLog, lane: Lane, call: Callable[[], object]) -> object:
    log.guarded(log.on_milestone)
    return during(log, Activity(lane, "stop")).around(call)


def trace_worker(
    worker: object, watch_id: str, profiles: bool, trial: str, role: str, index: int, peers: int
) -> None:
    if not (agent := _start(watch_id, profiles, Lane(trial, worker_name(role, index)), peers)):
        return
    lane, log, patches = agent.lane, agent.log, agent.patches
    if role in ("env_runner", "eval_runner"):
        phase = "sample" if role == "env_runner" else "evaluate"
        trace_sampling(worker, phase, lane, log, patches, peers=peers)
        # Writing after each call would cost 2% of a short one. It is killed soon after `stop`.
        log.milestone_s = LONG_SPAN_S
        patches.attach(hooks.STOP_RUNNER, partial(_stop_runner, log, lane), worker)
    elif role == "learner":
        trace_remote_learner(worker, lane, log, patches)
    else:
        hook, phase = _WORK_OF_OTHERS[role]
        patches.attach(hook, as_span(log, lane, phase, tells_errors=True).around, worker)


def trace_trial(trainable: object, watch_id: str, profiles: bool, trial: str) -> None:
    if not (agent := _start(watch_id, profiles, Lane(trial, "main"), 1)):
        return
    if algorithms.is_algorithm(trainable):
        agent.found(trainable)
    else:
        catch_algorithms(agent.patches, agent.log, agent)


def retrace(_: object, watch_id: str, actor_id: str) -> None:
    if agent := _AGENTS.get(watch_id):
        for tracer in agent.tracers:
            tracer.retrace(actor_id)


def untrace(_: object, watch_id: str) -> None:
    if agent := _AGENTS.pop(watch_id, None):
        agent.patches.undo()
        for tracer in list(agent.tracers):
            agent.log.guarded(tracer.remove)
        agent.sampler.stop()
        agent.pusher.stop()
