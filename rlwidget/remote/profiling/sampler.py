"""The thread that samples the stacks of one process, and reports that the process is alive."""

import math
import os
import threading
from collections.abc import Callable
from time import perf_counter

from ...common.signs import Pulse
from ..tracing.events import Event, Lane, Pulsed, StuckSeen
from ..tracing.log import EventLog
from ..tracing.tracks import Track
from .capture import capture, lead_s
from .progress import Progress
from .rate import Rate
from .stacks import StackTally

_REPORT_S = 1.0
_LONG_SPAN_S = 0.1  # its samples are reported apart from those of the next span


class Sampler:
    """`lanes` says which workers this process speaks for even while it is idle.

    Without `log.profiles` it looks twice a second, and only for a stall.
    """

    def __init__(
        self,
        log: EventLog,
        lanes: tuple[Lane, ...] = (),
        peers: int = 1,
        child_goes_on: Callable[[], bool] | None = None,
    ) -> None:
        self._log, self._lanes, self._child_goes_on = log, lanes, child_goes_on
        self._rate = Rate(peers)
        self._tally = StackTally(in_child=child_goes_on is not None)
        self._progress: dict[Track, Progress] = {}
        self._stopping = threading.Event()
        self._worked_at = perf_counter()
        self._start_schedule()
        self._reported_at = -math.inf
        self._pulsing = set(lanes)
        self._thread = threading.Thread(target=self._run, name="rlwidget-sampler", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._log.tracks.any_entered.set()
        self._thread.join(1)

    def _run(self) -> None:
        self._log.guarded(self._sample_until_stopped, lost="The profile has stopped")
        self._log.add(*self._take_samples(), *(Pulsed(lane, None) for lane in self._pulsing))

    def _sample_until_stopped(self) -> None:
        while not self._stopping.is_set():
            now = self._sampled_at
            is_due = now - self._reported_at >= _REPORT_S
            if is_due or self._tally.has_long_window_that_ended(now, _LONG_SPAN_S):
                if self._child_goes_on and not self._child_goes_on():
                    return
                self._report(now)
                self._forget_ended_threads()
            if now - self._worked_at > _REPORT_S:
                self._rest()
            else:
                self._sample_when_due()

    def _rest(self) -> None:
        entered = self._log.tracks.any_entered
        entered.clear()
        is_working = any(track.activities for track in list(self._log.tracks.by_thread.values()))
        if is_working or self._stopping.is_set() or entered.wait(_REPORT_S):
            self._worked_at = perf_counter()
        self._start_schedule()

    def _start_schedule(self) -> None:
        self._sampled_at = perf_counter()
        self._due = self._sampled_at + self._rate.next_interval_s()

    def _sample_when_due(self) -> None:
        early_s, due = _REPORT_S / 2, -math.inf  # to see a stall, any moment will do
        if self._log.profiles:
            early_s, due = max(0.0, self._due - lead_s() - perf_counter()), self._due
        if not self._stopping.wait(early_s):
            self._sample(due)

    def _pass_due_times(self, now: float) -> None:
        """A sample that native code held up stands for each one that fell due meanwhile.

        Timing the next from its end would fall into step with that code, and miss what follows it.
        """
        if not self._log.profiles:
            self._sampled_at = now
            return
        while self._due <= now:
            self._sampled_at = self._due
            self._due += self._rate.next_interval_s()

    def _take_samples(self) -> list[Event]:
        events = self._tally.take()
        return events if self._log.profiles else []

    def _sample(self, due: float) -> None:
        tracks, now = dict(self._log.tracks.by_thread), perf_counter()
        for track in tracks.values():
            if track not in self._progress:
                self._progress[track] = Progress(track, now)
        quiet = {track for track in tracks.values() if self._progress[track].is_quiet(now)}
        captures = capture(tracks, due, holding=bool(quiet))
        before, now = self._sampled_at, perf_counter()
        self._pass_due_times(max(now, due))
        in_users_code = []
        for track, (activities, frames, held) in captures.items():
            progress = self._progress[track]
            if not activities:
                progress.moved(now)
                continue
            self._worked_at, stack = now, self._tally.stack_of(frames)
            in_users_code += [] if stack.is_waiting else [stack.is_users]
            if self._log.profiles:
                self._tally.add(activities[-1], stack, before, self._sampled_at)
            if stack.is_waiting:
                progress.moved(now)
            elif track in quiet and progress.is_quiet(now):
                progress.see(activities[-1], held, now)
        self._rate.sampled(any(in_users_code) if in_users_code else None)

    def _forget_ended_threads(self) -> None:
        """Parallel evaluation has a new one in each iteration."""
        tracks = self._log.tracks.by_thread
        for thread in set(tracks) - {one.ident for one in threading.enumerate()}:
            if not tracks[thread].activities:  # Python does not know of every thread
                self._progress.pop(tracks.pop(thread), None)

    def _report(self, now: float) -> None:
        self._reported_at = now
        events = self._take_samples()
        pulses = {lane: Pulse(now, os.getpid()) for lane in self._lanes}
        for track, progress in self._progress.items():
            for activity in track.activities[-1:]:
                if stuck := progress.stuck(now):
                    events.append(StuckSeen(activity.lane, stuck))
                pulse = pulses.setdefault(activity.lane, Pulse(now, os.getpid()))
                if (parts := track.parts) and parts.episode_steps > pulse.episode_steps:
                    pulse.phase, pulse.episode_steps = activity.phase, parts.episode_steps
                    pulse.call_s, pulse.longest_episode = now - parts.began, parts.longest_episode
        if not self._child_goes_on:  # its runner speaks for the lane
            events += [Pulsed(lane, pulses.get(lane)) for lane in self._pulsing | pulses.keys()]
            self._pulsing = set(pulses)
        if events:
            self._log.add(*events)
