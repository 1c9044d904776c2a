import pickle
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

from rlwidget.adapter.patching import Patches, StandIn, Wrapper
from rlwidget.remote.tracing.events import Lane, SpanEnded
from rlwidget.remote.tracing.log import EventLog
from rlwidget.remote.tracing.spans import TimedBlock, as_span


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
