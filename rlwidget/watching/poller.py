"""One look at Ray and at the tracers, into the recording.

Each step first asks, with no lock, and then records under the recording's lock, without Ray.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, sleep, time

import psutil

from ..adapter import connection, tables
from ..adapter.tables import ActorRow, Tables
from ..common.nodes import node_name
from ..common.pacing import Pace
from ..common.resources import total
from ..common.signs import GROWING, SILENT
from ..recording.model import OBJECT_STORE, Worker
from ..recording.store import Recording
from ..remote.probe.node import Asked, Probe, Report
from ..remote.probe.spying import Wanted
from ..remote.tracing.spool import spool_folder
from .actors import ActorRecorder
from .bundles import BundleRecorder
from .commits import current_commit
from .events import EventRecorder, from_spool
from .pending import WaitFinder
from .probes import RemoteProbes
from .stacks import StackRecorder
from .targets import Target
from .usage import UsageRecorder
from .workers import KnownWorker, KnownWorkers, by_pid

_REPLY_PATIENCE_S = 0.05
_LAST_READ_S = 5.0
_LATEST_FINDINGS = 500
# The actors of builds that did not finish, for the watches that come later in this process.
_UNSTOPPABLE: set[str] = set()
_LAST_WORDS_S = 2.0  # of a worker that has ended, they come within this time


class Poller:
    """Only the session's thread may use it."""

    def __init__(self, recording: Recording, target: Target) -> None:
        self._recording, self._guard = recording, recording.guard
        self._origin = perf_counter() - max(0.0, time() - recording.started_at)
        self._target = target
        recording.samples_between_iterations = target.log.profiles
        self._workers = KnownWorkers(recording)
        self._events = EventRecorder(recording, self._workers, target.cell_name)
        self._user, self._stacks = psutil.Process().username(), StackRecorder(recording)
        self._actors = ActorRecorder(recording, self._workers, self._user)
        self._bundles = BundleRecorder(recording, self._workers)
        self._usage, self._waits = UsageRecorder(recording), WaitFinder()
        self._local, self._cursors = Probe(target.watch_id), dict[str, int]()
        self._remote = RemoteProbes(target.watch_id, self._probe_died)
        self._actor_table = tables.ActorTable()
        self._tables_pace, self._trim_pace = Pace(1.9, 0.02), Pace(5.0, 0.01)
        self._connection: str | None = None
        self._commit: str | None = None  # it is read once there is an algorithm
        self._there_before: set[str] | None = None  # the actors that are older than the watch
        self._by_node: dict[str, list[KnownWorker]] = {}

    @contextmanager
    def _writing(self, lost: str) -> Iterator[None]:
        with self._guard(lost), self._recording.lock:
            self._recording.now = perf_counter() - self._origin
            yield

    def poll(self, *, thorough: bool = False, final: bool = False) -> None:
        """A `thorough` poll reads Ray's tables even if they are not due."""
        with connection.session() as current:
            if current != self._connection:
                self._change_connection(current)
            self._read_nodes()
            if not current:
                self._there_before, self._workers.changed = set(), False
                self._by_node = self._workers.alive_by_node()
            elif thorough or self._workers.changed or self._tables_pace.is_due:
                with self._tables_pace.running(), self._guard("Workers and bundles are unknown"):
                    self._read_tables(final)
        with self._writing("Iterations cannot be recorded"):
            self._events.record_iterations()
            for worker in self._all_workers():
                worker.keep_cut_spans(self._recording.now - _LAST_WORDS_S)
        if self._recording.config and self._commit is None:
            self._commit = current_commit()
            with self._writing("The git commit is unknown"):
                self._recording.commit = self._commit
                self._recording.version += 1
        with self._writing("Old rows cannot be summarised"):
            if connection.is_client():
                self._recording.notice(connection.CLIENT_MESSAGE, is_fault=True)
            if self._trim_pace.is_due:
                with self._trim_pace.running():
                    self._recording.trim()

    def _all_workers(self) -> Iterator[Worker]:
        return (one for trial in self._recording.trials.values() for one in trial.workers.values())

    def end_open_spans(self, ended_at: float) -> None:
        """Such as that of a runner which hung until the user interrupted it."""
        with self._writing("The last timings are missing"):
            for worker in self._all_workers():
                worker.cut_open_spans(ended_at - self._origin)
                worker.keep_cut_spans(math.inf)

    def end_run(self, *, knows_ending: bool) -> None:
        with self._writing("The run's ending is unknown"):
            self._events.end_run(knows_ending=knows_ending)

    def poll_all_nodes(self) -> None:
        """Poll until every node has answered, or for a few seconds."""
        since = perf_counter()
        self.poll(thorough=True)
        while self._workers.changed or self._remote.read_as_of() < since:
            if perf_counter() > since + _LAST_READ_S:
                break
            sleep(0.02)
            self.poll()

    def poll_own_process(self) -> None:
        """Asks Ray nothing."""
        self._record_own_events()
        with self._writing("Iterations cannot be recorded"):
            self._events.record_iterations()

    def _record_own_events(self) -> None:
        with self._writing("Phases cannot be recorded"):
            self._events.record(self._target.log.drain(), self._origin)

    def _change_connection(self, current: str | None) -> None:
        if self._connection:
            self._record_own_events()
            with self._writing("Ray's shutdown cannot be recorded"):
                self._recording.notice("Ray was shut down. What was recorded until then is kept.")
                self._actors.end_all()
                self._bundles.record(Tables(), {}, [], whole_cluster=False)
                self._recording.waits, self._recording.leftovers = [], []
            self._remote.forget()
            self._there_before = set()
        # The cursors stay: a script may leave a cluster, and join it again.
        self._connection, self._workers.changed = current, True
        with self._guard("Workers' phases are unknown"):
            if (folder := spool_folder(self._target.watch_id)) != self._local.folder:
                self._local.remove_spool()
                self._local.folder = folder

    def _asked(self, node: str) -> Asked:
        marks = {
            (period.finding.trial, name, mark)
            for period in self._recording.findings[-_LATEST_FINDINGS:]
            for name, mark in period.marks.items()
            if period.until is None
        }
        workers = by_pid(self._by_node.get(node, ()))

        def marked(mark: str) -> list[int]:
            return [p for p, one in workers if (one.trial.name, one.worker.name, mark) in marks]

        sampled = [pid for pid, known in workers if self._target.spies and known.is_spied_on]
        stacks = Wanted(self._user, sampled, marked(SILENT))
        return Asked(list({pid for pid, _ in workers}), marked(GROWING), stacks)

    def _read_nodes(self) -> None:
        reports: list[tuple[str, Report, float]] = []
        with self._guard("This node's load is unknown"):
            self._local.folders = {"the working directory": os.curdir}
            self._local.folders["Tune's results"] = self._events.storage_folder
            report = self._local.read(self._asked(node_name(0)), self._cursors)
            self._cursors = report.cursors
            reports.append((node_name(0), report, self._origin))
        with self._guard("Other nodes' load is unknown"):
            names = self._actors.node_names
            replies = self._remote.read(lambda node: self._asked(names[node]), _REPLY_PATIENCE_S)
            reports += [
                (names[node], reply, self._origin + ahead) for node, reply, ahead in replies
            ]
        self._record_own_events()  # they name the trials that the reports speak of
        for node, report, origin in reports:
            with self._writing(f"The report of {node} cannot be recorded"):
                for fault in report.faults:
                    text = f"On {node}: {fault.lost} ({fault.error})."
                    self._recording.notice(text, is_fault=True)
                self._events.record(map(from_spool, report.events), origin)
                self._usage.record(node, self._by_node.get(node, []), report, origin)
                self._stacks.record(node, self._by_node.get(node, []), report.spied, origin)

    def _read_tables(self, final: bool) -> None:
        self._workers.changed = False
        seen = tables.read(self._actor_table)
        self._record_own_events()  # an algorithm tells us that it stops before it kills its workers
        seen = self._actors.with_true_roles(seen)
        changes = self._actors.look_up(seen)
        if self._target.whole_cluster:
            with self._guard("The jobs' drivers are unknown"):
                self._actors.look_up_drivers(seen)
        restarted = []
        with self._writing("Workers and bundles are unknown"):
            restarted = self._actors.record(seen, changes, self._target.whole_cluster, final)
            self._by_node = self._workers.alive_by_node()
        with self._guard("The object store's use is unknown"):
            stores = tables.object_stores()
            with self._recording.lock:
                for node in stores.keys() & self._actors.node_names.keys():
                    self._usage.record_space(
                        self._actors.node_names[node], OBJECT_STORE, *stores[node]
                    )
        with self._writing("Bundles are unknown"):
            self._record_resources(seen)
        for known in restarted:
            self._target.retrace(known)
        alive = {node_id for node_id, node in seen.nodes.items() if node.is_alive}
        self._remote.keep(self._actors.nodes_in_use - {seen.own_node}, alive)

    def _record_resources(self, seen: Tables) -> None:
        if self._there_before is None:
            self._there_before = set(seen.actors)
        ours: list[ActorRow] = []
        being_built: list[ActorRow] = []
        leftovers: list[ActorRow] = []
        for actor in seen.actors.values():
            known = self._workers.by_actor.get(actor.id)
            is_new = actor.job == seen.own_job and actor.id not in self._there_before
            if known or is_new or self._target.whole_cluster:
                ours.append(actor)
            if actor.role and actor.owner == seen.own_worker:
                if not known:
                    (being_built if is_new else leftovers).append(actor)
                elif known.trial.state in ("failed", "interrupted"):  # its build did not finish
                    leftovers.append(actor)
        recording = self._recording
        if recording.has_unfinished_build():
            leftovers += being_built
            _UNSTOPPABLE.update(
                actor.id for actor in leftovers if actor.id not in self._there_before
            )
        placed = [actor for actor in leftovers if actor.placed_on]
        recording.leftovers = [actor.resources for actor in placed]
        recording.has_unstoppable_leftovers = len(placed) < len(leftovers) or any(
            actor.id in _UNSTOPPABLE for actor in leftovers
        )
        recording.left_on_nodes = {
            name: total(
                one.resources
                for one in placed
                if one.placed_on == node and one.id not in self._workers.by_actor
            )
            for node, name in self._actors.node_names.items()
            if placed
        }
        self._bundles.record(seen, self._actors.node_names, being_built, self._target.whole_cluster)
        recording.waits = self._waits.find(seen, ours, self._bundles.trial_of_group, recording.now)
        self._events.starts.update()

    def _probe_died(self, node: str) -> None:
        name = self._actors.node_names[node]
        with self._recording.lock:
            self._recording.notice(
                f"rlwidget's monitor on {name} has died. Its load is unknown until it restarts."
            )

    def close(self) -> None:
        with connection.session() as current, self._guard("A node's monitor could not be stopped"):
            self._local.close()
            if current and current == self._connection:
                self._remote.close()
