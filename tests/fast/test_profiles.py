"""Stacks: their names, their store, and what is drawn from them."""

import importlib
import json
import pickle
import zlib
from itertools import pairwise

import numpy as np
import pytest
from helpers import RECORDINGS, assert_same
from hypothesis import given
from hypothesis import strategies as st

import rlwidget
from rlwidget.common.code import Function, Place, answerable
from rlwidget.common.rows import ProfileRow
from rlwidget.recording import calls
from rlwidget.recording.profiles import PROFILE, seconds_by_stack
from rlwidget.recording.series import Series
from rlwidget.recording.store import Recording
from rlwidget.remote.profiling.naming import function_at, waits_for_workers
from rlwidget.remote.shipping import _parcel, carrying

SITE = "/home/ada/venv/lib/python3.11/site-packages"
RLLIB = Function("EnvRunner._try_env_step", "ray/rllib/env/env_runner.py", "rllib")
MANAGER = Function("ActorManager._fetch_result", "ray/rllib/utils/actor_manager.py", "rllib")
OWN = Function("Maze.step", "maze.py", "user")
NUMPY = Function("inv", "numpy/linalg/_linalg.py", "library")
GYM = Function("TimeLimit.step", "gymnasium/wrappers/common.py", "library")
RAY_GET = Function("Worker.get_objects", "ray/_private/worker.py", "library")
LOCK = Function("Condition.wait", "threading.py", "library")


@pytest.mark.parametrize(
    ("path", "module", "file", "owner"),
    [
        ("/home/ada/work/train.py", "__main__", "train.py", "user"),
        ("/home/ada/maze.py", "ada_envs.maze", "maze.py", "user"),
        ("/home/ada/work/envs/maze/__init__.py", "envs.maze", "envs/maze/__init__.py", "user"),
        (f"{SITE}/numpy/linalg/_linalg.py", "numpy.linalg._linalg", NUMPY.file, "library"),
        (f"{SITE}/ray/rllib/env/env_runner.py", "ray.rllib.env.env_runner", RLLIB.file, "rllib"),
        (json.__file__, "json", "json/__init__.py", "library"),
        ("<frozen importlib._bootstrap>", "importlib._bootstrap", None, "library"),
        ("<string>", "__main__", None, "user"),
    ],
)
def test_a_file_is_named_within_its_package(path, module, file, owner):
    assert function_at("make.<locals>.Env.step", path, module) == Function(
        "Env.step", file or path, owner
    )


@pytest.mark.parametrize(
    ("stack", "positions", "waits"),
    [
        ([RLLIB, GYM, OWN, NUMPY], [2], False),
        ([RLLIB, OWN, GYM, NUMPY], [], False),  # it only wraps a library's env
        ([OWN, RLLIB, NUMPY], [], False),
        ([MANAGER, RAY_GET], [], True),
        ([MANAGER, LOCK], [], True),
        ([RLLIB, OWN, RAY_GET], [1], False),  # for its own simulator
        ([RLLIB, OWN, LOCK], [1], False),
    ],
)
def test_whose_time_a_stack_is(stack, positions, waits):
    assert (answerable(stack), waits_for_workers(stack)) == (positions, waits)


@given(st.integers(0, 2**32), st.integers(2, 40))
def test_thinning_a_profile_again_and_again_keeps_its_total_and_its_shares(seed, stacks):
    random, series = np.random.default_rng(seed), Series(PROFILE)
    true = np.zeros(stacks)
    for second in range(30):
        rows = np.zeros(1000, PROFILE.dtype)
        rows["start_s"], rows["end_s"] = second, second + 1
        rows["call"], rows["seconds"] = np.arange(1000) % stacks, random.random(1000)
        true += np.bincount(rows["call"].astype(int), rows["seconds"])
        series.extend(rows)
        series.trim(8000)
    kept = {stack.call: seconds for stack, seconds in seconds_by_stack([series]).items()}
    assert len(series) <= 8000
    assert sum(kept.values()) == pytest.approx(true.sum())
    assert max(abs(kept[call] - true[call]) for call in range(stacks)) < 0.05 * true.sum()


def test_beyond_the_limit_a_librarys_time_goes_to_its_caller(monkeypatch, tmp_path):
    monkeypatch.setattr(calls, "_MOST_CALLS", 1)
    recording = Recording()
    outer = recording.calls.add(calls.NO_CALL, Place(RLLIB, 1), 0)
    own = recording.calls.add(outer, Place(OWN, 7), 0)
    inner = recording.calls.add(own, Place(NUMPY, 1), 0)
    worker = recording.trial("PPO", "build").worker("main", 0)
    worker.add_samples("sample", ProfileRow(0, 1, inner, 0.5))
    run = rlwidget.Run(recording)
    assert run.hotspots[["function", "line", "self_s"]].values[0].tolist() == ["Maze.step", 7, 0.5]
    run.save(tmp_path / "a.rlrun")
    assert_same(rlwidget.load(tmp_path / "a.rlrun"), run)


def test_a_rider_is_small_enough_for_ray_to_keep_and_does_no_harm_if_it_fails(caplog):
    packed = pickle.dumps(carrying(3, "tracing.agent", "no_such_function"))
    assert len(packed) < 90 * 1024  # beyond 100 KiB, an actor's restart may fail
    assert pickle.loads(packed) == 3
    assert "no_such_function" in caplog.text


@pytest.mark.parametrize("name", ["rules/slow-reset", "version-1"])
def test_the_flame_chart_draws_offline(name):
    import vl_convert

    chart = rlwidget.load(RECORDINGS / f"{name}.rlrun").chart("flame")
    drawn = vl_convert.vegalite_to_svg(chart.to_dict())
    assert ("There are no samples" if name == "version-1" else "Busy.load_level") in drawn


@pytest.mark.parametrize("name", ["stock/APPO-Pong", "stock/DQN-CartPole", "version-1"])
def test_a_trace_keeps_to_the_trace_event_format(name, tmp_path):
    run = rlwidget.load(RECORDINGS / f"{name}.rlrun")
    run.to_trace(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text(), parse_constant=pytest.fail)
    by_kind, by_thread = {}, {}
    for event in trace["traceEvents"]:
        assert isinstance(event["pid"], int) and isinstance(event["name"], str)
        by_kind.setdefault(event["ph"], []).append(event)
    assert by_kind.keys() == {"M", "X", "C"}
    assert all(isinstance(v, int | float) for one in by_kind["C"] for v in one["args"].values())
    for event in by_kind["X"]:
        by_thread.setdefault((event["pid"], event["tid"]), []).append(event)
    assert by_thread.keys() == {
        (m["pid"], m["tid"]) for m in by_kind["M"] if m["name"] == "thread_name"
    }
    for slices in by_thread.values():
        assert all(0 <= a["ts"] <= a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(slices))
    iterations_us = sum(event["dur"] for event in by_kind["X"] if event["name"] == "iteration")
    assert iterations_us / 1e6 == pytest.approx(run.iterations.total_s.sum(), rel=1e-3)


@pytest.mark.parametrize("entry", ["tracing.agent", "probe.node"])
def test_all_that_is_shipped_imports_only_what_is_shipped(entry):
    pickle.loads(pickle.dumps(carrying(3, entry, "no_such_function")))
    name, packed = _parcel(entry == "tracing.agent")
    for module in json.loads(zlib.decompress(packed)):
        assert importlib.import_module(f"{name}.{module}").__spec__.origin is None
