"""`watch()` on a job that another process started without rlwidget."""

import subprocess
import sys
import time

import psutil
import pytest
import ray
from helpers import ROOT, eventually, faults, first_line, our_threads

import rlwidget
from rlwidget.remote.probe.spying import NOT_OURS, Spy, Wanted


@pytest.fixture(scope="module")
def signs(ray_8, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("job"), ray.get_runtime_context().gcs_address
    job = subprocess.Popen([sys.executable, ROOT / "tests" / "running_job.py", address, folder])
    try:
        eventually((folder / "started").exists, 180)
        yield folder
    finally:
        job.kill()
        job.wait()


def readers():
    return [child for child in psutil.Process().children() if child.name() == "py-spy"]


def test_a_slow_function_is_named_and_then_a_hang(signs):
    with rlwidget.watch() as run:
        eventually(lambda: "Warehouse.plan_route takes" in first_line(run), 30)
        assert first_line(run).startswith("Inferred from stacks: ")
        assert set(run.usage.role) == {"main", "env_runner"}
        assert {"main", "runner 1", "runner 2"} <= set(run.spans.query("phase == 'sample'").worker)
        top = run.hotspots.iloc[0]
        assert (top.function, top.owner, top.method) == ("Warehouse.plan_route", "user", "py-spy")
        time.sleep(5)
        assert "stalled" not in set(run.history.code), "many calls were taken for one"

        (signs / "hang").touch()
        eventually(lambda: "no progress" in first_line(run), 30)
        hung = (signs / "pid").read_text()
        assert first_line(run).startswith(
            f"Inferred from stacks: env runner pid {hung} has made no"
        )
        assert "it is in Warehouse.ask_server (running_job.py:" in first_line(run)
        (signs / "hang").unlink()
        eventually(lambda: "no progress" not in first_line(run), 30)
    assert (faults(run), our_threads(), readers()) == ([], [], [])


def test_without_py_spy_it_says_what_to_do_and_shows_the_load(signs, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with rlwidget.watch() as run:
        eventually(lambda: run.usage.pid.nunique() == 3)
    assert [text for text in run.notices if "pip install py-spy" in text] == run.notices != []
    assert run.hotspots.empty and run.usage.memory_bytes.min() > 1e8


def test_without_a_profile_no_stack_is_read(signs):
    with rlwidget.watch(profile=False) as run:
        eventually(lambda: run.usage.pid.nunique() == 3)
        assert readers() == []


def test_a_process_that_forbids_ptrace_gets_advice(tmp_path):
    forbid = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(flush=True); input()"  # DUMPABLE
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    spy = Spy()
    # Root may read any process, unless it gives that right up.
    without_rights = "setpriv --bounding-set -sys_ptrace" * (psutil.Process().uids().real == 0)
    (program := tmp_path / "py-spy").write_text(
        f'#!/bin/sh\nexec {without_rights} {spy._program} "$@"'
    )
    program.chmod(0o755)
    spy._program = str(program)
    with subprocess.Popen([sys.executable, "-c", forbid], **pipes) as child:
        child.stdout.readline()
        wanted = Wanted(psutil.Process(child.pid).username(), [child.pid])
        (note,) = eventually(lambda: spy.read(wanted).notes, 10)
        child.kill()
    spy.close()
    assert "SYS_PTRACE" in note


def test_another_users_process_is_not_read():
    assert Spy().read(Wanted("somebody else", [psutil.Process().pid])).notes == [NOT_OURS]
    assert readers() == []
