"""One look at Ray and at the tracers, into the recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from ..adapter import connection
from ..adapter.tables import ActorRow
from ..common.nodes import node_name
from ..common.pacing import Pace
from ..common.words import describe_error
from ..recording.model import Recording
from ..remote.probe.node import Probe
from ..remote.tracing.log import EventLog
from ..remote.tracing.spool import spool_folder
from .actors import Census, Tables
from .bundles import Holdings
from .ingest import Ingest
from .pending import Waits
from .probes import RemoteProbes
from .usage import Readings
from .workers import Member, Roster

_PATIENCE_S = 0.05


class Poller:
    def __init__(
        self,
        watch_id: str,
        log: EventLog,
        on_restart: Callable[[Member], None],
        *,
        whole_cluster: bool,
    ) -> None:
        self.recording, self._origin = Recording(), perf_counter()
        self._watch_id, self._log, self._whole_cluster = watch_id, log, whole_cluster
        self._roster = Roster(self.recording)
        self._ingest = Ingest(self.recording, self._roster)
        self._census = Census(self.recording, self._roster, on_restart)
        self._holdings = Holdings(self.recording, self._roster)
        self._readings, self._waits = Readings(self.recording), Waits()
        self._local, self._cursors = Probe(), dict[str, int]()
        self._remote = RemoteProbes(watch_id, self._probe_died)
        self._census_pace, self._trim_pace = Pace(1.9, 0.02), Pace(5.0, 0.01)
        self._session: str | None = None
        self._there_before: set[str] | None = None
        self._by_node: dict[str, list[Member]] = {}
        self._lost_probes: set[str] = set()

    @contextmanager
    def panel(self, lost: str) -> Iterator[None]:
        """A fault costs what this block provides, and is shown in its place."""
        try:
            yield
        except Exception as error:
            with self.recording.lock:
                self.recording.notice(f"{lost} ({describe_error(error)[:300]}).", is_fault=True)

    def poll(self, *, thorough: bool = False, final: bool = False) -> None:
        with connection.session() as session, self.recording.lock:
            self.recording.now = perf_counter() - self._origin
            if session != self._session:
                self._change_session(session)
            if connection.is_client():
                self.recording.notice(connection.CLIENT_MESSAGE, is_fault=True)
            with self.panel("Phases cannot be recorded"):
                self._ingest.take(self._log.drain(), self._origin)
            if session and (thorough or self._roster.changed or self._census_pace.is_due):
                with self._census_pace.running(), self.panel("Workers and bundles are unknown"):
                    self._take_census(final)
            elif not session:
                self._there_before, self._roster.changed = set(), False
                self._sort_members()
            with self.panel("This node's load is unknown"):
                report = self._local.read(self._pids(node_name(0)), self._cursors)
                self._cursors = report["cursors"]
                self._take_report(node_name(0), report, self._origin)
            if session:
                with self.panel("Other nodes' load is unknown"):
                    self._read_other_nodes()
            if self._trim_pace.is_due:
                with self._trim_pace.running():
                    self.recording.trim()
            self.recording.now = perf_counter() - self._origin

    def has_read_all_nodes_since(self, time: float) -> bool:
        return not self._roster.changed and self._remote.read_as_of() >= time

    def _change_session(self, session: str | None) -> None:
        if self._session:
            self._ingest.take(self._log.drain(), self._origin)
            self.recording.notice("Ray was shut down. What was recorded until then is kept.")
            self._census.forget_session()
            self._holdings.update(Tables(), {}, [], whole_cluster=False)
            self.recording.waits, self.recording.leftovers = [], []
            self._remote = RemoteProbes(self._watch_id, self._probe_died)
            self._local.remove_spool()
            self._there_before = set()
        self._session, self._cursors, self._roster.changed = session, {}, True
        with self.panel("Workers' phases are unknown"):
            self._local.folder = spool_folder(self._watch_id) if session else None

    def _take_census(self, final: bool) -> None:
        self._roster.changed = False
        seen = self._census.read()
        # An algorithm tells us that it stops before it kills its workers.
        self._ingest.take(self._log.drain(), self._origin)
        self._census.update(seen, whole_cluster=self._whole_cluster, final=final)
        self._sort_members()
        if self._there_before is None:
            self._there_before = set(seen.actors)
        ours: list[ActorRow] = []
        newcomers: list[ActorRow] = []
        leftovers: list[ActorRow] = []
        for actor in seen.actors.values():
            member = self._roster.by_actor.get(actor.id)
            is_new = actor.job == seen.own_job and actor.id not in self._there_before
            if member or is_new or self._whole_cluster:
                ours.append(actor)
            if not member and actor.role and actor.owner == seen.own_worker:
                (newcomers if is_new else leftovers).append(actor)
        with self.panel("Bundles are unknown"):
            self._holdings.update(seen, self._census.node_names, newcomers, self._whole_cluster)
            groups, now = self._holdings.trial_of_group, self.recording.now
            self.recording.waits = self._waits.find(seen, ours, groups, now)
        self.recording.leftovers = [actor.resources for actor in leftovers]
        alive = {node_id for node_id, node in seen.nodes.items() if node.is_alive}
        self._remote.keep(self._census.nodes_in_use - {seen.own_node}, alive)

    def _sort_members(self) -> None:
        self._by_node = defaultdict(list)
        for member in self._roster.members.values():
            process = member.worker.process
            if process and process.node and not member.ended and member.worker.state == "alive":
                self._by_node[process.node].append(member)

    def _pids(self, node: str) -> list[int]:
        processes = (member.worker.process for member in self._by_node.get(node, ()))
        return list({process.pid for process in processes if process and process.pid})

    def _take_report(self, node: str, report: dict[str, Any], origin: float) -> None:
        for fault in report["faults"]:
            self.recording.notice(f"On {node}: {fault}.", is_fault=True)
        self._ingest.take(report["events"], origin)
        self._readings.take(node, self._by_node.get(node, []), report, origin)

    def _read_other_nodes(self) -> None:
        names = self._census.node_names
        for node, report, ahead in self._remote.read(lambda n: self._pids(names[n]), _PATIENCE_S):
            self._lost_probes.discard(node)
            self._take_report(names[node], report, self._origin + ahead)

    def _probe_died(self, node: str) -> None:
        if node not in self._lost_probes:
            self._lost_probes.add(node)
            name = self._census.node_names[node]
            self.recording.notice(
                f"The probe on {name} has died. Its load is unknown until another one starts."
            )

    def close(self) -> None:
        with connection.session() as session, self.panel("A probe could not be stopped"):
            self._local.close()
            if session and session == self._session:
                self._remote.close()
        with self.recording.lock:
            self.recording.ended = True
            self.recording.version += 1
