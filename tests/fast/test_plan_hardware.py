"""What a plan knows of this machine, and advice that must suit the hardware."""

import math
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from envs import small_ppo
from helpers import codes, finding
from ray._private import accelerators

import rlwidget
from rlwidget.adapter import hardware, priority
from rlwidget.common import limits
from rlwidget.common.nodes import NodeType
from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.inputs.configs import read_source
from rlwidget.planning.outcome import Outcome
from rlwidget.search.space import Space


def fixes(plan):
    return [fix for one in plan.findings for fix in one.fixes]


@pytest.mark.parametrize("launch", ["tune", "build"])
@pytest.mark.parametrize(
    ("nodes", "settings"),
    [
        ("CPU=8 GPU=1", {"num_learners": 2, "num_gpus_per_learner": 1}),
        ("CPU=2 GPU=2", {"num_learners": 3, "num_gpus_per_learner": 2, "num_env_runners": 9}),
        ("CPU=2 GPU=1", {"num_learners": 2, "num_gpus_per_learner": 0.5, "num_env_runners": 9}),
        ("CPU=8 GPU=2", {"num_learners": 2, "num_gpus": 0.5}),
    ],
)
def test_no_change_puts_two_learners_on_a_card(nodes, settings, launch):
    planner = rlwidget.Planner(settings, nodes, launch, "PPO")
    plan = planner.plan
    planner.fit_to_cluster()
    planner.close()
    changed = [plan.apply(fix) for fix in fixes(plan) if fix.settings]
    assert changed
    for config in [one.config for one in (*changed, planner.plan)]:
        assert config.num_learners < 2 or config.num_gpus_per_learner % 1 == 0


def test_a_built_gpu_learner_is_not_moved_into_a_notebook_that_has_no_gpu():
    config = small_ppo(runners=3).learners(num_learners=2, num_gpus_per_learner=1)
    plan = rlwidget.plan(config, "CPU=2", "build")
    assert plan.apply(finding(plan, "exceeds-cluster").fixes[0]).verdict == "fits"


def test_no_change_parts_an_aggregator_from_its_learner():
    settings = {"num_learners": 1, "num_aggregator_actors_per_learner": 2, "num_env_runners": 0}
    plan = rlwidget.plan(settings, "2 x CPU=2", algorithm="APPO")
    changed = [plan.apply(fix) for fix in finding(plan, "no-node-fits").fixes]
    assert changed
    assert all("aggregators-stray" not in codes(one) for one in changed)


@pytest.mark.parametrize(
    "job",
    [
        {"SLURM_MEM_PER_NODE": "2048"},
        {"SLURM_MEM_PER_CPU": "128", "SLURM_CPUS_ON_NODE": "16"},
        {"SLURM_MEM_PER_GPU": "1024", "SLURM_GPUS_ON_NODE": "2"},
    ],
)
def test_a_jobs_memory_counts(monkeypatch, job):
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    plan = rlwidget.plan(small_ppo(runners=8))
    assert "the SLURM allocation allows 2.1 GB" in finding(plan, "exceeds-memory").message
    assert "exceeds-memory" not in codes(rlwidget.plan(small_ppo(runners=4)))


def test_a_job_with_all_of_the_memory_has_no_limit_of_its_own(monkeypatch):
    before = limits.memory_limit()
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert limits.memory_limit() == before


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/job/step", {"job/memory.max": "2000", "job/step/memory.max": "max"}, 2000),
        ("5:memory:/slurm/job\n4:cpu:/", {"memory/slurm/job/memory.limit_in_bytes": "3000"}, 3000),
        ("5:memory:/docker/a", {"memory/memory.limit_in_bytes": "4000"}, 4000),
        ("0::/", {"memory.max": "max"}, None),
    ],
)
def test_cgroup_memory(tmp_path, groups, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert limits._cgroup_memory(tmp_path) == limit


def test_exported_threads_count_here_but_not_on_a_what_if_cluster(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "32")
    found = finding(rlwidget.plan(small_ppo(runners=1)), "too-many-threads")
    assert "32 threads" in found.message
    assert '"OMP_NUM_THREADS": "1"' in found.fixes[0].python
    assert "too-many-threads" not in codes(rlwidget.plan(small_ppo(runners=1), "CPU=8"))


def test_with_exported_threads_a_search_does_not_try_more_cpus_for_the_learner():
    cluster = replace(resolve_cluster("CPU=16"), worker_threads=1)
    space = Space(Outcome(read_source(small_ppo()), cluster, "tune"), (), None)
    assert space.learners() == [(0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("addable", "settings", "verdict"),
    [
        (NodeType(None, math.inf), {"num_env_runners": 500}, "waits"),
        (NodeType({"CPU": 4}, 2), {"num_env_runners": 9}, "waits"),
        (NodeType({"CPU": 4}, 2), {"num_env_runners": 10}, "never"),
        (NodeType({"CPU": 4}, 9), {"num_cpus_per_env_runner": 5}, "never"),
        (NodeType({"CPU": 4}, 9), {"num_gpus_per_learner": 1}, "never"),
        (NodeType({"CPU": 4, "GPU": 1}, 1), {"num_gpus_per_learner": 1}, "waits"),
    ],
)
def test_a_plan_waits_for_what_an_autoscaler_can_add(addable, settings, verdict):
    cluster = replace(resolve_cluster("CPU=2"), can_autoscale=True, addable=(addable,))
    plan = rlwidget.plan(settings, cluster, algorithm="PPO")
    assert plan.verdict == verdict
    assert bool(codes(plan, "error")) == (verdict == "never")
    assert ("autoscaler" in plan.headline.partition(". ")[0]) == (verdict == "waits")


def test_a_plan_says_that_training_would_go_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert "other-cluster" not in codes(rlwidget.plan(small_ppo()))
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "ray_current_cluster").write_text("127.0.0.1:6379")
    plan = rlwidget.plan(small_ppo(runners=512).env_runners(num_cpus_per_env_runner=2))
    assert "not the cluster that ray.init() would join" in repr(plan)
    assert "other-cluster" in codes(plan)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert "other-cluster" not in codes(rlwidget.plan(small_ppo()))


def test_speed_up_does_not_connect_through_ray_client(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001")
    monkeypatch.setattr("ray.init", pytest.fail)
    with pytest.raises(ValueError, match="Ray Client"):
        rlwidget.speed_up(small_ppo())


@pytest.fixture
def cards_by(monkeypatch):
    """Ray's own detection finds this maker's cards, and torch sees none."""

    def forget():
        vars(accelerators.get_accelerator_manager_for_resource).clear()
        hardware._apple_gpus.cache_clear()

    def install(maker, count):
        if not (manager := getattr(accelerators, f"{maker}GPUAcceleratorManager", None)):
            pytest.skip("this Ray does not count them")
        monkeypatch.setattr(manager, "get_current_node_num_accelerators", lambda: count)
        monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
        forget()

    yield install
    forget()


def test_amd_cards_are_counted(cards_by):
    cards_by("AMD", 2)
    plan = rlwidget.plan(small_ppo().learners(num_gpus_per_learner=1))
    assert "2 GPUs" in plan._planned.cluster.description
    assert "torch.version.hip" in finding(plan, "gpu-invisible").fixes[-1].python


@pytest.mark.parametrize("launch", ["tune", "build"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"num_gpus": 1}, {"num_gpus_per_learner": 2}, {"num_gpus_per_env_runner": 0.5}],
)
def test_apples_gpu_is_counted_and_never_advised(cards_by, settings, launch):
    cards_by("Apple", 1)
    plan = rlwidget.plan({"num_env_runners": 1, **settings}, launch=launch, algorithm="PPO")
    assert "1 GPU" in plan._planned.cluster.description
    for fix in fixes(plan):
        assert "cuda" not in fix.python.lower()
        assert not any(value for name, value in (fix.settings or {}).items() if "gpus" in name)


@pytest.mark.parametrize(("platform", "tasks"), [("linux", {70, 1, 2}), ("darwin", {70})])
def test_only_linux_takes_a_threads_id_for_a_priority(monkeypatch, platform, tasks):
    threads = [SimpleNamespace(id=1), SimpleNamespace(id=2)]
    process = SimpleNamespace(pid=70, children=lambda recursive: [], threads=lambda: threads)
    lowered = set()
    with monkeypatch.context() as patch:
        patch.setenv("RLWIDGET_USUAL_NICENESS", "15")
        patch.setattr(psutil, "Process", lambda: process)
        patch.setattr("os.setpriority", lambda _, task, niceness: lowered.add(task))
        patch.setattr(sys, "platform", platform)
        priority.become_a_worker()
    assert lowered == tasks


@pytest.mark.parametrize("cluster", ["CPU=8", "CPU=8 GPU=4"])
def test_eval_runners_that_reserve_only_a_gpu_get_a_cpu_instead(cluster):
    only_a_gpu = {"num_cpus_per_env_runner": 0, "num_gpus_per_env_runner": 1}
    config = small_ppo(runners=1).evaluation(
        evaluation_interval=1, evaluation_num_env_runners=2, evaluation_config=only_a_gpu
    )
    offered = finding(rlwidget.plan(config, cluster=cluster), "gpus-on-runners").fixes
    assert offered[-1].settings["evaluation_config"]["num_cpus_per_env_runner"] == 1
    moves_it = any("num_gpus_per_learner" in fix.settings for fix in offered)
    assert moves_it == ("GPU" in cluster)
