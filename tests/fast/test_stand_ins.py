import pickle
import signal
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

from rlwidget.adapter.patching import Patches, StandIn, Wrapper
from rlwidget.remote.tracing.events import AlgorithmStopped, Lane, SpanEnded
from rlwidget.remote.tracing.log import EventLog
from rlwidget.remote.tracing.spans import TimedBlock, as_span
from rlwidget.remote.tracing.spool import Pusher, read_spool


def test_two_watches_of_one_timer_each_get_their_span_and_it_keeps_its_attributes():
    timer = stand_in = nullcontext()
    logs = EventLog(), EventLog()
    for log in logs:
        stand_in = TimedBlock(stand_in, as_span(log, Lane("PPO", "main"), "sample"))
    stand_in.enter_result = "set through both"
    with stand_in:
        pass
    assert vars(timer) == {"enter_result": "set through both"}
    for log in logs:
        assert [event.row.count for event in log.drain() if isinstance(event, SpanEnded)] == [1]


def test_wrappers_and_stand_ins_pickle_as_what_they_wrap():
    holder, first, second = Namespace(timers={"a": 1}), Patches(), Patches()
    for patches in (first, second):
        patches.wrap(holder, "_get_args", lambda original: [*original(), "seen"])
        patches.stand_in(holder, "timers", StandIn(holder.timers))
    assert isinstance(holder._get_args, Wrapper)
    assert b"rlwidget" not in pickle.dumps(holder)
    assert pickle.loads(pickle.dumps(holder))._get_args() == []
    first.undo()
    assert holder._get_args() == ["seen"]
    second.undo()
    assert vars(holder) == {"timers": {"a": 1}}


def test_threads_that_are_in_one_phase_at_once_share_a_span():
    log, lane = EventLog(), Lane("trial", "learner 0")
    with ThreadPoolExecutor(4) as loaders:
        for _ in range(4):
            loaders.submit(as_span(log, lane, "aggregate").around, partial(time.sleep, 0.3))
    (span,) = [event.row for event in log.drain() if isinstance(event, SpanEnded)]
    assert 0.3 <= span.busy_s < 1.2


def test_patches_that_were_lifted_go_back_only_onto_what_is_unchanged():
    class Holder:
        def method(self):
            return "own"

    holder, patches = Holder(), Patches()
    patches.wrap(holder, "method", lambda _: "ours")
    patches.lift()
    assert (dict(vars(holder)), patches.put_back(), holder.method()) == ({}, True, "ours")
    patches.lift()
    holder.method = lambda: "the user's"
    assert (patches.put_back(), holder.method()) == (False, "the user's")


def test_a_signal_handler_may_use_a_log_that_its_thread_is_inside(tmp_path):
    log, lane, saves = EventLog(), Lane("trial", "main"), []
    pusher = Pusher(log, tmp_path)

    def save_a_checkpoint(*_):
        as_span(log, lane, "checkpoint").around(partial(saves.append, 1))
        log.emit(AlgorithmStopped("trial"))
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001 * (len(saves) < 200))

    before = signal.signal(signal.SIGVTALRM, save_a_checkpoint)
    save_a_checkpoint()
    while len(saves) < 200:
        as_span(log, lane, "sample").around(partial(log.emit, AlgorithmStopped("trial")))
    signal.signal(signal.SIGVTALRM, before)
    pusher.stop()
    written, _ = read_spool(tmp_path, {}, tidy=False)
    assert sum(one["row"]["count"] for one in written if one.get("phase") == "checkpoint") == 200
