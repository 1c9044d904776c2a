"""Predictions for 4, 8 and 16 runners, from measurements with two, against a stopwatch.

The envs wait so long that two cores can stand for a cluster's. Its nodes share this machine.
"""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import start_ray  # first: it finds the tests' helpers

# isort: split
import ray
from envs import Scripted
from helpers import built
from ray.cluster_utils import Cluster
from stopwatch import Stopwatch
from workloads import light_ppo

import rlwidget

BATCH, WAITS_S, RUNNERS = 480, (0.02, 0.05), (4, 8, 16)
CLUSTERS = {"CPU=18": [18], "3 x CPU=6": [6, 6, 6]}


@contextmanager
def nodes(cpus):
    cluster = Cluster()
    for count in cpus:
        cluster.add_node(num_cpus=count, include_dashboard=False, object_store_memory=10**8)
    ray.init(address=cluster.address, logging_level="ERROR", log_to_driver=False)
    try:
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


def compare(config, control):
    results, inside = {}, []
    start_ray()
    for wait_s in WAITS_S:
        control.write_text(str(wait_s))
        results[wait_s] = rlwidget.speed_up(config, 60, "build", keep=["num_env_runners"])
    ray.shutdown()
    for cluster, cpus in CLUSTERS.items():
        with nodes(cpus):
            for runners in RUNNERS:
                control.write_text("0")
                with built(config.copy().env_runners(num_env_runners=runners)) as algo:
                    watch = Stopwatch(algo)
                    for wait_s, result in results.items():
                        control.write_text(str(wait_s))
                        timed_s = BATCH / watch.lap(4)
                        told = result.predict(cluster=cluster, num_env_runners=runners)
                        least, most = told.iteration_range_s
                        inside.append(least <= timed_s <= most)
                        print(
                            f"RESULT {cluster}, {runners} runners, {wait_s} s: timed {timed_s:.2f} "
                            f"s, predicted {told.iteration_s:.2f} ({least:.2f} to {most:.2f}, "
                            f"{most / least:.2f}× wide)",
                            flush=True,
                        )
    print(f"RESULT {sum(inside)} of {len(inside)} lie in the range")


with TemporaryDirectory() as folder:
    control = Path(folder, "wait")
    compare(light_ppo(BATCH, Scripted, length=20, control=str(control)), control)
