"""The thread that samples the stacks of one process, and reports that the process is alive."""

import math
import os
import sys
import threading
from collections.abc import Callable
from time import perf_counter

from ...common.signs import Pulse
from ..tracing.events import Event, Lane, Pulsed, StuckSeen
from ..tracing.log import EventLog
from ..tracing.tracks import Activity, Track
from .clocks import times_blocked, wake_on_time
from .garbage import Collections
from .progress import Progress
from .rate import Rate
from .stacks import StackTally
from .threads import ThreadSamples, Waking

_REPORT_S = 1.0
_LONG_SPAN_S = 0.1  # its samples are reported apart from those of the next span


class Sampler:
    """`lanes` says which workers this process speaks for even while it is idle.

    Without `log.profiles` it looks once a second, and only for a stall.
    """

    def __init__(
        self,
        log: EventLog,
        lanes: tuple[Lane, ...] = (),
        peers: int = 1,
        child_goes_on: Callable[[], bool] | None = None,
    ) -> None:
        self._log, self._lanes, self._child_goes_on = log, lanes, child_goes_on
        self._rate, self._garbage = Rate(peers), Collections()
        self._tally = StackTally(in_child=child_goes_on is not None)
        self._samples: dict[Track, ThreadSamples] = {}
        self._progress: dict[Track, Progress] = {}
        self._activities: list[Activity | None] = []  # at the last look
        self._stopping = threading.Event()
        self._worked_at = self._changed_at = self._due = perf_counter()
        self._reported_at = -math.inf
        self._pulsing = set(lanes)
        if log.profiles:
            log.guarded(self._start_timer, lost="The profile is rougher: it has no CPU timer")
        self._thread = threading.Thread(target=self._run, name="rlwidget-sampler", daemon=True)
        self._thread.start()

    def _start_timer(self) -> None:
        self._garbage.start()
        track = self._log.tracks.own()
        self._follow_threads()
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and track.clock.is_its_own and times_blocked() is not None:
            self._samples[track].start_timer()

    def stop(self) -> None:
        self._stopping.set()
        self._log.tracks.any_entered.set()
        self._thread.join(1)

    def _run(self) -> None:
        self._log.guarded(self._sample_until_stopped, lost="The profile has stopped")
        last = self._log.guarded(self._take_samples, perf_counter()) or []
        self._garbage.stop()
        for samples in self._samples.values():
            samples.stop()
        self._log.add(*last, *(Pulsed(lane, None) for lane in self._pulsing))

    def _sample_until_stopped(self) -> None:
        wake_on_time()
        while not self._stopping.is_set():
            self._follow_threads()
            now = perf_counter()
            if self._has_long_span_ended(now) or now - self._reported_at >= _REPORT_S:
                if self._child_goes_on and not self._child_goes_on():
                    return
                self._report(now)
                if now - self._worked_at > _REPORT_S:
                    self._rest()
            if not self._log.profiles:
                self._stopping.wait(_REPORT_S / 2)
            elif waking := self._sleep():
                for samples in self._samples.values():
                    samples.look(waking)

    def _follow_threads(self) -> None:
        for track in list(self._log.tracks.by_thread.values()):
            if track not in self._progress:
                self._progress[track] = Progress(track, perf_counter())
                self._samples[track] = ThreadSamples(track, self._tally, self._rate, self._garbage)

    def _has_long_span_ended(self, now: float) -> bool:
        activities = [track.activity for track in self._samples]
        if activities == self._activities:
            return False
        lasted_s, self._changed_at, self._activities = now - self._changed_at, now, activities
        return lasted_s > _LONG_SPAN_S and self._log.profiles

    def _rest(self) -> None:
        entered = self._log.tracks.any_entered
        entered.clear()
        is_working = any(track.activities for track in list(self._log.tracks.by_thread.values()))
        if is_working or self._stopping.is_set() or entered.wait(_REPORT_S):
            self._worked_at = perf_counter()
        self._due = perf_counter()
        for samples in self._samples.values():
            samples.skip()

    def _sleep(self) -> Waking | None:
        """Until the next look. One that native code held up stands for all that fell due."""
        interval_s = self._rate.next_look_s()
        before = self._due
        self._due += interval_s * (1 + (perf_counter() - before) // interval_s)
        count = times_blocked()
        if self._stopping.wait(self._due - perf_counter()):
            return None
        now, waits = perf_counter(), (times_blocked() or 0) - (count or 0)
        late_s = now - self._due
        self._due += late_s // interval_s * interval_s
        if count is None:
            return Waking(now, self._due - before, was_gil_free=False, was_gil_forced=False)
        # It sleeps once by itself. For the GIL it waits once, and again after each switch interval.
        # With more waits than that, the other thread let go of it, and was quicker to take it back.
        intervals = late_s // sys.getswitchinterval()
        was_forced = intervals >= 1 and waits <= 2 + intervals
        return Waking(now, self._due - before, was_gil_free=waits == 1, was_gil_forced=was_forced)

    def _take_samples(self, now: float) -> list[Event]:
        if not self._log.profiles:
            return []
        if work_s := sum(samples.settle() for samples in self._samples.values()):
            self._worked_at = now
            self._rate.passed(work_s)
        for samples in self._samples.values():
            samples.follow_rate()
        return self._tally.take()

    def _forget_ended_threads(self) -> None:
        """Parallel evaluation has a new one in each iteration."""
        tracks, alive = self._log.tracks.by_thread, {one.ident for one in threading.enumerate()}
        for thread, track in list(tracks.items()):
            if thread not in alive and not track.activities:  # Python does not know of every thread
                del tracks[thread]
        for track in self._progress.keys() - set(tracks.values()):
            del self._progress[track], self._samples[track]

    def _report(self, now: float) -> None:
        self._reported_at = now
        events = self._take_samples(now)
        self._forget_ended_threads()
        pulses = {lane: Pulse(now, os.getpid()) for lane in self._lanes}
        for track, progress in self._progress.items():
            progress.look(now)
            if (activity := track.activity) and activity.may_stall:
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
