import pickle
from argparse import Namespace
from contextlib import nullcontext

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
