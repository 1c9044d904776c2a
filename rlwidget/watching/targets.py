"""What a session can watch. A target puts tracers in place, and they write to its log."""

import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import TypeVar

from ..adapter import hooks, tuning
from ..adapter.hooks import Hooks
from ..adapter.ray_types import Algorithm, AlgorithmConfig, ObjectRef, Tuner
from ..common.rows import SpanRow
from ..common.states import ENDED_STATES
from ..recording.store import Recording
from ..remote.profiling.errors import ending_by
from ..remote.profiling.sampler import Sampler
from ..remote.tracing.algorithm import AlgorithmTracer
from ..remote.tracing.events import RayStarted, TrialChanged
from ..remote.tracing.log import EventLog
from ..remote.tracing.spans import Timing
from ..remote.tracing.startup import catch_algorithms
from .trials import TrialFollower, TrialNames
from .workers import KnownWorker

T = TypeVar("T")
EndSession = Callable[[BaseException | None], None]  # gets what has been raised


class Target:
    whole_cluster = False  # whether workers count that no tracer has named
    spies = False  # whether py-spy reads those

    def __init__(self, profile: bool = False) -> None:
        self.watch_id = uuid.uuid4().hex[:12]
        self.log = EventLog(self.watch_id, profile)
        self._patches, self._names = self.log.hooks(), TrialNames()
        self._tracers: weakref.WeakSet[AlgorithmTracer] = weakref.WeakSet()
        self._followers: list[TrialFollower] = []
        # The name of the notebook's cell whose code runs under a file's name, if there is one.
        self.cell_name: Callable[[str], str | None] = lambda file: None
        # Gets the algorithm and the config of each sweep's first trial.
        self.before_sweep: Callable[[type, object], None] = lambda algorithm, config: None

    def attach(self, end_session: EndSession) -> None:
        """Called once, on the user's thread."""
        self._patches.on_undo(Sampler(self.log).stop)

    def watches(self, subject: object) -> bool:
        """Whether `rlwidget.watch(subject)` would add nothing to this."""
        return any(tracer.algo is subject for tracer in self._tracers)

    def is_over(self, recording: Recording) -> bool:
        return False

    def retrace(self, restarted: KnownWorker) -> None:
        for tracer in list(self._tracers):
            if tracer.trial == restarted.trial.name:
                tracer.retrace(restarted.actor_id or "")
        for follower in self._followers:
            follower.retrace(restarted.trial.name, restarted.actor_id or "")

    def detach(self) -> list[ObjectRef]:
        """Undo everything here. Returns the calls that undo it in other processes."""
        self._patches.undo()
        sources: list[AlgorithmTracer | TrialFollower] = [*self._tracers, *self._followers]
        self._tracers.clear()
        return [call for source in sources for call in source.remove()]

    def _trace(self, algo: Algorithm, name: str) -> None:
        self.log.emit(TrialChanged(name, "build", "running"))
        self._tracers.add(AlgorithmTracer(algo, name, self.log))

    def _ray_started(self, start: float) -> None:
        end = perf_counter()
        self.log.emit(RayStarted(SpanRow(start, end, end - start, 1)))

    def _follow_tune(self, patches: Hooks, thread: int | None) -> None:
        follower = TrialFollower(self.log, self._names, self.before_sweep, thread)
        self._followers.append(follower)
        starting = Timing(self.log, perf_counter, self._ray_started)
        patches.attach(hooks.RAY_INIT, starting.around)
        self.log.guarded(tuning.follow_trials, patches, follower, lost="Tune cannot be followed")


class ClusterTarget(Target):
    """Every RLlib worker in the cluster. Nothing is traced: py-spy reads them from outside."""

    whole_cluster = True

    def __init__(self, profile: bool = True) -> None:
        super().__init__()
        self.spies = profile

    def attach(self, end_session: EndSession) -> None:
        pass

    def watches(self, subject: object) -> bool:
        return subject is None


class AlgorithmTarget(Target):
    """One built algorithm, until it is stopped or dropped."""

    def __init__(self, algo: Algorithm, profile: bool = True) -> None:
        super().__init__(profile)
        self._algo = algo

    def attach(self, end_session: EndSession) -> None:
        super().attach(end_session)
        algo, self._algo = self._algo, None  # or watching would keep it alive
        self.log.guarded(
            self._trace,
            algo,
            self._names.unique(type(algo).__name__),
            lost="The algorithm cannot be timed",
        )

    def is_over(self, recording: Recording) -> bool:
        return not self._tracers or any(t.state in ENDED_STATES for t in recording.trials.values())


class TunerTarget(Target):
    """One Tuner's trials, until its `fit()` returns."""

    def __init__(self, tuner: Tuner, profile: bool = True) -> None:
        super().__init__(profile)
        self._tuner = tuner

    def watches(self, subject: object) -> bool:
        return subject is self._tuner

    def attach(self, end_session: EndSession) -> None:
        def fit(call: Callable[[], T]) -> T:
            patches = self.log.hooks()
            patches.on_undo(Sampler(self.log).stop)
            self._follow_tune(patches, threading.get_ident())

            def end(_: object, raised: BaseException | None, __: object) -> None:
                self.log.guarded(patches.undo)
                self.log.guarded(end_session, raised)

            with ExitStack() as stack:
                stack.push(end)
                return call()

        self._patches.attach(hooks.FIT, fit, self._tuner)


class CellTarget(Target):
    """Whatever this process builds, trains or fits while it is attached."""

    def __init__(
        self, before_build: Callable[[Algorithm, AlgorithmConfig], None], profile: bool
    ) -> None:
        super().__init__(profile)
        self._before_build = before_build
        self._being_built: dict[int, str] = {}  # each one's name, by its `id`

    def attach(self, end_session: EndSession) -> None:
        super().attach(end_session)
        lost = "Algorithms cannot be found"
        self.log.guarded(catch_algorithms, self._patches, self.log, self, lost=lost)
        self._follow_tune(self._patches, None)

    def name_build(self, algo: Algorithm) -> str:
        name = self._being_built[id(algo)] = self._names.unique(type(algo).__name__)
        self.log.emit(TrialChanged(name, "build", "starting"))
        return name

    def building(self, algo: Algorithm, config: AlgorithmConfig) -> None:
        self._before_build(algo, config)

    def failed(self, algo: Algorithm, error: BaseException) -> None:
        name = self._being_built.pop(id(algo))
        how = ending_by(error).how
        reason = f"raised {type(error).__name__}" if how == "failed" else f"was {how}"
        self.log.emit(TrialChanged(name, "build", how, f"Its build {reason}."))

    def found(self, algo: Algorithm) -> None:
        if not self.watches(algo):
            name = self._being_built.pop(id(algo), None)
            self._trace(algo, name or self._names.unique(type(algo).__name__))
