"""What is known about a run. Times are seconds since `Recording.started_at`."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..common.families import FAMILIES, UNKNOWN, Family
from ..common.findings import Finding
from ..common.nodes import Node
from ..common.resources import Resources
from ..common.words import PHASES, ROLES, worker_name
from .series import Layout, Rule, Series

SPANS = Layout(busy_s="sum", count="sum")
USAGE = Layout(
    cpu_cores="mean",
    cpu_wait_cores="mean",
    memory_bytes="mean",
    gpu_util="mean",
    gpu_memory_bytes="mean",
    process="key",  # position in `Worker.processes`
)
CARD = Layout(gpu_reserved="mean", gpu_util="mean", memory_used_bytes="mean")
ITERATIONS = Layout(
    iteration="last",
    count="sum",
    total_s="sum",
    **dict[str, Rule]((f"{phase}_s", "sum") for phase in PHASES),
    env_steps="sum",
    episodes="sum",
    episode_return="mean",
    eval_return="mean",
)
# Rows kept in all, and in one series. A series gets an equal share of the first.
_BUDGETS = {
    SPANS: (1_500_000, 10_000),
    USAGE: (500_000, 8_000),
    CARD: (200_000, 8_000),
    ITERATIONS: (200_000, 20_000),
}
_LEAST_ROWS = 16
_MOST_LOG_ENTRIES = 10_000
_MOST_CHANGES = 200
ENDED_STATES = ("finished", "failed", "stopped")


class Process(NamedTuple):
    """Where a worker runs and what it holds. A restart gives it another."""

    node: str | None
    pid: int | None
    cpu_reserved: float
    gpu_reserved: float
    gpu_uuid: str | None = None


class Change(NamedTuple):
    time: float
    state: str
    reason: str = ""


class HeldBundle(NamedTuple):
    role: str
    node: str | None
    state: str
    worker: str | None
    resources: Resources


class BundleChange(NamedTuple):
    time: float
    trial: str
    bundle: int
    held: HeldBundle


class Notice(NamedTuple):
    """Something that happened to the run, or a fault of rlwidget's own."""

    time: float
    text: str
    is_fault: bool = False


class Wait(NamedTuple):
    """A group or some actors that Ray has no room for."""

    what: str
    since: float
    needs: Resources
    blocked_by: str  # "size": the cluster is too small; "run": its own trials; or "others"
    holders: str
    trial: str | None = None


@dataclass
class FindingPeriod:
    finding: Finding
    since: float
    until: float | None = None


@dataclass
class HasStates:
    changes: list[Change] = field(default_factory=list, kw_only=True)

    @property
    def state(self) -> str:
        return self.changes[-1].state if self.changes else "starting"


@dataclass
class Worker(HasStates):
    """Its states: "starting", "alive", "restarting", "dead", and "ended" with its trial."""

    role: str
    index: int
    processes: list[Process] = field(default_factory=list)
    usage: Series = field(default_factory=lambda: Series(USAGE))
    spans: dict[str, Series] = field(default_factory=dict)
    open_spans: dict[str, float] = field(default_factory=dict)
    gpu_note: str = ""

    @property
    def name(self) -> str:
        return worker_name(self.role, self.index)

    @property
    def process(self) -> Process | None:
        return self.processes[-1] if self.processes else None

    def add_span(self, phase: str, start: float, end: float, busy: float, count: float) -> None:
        if phase not in self.spans:
            self.spans[phase] = Series(SPANS)
        self.spans[phase].append((start, end, busy, count))


@dataclass
class Trial(HasStates):
    """A built algorithm, or a trial of Tune's.

    Its states: "pending", "starting", "running", "paused", "finished", "failed", "stopped".
    """

    name: str
    launch: str  # "tune", "build", or "unknown" for one that was only found in the cluster
    title: str = ""
    family: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    iterations: Series = field(default_factory=lambda: Series(ITERATIONS))
    workers: dict[str, Worker] = field(default_factory=dict)

    @property
    def traits(self) -> Family:
        return FAMILIES.get(self.family, UNKNOWN)

    def worker(self, role: str, index: int) -> Worker:
        name = worker_name(role, index)
        if name not in self.workers:
            self.workers[name] = Worker(role, index)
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
    memory_total: float | None
    users: list[str] = field(default_factory=list)
    process_count: int = 0
    note: str = ""
    readings: Series = field(default_factory=lambda: Series(CARD))


class Recording:
    """Hold `lock` to read or write. `version` moves when anything but a series changes."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.started_at = time.time()
        self.now = 0.0
        self.ended = False
        self.version = 0
        self.versions: dict[str, str] = {}
        self.trials: dict[str, Trial] = {}
        self.nodes: dict[str, Node] = {}
        self.cards: dict[str, Card] = {}
        self.bundle_log: list[BundleChange] = []
        self.findings: list[FindingPeriod] = []
        self.notices: list[Notice] = []
        # The present only: advice reads these, and they are not saved.
        self.waits: list[Wait] = []
        self.leftovers: list[Resources] = []
        self._bundles: dict[tuple[str, int], BundleChange] = {}

    def trial(self, name: str, launch: str) -> Trial:
        if name not in self.trials:
            self.trials[name] = Trial(name, launch)
            self.version += 1
        return self.trials[name]

    def set_state(self, subject: HasStates, state: str, reason: str = "") -> None:
        if not subject.changes or subject.changes[-1][1:] != (state, reason):
            subject.changes.append(Change(self.now, state, reason))
            del subject.changes[1:-_MOST_CHANGES]
            self.version += 1
        if isinstance(subject, Worker) and state not in ("starting", "alive"):
            subject.open_spans = {}

    def set_process(self, worker: Worker, process: Process) -> None:
        if worker.process != process:
            worker.processes.append(process)
            self.version += 1

    def set_bundles(self, trial: str, bundles: dict[int, HeldBundle]) -> None:
        for index, held in bundles.items():
            before = self._bundles.get((trial, index))
            if before is None or before.held != held:
                self._bundles[trial, index] = BundleChange(self.now, trial, index, held)
                self.bundle_log.append(self._bundles[trial, index])
                self.version += 1

    def notice(self, text: str, *, is_fault: bool = False) -> None:
        if not is_fault or all(notice.text != text for notice in self.notices):
            self.notices.append(Notice(self.now, text, is_fault))
            del self.notices[:-_MOST_CHANGES]
            self.version += 1

    def active_findings(self) -> list[FindingPeriod]:
        return [period for period in self.findings if period.until is None]

    def all_series(self) -> Iterator[tuple[tuple[str, ...], Series]]:
        for trial in self.trials.values():
            yield ("iterations", trial.name), trial.iterations
            for name, worker in trial.workers.items():
                yield ("usage", trial.name, name), worker.usage
                for phase, spans in worker.spans.items():
                    yield ("spans", trial.name, name, phase), spans
        for card in self.cards.values():
            yield ("card", card.uuid), card.readings

    def trim(self) -> None:
        """Keep memory bounded. Call it every few seconds."""
        by_layout: dict[Layout, list[Series]] = {}
        for _, series in self.all_series():
            by_layout.setdefault(series.layout, []).append(series)
        for layout, members in by_layout.items():
            in_all, in_one = _BUDGETS[layout]
            most = max(_LEAST_ROWS, min(in_one, in_all // len(members)))
            for series in members:
                series.trim(most)
        if len(self.bundle_log) > len(self._bundles) + _MOST_LOG_ENTRIES:
            old, kept = -_MOST_LOG_ENTRIES // 2, set(map(id, self._bundles.values()))
            self.bundle_log[:old] = [c for c in self.bundle_log[:old] if id(c) in kept]
        if len(self.findings) > _MOST_LOG_ENTRIES:
            old = -_MOST_LOG_ENTRIES // 2
            self.findings[:old] = [p for p in self.findings[:old] if p.until is None]
