"""The parts of a recording. Their fields are the file's, so a rename is a new format.

Times are seconds since `Recording.started_at`. Series are no fields: the file has them as rows.
"""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Annotated, Any, Literal

from msgspec import Meta

from ..common.code import Place
from ..common.families import FAMILIES, UNKNOWN, Family
from ..common.findings import Finding, Severity
from ..common.rows import (
    CardRow,
    IterationRow,
    LearningRow,
    ProfileRow,
    ResultRow,
    ReturnRow,
    SpaceRow,
    SpanRow,
    UsageRow,
)
from ..common.signs import Error, Leak, NotFinite, Pulse, ReplayBuffer, Stuck, UnmetStop
from ..common.states import BundleState, TrialLaunch
from ..common.sweeps import Plain
from ..common.words import ROLES, worker_name
from .profiles import PROFILE
from .series import Series, Table, sum_over

SPANS = Table.of("spans", SpanRow)
USAGE = Table.of("usage", UsageRow)
CARDS = Table.of("cards", CardRow)
ITERATIONS = Table.of("iterations", IterationRow)
RESULTS = Table.of("results", ResultRow)
RETURNS = Table.of("returns", ReturnRow)
LEARNING = Table.of("learning", LearningRow)
SPACE = Table.of("space", SpaceRow)
OBJECT_STORE = "the object store"  # beside it, a node's `space` has its disks

_MOST_FAILURES = 50

# A file may come from anyone, and these must be neither NaN nor infinite.
Finite = Annotated[float, Meta(ge=-1e18, le=1e18)]
Amounts = dict[str, Finite]
# What keeps a request waiting: the cluster's size, its group's size, other work, or its own sweep.
Blocker = Literal["size", "group", "others", "run"]


@dataclass(frozen=True)
class Process:
    """Where a worker runs and what it holds. A restart gives it another."""

    node: str | None
    pid: int | None
    cpu_reserved: Finite
    gpu_reserved: Finite
    gpu_uuid: str | None = None  # several are joined by commas


@dataclass(frozen=True, order=True)
class Change:
    time: Finite
    state: str  # a `TrialState` or a `WorkerState`, or one that a later release has added
    reason: str = ""  # in Ray's words or ours, for people only


@dataclass(frozen=True)
class Mark:
    """Something that Tune did to a trial, beside changing its state."""

    time: Finite
    kind: str  # a `MarkKind`, or one that a later release has added
    other: str = ""  # the trial that it exploits


@dataclass(frozen=True)
class HeldBundle:
    """A bundle of a trial's group or, for a built algorithm, what one actor holds."""

    role: str
    node: str | None
    state: BundleState
    resources: Amounts
    index: int | None = None  # of the worker in it, among its role
    kind: str = ""  # of that worker

    @property
    def worker(self) -> str | None:
        return None if self.index is None else worker_name(self.role, self.index, self.kind)


@dataclass(frozen=True)
class BundleChange:
    time: Finite
    trial: str
    bundle: int
    held: HeldBundle


@dataclass(frozen=True)
class Notice:
    """Something that happened to the run, or a fault of rlwidget's own."""

    time: Finite
    text: str
    is_fault: bool = False
    is_warning: bool = False  # about the user's files, so a script must hear of it too


@dataclass(frozen=True)
class Wait:
    """A trial's group, or some actors of one class, that Ray has no room for."""

    since: Finite
    needs: Amounts
    blocked_by: Blocker
    holders: dict[str, Amounts] = field(default_factory=dict)  # who is in the way, and with what
    trial: str | None = None
    actor_count: int = 0  # 0 for a group
    actor_class: str = ""
    role: str | None = None
    awaits_autoscaler: bool = False  # the cluster is too small, but may grow


class Rank(IntEnum):
    """The order in which findings come to the first line."""

    ALARM = 1  # the run is broken, or will be
    CAUSE = 2  # it stands out in the breakdown
    WASTE = 3  # time or resources that the breakdown has no node for
    OVERVIEW = 4  # the largest part of the breakdown
    NOTE = 5  # never in the first line


def usual_rank(severity: Severity, cost: float) -> Rank:
    if severity == "error" or cost >= 1:
        return Rank.ALARM
    return Rank.WASTE if cost or severity == "warning" else Rank.NOTE


@dataclass
class FindingPeriod:
    finding: Finding
    since: Finite
    until: Finite | None = None
    cost: Finite = 0  # the share of the run's time that it loses; 1 if it loses the run
    is_explained: bool = False  # by another finding, which the screen shows instead
    marks: dict[str, str] = field(default_factory=dict)  # a word for each worker that it is about
    is_from_plan: bool = False  # no rule for runs gave it, so none ends it
    rank: int = 0  # a `Rank`; 0 for the usual one
    subject: str = ""  # the function or the work that it names
    stretch: tuple[Finite, Finite] | None = None  # of the breakdown that it was read from

    def __post_init__(self) -> None:
        self.rank = int(self.rank or usual_rank(self.finding.severity, self.cost))
        self.unsaved = ""  # the end of its message, which may hold a secret and is no field

    def stands_at(self, time: float) -> bool:
        return self.since <= time and (self.until is None or time < self.until)

    def order(self) -> tuple[float, ...]:
        """Alarms go by their severity, and the rest by their cost. A cause precedes its effects."""
        gravity = self.finding.gravity
        return (
            self.is_explained,
            self.rank,
            gravity * (self.rank == Rank.ALARM),
            -self.cost,
            gravity,
        )

    @property
    def topic(self) -> tuple[object, ...]:
        """The same for advice that several trials share."""
        trial = self.finding.trial if self.rank == Rank.ALARM else None
        return self.finding.code, self.subject, trial, self.is_from_plan

    @property
    def in_full(self) -> Finding:
        return replace(self.finding, message=f"{self.finding.message}{self.unsaved}")


@dataclass
class Failure:
    """One worker's error, with each time that it has come."""

    time: Finite
    worker: str
    error: Error
    count: int = 1
    last_time: Finite = 0
    lost_s: Finite | None = None  # if RLlib swallows it: what making the env again has cost
    memory_bytes: Finite = 0  # that it held when Ray killed it for that

    def __post_init__(self) -> None:
        self.last_time = max(self.time, self.last_time)
        self.message = ""  # no field, since it may hold a secret


@dataclass
class BadValue:
    """A NaN or an infinity in one worker, with each call that has had one like it."""

    time: Finite
    worker: str
    value: NotFinite
    last_time: Finite


@dataclass(frozen=True)
class Memory:
    """Of one node, in bytes."""

    free: Finite
    limit: Finite  # for all of this job's processes there
    limited_by: str


@dataclass(frozen=True)
class Grant:
    """What SLURM gave a job that `rlwidget run` recorded. The first three are of each node."""

    cpus: int
    gpus: int
    memory: Finite  # bytes; 0 if unknown
    nodes: int
    tasks: int
    has_finished: bool = False  # the script ended by itself, and raised nothing


@dataclass
class HasStates:
    changes: list[Change] = field(default_factory=list, kw_only=True)

    @property
    def state(self) -> str:
        return self.changes[-1].state if self.changes else "starting"

    def state_at(self, time: float) -> str:
        return next((one.state for one in reversed(self.changes) if one.time <= time), "starting")


@dataclass
class Worker(HasStates):
    role: str
    index: int  # from 1; 0 for the main process and a thread of it
    processes: list[Process] = field(default_factory=list)
    open_spans: dict[str, Finite] = field(default_factory=dict)  # when each phase began
    gpu_note: str = ""  # why its use of a GPU is unknown
    kind: str = ""  # for the role "other", such as "env's Simulator"
    pulse: Pulse | None = None  # the last one
    stuck: Stuck | None = None  # the last report; it may be over
    torch_threads: int | None = None  # of a learner, or a main process with one
    # Of a runner: since when each module has had the same weights, as of `weights_seen`.
    same_weights_since: Amounts = field(default_factory=dict)
    weights_seen: Finite = 0
    leak: Leak | None = None

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise ValueError(f"{self.role!r:.40} is no role")
        self.usage = Series(USAGE)
        self.spans: dict[str, Series[SpanRow]] = {}
        self.profile: dict[str, Series[ProfileRow]] = {}  # by phase
        self.cut_off: dict[str, SpanRow] = {}  # open at its end; its own word may yet come
        # Where py-spy has found it, with the time of the last pulse before that.
        self.silent_in: tuple[float, list[Place]] | None = None

    @property
    def name(self) -> str:
        return worker_name(self.role, self.index, self.kind)

    @property
    def is_up(self) -> bool:
        """It is alive, or it runs its constructor and has said so."""
        return self.state == "alive" or (self.state == "starting" and self.pulse is not None)

    @property
    def process(self) -> Process | None:
        return self.processes[-1] if self.processes else None

    def cut_open_spans(self, time: float) -> None:
        for phase, start in self.open_spans.items():
            if start < time:
                self.cut_off[phase] = SpanRow(start, time, time - start, 1)
        self.open_spans = {}

    def keep_cut_spans(self, before: float) -> None:
        for phase, span in list(self.cut_off.items()):
            if span.end_s < before:
                self.add_span(phase, span)

    def add_span(self, phase: str, span: SpanRow) -> None:
        if (cut := self.cut_off.get(phase)) and span.end_s > cut.start_s:
            del self.cut_off[phase]
        if phase not in self.spans:
            self.spans[phase] = Series(SPANS)
        self.spans[phase].append(span)

    def add_samples(self, phase: str, samples: ProfileRow) -> None:
        if phase not in self.profile:
            self.profile[phase] = Series(PROFILE)
        self.profile[phase].append(samples)

    def sum_over(self, phase: str, column: str, start: float, end: float) -> float:
        """Of the spans that have ended."""
        spans = self.spans.get(phase)
        return sum_over(spans.after(start), column, start, end) if spans else 0.0

    def busy_s(self, phase: str, start: float, end: float) -> float:
        """Between two times, with the span that is open."""
        ended = self.sum_over(phase, "busy_s", start, end)
        return ended + max(0.0, end - max(start, self.open_spans.get(phase, end)))


@dataclass
class Trial(HasStates):
    """A built algorithm, or a trial of Tune's."""

    name: str
    launch: TrialLaunch
    title: str = ""  # the algorithm and the env
    family: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # of resources and batches only
    workers: dict[str, Worker] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)  # the first and the latest ones
    bad_values: list[BadValue] = field(default_factory=list)
    counts_updates: bool = False  # not on the old API stack, nor in a compiled learner
    unmet_stop: UnmetStop | None = None
    is_stopping: bool = False  # `algo.stop()` is under way
    buffer: ReplayBuffer | None = None  # after the last iteration
    sweep: str | None = None
    config: dict[str, Plain] = field(default_factory=dict)  # what Tune varies, by "a/b"
    marks: list[Mark] = field(default_factory=list)  # the latest ones
    best_return: float | None = None
    # What to add to each state's seconds, for the changes that were dropped from a long list.
    forgotten_s: Amounts = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.iterations = Series(ITERATIONS)
        self.results = Series(RESULTS)
        self.returns: dict[str, Series[ReturnRow]] = {}  # by module, in a multi-agent run
        self.learning: dict[str, Series[LearningRow]] = {}  # by module

    def add_failure(self, new: Failure) -> None:
        for old in self.failures:
            if (old.worker, old.error) == (new.worker, new.error):
                old.count, old.last_time = old.count + 1, new.time
                old.lost_s = new.lost_s and (old.lost_s or 0) + new.lost_s
                return
        self.failures.append(new)
        del self.failures[_MOST_FAILURES // 2 : -_MOST_FAILURES // 2]

    def note_return(self, value: float) -> None:
        if not math.isnan(value) and (self.best_return is None or value > self.best_return):
            self.best_return = value

    def forget_change(self) -> None:
        """The first change stays, and so seems to last until the third."""
        first, second, third = self.changes[:3]
        for state, sign in ((first.state, -1), (second.state, 1)):
            seconds = sign * (third.time - second.time)
            self.forgotten_s[state] = self.forgotten_s.get(state, 0.0) + seconds

    @property
    def traits(self) -> Family:
        return FAMILIES.get(self.family, UNKNOWN)

    def worker(self, role: str, index: int, kind: str = "") -> Worker:
        name = worker_name(role, index, kind)
        if name not in self.workers:
            self.workers[name] = Worker(role, index, kind=kind)
        return self.workers[name]

    def by_role(self) -> dict[str, list[Worker]]:
        ordered = sorted(self.workers.values(), key=lambda w: (ROLES.index(w.role), w.index))
        roles: dict[str, list[Worker]] = {}
        for worker in ordered:
            roles.setdefault(worker.role, []).append(worker)
        return roles


@dataclass
class Card:
    uuid: str
    node: str
    name: str
    memory_total: Finite | None
    users: list[str] = field(default_factory=list)  # the watched workers on it
    process_count: int = 0  # of anyone's processes on it, but for a desktop's programs
    note: str = ""  # why only the whole card's figures are known
    unreserved_share: Finite = 0  # what learners in the notebook's own process ask for

    def __post_init__(self) -> None:
        self.readings = Series(CARDS)
