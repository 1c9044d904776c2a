"""What tracers report. Times are `time.perf_counter()` on the node where it happened."""

from dataclasses import dataclass
from typing import Any, Literal

from ...common.resources import Bundle
from ...common.rows import IterationRow, SpanRow
from ...common.states import TrialLaunch, TrialState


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
class TrialChanged:
    trial: str
    launch: TrialLaunch
    state: TrialState
    reason: str = ""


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
    versions: dict[str, str]


@dataclass
class WorkerJoined:
    trial: str
    role: str
    index: int
    actor_id: str | None  # None for a thread of the main process


@dataclass
class IterationEnded:
    trial: str
    row: IterationRow


@dataclass
class TrainRaised:
    trial: str
    error_type: str  # its message might hold a secret
    how: Literal["error", "interrupt", "exit"]


@dataclass
class AlgorithmStopped:
    trial: str


@dataclass
class Fault:
    """Of rlwidget's own."""

    lost: str
    error: str


LaneEvent = SpanEnded | SpansOpen | GpusAssigned
TrialEvent = TrialChanged | GroupRequested | AlgorithmFound | WorkerJoined | AlgorithmStopped
Event = LaneEvent | TrialEvent | IterationEnded | TrainRaised | Fault
