"""On a real card: the probe against `nvidia-smi`, and the timing of learning. It needs no Ray."""

import math
import os
import shutil
import statistics
import subprocess
import sys
import time

import pytest

from rlwidget.remote.probe.node import Asked, Probe
from rlwidget.remote.tracing.gpu_parts import GpuParts
from rlwidget.remote.tracing.parts import Parts

MIB = 2**20
HOLD_A_GIB = """import sys, torch
held = torch.ones(2**30, dtype=torch.uint8, device="cuda")
matrix = torch.rand(4096, 4096, device="cuda")
matrix @ matrix
torch.cuda.synchronize()
print("GPU-" + str(torch.cuda.get_device_properties(0).uuid).removeprefix("GPU-"), flush=True)
while sys.argv[1] == "busy":
    matrix @ matrix
    torch.cuda.synchronize()
sys.stdin.read()
"""


def smi(*arguments):
    command = ["nvidia-smi", *arguments, "--format=csv,noheader,nounits"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [[value.strip() for value in line.split(",")] for line in lines]


def has_card():
    if not shutil.which("nvidia-smi"):
        return False
    import torch

    return torch.cuda.is_available()


pytestmark = [pytest.mark.alone, pytest.mark.skipif(not has_card(), reason="needs an NVIDIA card")]


@pytest.fixture
def start():
    """Starts a process on the first card. Returns its pid and that card's UUID."""
    processes = []

    def start(mode):
        command = [sys.executable, "-c", HOLD_A_GIB, mode]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        processes.append(process)
        uuid = process.stdout.readline().strip()
        assert uuid, "the process could not use the card"
        return process.pid, uuid

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def in_turns(uuid, pids):
    """Five of the probe's readings of a card, each with what `nvidia-smi` says just after."""
    probe, pairs = Probe(), []
    for _ in range(7):
        time.sleep(1.1)
        report = probe.read(Asked(list(pids)), {})
        assert report.faults == []
        (card,) = [card for card in report.gpus.cards if card.uuid == uuid]
        query = "--query-gpu=name,utilization.gpu,memory.used,memory.total"
        pairs.append((card, smi(f"--id={uuid}", query)[0]))
    probe.close()
    return pairs[2:]  # the first ones still cover the processes' start


def assert_the_card_agrees(pairs):
    """Returns how busy it is, or NaN where neither knows, as under MIG."""
    card, (name, util, used, total) = pairs[-1]
    assert card.name == name
    assert card.memory_total_bytes / MIB == pytest.approx(float(total), rel=0.02)
    # The probe counts what the driver keeps for itself as used, and `nvidia-smi` does not.
    assert -64 <= card.whole.memory_bytes / MIB - float(used) <= 1024
    if not util.isdigit():
        assert math.isnan(card.whole.util)
        return math.nan
    ours = statistics.median(card.whole.util for card, _ in pairs)
    assert ours == pytest.approx(statistics.median(int(s[1]) for _, s in pairs) / 100, abs=0.15)
    return ours


def test_a_card_with_only_an_idle_process(start):
    pid, uuid = start("idle")
    pairs = in_turns(uuid, [pid])
    assert not assert_the_card_agrees(pairs) > 0.1
    assert pairs[-1][0].whole.memory_bytes > 1024 * MIB


def test_a_card_with_a_busy_process(start):
    pid, uuid = start("busy")
    assert not assert_the_card_agrees(in_turns(uuid, [pid])) < 0.7


def test_a_busy_and_an_idle_process_are_told_apart(start):
    (busy, uuid), (idle, _) = start("busy"), start("idle")
    cards = [card for card, _ in in_turns(uuid, [busy, idle, os.getpid()])]
    apps = smi(f"--id={uuid}", "--query-compute-apps=pid,used_memory")
    listed = {int(pid): mebibytes for pid, mebibytes in apps if pid.isdigit()}
    assert set(cards[-1].processes or ()) == set(listed)
    if not {busy, idle} <= listed.keys():
        pytest.skip("the driver lists other pids than these processes', as in a container")
    for pid in (busy, idle):
        read = cards[-1].processes[pid].memory_bytes / MIB
        assert read == pytest.approx(float(listed[pid]), rel=0.05)
    assert not statistics.median(card.processes[busy].util for card in cards) < 0.6
    assert not statistics.median(card.processes[idle].util for card in cards) > 0.05


def test_learning_is_timed_by_the_card_and_never_waits_for_it():
    import torch

    matrix, parts = torch.rand(4096, 4096, device="cuda"), Parts()
    gpu = GpuParts(matrix.device, parts)

    def queue(products):
        for _ in range(products):
            matrix @ matrix

    def with_a_stopwatch(products):
        start = time.perf_counter()
        queue(products)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    with_a_stopwatch(20)  # loads CUDA's libraries
    timed = {"forward": with_a_stopwatch(100), "backward": with_a_stopwatch(200)}
    for part, products in (("forward", 100), ("backward", 200)):
        gpu.enter(part)
        queue(products)
        gpu.leave()
    assert gpu.is_busy(), "timing has waited for the card"
    gpu.enter("optimiser")
    matrix[0, 0].item()  # waits for both
    gpu.leave()
    torch.cuda.synchronize()
    gpu.read()
    assert gpu.is_busy() is False
    for part, seconds in timed.items():
        assert parts.tallies[part].busy_s == pytest.approx(seconds, rel=0.2)
    assert parts.tallies["optimiser"].busy_s < 0.1 * timed["forward"]
