"""The samples of one traced thread, from their taking to the tally.

Code that has just woken up runs ten times slower than usual. So a sample is only noted when it is
taken, and all are worked through together.
"""

import math
from collections import deque
from dataclasses import replace
from time import perf_counter, thread_time
from typing import NamedTuple

from ...common.code import GARBAGE_COLLECTION, GPU_WORK
from ..tracing.tracks import Activity, Track
from .capture import Frame, stack_of
from .clocks import SystemCalls, Times
from .cpu_timer import CPU_TIMER
from .garbage import Collections
from .ledgers import Look, LookLedger, TimerLedger
from .naming import is_between_calls, is_in_operator
from .rate import Rate
from .stacks import NO_STACK, Sample, Site, Spent, StackTally


class Waking(NamedTuple):
    """How the sampler's thread got the GIL for a look."""

    time: float
    seconds: float  # that the look stands for
    was_gil_free: bool
    was_gil_forced: bool


class _Noted(NamedTuple):
    time: float
    seconds: float
    activity: Activity | None
    depth: int
    frames: list[Frame]
    look: Look | None = None  # None for a tick
    by_timer: bool = True
    awaits_gpu: bool = False
    cpu_s: float = 0.0  # of a tick: the exact CPU time since the one before


def _site(frames: list[Frame]) -> Site:
    return (id(frames[-1][0]), frames[-1][1]) if frames else (0, 0)


class ThreadSamples:
    def __init__(self, track: Track, tally: StackTally, rate: Rate, garbage: Collections) -> None:
        self._track, self._tally, self._rate, self._garbage = track, tally, rate, garbage
        self._noted: deque[_Noted] = deque(maxlen=5_000)
        self._timed, self._looked = TimerLedger(), LookLedger()
        self._sites_that_block: set[Site] = set()
        self._calls: SystemCalls | None = None  # of the thread that has the timer
        self._ticked_cpu_s = 0.0
        self.skip()

    def start_timer(self) -> None:
        """Call it on the main thread, if this is of that thread."""
        self._calls, self._ticked_cpu_s = SystemCalls(), thread_time()
        CPU_TIMER.listen(self._tick, self._rate.ticks.interval_s)

    def stop(self) -> None:
        if self._calls:
            CPU_TIMER.forget(self._tick)
            self._calls.close()

    def skip(self) -> None:
        """The time since it was last settled was no work."""
        self._settled = self._track.clock.read()
        self._looked_at, self._cpu_s = perf_counter(), self._track.clock.cpu_s()

    @property
    def _is_timed(self) -> bool:
        # A wait for the GPU is over by the time that a tick could ask about it.
        return bool(self._calls) and CPU_TIMER.is_running and self._track.gpu is None

    def _tick(self, now: float, frames: list[Frame], seconds: float) -> None:
        """Called on the thread itself, in a signal handler."""
        track, before_s = self._track, self._ticked_cpu_s
        if seconds:
            self._ticked_cpu_s = thread_time()
        if track.gpu is None:
            cpu_s = self._ticked_cpu_s - before_s
            self._noted.append(
                _Noted(now, seconds, track.activity, track.depth, frames, cpu_s=cpu_s)
            )

    def look(self, waking: Waking) -> None:
        track, by_timer = self._track, self._is_timed
        is_asleep = waking.was_gil_free and (not self._calls or self._calls.is_asleep())
        cpu_s, now = track.clock.cpu_s(), perf_counter()
        cpu_share = (cpu_s - self._cpu_s) / max(now - self._looked_at, 1e-9)
        self._looked_at, self._cpu_s = now, cpu_s
        if by_timer and cpu_share and not waking.was_gil_free:
            return  # it runs Python, which the ticks see
        where = track.activity, track.depth, (frames := stack_of(track.thread))
        if not frames:
            return  # it has ended
        is_running = track.clock.cpu_s() - cpu_s > 0.8 * (perf_counter() - now)
        # A short wait is over before we can ask, so it is enough that this place has had one.
        if is_asleep or not cpu_share:
            self._sites_that_block.add(_site(frames))
        is_waiting = not cpu_share or (waking.was_gil_free and not is_running)
        look = Look(
            was_gil_free=waking.was_gil_free,
            was_gil_forced=waking.was_gil_forced or is_between_calls(frames[-1]),
            cpu_share=cpu_share,
            may_block=is_waiting and _site(frames) in self._sites_that_block,
            is_in_operator=is_in_operator(frames[-1]),
        )
        awaits_gpu = waking.was_gil_free and (gpu := track.gpu) is not None and gpu.is_busy()
        if awaits_gpu is None:  # it may wait for the GPU, so nothing is sure
            look = look._replace(was_gil_free=False, was_gil_forced=False, cpu_share=1.0)
        noted = _Noted(waking.time, waking.seconds, *where, look, by_timer, bool(awaits_gpu))
        self._noted.append(noted)
        if by_timer and look.needs_a_tick:
            CPU_TIMER.tick_now()

    def _sample(self, noted: _Noted) -> Sample:
        activity, stack = noted.activity, NO_STACK
        if noted.awaits_gpu:  # the time belongs to what was queued, not to the line that waits
            stack = self._tally.inside(NO_STACK, GPU_WORK)
        elif activity:
            is_outside = activity is self._track.otherwise
            stack = self._tally.stack_of(noted.frames[noted.depth :], from_users_code=is_outside)
        return Sample(noted.time, noted.seconds, activity, stack, _site(noted.frames))

    def _without_garbage(self, sample: Sample) -> list[Sample]:
        """The sample, with what was garbage collection as one of its own."""
        garbage_s = self._garbage.book(self._track.thread, sample.time, sample.seconds)
        if not (garbage_s and sample.stack.number):
            return [sample]
        stack = self._tally.inside(sample.stack, GARBAGE_COLLECTION)
        rest = replace(sample, seconds=sample.seconds - garbage_s)
        return [replace(sample, seconds=garbage_s, stack=stack), rest]

    def _enter(self, noted: _Noted) -> None:
        sample, look = self._sample(noted), noted.look
        if look is None:
            self._timed.ticked_cpu_s += noted.cpu_s
            for part in self._without_garbage(sample):
                self._timed.add_tick(part)
        elif noted.by_timer:
            self._timed.add_look(sample, look)
        else:
            for part in self._without_garbage(sample):
                self._looked.add_look(part, look)
        if sample.is_work and sample.stack.is_users:
            if look is None:
                self._rate.ticks.saw_users_code(sample.seconds)
            elif not noted.by_timer or look.may_block or look.is_in_operator:
                self._rate.looks.saw_users_code(sample.seconds)

    def settle(self) -> float:
        """Returns for how many seconds it has worked."""
        before, self._settled = self._settled, self._track.clock.read()
        times = Times(*(now - then for now, then in zip(self._settled, before, strict=True)))
        for _ in range(len(self._noted)):
            self._enter(self._noted.popleft())
        timed: list[tuple[Sample, Spent]] = []
        if self._calls and not math.isnan(times.blocked_s):
            unseen_s = times.blocked_s - self._looked.blocked_s(times)
            timed = list(self._timed.settle(unseen_s, times.core_wait_s))
            self._rate.looks.missed_s = self._timed.carried_s
        looked = list(self._looked.settle(times))
        for by_timer, shares in ((True, timed), (False, looked)):
            for sample, spent in shares:
                self._tally.add(sample, spent, by_timer=by_timer)
        return sum(spent.seconds for sample, spent in timed + looked if sample.is_work)

    def follow_rate(self) -> None:
        if self._calls:
            CPU_TIMER.set_interval(self._tick, self._rate.ticks.interval_s)
