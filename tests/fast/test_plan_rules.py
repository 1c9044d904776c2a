"""Each rule on a plan where it must fire, and on a close one where it must not."""

from dataclasses import replace

import gymnasium
import pytest
from ray import tune
from ray.rllib.algorithms.ppo import PPO

from rlwidget.advice.plan.findings import RULES
from rlwidget.common.words import first_sentence
from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.inputs.configs import read_source
from rlwidget.planning.cluster import Cluster, Holder
from rlwidget.planning.outcome import Outcome


def busy(free_cpus):
    (node,) = resolve_cluster("CPU=8").nodes
    holder = Holder("another job", {"CPU": 8 - free_cpus})
    return Cluster((replace(node, free={"CPU": free_cpus}),), "connected", (holder,))


def autoscaling(nodes):
    return replace(resolve_cluster(nodes), can_autoscale=True)


def here(nodes, kind="machine", **facts):
    return replace(resolve_cluster(nodes), kind=kind, **facts)


def outcome(cluster="CPU=8", launch="tune", algorithm="PPO", **settings):
    source = read_source({"env": "CartPole-v1", **settings}, algorithm)
    return Outcome(source, resolve_cluster(cluster), launch)


gymnasium.register("OnlyHere-v0", entry_point=lambda: gymnasium.make("CartPole-v1"))
OFFLINE = {"algorithm": "BC", "input": "data", "dataset_num_iters_per_learner": 1}
OLD_STACK = {"enable_rl_module_and_learner": False, "enable_env_runner_and_connector_v2": False}
MAIN_AND_GPU_LEARNER = {
    "num_env_runners": 0,
    "num_cpus_for_main_process": 4,
    "num_learners": 1,
    "num_gpus_per_learner": 1,
    "placement_strategy": "STRICT_SPREAD",
}
AGGREGATED = {"algorithm": "APPO", "num_aggregator_actors_per_learner": 1, "num_learners": 0}
LOCAL_GPU = {"launch": "build", "num_gpus_per_learner": 1, "num_gpus_per_env_runner": 0.25}
ROOMY_PPO = tune.with_resources(PPO, tune.PlacementGroupFactory([{"CPU": 2}] * 3))

# The finding's code, a plan that has it, and a small change that takes it away. None drops a key.
CASES = [
    ("invalid-config", {"minibatch_size": 4001}, {"minibatch_size": 4000}),
    ("invalid-config", {"placement_strategy": "spread"}, {"placement_strategy": "SPREAD"}),
    ("zero-cpu-workers", {"num_cpus_per_env_runner": 0}, {"num_cpus_per_env_runner": 0.1}),
    (
        "gpu-invisible",
        {"launch": "build", "num_gpus_per_learner": 1, "cluster": "CPU=8; CPU=8 GPU=1"},
        {"cluster": "CPU=8 GPU=1; CPU=8"},
    ),
    ("env-unknown", {"env": "OnlyHere-v0"}, {"env": "CartPole-v1"}),
    ("resources-overridden", {"algorithm": ROOMY_PPO}, {"launch": "build"}),
    ("renamed-setting", {"num_workers": 3}, {"num_workers": None, "num_env_runners": 3}),
    ("unknown-setting", {"num_learner": 1}, {"num_learner": None, "num_learners": 1}),
    ("exceeds-cluster", {"num_env_runners": 8}, {"num_env_runners": 7}),
    (
        "no-node-fits",
        {"num_cpus_per_env_runner": 3, "cluster": "CPU=5; CPU=2"},
        {"cluster": "CPU=4; CPU=3"},
    ),
    ("resources-busy", {"cluster": busy(free_cpus=2)}, {"cluster": busy(free_cpus=3)}),
    (
        "unreserved-data-workers",
        {**OFFLINE, "launch": "build", "cluster": "CPU=2"},
        {"cluster": "CPU=3"},
    ),
    (
        "placement-tie",
        {**MAIN_AND_GPU_LEARNER, "cluster": "CPU=4 GPU=1; CPU=1 GPU=1"},
        {"cluster": "CPU=4; CPU=1 GPU=1"},
    ),
    ("autoscaler-may-help", {"cluster": autoscaling("CPU=2")}, {"cluster": autoscaling("CPU=3")}),
    ("autoscaler-may-help", {"cluster": autoscaling("CPU=2")}, {"cluster": "CPU=2"}),
    ("exceeds-cluster", {"cluster": "CPU=2"}, {"cluster": autoscaling("CPU=2")}),
    (
        "other-cluster",
        {"cluster": here("CPU=8", init_would_join=True)},
        {"cluster": here("CPU=8", "connected", init_would_join=True)},
    ),
    (
        "learners-share-gpu",
        {"cluster": "CPU=8 GPU=2", "num_learners": 2, "num_gpus_per_learner": 0.5},
        {"num_gpus_per_learner": 0.6},
    ),
    (
        "learners-share-gpu",
        {"cluster": "3 x CPU=8 GPU=1", "num_learners": 2, "num_gpus_per_learner": 0.5},
        {"placement_strategy": "SPREAD"},
    ),
    (
        "aggregators-stray",
        {**AGGREGATED, "launch": "build", "num_learners": 1, "cluster": "2 x CPU=8"},
        {"launch": "tune"},
    ),
    (
        "aggregators-stray",
        {**AGGREGATED, "launch": "build", "cluster": "GPU=1; CPU=8"},
        {"cluster": "CPU=8; GPU=1"},
    ),
    ("aggregators-stray", {**AGGREGATED, "cluster": "2 x CPU=3"}, {"cluster": "2 x CPU=4"}),
    ("gpu-unreserved", {**LOCAL_GPU, "cluster": "CPU=8 GPU=2"}, {"local_gpu_idx": 1}),
    ("gpu-unreserved", {**LOCAL_GPU, "cluster": "CPU=8 GPU=2"}, {"launch": "tune"}),
    (
        "gpu-unused",
        {"cluster": here("CPU=8 GPU=1", gpu_maker="AMD")},
        {"cluster": here("CPU=8 GPU=1", gpu_maker="Apple")},
    ),
    (
        "too-many-threads",
        {"cluster": here("CPU=64"), "num_cpus_for_main_process": 16},
        {"cluster": here("CPU=64", worker_threads=1)},
    ),
    (
        "too-many-threads",
        {"cluster": here("CPU=64", worker_threads=16)},
        {"cluster": here("CPU=64", worker_threads=15)},
    ),
    (
        "too-many-threads",
        {"cluster": here("CPU=8", worker_threads=4), "num_env_runners": 5},
        {"num_env_runners": 4},
    ),
    ("exceeds-memory", {"cluster": "CPU=8 memory=1.1e9"}, {"cluster": "CPU=8 memory=1.3e9"}),
    (
        "cpus-miscounted",
        {"cluster": "CPU=8 allowed_cpus=7"},
        {"cluster": "CPU=8 allowed_cpus=7.5"},
    ),
    (
        "too-many-threads",
        {"cluster": "CPU=64", "num_cpus_for_main_process": 16},
        {"num_cpus_for_main_process": 15},
    ),
    (
        "too-many-threads",
        {"num_cpus_per_env_runner": 0.25, "num_env_runners": 17},
        {"num_env_runners": 16},
    ),
    (
        "too-many-threads",
        {"launch": "build", "cluster": "CPU=32 cores=16"},
        {"cluster": "CPU=32 cores=15"},
    ),
    ("ignored-gpu-setting", {"num_gpus": 1}, OLD_STACK),
    (
        "gpus-on-runners",
        {"cluster": "CPU=8 GPU=1", "num_gpus_per_env_runner": 0.5},
        {"num_env_runners": 0},
    ),
    ("partly-read", {"callbacks": "${logger}"}, {"callbacks": None}),
    ("cluster-assumed", {"cluster": "-n 8"}, {"cluster": "-N 1 -n 8"}),
    ("gpu-unused", {"cluster": "CPU=8 GPU=1"}, {"num_gpus_per_learner": 1}),
    ("idle-eval-runners", {"evaluation_num_env_runners": 1}, {"evaluation_num_env_runners": 0}),
    (
        "idle-eval-runners",
        {"evaluation_num_env_runners": 1, "evaluation_interval": 1},
        {"evaluation_parallel_to_training": True},
    ),
    (
        "short-fragments",
        {"env": "Pendulum-v1", "num_envs_per_env_runner": 11},
        {"num_envs_per_env_runner": 10},
    ),
]
RULE_OF = {rule.__name__.replace("_", "-"): rule for rule in RULES}


def test_every_rule_has_a_case():
    assert len(RULE_OF) == len(RULES)
    assert {code for code, _, _ in CASES} == RULE_OF.keys()


@pytest.mark.parametrize(("code", "firing", "change"), CASES, ids=[case[0] for case in CASES])
def test_a_rule_fires_and_stays_silent_close_by(code, firing, change):
    diagnosis = RULE_OF[code](outcome(**firing))
    assert diagnosis
    assert diagnosis.code == code
    assert first_sentence(diagnosis.message) == (diagnosis.headline, diagnosis.details)
    assert len(diagnosis.headline.split()) <= 25
    assert not any(": " in fix.action for fix in diagnosis.options), "its cost is no field"
    close = {name: value for name, value in (firing | change).items() if value is not None}
    assert RULE_OF[code](outcome(**close)) is None
