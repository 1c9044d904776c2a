"""What tracers report. Times are `time.perf_counter()` on the node where it happened."""

from dataclasses import dataclass, field
from typing import Any

from ...common.code import Place
from ...common.resources import Bundle
from ...common.rows import IterationRow, LearningRow, ResultRow, SpanRow
from ...common.signs import Ending, Error, Leak, NotFinite, Pulse, ReplayBuffer, Stuck, UnmetStop
from ...common.states import TrialLaunch, TrialState
from ...common.sweeps import MarkKind, Plain, SweepFacts


@dataclass(frozen=True)
class Lane:
    trial: str
    worker: str


@dataclass
class SpanEnded:
    lane: Lane
    phase: str
    row: SpanRow


@dataclass
class SpansOpen:
    lane: Lane
    starts: dict[str, float]  # of every phase that the worker is in now


@dataclass
class GpusAssigned:
    lane: Lane
    visible: str | None  # its CUDA_VISIBLE_DEVICES


@dataclass
class TracerStarted:
    lane: Lane
    time: float
    pid: int


@dataclass
class ThreadsCounted:
    lane: Lane
    torch_threads: int


@dataclass
class Call:
    number: int
    caller: int  # 0 for the outermost
    place: Place


@dataclass
class CallsSeen:
    """Each comes after its caller, and before the first `Sampled` that names it."""

    calls: list[Call]


@dataclass
class Sampled:
    lane: Lane
    phase: str
    in_child: bool
    by_timer: bool
    start: float
    end: float
    calls: list[int]  # the number of each stack's innermost call
    spent: list[list[float]]  # of each: seconds, blocked_s, core_wait_s and guessed_s


@dataclass
class Pulsed:
    lane: Lane
    pulse: Pulse | None  # None: no more will come


@dataclass
class StuckSeen:
    lane: Lane
    stuck: Stuck


@dataclass
class Raised:
    lane: Lane
    error: Error
    message: str
    lost_s: float | None = None  # if RLlib has swallowed it: the time to get back to where it was


@dataclass
class NotFiniteSeen:
    lane: Lane
    time: float
    value: NotFinite


@dataclass
class UpdatesCounted:
    """From now on."""

    lane: Lane


@dataclass
class Updated:
    lane: Lane
    modules: dict[str, LearningRow]  # of one call of the learner's `update`


@dataclass
class WeightsSeen:
    """A runner's."""

    lane: Lane
    time: float
    same_since: dict[str, float]  # by module


@dataclass
class LeakFound:
    lane: Lane
    leak: Leak


@dataclass
class RayStarted:
    row: SpanRow


@dataclass
class BufferMeasured:
    trial: str
    buffer: ReplayBuffer


@dataclass
class TrialChanged:
    trial: str
    launch: TrialLaunch
    state: TrialState
    reason: str = ""


@dataclass
class SweepChanged:
    sweep: str
    facts: SweepFacts


@dataclass
class TrialVaried:
    trial: str
    sweep: str
    config: dict[str, Plain]


@dataclass
class TrialReported:
    trial: str
    row: ResultRow


@dataclass
class StopChecked:
    trial: str
    unmet: UnmetStop | None


@dataclass
class StorageUsed:
    folder: str  # of Tune's results


@dataclass
class TrialMarked:
    trial: str
    kind: MarkKind
    other: str = ""  # the trial that it exploits


@dataclass
class GroupRequested:
    """What Tune will reserve for a trial."""

    trial: str
    title: str
    bundles: list[Bundle]
    strategy: str


@dataclass
class AlgorithmFound:
    trial: str
    title: str
    family: str
    settings: dict[str, Any]


@dataclass
class MadeWith:
    config: dict[str, Plain]
    versions: dict[str, str]


@dataclass
class WorkerJoined:
    trial: str
    role: str
    index: int
    actor_id: str | None  # None for a thread of the main process
    requested_at: float | None = None  # if Ray has only now been asked for it


@dataclass
class IterationEnded:
    trial: str
    row: IterationRow
    # Of a multi-agent run: each module's return in training and in evaluation.
    returns: dict[str, tuple[float, float]] = field(default_factory=dict)
    learning: dict[str, dict[str, float]] = field(default_factory=dict)  # by module and column


@dataclass
class TrainRaised:
    trial: str
    ending: Ending


@dataclass
class AlgorithmStopping:
    trial: str


@dataclass
class AlgorithmStopped:
    trial: str
    # By the exception that was under way, as in a `finally`.
    ending: Ending = field(default_factory=lambda: Ending("finished"))


@dataclass
class RunEnded:
    ending: Ending


@dataclass
class Fault:
    """Of rlwidget's own."""

    lost: str
    error: str


ProfileEvent = Sampled | Pulsed | StuckSeen
HealthEvent = Raised | NotFiniteSeen | UpdatesCounted | Updated | WeightsSeen | LeakFound
WorkEvent = SpanEnded | SpansOpen | GpusAssigned | TracerStarted | ThreadsCounted
LaneEvent = WorkEvent | ProfileEvent | HealthEvent
TrialEvent = TrialChanged | GroupRequested | AlgorithmFound | MadeWith | WorkerJoined
IterationEvent = IterationEnded | BufferMeasured
EndEvent = TrainRaised | AlgorithmStopping | AlgorithmStopped | RunEnded
SweepEvent = SweepChanged | TrialVaried | TrialReported | TrialMarked | StopChecked | StorageUsed
OtherEvent = CallsSeen | RayStarted | Fault
Event = LaneEvent | TrialEvent | SweepEvent | IterationEvent | EndEvent | OtherEvent
