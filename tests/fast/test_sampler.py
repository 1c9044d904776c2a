"""The real sampler on this process, with no Ray: what it books, and that it changes nothing."""

import asyncio
import cProfile
import ctypes
import gc
import math
import os
import pstats
import select
import signal
import socket
import sys
import threading
import time
import weakref
from collections import Counter, defaultdict
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import eventually, few_then_long, python
from hypothesis import given
from hypothesis import strategies as st

from rlwidget.remote.profiling import owners
from rlwidget.remote.profiling.capture import marked_stack_of, stack_of
from rlwidget.remote.profiling.cpu_timer import CPU_TIMER, _is_safe_on_this_system
from rlwidget.remote.profiling.garbage import Collections
from rlwidget.remote.profiling.ledgers import Look, TimerLedger
from rlwidget.remote.profiling.naming import places_of
from rlwidget.remote.profiling.rate import Rate
from rlwidget.remote.profiling.sampler import Sampler
from rlwidget.remote.profiling.stacks import NO_STACK, Sample, Spent, Stack, StackTally
from rlwidget.remote.profiling.threads import ThreadSamples
from rlwidget.remote.tracing.events import CallsSeen, Fault, Lane, Sampled
from rlwidget.remote.tracing.log import EventLog
from rlwidget.remote.tracing.tracks import Activity

needs_timer = pytest.mark.skipif(not _is_safe_on_this_system(), reason="has no CPU timer")
LANE = Lane("trial", "main")


@contextmanager
def sampler_running():
    log = EventLog(profiles=True)
    sampler = Sampler(log)
    try:
        yield log
    finally:
        sampler.stop()


def in_a_span(log, work):
    start = log.begin(LANE, "sample")
    work()
    log.end(LANE, "sample", start)


def by_function(log):
    """Each function's sums with all that it calls, and `by_timer` for its seconds by the timer."""
    calls, sums = {}, defaultdict(Counter)
    for event in log.drain():
        assert not isinstance(event, Fault)
        if isinstance(event, CallsSeen):
            calls |= {call.number: call for call in event.calls}
        elif isinstance(event, Sampled):
            for number, spent in zip(event.calls, event.spent, strict=True):
                while number:
                    total = sums[calls[number].place.function.method]
                    total.update(Spent(*spent)._asdict(), by_timer=spent[0] * event.by_timer)
                    number = calls[number].caller
    return sums


def profile_of(work):
    with sampler_running() as log:
        in_a_span(log, work)
    return by_function(log)


def compute(cpu_s):
    until = time.thread_time() + cpu_s
    while time.thread_time() < until:
        sum(range(200))


def frame_of(frame):
    return frame.f_code, frame.f_lasti, frame.f_globals


@pytest.mark.oldest
def test_a_function_that_has_only_begun_is_not_blamed_for_its_callers_time():
    def observe():
        return frame_of(sys._getframe())

    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame_of(frame)))
    try:
        under_way = observe()
    finally:
        sys.setprofile(None)
    caller = frame_of(sys._getframe())
    assert places_of([caller, under_way])[-1].function.name == "observe"
    assert places_of([caller, entered[0]]) == places_of([caller])


def in_python():
    total = 0
    for number in range(250):
        total += number * number % 7


def in_small_numpy(vector=np.ones(2)):  # noqa: B008
    return float(np.dot(vector, vector)), float(np.dot(vector, vector))


def in_an_operator(values=np.linspace(1, 2, 40_000)):  # noqa: B008
    return values**values


def holding_the_gil():
    return sum(range(600_000))


def asleep():
    time.sleep(0.002)


@needs_timer
@pytest.mark.alone
@pytest.mark.parametrize(
    "mix",
    few_then_long(
        [
            {in_python: 1, in_small_numpy: 1, in_an_operator: 60, asleep: 200},
            {in_python: 1, holding_the_gil: 300},
        ],
        few=1,
    ),
    ids=["mixed", "native"],
)
def test_each_function_gets_the_time_that_a_stopwatch_gives_it(mix):
    timed = Counter()

    def work():
        for turn in range(sys.maxsize):
            for function in (one for one, every in mix.items() if turn % every == 0):
                start = time.perf_counter()
                function()
                timed[function.__name__] += time.perf_counter() - start
            if turn % 100 == 0 and timed.total() > 12:
                return

    sampled = profile_of(work)
    for name, seconds in timed.items():
        spent = sampled[name]
        assert spent["seconds"] == pytest.approx(seconds, abs=0.05 * sampled["work"]["seconds"])
        assert (spent["blocked_s"] > 0.7 * spent["seconds"]) == (name == "asleep")
        assert (spent["guessed_s"], spent["by_timer"]) == (0, pytest.approx(spent["seconds"]))


@needs_timer
def test_waiting_for_a_core_is_told_from_computing():
    cores, core = os.sched_getaffinity(0), {min(os.sched_getaffinity(0))}
    if not (rival := os.fork()):
        os.sched_setaffinity(0, core)
        while True:
            pass
    try:
        os.sched_setaffinity(0, core)
        spent = profile_of(lambda: compute(3))["compute"]
    finally:
        os.sched_setaffinity(0, cores)
        os.kill(rival, signal.SIGKILL)
        os.waitpid(rival, 0)
    assert spent["core_wait_s"] > 0.6 * 3
    assert spent["seconds"] - spent["core_wait_s"] - spent["blocked_s"] == pytest.approx(3, rel=0.1)


@needs_timer
@pytest.mark.oldest
def test_garbage_collection_is_told_from_the_function_that_it_interrupts():
    def collect():
        until = time.thread_time() + 1
        while time.thread_time() < until:
            gc.collect()

    sampled = profile_of(lambda: (collect(), compute(1)))
    assert sampled["garbage collection"]["seconds"] == pytest.approx(
        sampled["collect"]["seconds"], rel=0.1
    )


def test_a_collection_counts_while_a_finaliser_interrupts_it():
    class Finalised:
        def __del__(self):
            time.sleep(0.05)
            booked.append(collections.book(threading.get_ident(), time.perf_counter(), 0.04))

    collections, booked, cycle = Collections(), [], Finalised()
    cycle.itself = cycle
    collections.start()
    del cycle
    gc.collect()
    collections.stop()
    assert booked == [0.04]


def test_another_thread_has_no_timer_and_what_is_sure_of_it_is_never_too_much():
    timed = Counter()

    def work():
        while timed.total() < 4:
            for function in [in_python, in_python, in_small_numpy] * 100 + [asleep]:
                start = time.perf_counter()
                function()
                timed[function.__name__] += time.perf_counter() - start

    with sampler_running() as log:
        thread = threading.Thread(target=in_a_span, args=[log, work])
        thread.start()
        thread.join()
    sampled = by_function(log)
    numpy = sampled["in_small_numpy"]
    assert sampled["work"]["by_timer"] == 0
    assert numpy["seconds"] - numpy["guessed_s"] < timed["in_small_numpy"] + 0.6
    if numpy["seconds"] < timed["in_small_numpy"] + 1:
        pytest.skip("threads wake too slowly here to be misled by short NumPy calls")


SECONDS = st.floats(0.001, 0.1)
LOOKS = st.builds(
    Look, st.just(True), st.just(False), st.floats(0, 1), st.booleans(), st.booleans()
)


@given(
    st.lists(st.tuples(SECONDS, st.integers(0, 2), st.none() | LOOKS), max_size=30),
    st.tuples(SECONDS, st.floats(0, 2), st.floats(0, 2)),
)
def test_a_ledger_shares_out_the_clocks_time_and_no_more(samples, clocks):
    ledger, (cpu_s, blocked_s, core_wait_s) = TimerLedger(), clocks
    for seconds, site, look in [*samples, (0.01, 0, None)]:
        sample = Sample(0, seconds, None, NO_STACK, (site, 0))
        ledger.add_look(sample, look) if look else ledger.add_tick(sample)
    ledger.ticked_cpu_s = cpu_s
    spent = [one for _, one in ledger.settle(blocked_s, core_wait_s)]
    seconds, blocked, core_wait, _ = map(math.fsum, zip(*spent, strict=True))
    assert min(min(one) for one in spent) > -1e-9
    assert (seconds - blocked - core_wait, core_wait) == pytest.approx((cpu_s, core_wait_s))
    assert blocked_s - 1 - 1e-9 <= blocked <= blocked_s + 1e-9


@given(st.lists(st.tuples(SECONDS, SECONDS), min_size=1, max_size=5))
def test_the_waits_of_a_function_that_only_waits_add_up_to_its_time(waits):
    tally, activity = StackTally(in_child=False), Activity(LANE, "sample")
    for blocked_s, core_wait_s in waits:
        spent = Spent(blocked_s + core_wait_s, blocked_s, core_wait_s, 0.0)
        tally.add(Sample(0, spent.seconds, activity, Stack(1), (0, 0)), spent, by_timer=True)
    ((seconds, blocked_s, core_wait_s, _),) = tally.take()[0].spent
    assert blocked_s + core_wait_s == pytest.approx(seconds, abs=1e-9)


@needs_timer
def test_looks_speed_up_when_they_have_missed_a_sleep():
    rate, track = Rate(peers=1), EventLog(profiles=True).tracks.own()
    quick_s = rate.looks.interval_s
    rate.passed(1.0)
    assert rate.looks.interval_s > quick_s
    samples = ThreadSamples(track, StackTally(in_child=False), rate, Collections())
    samples.start_timer()
    try:
        time.sleep(0.3)
        samples.settle()
    finally:
        samples.stop()
    rate.passed(1.0)
    assert rate.looks.interval_s == quick_s


@pytest.mark.oldest
def test_no_local_outlives_its_call_however_often_the_gil_changes_hands():
    main, done, kept = threading.get_ident(), threading.Event(), []

    def read_stacks():
        while not done.is_set():
            kept[:] = stack_of(main), marked_stack_of(main)

    def with_a_local():
        local = threading.Event()
        time.sleep(0)
        return weakref.ref(local)

    usual, reader = sys.getswitchinterval(), threading.Thread(target=read_stacks)
    sys.setswitchinterval(1e-6)
    reader.start()
    try:
        assert not any(with_a_local()() or not gc.isenabled() for _ in range(5_000))
    finally:
        done.set()
        reader.join()
        sys.setswitchinterval(usual)
    assert kept[0]


@pytest.mark.oldest
def test_a_mark_tells_one_call_from_the_next():
    def called():
        return [mark for _, mark in marked_stack_of(threading.get_ident())[:-3]]

    first, second = called(), called()
    assert (first[:-1] == second[:-1], first[-1] is second[-1]) == (True, False)


@needs_timer
@pytest.mark.oldest
def test_no_native_sleep_read_or_select_is_interrupted():
    libc, (ours, theirs), results = ctypes.CDLL(None), socket.socketpair(), Counter()

    def work():
        until = time.thread_time() + 1.5
        while time.thread_time() < until:
            in_python()
            threading.Timer(0, theirs.send, [b"x"]).start()
            results["read", libc.read(ours.fileno(), ctypes.create_string_buffer(1), 1)] += 1
            results["sleep", libc.usleep(1)] += 1
            results["select", libc.select(0, None, None, None, (ctypes.c_long * 2)(0, 1))] += 1

    with ours, theirs:
        assert profile_of(work)["work"]["by_timer"]
    assert set(results) == {("read", 1), ("sleep", 0), ("select", 0)}


@needs_timer
def test_the_users_timers_profiler_and_switch_interval_work_as_they_do_unwatched():
    signals, intervals, profiler = Counter(), set(), cProfile.Profile()

    def work():
        sys.setswitchinterval(0.05)
        signal.setitimer(signal.ITIMER_PROF, 0.02, 0.02)
        for _ in range(100):
            profiler.runcall(compute, 0.01)
            intervals.add(round(sys.getswitchinterval(), 4))
        signal.setitimer(signal.ITIMER_PROF, 0)

    usual = sys.getswitchinterval()
    before = signal.signal(signal.SIGPROF, lambda number, _: signals.update([number]))
    try:
        assert profile_of(work)["compute"]["by_timer"]
    finally:
        signal.signal(signal.SIGPROF, before)
        sys.setswitchinterval(usual)
    assert intervals == {0.05}
    assert 40 <= signals[signal.SIGPROF] <= 70
    assert pstats.Stats(profiler).get_stats_profile().func_profiles["compute"].ncalls == "100"


@needs_timer
@pytest.mark.oldest
def test_the_timer_gives_way_to_a_wakeup_descriptor_and_to_a_handler_for_its_signal():
    async def with_a_handler():
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, lambda: None)
        assert not CPU_TIMER.is_running

    with sampler_running():
        assert CPU_TIMER.is_running
        asyncio.run(with_a_handler())
    heard, (reading, writing) = [], socket.socketpair()
    writing.setblocking(False)
    with reading, writing, sampler_running() as log:
        assert signal.set_wakeup_fd(writing.fileno()) == -1
        in_a_span(log, lambda: compute(0.5))
        signal.set_wakeup_fd(-1)
        assert select.select([reading], [], [], 0)[0] == []
    spent = by_function(log)["compute"]
    assert (spent["seconds"] > 0.3, spent["by_timer"]) == (True, 0)
    with sampler_running():
        assert signal.signal(signal.SIGURG, lambda *_: heard.append(1)) == signal.SIG_DFL
        compute(0.2)
        signal.signal(signal.SIGURG, signal.SIG_DFL)
    assert heard == []


@needs_timer
@pytest.mark.oldest
def test_nothing_is_left_after_the_last_of_two_samplers():
    def state():
        names = signal.signal, signal.set_wakeup_fd, signal.getsignal(signal.SIGURG)
        return names, list(gc.callbacks), len(os.listdir("/proc/self/fd"))

    gc.collect()
    before = state()
    with sampler_running() as first:
        with sampler_running():
            pass
        in_a_span(first, lambda: compute(0.3))
    assert by_function(first)["compute"]["by_timer"] > 0.2
    eventually(lambda: state() == before, 5)


def test_what_the_users_signal_handler_raises_in_our_code_reaches_the_user():
    def time_out(*_):
        raise TimeoutError

    log, before = EventLog(), signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError):
            log.guarded(lambda: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert log.guarded(time_out) is None


def test_an_error_of_code_that_looks_at_its_caller_is_not_taken_for_a_signal_handlers():
    def look_up():
        caller = sys._getframe(1)
        raise AttributeError(caller.f_code.co_name)

    log = EventLog()
    assert log.guarded(look_up, lost="It is lost") is None
    assert [fault.lost for fault in log.drain()] == ["It is lost"]


CTRL_C_WHILE_COLLECTING = """
import gc, os, signal, threading
from rlwidget.remote.profiling.sampler import Sampler
from rlwidget.remote.tracing.log import EventLog
Sampler(EventLog(profiles=True))
kept = [[] for _ in range(1_000_000)]
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.01)
try:
    for _ in range(20):
        gc.collect()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_an_interrupt_during_a_collection_is_not_lost():
    assert python(CTRL_C_WHILE_COLLECTING) == "interrupted\n"


def test_the_standard_library_is_a_library_also_behind_a_link(tmp_path):
    (tmp_path / "opt").symlink_to(os.path.dirname(os.__file__))
    assert owners.owner_of(str(tmp_path / "opt" / "random.py"), "random") == "library"
    assert owners.owner_of(str(tmp_path / "maze.py"), "maze") == "user"
