"""What is called inside a Ray actor to start and stop tracing it."""

from __future__ import annotations

import os
import weakref
from typing import Any

from ...adapter import algorithms
from ...adapter.patching import Patches
from .algorithm import AlgorithmTracer, catch_algorithms
from .log import EventLog, Lane
from .spool import Pusher, spool_folder
from .workers import trace_work


class _Agent:
    def __init__(self, watch_id: str, lane: Lane) -> None:
        self.lane, self.log, self.patches = lane, EventLog(), Patches()
        self.tracers: weakref.WeakSet[AlgorithmTracer] = weakref.WeakSet()
        self.pusher = Pusher(self.log, spool_folder(watch_id))
        self.log.emit("cards", *lane, os.environ.get("CUDA_VISIBLE_DEVICES"))


_AGENTS: dict[str, _Agent] = {}


def _start(watch_id: str, lane: Lane) -> _Agent | None:
    """None if this actor is traced already. Tune may hand it on to another trial."""
    if watch_id in _AGENTS and _AGENTS[watch_id].lane == lane:
        return None
    untrace(None, watch_id)
    _AGENTS[watch_id] = _Agent(watch_id, lane)
    return _AGENTS[watch_id]


def trace_worker(worker: Any, watch_id: str, role: str, lane: Lane) -> None:
    if agent := _start(watch_id, lane):
        trace_work(worker, role, lane, agent.log, agent.patches)


def trace_trial(trainable: Any, watch_id: str, trial: str) -> None:
    if not (agent := _start(watch_id, (trial, "main"))):
        return

    def trace(algo: Any) -> None:
        if all(tracer.algo is not algo for tracer in agent.tracers):
            agent.tracers.add(AlgorithmTracer(algo, trial, watch_id, agent.log))

    if algorithms.is_algorithm(trainable):
        trace(trainable)
    else:
        catch_algorithms(agent.patches, lambda algo: agent.log.guarded(trace, algo))


def retrace(_: Any, watch_id: str, actor_id: str) -> None:
    for tracer in _AGENTS[watch_id].tracers if watch_id in _AGENTS else ():
        tracer.retrace(actor_id)


def untrace(_: Any, watch_id: str) -> None:
    if agent := _AGENTS.pop(watch_id, None):
        agent.patches.undo()
        for tracer in list(agent.tracers):
            agent.log.guarded(tracer.remove)
        agent.pusher.stop()
