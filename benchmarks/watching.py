"""What watching costs and how fresh it is, in JupyterLab with the view open.

Usage: watching.py [latency] [cpu] [slowdown] [probe]
`latency` needs Ray's dashboard: pip install "ray[default]".
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbclient
import nbformat
import psutil
from harness import ROOT, jupyterlab, spread
from hosts import PRELUDE

START = (
    "context = ray.init(address='local', num_cpus=8, include_dashboard={}, log_to_driver=False)\n"
)

LATENCY = """import json, random, urllib.request
algo = small_ppo(runners=1).build_algo()
runner = algo.env_runner_group._worker_manager.actors()[1]
address = f"http://{context.dashboard_url}/logical/actors/{runner._actor_id.hex()}"
token = os.path.expanduser("~/.ray/auth_token")
headers = {"Authorization": "Bearer " + open(token).read().strip()} if os.path.exists(token) else {}

def dashboard_says_busy():
    with urllib.request.urlopen(urllib.request.Request(address, headers=headers)) as reply:
        stats = json.load(reply)["data"]["detail"].get("processStats") or {}
    return (stats.get("cpuPercent") or 0) > 50

def spin(_, seconds):
    until = time.time() + seconds
    while time.time() < until:
        pass

run, changes = rlwidget.watch(algo), []
hold("observing")
for turn in range(8):
    is_busy, length, start, seen = turn % 2 == 0, 11 + random.random(), time.time(), None
    if is_busy:
        runner.__ray_call__.remote(spin, length)
    while time.time() < start + length:
        if seen is None and dashboard_says_busy() == is_busy:
            seen = time.time() - start
        time.sleep(0.1)
    changes.append([start, is_busy, seen or length])
json.dump(changes, open("changes.json", "w"))"""

OBSERVE = """(cell) => {
  window.flips = [];
  new MutationObserver(() => requestAnimationFrame(() => {
    const isBusy = parseFloat(cell.textContent) > 0.5;
    if (flips.at(-1)?.[1] !== isBusy) flips.push([Date.now() / 1000, isBusy]);
  })).observe(cell, { subtree: true, characterData: true, childList: true });
}"""

# Its envs mostly wait, so that training's own CPU time does not drown the difference.
CPU = """import json, psutil
algo = small_ppo(runners=8, batch=80, wait_s=0.25, length=1000).build_algo()
server = psutil.Process().parent()

def share():
    used = lambda: sum(sum(p.cpu_times()[:2]) for p in [server, *server.children(recursive=True)])
    algo.train()
    before, start = used(), time.time()
    for _ in range(3):
        algo.train()
    return 100 * (used() - before) / (time.time() - start)

def watched_share():
    with rlwidget.watch(algo):
        return share()

share()
shares = [share()]
for _ in range(7):
    shares += [watched_share(), share()]
json.dump(shares, open("shares.json", "w"))"""

# Two equal algorithms take short turns, so that the machine's own swings hit both alike. The poller
# is held off during the unwatched turn, which moves all of its work into the watched one.
SLOWDOWN = """import json
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
configs = {
    "PPO": PPOConfig().training(train_batch_size_per_learner=256, num_epochs=3),
    "DQN": DQNConfig()
    .training(num_steps_sampled_before_learning_starts=10)
    .reporting(min_sample_timesteps_per_iteration=15, min_time_s_per_iteration=0),
}

def seconds(algo):
    start = time.perf_counter()
    algo.train()
    return time.perf_counter() - start

ratios = {}
for name, config in configs.items():
    # A learning rate of 0 keeps the work of an iteration the same throughout.
    twins = [config.environment("CartPole-v1").training(lr=0).build_algo() for _ in range(2)]
    ratios[name] = []
    for seen, plain in (twins, twins[::-1]):
        with rlwidget.watch(seen) as run:
            for turn in range(65):
                watched_s = seconds(seen)
                with run._recording.lock:
                    plain_s = seconds(plain)
                if turn >= 5:
                    ratios[name].append(watched_s / plain_s)
    for algo in twins:
        algo.stop()
json.dump(ratios, open("ratios.json", "w"))"""


def result(notebook, name):
    path = notebook.path.parent / name
    while not path.exists() and notebook.is_busy(0):
        notebook.page.wait_for_timeout(2000)
    notebook.finish(0)
    return json.loads(path.read_text())


def latency():
    with jupyterlab([PRELUDE + START.format(True) + LATENCY]) as notebook:
        notebook.start(0).locator(".worker[data-role=env_runner] .cpu .figure").evaluate(OBSERVE)
        notebook.release("observing")
        changes, flips = result(notebook, "changes.json"), notebook.page.evaluate("flips")
    ours = [
        min(at for at, now in flips if at > start and now == busy) - start
        for start, busy, _ in changes
    ]
    print("change of load to rlwidget's screen, s:", spread(ours))
    print("change of load to the dashboard's API, s:", spread([seen for *_, seen in changes]))


def cpu():
    with jupyterlab([PRELUDE + START.format(False) + CPU]) as notebook:
        notebook.start(0)
        shares = result(notebook, "shares.json")
    added = [shares[n] - (shares[n - 1] + shares[n + 1]) / 2 for n in range(1, len(shares), 2)]
    print("unwatched, % of a core:", spread(shares[::2]))
    print("watching 8 runners adds, % of a core:", spread(added))


def slowdown():
    """A real kernel pushes the view, as to a browser on another machine."""
    cell = nbformat.v4.new_code_cell(PRELUDE + START.format(False) + SLOWDOWN)
    os.environ["PYTHONPATH"] = str(ROOT / "tests")
    with TemporaryDirectory() as folder:
        nbclient.execute(nbformat.v4.new_notebook(cells=[cell]), cwd=folder)
        by_algorithm = json.loads(Path(folder, "ratios.json").read_text())
    for name, ratios in by_algorithm.items():
        error = 2 * statistics.stdev(ratios) / len(ratios) ** 0.5
        mean = statistics.geometric_mean(ratios)
        print(f"{name}, watched/unwatched: {spread(ratios, 3)}; mean {mean:.3f} ± {error:.3f}")


def probe():
    import ray
    from envs import small_ppo
    from helpers import alive_actors, built, eventually
    from ray.cluster_utils import Cluster

    import rlwidget

    cluster = Cluster()
    for cpus in (0, 1):
        cluster.add_node(num_cpus=cpus, include_dashboard=False)
    ray.init(address=cluster.address, log_to_driver=False)
    with built(small_ppo(runners=1, wait_s=0.05)) as algo, rlwidget.watch(algo) as run:
        eventually(lambda: "node 2" in set(run.usage.node))
        process = psutil.Process(alive_actors("RlwidgetProbe")[0]["Pid"])
        before, start = sum(process.cpu_times()[:2]), time.time()
        algo.train()
        algo.train()
        share = 100 * (sum(process.cpu_times()[:2]) - before) / (time.time() - start)
        empty = ray.remote(num_cpus=0)(type("Empty", (), {})).remote()
        empty_pid = ray.get(empty.__ray_call__.remote(lambda _: psutil.Process().pid))
        for name, pid in (("probe", process.pid), ("empty Ray actor", empty_pid)):
            memory = psutil.Process(pid).memory_full_info()
            print(f"{name}: {memory.rss / 1e6:.0f} MB resident, {memory.uss / 1e6:.0f} MB its own")
        print(f"probe: {share:.1f}% of a core")
    ray.shutdown()
    cluster.shutdown()


parts = {part.__name__: part for part in (latency, cpu, slowdown, probe)}
for name in sys.argv[1:] or parts:
    parts[name]()
