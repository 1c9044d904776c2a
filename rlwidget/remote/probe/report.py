"""What a probe reports. Times are `time.perf_counter()` on its node, and NaN is unknown."""

from dataclasses import dataclass, field

from ...common.rows import UsageRow
from ..tracing.events import Fault


@dataclass
class GpuUse:
    util: float  # a share of the card, from 0 to 1
    memory_bytes: float


@dataclass
class CardReading:
    index: int  # NVML's, which may not be CUDA's
    uuid: str
    name: str
    whole: GpuUse
    memory_total_bytes: float
    processes: dict[int, GpuUse] | None  # by pid; None if the driver lists none


@dataclass
class GpuReport:
    cards: list[CardReading]
    why_none: str
    families: dict[int, set[int]]  # each worker's pid, with those of its child processes


@dataclass
class Report:
    time: float
    cursors: dict[str, int]  # how far each spool file has been read
    events: list[dict[str, object]] = field(default_factory=list)  # as the spool holds them
    faults: list[Fault] = field(default_factory=list)
    usage: dict[int, UsageRow] = field(default_factory=dict)  # by pid
    # These two are read about once a second.
    memory_free: float | None = None
    gpus: GpuReport | None = None
