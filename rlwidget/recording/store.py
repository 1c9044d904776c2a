"""All that is known about a run, in bounded memory."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..common.code import Function
from ..common.findings import Finding
from ..common.nodes import Node
from ..common.rows import SpaceRow
from ..common.signs import Ending
from ..common.states import TrialLaunch, TrialState, WorkerState
from ..common.sweeps import Plain, SweepFacts
from ..common.words import count, describe_error, one_line, without_home
from . import model
from .calls import CallTree
from .model import Amounts, BundleChange, FindingPeriod, Finite, Notice, Trial, Worker
from .series import Series

logger = logging.getLogger("rlwidget")

# Rows kept in a table, and in one of its series. A series gets an equal share of the first.
_BUDGETS = {
    "spans": (1_500_000, 10_000),
    "usage": (500_000, 8_000),
    "cards": (200_000, 8_000),
    "iterations": (200_000, 20_000),
    "results": (200_000, 2_000),
    "returns": (200_000, 20_000),
    "learning": (200_000, 20_000),
    "space": (50_000, 2_000),
    "profile": (600_000, 40_000),
}
_LEAST_ROWS = 16
_MOST_LOG_ENTRIES = 10_000
_MOST_CHANGES = 200


class SeriesKey(NamedTuple):
    table: str
    labels: frozenset[tuple[str, str]]  # whose rows these are, such as the trial and the worker


def series_key(table: str, labels: Mapping[str, str]) -> SeriesKey:
    return SeriesKey(table, frozenset(labels.items()))


class Revision(NamedTuple):
    """How the findings have changed."""

    begun: list[FindingPeriod]
    ended: list[FindingPeriod]
    failures: dict[str, Exception]  # by the name of the rule that raised


@dataclass(eq=False)
class Recording:
    """One thread writes, and holds `lock` while it does. Any other holds it to read."""

    started_at: Finite = field(default_factory=time.time)  # Unix time
    now: Finite = 0.0
    versions: dict[str, str] = field(default_factory=dict)  # of Python and imported packages
    config: dict[str, Plain] = field(default_factory=dict)  # by "a/b", of all trials together
    commit: str = ""  # of the git checkout that it ran in
    nodes: dict[str, Node] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)
    cards: dict[str, model.Card] = field(default_factory=dict)
    bundle_log: list[BundleChange] = field(default_factory=list)
    findings: list[FindingPeriod] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    waits: list[model.Wait] = field(default_factory=list)  # as of `now`
    # What each worker of an earlier algorithm, which is no part of this run, holds now.
    leftovers: list[Amounts] = field(default_factory=list)
    left_on_nodes: dict[str, Amounts] = field(default_factory=dict)  # the same, by node
    has_unstoppable_leftovers: bool = False  # no algorithm has them
    memory: dict[str, model.Memory] = field(default_factory=dict)  # by node, as of `now`
    idle_cores: dict[str, Finite] = field(default_factory=dict)  # by node, over the last moments
    functions: list[Function] = field(default_factory=list)  # that the profile names
    sweeps: dict[str, SweepFacts] = field(default_factory=dict)
    grant: model.Grant | None = None
    samples_between_iterations: bool = False  # then a pause with no samples was idle
    torch_gpus: int | None = None  # how many torch sees, once NVML has shown a card on this node
    ending: Ending | None = None
    writer: str = ""  # the machine and the process that will make its file whole

    def __post_init__(self) -> None:
        self.lock = threading.RLock()
        self.calls = CallTree(self.functions)
        self.ended = False
        self.goes_on = False  # it was read from a file that is still being written
        self.space: dict[tuple[str, str], Series[SpaceRow]] = {}  # by node, and by what it is
        self.version = 0  # moves when anything but a series changes
        # Of a file, what this release may not understand. It is written again as it was.
        self.document_as_read: dict[str, object] = {}
        self.unknown_series: dict[SeriesKey, Series[Any]] = {}
        self._bundles: dict[tuple[str, int], BundleChange] = {}

    def trial(self, name: str, launch: TrialLaunch) -> Trial:
        if name not in self.trials:
            self.trials[name] = Trial(name, launch)
            self.version += 1
        return self.trials[name]

    def note_config(self, config: dict[str, Plain], versions: dict[str, str]) -> None:
        known = self.config or config
        self.config = {
            name: value if config.get(name) == value else "(varies between trials)"
            for name, value in known.items()
        }
        self.versions = self.versions | versions
        self.version += 1

    def set_state(
        self, subject: model.HasStates, state: TrialState | WorkerState, reason: str = ""
    ) -> None:
        last = subject.changes[-1] if subject.changes else None
        if last is None or (last.state, last.reason) != (state, reason):
            subject.changes.append(model.Change(self.now, state, reason))
            if isinstance(subject, Trial) and len(subject.changes) > _MOST_CHANGES + 1:
                subject.forget_change()
            del subject.changes[1:-_MOST_CHANGES]
            self.version += 1
        if isinstance(subject, Worker) and state not in ("starting", "alive"):
            subject.cut_open_spans(self.now)
            if state != "ended":  # or its last signs tell why it was stopped
                subject.pulse = subject.stuck = None

    def set_process(self, worker: Worker, process: model.Process) -> None:
        if worker.process != process:
            worker.processes.append(process)
            self.version += 1

    def set_bundles(self, trial: str, bundles: dict[int, model.HeldBundle]) -> None:
        for index, held in bundles.items():
            before = self._bundles.get((trial, index))
            if before is None or before.held != held:
                self._bundles[trial, index] = BundleChange(self.now, trial, index, held)
                self.bundle_log.append(self._bundles[trial, index])
                self.version += 1

    def revise(self, revision: Revision) -> None:
        for period in revision.ended:
            period.until = self.now
        self.findings += revision.begun
        self.version += len(revision.begun) + len(revision.ended)

    def notice(self, text: str, *, is_fault: bool = False, is_warning: bool = False) -> None:
        """A fault that repeats is told once."""
        text = one_line(without_home(text))
        if not is_fault or all(notice.text != text for notice in self.notices):
            self.notices.append(Notice(self.now, text, is_fault, is_warning))
            del self.notices[:-_MOST_CHANGES]
            self.version += 1

    @contextmanager
    def guard(self, lost: str) -> Iterator[None]:
        """A fault of ours costs only what this block provides, and a notice says what that is."""
        try:
            yield
        except Exception as error:
            self.fault(lost, error)

    def fault(self, lost: str, error: Exception) -> None:
        logger.debug(lost, exc_info=error)
        with self.lock:
            self.notice(f"{lost} ({describe_error(error)[:300]}).", is_fault=True)

    def has_unfinished_build(self) -> bool:
        """Whether a build raised or was interrupted, and no other is under way."""
        states = {trial.state for trial in self.trials.values() if trial.launch == "build"}
        return bool(states & {"failed", "interrupted"}) and "starting" not in states

    def active_findings(self) -> list[FindingPeriod]:
        """The most important one is the first."""
        active = (period for period in self.findings if period.until is None)
        return sorted(active, key=FindingPeriod.order)

    def shown_findings(self) -> list[FindingPeriod]:
        return [period for period in self.active_findings() if not period.is_explained]

    def history(self) -> list[FindingPeriod]:
        """Each finding for as long as it has stood, in its last words."""
        merged: list[FindingPeriod] = []
        latest: dict[object, FindingPeriod] = {}
        for period in self.findings:
            key = period.topic, period.finding.trial, period.finding.severity
            if (before := latest.get(key)) and before.until == period.since:
                before.finding, before.until = period.finding, period.until
            else:
                latest[key] = replace(period)
                merged.append(latest[key])
        return merged

    def findings_told_once(self, *, in_full: bool = True) -> list[Finding]:
        """Those that are shown, with one for all the trials that share it."""
        by_topic: dict[object, list[FindingPeriod]] = {}
        for period in self.shown_findings():
            by_topic.setdefault(period.topic, []).append(period)
        told = []
        for first, *others in by_topic.values():
            more = f" The same holds for {count(len(others), 'more trial')}." if others else ""
            finding = first.in_full if in_full else first.finding
            told.append(replace(finding, message=finding.message + more))
        return told

    def all_series(self) -> Iterator[tuple[SeriesKey, Series[Any]]]:
        for trial in self.trials.values():
            yield series_key("iterations", {"trial": trial.name}), trial.iterations
            yield series_key("results", {"trial": trial.name}), trial.results
            for module, returns in trial.returns.items():
                yield series_key("returns", {"trial": trial.name, "module": module}), returns
            for module, figures in trial.learning.items():
                yield series_key("learning", {"trial": trial.name, "module": module}), figures
            for name, worker in trial.workers.items():
                labels = {"trial": trial.name, "worker": name}
                yield series_key("usage", labels), worker.usage
                for phase, spans in worker.spans.items():
                    yield series_key("spans", {**labels, "phase": phase}), spans
                for phase, samples in worker.profile.items():
                    yield series_key("profile", {**labels, "phase": phase}), samples
        yield series_key("calls", {}), self.calls.rows
        for (node, store), space in self.space.items():
            yield series_key("space", {"node": node, "store": store}), space
        for uuid, card in self.cards.items():
            yield series_key("cards", {"card": uuid}), card.readings

    def trim(self) -> None:
        """Keep memory bounded. Call it every few seconds."""
        by_table: dict[str, list[Series[Any]]] = {}
        for key, series in self.all_series():
            by_table.setdefault(key.table, []).append(series)
        del by_table["calls"]  # it has a limit of its own
        for table, members in by_table.items():
            in_all, in_one = _BUDGETS[table]
            most = max(_LEAST_ROWS, min(in_one, in_all // len(members)))
            for series in members:
                series.trim(most)
        old = -_MOST_LOG_ENTRIES // 2
        if len(self.bundle_log) > len(self._bundles) + _MOST_LOG_ENTRIES:
            current = set(map(id, self._bundles.values()))
            self.bundle_log[:old] = [c for c in self.bundle_log[:old] if id(c) in current]
        if len(self.findings) > _MOST_LOG_ENTRIES:
            last = {period.topic: period for period in self.findings}
            self.findings[:old] = [
                one for one in self.findings[:old] if one.until is None or last[one.topic] is one
            ]
