"""The real nvidia-ml-py binding and real workers, on a stand-in for the driver's library."""

import ctypes
import math
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
from envs import RunnerWithoutCuda, small_ppo
from helpers import built, codes, eventually, faults, finding, keep

import rlwidget
from rlwidget.remote.probe.gpus import GpuMeter

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc") or bool(shutil.which("nvidia-smi")),
    reason="needs Linux, a C compiler and no real driver",
)
GB, UNAVAILABLE = 10**9, 2**64 - 1


@pytest.fixture(scope="module")
def library(ray_8, tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libnvidia-ml.so.1"
    source = Path(__file__).parent / "nvml_stand_in.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, source], check=True
    )
    library = ctypes.CDLL(str(path))  # the binding now finds it by its name
    yield library
    ctypes.c_uint64.in_dll(library, "card_count").value = 0


@pytest.fixture(scope="module")
def algo(library):
    halves = {"num_gpus_per_env_runner": 0.5, "env_runner_cls": RunnerWithoutCuda}
    with built(small_ppo(runners=2).env_runners(**halves)) as algo:
        algo.pids = algo.env_runner_group.foreach_env_runner(
            lambda _: __import__("os").getpid(), local_env_runner=False
        )
        yield algo


def set_card(library, util, used, processes, *, is_mig=False, has_no_list=False):
    """Sets the first of two cards. Each process is its pid, percent and bytes."""
    values = [util, used, 10 * GB, is_mig, has_no_list, len(processes), *sum(processes, ())]
    cards = (ctypes.c_uint64 * 30 * 2).in_dll(library, "cards")
    cards[0][: len(values)], cards[1][2] = values, 10 * GB
    ctypes.c_uint64.in_dll(library, "card_count").value = 2


def readings(algo):
    with rlwidget.watch(algo) as run:
        eventually(lambda: len(run.gpus) >= 4 and run.usage.gpu_uuid.notna().sum() >= 4)
        assert faults(run) == []
        return (
            run.usage.groupby("worker").tail(1).set_index("worker"),
            run.gpus.groupby("gpu_uuid").tail(1).set_index("gpu_uuid"),
            run,
        )


def test_each_worker_and_card(library, algo):
    set_card(library, 70, 3 * GB, [(algo.pids[0], 60, 2 * GB), (algo.pids[1], 0, GB)])
    usage, cards, run = readings(algo)
    columns = ["gpu_uuid", "gpu_reserved", "gpu_util", "gpu_memory_bytes"]
    assert list(usage.loc["runner 1", columns]) == ["GPU-a", 0.5, 0.6, 2 * GB]
    assert list(usage.loc["runner 2", columns]) == ["GPU-a", 0.5, 0, GB]
    assert math.isnan(usage.loc["main", "gpu_util"])
    assert list(cards.loc["GPU-a"])[1:] == ["node 1", "Stand-in", 1, 0.7, 3 * GB, 10 * GB]
    assert list(cards.loc["GPU-b", ["gpu_reserved", "gpu_util"]]) == [0, 0]
    assert run._recording.cards["GPU-a"].users == ["runner 1", "runner 2"]
    assert ctypes.c_uint64.in_dll(library, "last_timestamp_asked").value > 1e15


def test_no_samples_means_idle(library, algo):
    set_card(library, 0, GB, [(pid, 0, UNAVAILABLE) for pid in algo.pids])
    usage = readings(algo)[0].loc["runner 1"]
    assert usage.gpu_util == 0
    assert math.isnan(usage.gpu_memory_bytes)


def test_host_pids_leave_only_the_cards_figure(library, algo):
    set_card(library, 40, GB, [(4_000_001, 40, GB)])
    usage, cards, run = readings(algo)
    assert usage.gpu_util.isna().all()
    assert usage.gpu_uuid["runner 1"] == "GPU-a"
    assert cards.gpu_util["GPU-a"] == 0.4
    assert "match no worker" in run._recording.cards["GPU-a"].note


@pytest.mark.parametrize("lack", ["is_mig", "has_no_list"])
def test_what_a_driver_lacks_is_unknown(library, algo, lack):
    set_card(library, 40, GB, [(algo.pids[0], 40, GB)], **{lack: True})
    usage, cards, _ = readings(algo)
    assert math.isnan(usage.gpu_util["runner 1"])
    assert cards.memory_used_bytes["GPU-a"] == GB
    assert math.isnan(cards.gpu_util["GPU-a"]) == (lack == "is_mig")


def trained_for_a_while(algo):
    with rlwidget.watch(algo) as run:
        algo.train()
        until = time.monotonic() + 4
        while time.monotonic() < until:
            algo.train()
    return run


def test_an_idle_and_nearly_full_card_is_explained(library, algo):
    set_card(library, 2, 8 * GB, [(pid, 1, 4 * GB) for pid in algo.pids])
    run = trained_for_a_while(algo)
    keep(run, "idle-card")
    assert "is only 2% busy, but 100% reserved" in finding(run, "gpu-idle").message
    assert "80% full" in finding(run, "gpu-memory").message
    assert "0.0/1.0 accelerator_type:G" in finding(run, "accelerator-label").message

    set_card(library, 80, 2 * GB, [(pid, 40, GB) for pid in algo.pids])
    run = trained_for_a_while(algo)
    keep(run, "busy-card")
    assert not codes(run) & {"gpu-idle", "gpu-memory"}


def test_an_empty_list_of_processes_leaves_only_the_cards_figure(library, algo):
    set_card(library, 40, GB, [])
    usage, cards, _ = readings(algo)
    assert usage.gpu_util.isna().all()
    assert (usage.gpu_uuid["runner 1"], cards.gpu_util["GPU-a"]) == ("GPU-a", 0.4)


def test_a_local_learners_idle_card_is_found_in_a_container(library):
    set_card(library, 2, GB, [(4_000_001, 2, GB)])
    with built(small_ppo()) as algo:
        vars(algo.config)["num_gpus_per_learner"] = 1  # torch has no card to put it on
        run = trained_for_a_while(algo)
    assert "The learner's GPU is only 2% busy" in finding(run, "gpu-idle").message
    assert run.usage.gpu_util.isna().all()
    assert set(run.gpus.gpu_reserved) == {0}


def test_rubbish_samples_are_dropped_and_move_no_cursor(library):
    set_card(library, 40, GB, [(11, 30, GB), (0, 50, GB), (12, 250, GB)])
    meter = GpuMeter()
    uses = meter.read()[0].processes
    assert uses[11].util == 0.3
    assert math.isnan(uses[12].util)
    last = ctypes.c_uint64.in_dll(library, "clock_us").value
    meter.read()
    assert ctypes.c_uint64.in_dll(library, "last_timestamp_asked").value == last - 2
    meter.close()


def test_a_garbled_name_and_a_desktops_programs(library, algo, monkeypatch):
    def garbled(_):
        return b"\xf8\x95".decode()

    desktop = [SimpleNamespace(pid=pid) for pid in (4_000_001, 4_000_002, algo.pids[0])]
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", garbled)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetGraphicsRunningProcesses", lambda _: desktop)
    set_card(library, 40, GB, [(one.pid, 10, UNAVAILABLE) for one in desktop])
    card = readings(algo)[2]._recording.cards["GPU-a"]
    assert (card.name, card.process_count) == ("GPU", 1)
