"""What a session promises, whatever its target and sinks."""

import threading

import pytest
import ray
from envs import small_ppo
from helpers import built, eventually, faults, our_threads, python

import rlwidget
from rlwidget.adapter import actors, tables
from rlwidget.advice.run.findings import review
from rlwidget.watching.poller import Poller
from rlwidget.watching.session import Session
from rlwidget.watching.targets import AlgorithmTarget

pytestmark = pytest.mark.usefixtures("ray_8")

WITHOUT_IPYTHON = """import sys
import ray
ray.init(address=sys.argv[1])
sys.modules["IPython"] = sys.modules["ipywidgets"] = None
from rlwidget.advice.run.findings import review
from rlwidget.watching.session import Session
from rlwidget.watching.sinks import FileSink
from rlwidget.watching.targets import ClusterTarget
session = Session(ClusterTarget(), review)
session.sinks.append(FileSink(session.recording, sys.argv[2]))
session.start()
session.end()"""


@pytest.fixture(scope="module")
def algo(ray_8):
    with built(small_ppo(runners=1)) as algo:
        yield algo


def started(algo, *sinks):
    session = Session(AlgorithmTarget(algo), review)
    session.sinks += sinks
    session.start()
    return rlwidget.Run(session.recording, session)


def test_it_runs_without_ipython(algo, tmp_path):
    python(WITHOUT_IPYTHON, ray.get_runtime_context().gcs_address, tmp_path / "a.rlrun")
    run = rlwidget.load(tmp_path / "a.rlrun")
    assert (list(run.bundles.role), run.notices) == (["env_runner"], [])


def test_two_sessions_share_the_traced_processes_and_end_in_any_order(algo):
    first, second = started(algo), started(algo)
    algo.train()
    first.detach()
    algo.train()
    second.detach()
    for run, iterations in ((first, 1), (second, 2)):
        samples = run.spans.query("phase == 'sample'").groupby("worker")["count"].sum()
        assert samples.to_dict() == {"main": iterations, "runner 1": iterations}
        assert (len(run.iterations), faults(run)) == (iterations, [])
    assert "train" not in vars(algo)


def test_no_lock_is_held_across_a_call_to_ray(algo, monkeypatch):
    session = Session(AlgorithmTarget(algo), review)
    locks = [session.recording.lock, rlwidget.adapter.connection._changed]
    locks.append(ray._private.worker._connect_or_shutdown_lock)
    calls = []

    def spy_on(module, name):
        def spied(*args, **kwargs):
            calls.append((name, any(lock._is_owned() for lock in locks)))
            return original(*args, **kwargs)

        original = getattr(module, name)
        monkeypatch.setattr(module, name, spied)

    for module, name in [(tables, "_accessor"), (tables, "nodes"), (actors, "call"), (ray, "wait")]:
        spy_on(module, name)
    session.start()
    algo.train()
    session.end()
    assert set(calls) == {(name, False) for name in ("_accessor", "nodes", "call", "wait")}


def test_training_and_the_view_go_on_while_ray_does_not_answer(algo, monkeypatch):
    asked, answer, nodes = threading.Event(), threading.Event(), tables.nodes
    with started(algo) as run:
        monkeypatch.setattr(tables, "nodes", lambda: asked.set() or (answer.wait() and nodes()))
        assert asked.wait(30)
        try:
            algo.train()
            assert run._recording.lock.acquire(timeout=5)
            run._recording.lock.release()
        finally:
            answer.set()
    assert (len(run.iterations), faults(run)) == (1, [])


def test_a_read_polls_once_and_on_the_sessions_thread(algo, monkeypatch):
    polls, poll = [], Poller.poll

    def counted(self, **options):
        polls.append((threading.current_thread().name, options["thorough"]))
        poll(self, **options)

    with started(algo) as run:
        algo.train()
        with monkeypatch.context() as patch:
            patch.setattr(Poller, "poll", counted)
            assert len(run.iterations) == 1
    assert [one for one in polls if one != ("rlwidget-poller", False)] == [
        ("rlwidget-poller", True)
    ]


def test_a_sink_that_raises_costs_only_itself(algo):
    class Broken:
        lost = "The broken sink is broken"

        def update(self, recording, *, at_once):
            raise ZeroDivisionError("by zero")

    class Listening:
        lost, heard = "", None

        def update(self, recording, *, at_once):
            self.heard = recording.ended, [notice.text for notice in recording.notices]

    listening = Listening()
    started(algo, listening, Broken()).detach()
    assert listening.heard == (True, ["The broken sink is broken (ZeroDivisionError: by zero)."])
    eventually(lambda: not our_threads())
