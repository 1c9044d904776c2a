"""One probe for each node that hosts a watched worker."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass, field
from time import perf_counter

import msgspec

from ..adapter import actors
from ..adapter.ray_types import ActorHandle, ObjectRef
from ..remote.probe.node import Asked, Report
from ..remote.shipping import start_actor

_DRIFT = 200e-6  # the most that two clocks are taken to drift apart, in seconds per second
_PRECISE_S = 0.05
_RETRY_S = 2.0
_LAST_READ_AFTER_S = 1.0
_GIVE_UP_AFTER_S = 30.0


class ClockOffset:
    """How far another node's clock is ahead. Each reply bounds it from both sides."""

    def __init__(self) -> None:
        self._low, self._high, self._at = -math.inf, math.inf, 0.0
        self._replies = 0

    def observe(self, sent: float, remote: float, received: float) -> None:
        slack = _DRIFT * (received - self._at)
        low = max(self._low - slack, remote - received)
        high = min(self._high + slack, remote - sent)
        if low > high:  # the clock has jumped
            low, high = remote - received, remote - sent
        self._low, self._high, self._at = low, high, received
        self._replies += 1

    @property
    def is_known(self) -> bool:
        return self._high - self._low < _PRECISE_S or self._replies > 3

    @property
    def seconds(self) -> float:
        return 0.0 if self._low <= 0 <= self._high else (self._low + self._high) / 2


@dataclass
class _Link:
    wanted_at: float
    clock: ClockOffset = field(default_factory=ClockOffset)
    actor: ActorHandle | None = None
    request: ObjectRef | None = None
    sent_at: float = -math.inf
    read_as_of: float = -math.inf
    died_at: float = -math.inf
    is_lost: bool = False  # its death has been told, and no successor has answered


class RemoteProbes:
    """Its methods call Ray, so use them inside `connection.session()`."""

    def __init__(self, watch_id: str, on_death: Callable[[str], None]) -> None:
        self._watch_id, self._on_death = watch_id, on_death
        self._links: dict[str, _Link] = {}
        self._cursors: dict[str, dict[str, int]] = {}

    def keep(self, wanted: Collection[str], alive: Collection[str]) -> None:
        """A probe leaves after one last reading, so that it never holds an autoscaled node."""
        now = perf_counter()
        for node in wanted:
            self._links.setdefault(node, _Link(now)).wanted_at = now
        for node, link in list(self._links.items()):
            is_read_out = link.read_as_of > link.wanted_at + _LAST_READ_AFTER_S
            is_done = node not in wanted and (
                is_read_out or now > link.wanted_at + _GIVE_UP_AFTER_S
            )
            if is_done or node not in alive:
                self._dismiss(self._links.pop(node))

    def forget(self) -> None:
        """After a shutdown of Ray, which has ended the probes."""
        self._links = {}

    def read_as_of(self) -> float:
        return min((link.read_as_of for link in self._links.values()), default=math.inf)

    def read(
        self, wishes: Callable[[str], Asked], patience_s: float
    ) -> Iterator[tuple[str, Report, float]]:
        """Node, report and clock offset. A reply that is late is picked up the next time."""
        for node, link in self._links.items():
            if link.actor is None and perf_counter() > link.died_at + _RETRY_S:
                link.actor = start_actor(
                    node, "probe.node", "Probe", self._watch_id, enable_task_events=False
                )
            if link.actor is not None and link.request is None:
                link.sent_at = perf_counter()
                cursors = self._cursors.get(node, {})
                link.request = link.actor.call.remote("read_plain", asdict(wishes(node)), cursors)
        asked = {link.request: node for node, link in self._links.items() if link.request}
        deadline, replies = perf_counter() + patience_s, []
        while asked:
            ready = actors.finished(list(asked), max(0.0, deadline - perf_counter()), count=1)
            if not ready:
                break
            replies.append((asked.pop(ready[0]), perf_counter()))
        for node, received in replies:
            if report := self._collect(node, received):
                yield node, report, self._links[node].clock.seconds

    def _collect(self, node: str, received: float) -> Report | None:
        link = self._links[node]
        request, link.request = link.request, None
        try:
            report = msgspec.convert(actors.result(request, timeout_s=1), Report)
        except actors.ActorDied:
            if not link.is_lost:
                self._on_death(node)
            link.actor, link.died_at, link.is_lost = None, perf_counter(), True
            return None
        link.is_lost = False
        link.clock.observe(link.sent_at, report.time, received)
        if not link.clock.is_known:
            return None  # the cursors stay, so its events come again
        self._cursors[node], link.read_as_of = report.cursors, link.sent_at
        return report

    def _dismiss(self, link: _Link) -> None:
        if link.actor is not None:
            actors.kill(link.actor)

    def close(self) -> None:
        closing = [link.actor.call.remote("close") for link in self._links.values() if link.actor]
        actors.finished(closing, timeout_s=0.5)
        while self._links:
            self._dismiss(self._links.popitem()[1])
