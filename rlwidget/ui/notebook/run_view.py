"""Pushes a recording to the browser."""

import math
import threading
from time import perf_counter

import msgspec
import traitlets

from ...common.pacing import Allowance, Pace
from ...recording.store import Recording
from ..state.run import RunState
from ..state.schema import Focus
from ..static.assets import to_json
from ..static.summary import run_summary
from ..text.run import run_text
from .view import View

_SNAPSHOT_S, _SUMMARY_S = 6.0, 10.0
_SNAPSHOT_BYTES_PER_S, _TAIL_BYTES_PER_S = 27_000, 16_000
_BURST_S = 15.0


class RunView(View):
    _tail = traitlets.Unicode("null").tag(sync=True)

    def __init__(self, recording: Recording) -> None:
        super().__init__("run")
        self._recording, self._source = recording, RunState(recording)
        self._pushing = threading.Lock()
        self._focus: Focus = {}
        self._version = -1
        self._snapshot_at = -math.inf
        self._for_snapshots = Allowance(_SNAPSHOT_BYTES_PER_S, _BURST_S)
        self._for_tails = Allowance(_TAIL_BYTES_PER_S, _BURST_S)
        self._snapshot_pace, self._summary_pace = Pace(0, 0.05), Pace(_SUMMARY_S, 0.005)
        self.on_msg(self._on_request)
        self.push(at_once=True)

    def _on_request(self, _: object, request: object, __: object) -> None:
        """A finer look at one trial or range of time. It arrives only while no cell runs."""
        self._focus = msgspec.convert(request, Focus)
        self.push(at_once=True)

    def push(self, *, at_once: bool = False, resend: bool = False) -> None:
        """`resend` is for a host that may have dropped what another thread sent."""
        if self.comm is None or not self._pushing.acquire(blocking=at_once):
            return
        try:
            self._push(at_once)
            if resend:
                self.send_state(["_state", "_tail"])
        finally:
            self._pushing.release()

    def _push(self, at_once: bool) -> None:
        recording, now = self._recording, perf_counter()
        age = now - self._snapshot_at
        is_stale = age >= _SNAPSHOT_S or self._version != recording.version
        can_afford = self._snapshot_pace.is_due and self._for_snapshots.covers(len(self._state))
        if at_once or (is_stale and can_afford):
            with self._snapshot_pace.running(), recording.lock:
                self._version, self._snapshot_at = recording.version, now
                state = to_json(self._source.snapshot(self._focus, ended=recording.ended))
                tail = to_json(self._source.tail())
            with self.hold_sync():
                self._state, self._tail = state, tail
            self._for_snapshots.spend(len(state))
        elif self._for_tails.covers(len(self._tail)):
            with recording.lock:
                tail = to_json(self._source.tail())
            self._tail = tail
            self._for_tails.spend(len(tail))
        if at_once or self._summary_pace.is_due:
            with self._summary_pace.running(), recording.lock:
                summary = run_summary(recording), run_text(recording)
            self._set_summary(*summary, recording.started_at + recording.now)
