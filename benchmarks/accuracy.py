"""How right the profile is, in a real runner.

Usage: accuracy.py [mixes] [highway] [minigrid] [sumo] [mujoco]
The envs need: pip install py-spy highway-env minigrid sumo-rl eclipse-sumo mujoco imageio
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import start_ray  # first: it finds the tests' helpers

# isort: split
import gymnasium as gym
import numpy as np
import torch
from envs import Scripted, small_ppo
from helpers import built
from ray.tune import register_env

import rlwidget

SAMPLING_S = 30
ANSWERS = """import os, struct, time
while asked := os.read(0, 8):
    until = time.perf_counter() + struct.unpack("d", asked)[0]
    while time.perf_counter() < until: pass
    os.write(0, b"x")
"""


class Mix(Scripted):
    """Each step calls each of its functions for about 2 ms, in calls of about `call_s`."""

    def __init__(self, options):
        super().__init__(options)
        self.call_s, self.spent = options["call_s"], Counter()
        self.socket, theirs = socket.socketpair()
        self.server = subprocess.Popen([sys.executable, "-c", ANSWERS], stdin=theirs)
        self.values = np.linspace(1, 2, int(self.call_s * 1e8))
        self.tensor = torch.from_numpy(self.values[: len(self.values) // 8])
        self.matrix = np.ones([max(2, round((self.call_s * 1e10) ** (1 / 3)))] * 2)

    def in_python(self):
        total = 0
        for number in range(int(self.call_s * 2e7)):
            total += number * number % 7

    def in_numpy(self):
        return float(np.dot(np.sin(self.values), self.values))

    def in_an_operator(self):
        return self.matrix @ self.matrix

    def in_torch(self):
        return self.tensor.lgamma()

    def asleep(self):
        time.sleep(self.call_s)

    def on_a_socket(self):
        self.socket.send(np.float64(self.call_s).tobytes())
        self.socket.recv(1)

    def step(self, action):
        computing = ["in_python", "in_numpy", "in_an_operator", "in_torch"]
        for turn in range(max(1, round(0.002 / self.call_s))):
            # No wait is shorter than about 50 µs.
            waits = turn % max(1, round(50e-6 / self.call_s)) == 0
            for name in computing + ["asleep", "on_a_socket"] * waits:
                function, start = getattr(self, name), time.perf_counter()
                function()
                self.spent[name] += time.perf_counter() - start
        return super().step(action)


def in_runner(algo, function):
    group = algo.env_runner_group
    return group.foreach_env_runner(function, local_env_runner=False, timeout_seconds=None)[0]


def sample_for(algo, seconds):
    def sample(runner):
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            runner.sample()

    in_runner(algo, sample)


def watched_shares(algo, seconds):
    """The hotspots as shares of the runner's sampling, and how long that took."""
    with rlwidget.watch(algo) as run:
        sample_for(algo, seconds)
    phase_s = run.spans.query("role == 'env_runner' and phase == 'sample'").busy_s.sum()
    rows = run.hotspots.query("role == 'env_runner'")
    return rows.assign(own=rows.self_s / phase_s, total=rows.total_s / phase_s), phase_s


def mixes():
    for call_s in (5e-6, 50e-6, 500e-6, 5e-3):
        with built(small_ppo(runners=1, call_s=call_s).environment(Mix)) as algo:
            rows, phase_s = watched_shares(algo, SAMPLING_S)
            timed = in_runner(algo, lambda runner: runner.env.unwrapped.envs[0].unwrapped.spent)
        print(f"Calls of about {1e6 * call_s:.0f} µs: stopwatch, profile, blocked")
        for name, seconds in timed.items():
            row = rows[rows.function == f"Mix.{name}"]
            seen, blocked = row.total.sum(), row.blocked_s.sum() / phase_s
            print(f"  {name:16} {seconds / phase_s:6.1%} {seen:6.1%} {blocked:6.1%}", flush=True)


def spied_stacks(algo, seconds):
    """Of the runner's sampling: each stack as (file, function) pairs, with its count."""
    with tempfile.NamedTemporaryFile("r") as file:
        options = ["--format=raw", "--idle", "--full-filenames", "--rate=97", "-o", file.name]
        pid = in_runner(algo, lambda _: os.getpid())
        program = shutil.which("py-spy", path=Path(sys.executable).parent) or "py-spy"
        spy = subprocess.Popen(
            [program, "record", f"--pid={pid}", *options], stdout=subprocess.PIPE
        )
        sample_for(algo, seconds)
        spy.send_signal(signal.SIGINT)
        said, _ = spy.communicate()
        assert not spy.returncode, said
        for text, _, count in (line.rpartition(" ") for line in file):
            frames = [frame.partition(" (") for frame in text.split(";")]
            stack = [
                (place.partition(":")[0], name.split("<locals>.")[-1]) for name, _, place in frames
            ]
            if any(name.endswith("_sample") for _, name in stack):
                yield [one for one in stack if not one[1].endswith(("comp>", "expr>"))], int(count)


def against_py_spy(title, package, make_env, batch):
    """They take turns, since py-spy stops the process for each sample."""
    config = small_ppo(runners=1, batch=batch).environment(f"{title}-for-accuracy")
    flat, cast = gym.wrappers.FlattenObservation, gym.wrappers.DtypeObservation
    register_env(config.env, lambda _: cast(flat(make_env()), np.float32))
    spied, own, largest, watched = Counter(), Counter(), Counter(), []
    with built(config) as algo:
        sample_for(algo, 2)
        for _ in range(3):
            watched.append(watched_shares(algo, SAMPLING_S / 3)[0])
            for stack, count in spied_stacks(algo, SAMPLING_S / 3):
                spied.update(dict.fromkeys(stack, count))
                own[stack[-1]] += count
                largest.update(
                    dict.fromkeys([one for one in stack if package in one[0]][-1:], count)
                )
    print(f"{title}: py-spy and profile, with what it calls and without")
    for (path, name), _ in largest.most_common(5):
        ours = np.zeros(2)
        for rows in watched:
            is_it = rows.file.map(path.endswith) & rows.function.str.fullmatch(
                rf"(.*\.)?{re.escape(name)}"
            )
            ours += rows[is_it][["total", "own"]].sum().to_numpy() / len(watched)
        theirs = np.array([spied[path, name], own[path, name]]) / own.total()
        figures = "   ".join(f"{a:6.1%} {b:6.1%}" for a, b in zip(theirs, ours, strict=True))
        print(f"  {f'{name} ({Path(path).name})':48} {figures}", flush=True)


def highway():
    against_py_spy("highway", "/highway_env/", lambda: gym.make("highway_env:highway-fast-v0"), 40)


def minigrid():
    def make():
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(gym.make("minigrid:MiniGrid-DoorKey-8x8-v0"))

    against_py_spy("minigrid", "/minigrid/", make, 500)


def sumo():
    def make():
        import sumo

        os.environ["SUMO_HOME"] = sumo.SUMO_HOME
        import sumo_rl

        nets = Path(sumo_rl.__file__).parent / "nets" / "single-intersection"
        files = [str(nets / f"single-intersection.{kind}.xml") for kind in ("net", "rou")]
        return sumo_rl.SumoEnvironment(*files, single_agent=True, num_seconds=10**6)

    against_py_spy("sumo", "/sumo_rl/", make, 50)


def mujoco():
    against_py_spy("mujoco", "/gymnasium/envs/", lambda: gym.make("Ant-v5"), 500)


start_ray(num_cpus=8)
parts = {part.__name__: part for part in (mixes, highway, minigrid, sumo, mujoco)}
for name in sys.argv[1:] or parts:
    parts[name]()
