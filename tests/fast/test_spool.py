"""Events on their way through the spool, when its disk is full or its folder is deleted."""

import shutil

import pytest
from helpers import python

from rlwidget.remote.tracing.events import AlgorithmStopped, Fault
from rlwidget.remote.tracing.log import EventLog
from rlwidget.remote.tracing.spool import Pusher, read_spool
from rlwidget.watching.events import from_spool

# The system's limit on a file's size cuts a write short, as a full disk does.
WITH_A_FULL_DISK = """import pathlib, resource, signal, sys
from rlwidget.remote.tracing.events import AlgorithmStopped
from rlwidget.remote.tracing.log import EventLog
from rlwidget.remote.tracing.spool import Pusher
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
log, usual = EventLog(), resource.getrlimit(resource.RLIMIT_FSIZE)
pusher = Pusher(log, pathlib.Path(sys.argv[1]))
log.emit(AlgorithmStopped("before"))
resource.setrlimit(resource.RLIMIT_FSIZE, (70, usual[1]))
log.emit(AlgorithmStopped("torn"))
resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
log.emit(AlgorithmStopped("while full"))
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
log.emit(AlgorithmStopped("after"))
pusher.stop()"""


def arrived(folder, cursors=None):
    written, cursors = read_spool(folder, cursors or {}, tidy=True)
    events = [from_spool(one) for one in written]
    trials = [event.trial for event in events if isinstance(event, AlgorithmStopped)]
    return trials, [event.lost for event in events if isinstance(event, Fault)], cursors


def test_after_a_full_disk_every_event_arrives_once_with_a_notice(tmp_path):
    pytest.importorskip("resource")
    python(WITH_A_FULL_DISK, tmp_path)
    trials, faults, cursors = arrived(tmp_path)
    assert trials == ["before", "torn", "while full", "after"]
    assert faults == ["Some timings came late: a worker could not write them"]
    assert arrived(tmp_path, cursors)[:2] == ([], [])
    assert list(tmp_path.iterdir()) == []


def test_after_the_spool_is_deleted_recording_goes_on_with_a_notice(tmp_path):
    folder, log = tmp_path / "watch" / "node", EventLog()
    pusher = Pusher(log, folder)
    log.emit(AlgorithmStopped("read"))
    cursors = arrived(folder)[2]
    shutil.rmtree(folder.parent)
    log.emit(AlgorithmStopped("after"))
    pusher.stop()
    assert arrived(folder, cursors)[:2] == (["after"], ["Some timings may be lost"])


def test_a_damaged_line_and_a_stray_file_cost_only_themselves(tmp_path):
    (tmp_path / ".nfs0001").write_text("x")
    (tmp_path / "1-1-000000000").write_text(
        '[{"ki\0\n[{"kind": "AlgorithmStopped", "trial": "a"}]\n'
    )
    assert arrived(tmp_path)[:2] == (["a"], ["Some timings were lost"])
