import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
RECORDINGS = ROOT / "tests" / "recordings"
FRAMES = ("iterations", "spans", "usage", "gpus", "bundles")
PHASE_COLUMNS = ["sample_s", "learn_s", "sync_s", "replay_s", "evaluate_s", "other_s"]


def start_ray(**resources):
    import ray

    # "local", or it may join another test's cluster.
    ray.init(address="local", include_dashboard=False, object_store_memory=200e6, **resources)


def eventually(check, timeout=40):
    """Returns the first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.1)
    return result


def few_then_long(values, few):
    """Parameters, of which `make test` runs only the first ones."""
    import pytest

    return [
        pytest.param(one, marks=[pytest.mark.long] * (at >= few)) for at, one in enumerate(values)
    ]


def codes(subject, *severities):
    return {f.code for f in subject.findings if not severities or f.severity in severities}


def finding(subject, code):
    found = [one for one in subject.findings if one.code == code]
    assert found, f"no {code} in:\n{subject!r}"
    return found[0]


def assert_same(loaded, run):
    import pandas as pd

    for name in (*FRAMES, "hotspots", "trials", "returns"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(run, name), check_exact=True)
    assert (loaded.findings, loaded.notices) == (run.findings, run.notices)
    assert loaded.started_at == run.started_at


def keep(run, name):
    """For `make recordings`: the tests of the rules replay this run."""
    if os.environ.get("RLWIDGET_KEEP_RUNS"):
        run.save(RECORDINGS / "rules" / f"{name}.rlrun")


def first_line(run):
    return repr(run).splitlines()[0]


def faults(run):
    return [notice.text for notice in run._recording.notices if notice.is_fault]


def our_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("rlwidget")]


@contextmanager
def built(config):
    algo = config.build_algo()
    try:
        yield algo
    finally:
        algo.stop()


def watched(config, iterations, after_first_samples=False):
    """The run of a few iterations of a fresh algorithm.

    APPO's first iterations have no samples, for as long as RLlib's state server takes to start.
    """
    import rlwidget

    with built(config) as algo, rlwidget.watch(algo) as run:
        if after_first_samples:
            eventually(lambda: algo.train().get("num_env_steps_sampled_lifetime"))
        for _ in range(iterations):
            algo.train()
    assert faults(run) == []
    return run


def python_path(folder):
    """A PYTHONPATH with this folder first."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def python(code, *arguments, **environment):
    """Runs code in a fresh interpreter and returns what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def alive_actors(class_name=""):
    import ray

    rows = ray._private.state.actors().values()
    return [a for a in rows if a["State"] != "DEAD" and class_name in a["ActorClassName"]]
