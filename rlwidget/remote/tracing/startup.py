"""Traces what happens before there is an algorithm: its build, and its workers' constructors."""

import threading
from collections.abc import Callable
from functools import partial
from itertools import count
from time import perf_counter
from typing import Protocol, TypeVar

from ...adapter import actors, algorithms, creation, hooks
from ...adapter.creation import Rider
from ...adapter.hooks import Hooks
from ...adapter.patching import Patches
from ...adapter.ray_types import ActorHandle, Algorithm, AlgorithmConfig
from ..shipping import call_in, carrying
from .events import Lane, WorkerJoined
from .log import EventLog
from .spans import as_span

T = TypeVar("T")


def constructor_rider(
    log: EventLog, trial: str, role: str, index: int, peers: int, until: Patches | None = None
) -> Rider:
    """A tracer that is unpickled with an actor's arguments.

    It ends with the constructor or, if that is given, once `until` is undone.
    """
    about = (log.watch_id, log.profiles, trial, role, index, peers)

    def created(actor: ActorHandle) -> None:
        end = partial(call_in, actor, "tracing.agent", "untrace", log.watch_id)
        if until:
            until.on_undo(partial(log.guarded, end))
        else:
            end()
        log.emit(WorkerJoined(trial, role, index, actors.actor_id(actor), perf_counter()))

    def carry(value: object) -> object:
        carrier = log.guarded(carrying, value, "tracing.agent", "trace_constructor", *about)
        return value if carrier is None else carrier

    return Rider(carry, partial(log.guarded, created, lost="A worker's start cannot be timed"))


def _trace_build(lane: Lane, log: EventLog, patches: Hooks) -> None:
    thread, learners = threading.get_ident(), count(1)

    def rider_for(role: str, index: int, peers: int) -> Rider | None:
        is_of_this_build = threading.get_ident() == thread
        return constructor_rider(log, lane.trial, role, index, peers) if is_of_this_build else None

    def learners_rider(class_name: str, _: object) -> Rider | None:
        if threading.get_ident() != thread or not class_name.endswith(creation.LEARNER_CLASS):
            return None
        # A learner makes its model in a later call.
        return constructor_rider(log, lane.trial, "learner", next(learners), 1, until=patches)

    creation.follow_runners(patches, rider_for)
    creation.follow_creations(patches, learners_rider)
    for position in range(len(hooks.MAKE_ENV.owners)):
        runner_class = hooks.MAKE_ENV.owner(position)
        patches.attach(hooks.MAKE_ENV, as_span(log, lane, "make_env").around, runner_class)


class AlgorithmListener(Protocol):
    def name_build(self, algo: Algorithm) -> str:
        """Its trial's name."""

    def building(self, algo: Algorithm, config: AlgorithmConfig) -> None: ...
    def failed(self, algo: Algorithm, error: BaseException) -> None: ...
    def found(self, algo: Algorithm) -> None: ...


def catch_algorithms(patches: Hooks, log: EventLog, listener: AlgorithmListener) -> None:
    """Tell the listener of each algorithm that this process builds or trains."""
    lost = "An algorithm cannot be timed"

    def build(call: Callable[[], None], algo: Algorithm, config: AlgorithmConfig) -> None:
        is_ours = algorithms.is_algorithm(algo)
        if not is_ours or not (trial := log.guarded(listener.name_build, algo, lost=lost)):
            call()
            return
        log.guarded(listener.building, algo, config, lost="The build could not be planned")
        lane, meanwhile = Lane(trial, "main"), log.hooks()
        log.guarded(_trace_build, lane, log, meanwhile, lost="The workers' start is unknown")
        try:
            as_span(log, lane, "build", tells_errors=True).around(call)
        except BaseException as error:
            log.guarded(listener.failed, algo, error, lost=lost)
            raise
        finally:
            log.guarded(meanwhile.undo)
        log.guarded(listener.found, algo, lost=lost)

    def train(call: Callable[[], T], algo: Algorithm) -> T:
        if algorithms.is_algorithm(algo):
            log.guarded(listener.found, algo, lost=lost)
        return call()

    patches.attach(hooks.BUILD, build)
    patches.attach(hooks.ANY_TRAIN, train)
