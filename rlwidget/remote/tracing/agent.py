"""What is called inside a Ray actor to start and stop tracing it. Each watch has its own agent."""

import os
import weakref

from ...adapter import algorithms
from ...adapter.patching import Patches
from ...adapter.ray_types import Algorithm
from ...common.words import worker_name
from .algorithm import AlgorithmTracer, catch_algorithms
from .events import GpusAssigned, Lane
from .log import EventLog
from .spans import trace_work
from .spool import Pusher, spool_folder


class _Agent:
    def __init__(self, watch_id: str, lane: Lane) -> None:
        self.lane, self.log, self.patches = lane, EventLog(), Patches()
        self.tracers: weakref.WeakSet[AlgorithmTracer] = weakref.WeakSet()
        self.pusher = Pusher(self.log, spool_folder(watch_id))
        self.log.emit(GpusAssigned(lane, os.environ.get("CUDA_VISIBLE_DEVICES")))


_AGENTS: dict[str, _Agent] = {}


def _start(watch_id: str, lane: Lane) -> _Agent | None:
    """None if this actor is traced already. Tune may hand it on to another trial."""
    if watch_id in _AGENTS and _AGENTS[watch_id].lane == lane:
        return None
    untrace(None, watch_id)
    _AGENTS[watch_id] = _Agent(watch_id, lane)
    return _AGENTS[watch_id]


def trace_worker(worker: object, watch_id: str, trial: str, role: str, index: int) -> None:
    if agent := _start(watch_id, Lane(trial, worker_name(role, index))):
        trace_work(worker, role, agent.lane, agent.log, agent.patches)


def trace_trial(trainable: object, watch_id: str, trial: str) -> None:
    if not (agent := _start(watch_id, Lane(trial, "main"))):
        return

    def trace(algo: Algorithm) -> None:
        if all(tracer.algo is not algo for tracer in agent.tracers):
            agent.tracers.add(AlgorithmTracer(algo, trial, watch_id, agent.log))

    if algorithms.is_algorithm(trainable):
        trace(trainable)
    else:
        catch_algorithms(agent.patches, agent.log, trace)


def retrace(_: object, watch_id: str, actor_id: str) -> None:
    if agent := _AGENTS.get(watch_id):
        for tracer in agent.tracers:
            tracer.retrace(actor_id)


def untrace(_: object, watch_id: str) -> None:
    if agent := _AGENTS.pop(watch_id, None):
        agent.patches.undo()
        for tracer in list(agent.tracers):
            agent.log.guarded(tracer.remove)
        agent.pusher.stop()
