"""Draws new configs, and compares plans with what a real multi-node cluster does."""

import os
import random
import time

import pytest
import ray
from helpers import eventually, finding
from ray.cluster_utils import Cluster
from ray.rllib.algorithms.ppo import PPO
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group

import rlwidget
from rlwidget.planning.scheduler import STRATEGIES

SEED, DRAWS = (int(os.environ.get(f"RLWIDGET_{n}", v)) for n, v in (("SEED", 1), ("DRAWS", 24)))
MOST_COPIES = 3


@pytest.fixture(scope="module")
def nodes():
    draw = random.Random(SEED)
    sizes = zip(draw.sample(range(3, 12), 3), draw.sample(range(4), 3), (0, 0, 3), strict=True)
    nodes = [{"CPU": cpus, "GPU": gpus, "licence": licences} for cpus, gpus, licences in sizes]
    cluster = Cluster()
    for node in nodes:
        cluster.add_node(
            num_cpus=node["CPU"],
            num_gpus=node["GPU"],
            resources={"licence": node["licence"]},
            object_store_memory=80e6,
            include_dashboard=False,
        )
    ray.init(address=cluster.address)
    yield nodes
    ray.shutdown()
    cluster.shutdown()


def drawn_settings(draw):
    return {
        "num_env_runners": draw.randint(0, 4),
        "num_cpus_per_env_runner": draw.choice([0.5, 2 / 3, 1, 1, 2, 3]),
        "num_gpus_per_env_runner": draw.choice([0, 0, 0, 0.25, 0.4, 0.6]),
        "custom_resources_per_env_runner": draw.choice([{}, {}, {}, {"licence": 0.5}]),
        "num_cpus_for_main_process": draw.choice([1, 1, 2, 5]),
        "num_learners": draw.randint(0, 2),
        "num_gpus_per_learner": draw.choice([0, 0, 0.3, 0.6, 1, 2]),
        "placement_strategy": draw.choice(STRATEGIES),
    }


def is_placed(group, patience):
    deadline = time.monotonic() + patience
    while placement_group_table(group)["state"] != "CREATED" and time.monotonic() < deadline:
        time.sleep(0.02)
    return placement_group_table(group)["state"] == "CREATED"


def release(groups):
    for group in groups:
        remove_placement_group(group)
    eventually(lambda: ray.available_resources().keys() == ray.cluster_resources().keys())
    eventually(lambda: not rlwidget.planning.cluster.current_cluster().is_busy)


def test_drawn_configs_are_placed_as_planned(nodes):
    draw, placed = random.Random(SEED), []
    for _ in range(DRAWS):
        settings = drawn_settings(draw)
        plan = rlwidget.plan(settings, nodes, algorithm="PPO")
        least, most = plan._planned.copies(MOST_COPIES)
        request, groups = PPO.default_resource_request(settings), []
        for copies in range(MOST_COPIES + 1):
            if copies == MOST_COPIES:
                break
            groups.append(placement_group(request.bundles, request.strategy))
            if not is_placed(groups[-1], patience=10 if copies < least else 0.4):
                break
            time.sleep(0.15)  # the nodes report what is left ten times a second
        assert least <= copies <= most, settings
        placed.append(copies)
        release(groups)
    assert {0, 1, MOST_COPIES} <= set(placed)


@pytest.mark.oldest
def test_a_busy_cluster_names_the_holder(nodes):
    everything = [{"CPU": node["CPU"]} for node in nodes]
    group = placement_group(everything, "STRICT_SPREAD")
    assert is_placed(group, 10)

    def plan():
        return rlwidget.plan({}, algorithm="PPO")

    eventually(lambda: plan().verdict == "waits")
    assert group.id.hex()[:8] in finding(plan(), "resources-busy").message
    assert plan().trials_that_fit == 0
    assert "the connected cluster: 3 nodes" in repr(plan())
    release([group])
    assert plan().verdict == "fits"
