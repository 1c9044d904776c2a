"""A real cluster whose second node cannot import rlwidget, and whose clock is ahead."""

import time

import psutil
import pytest
import ray
from envs import small_ppo
from helpers import alive_actors, built, eventually, faults, finding, our_threads
from ray.cluster_utils import Cluster

import rlwidget
from rlwidget.runs import watching_everything

FOREIGN_NODE = """
import sys, time
sys.modules["rlwidget"] = None
clock = time.perf_counter
time.perf_counter = lambda: clock() + 5000
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster()
    cluster.add_node(num_cpus=0, object_store_memory=100e6, include_dashboard=False)
    ray.init(address=cluster.address)  # now, or older Ray may attach to either node
    (tmp_path / "sitecustomize.py").write_text(FOREIGN_NODE)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        cluster.far = cluster.add_node(num_cpus=2, object_store_memory=100e6)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def far_samples(run):
    return run.spans.query("worker == 'runner 1' and phase == 'sample'")


@pytest.mark.oldest
def test_another_node_is_read_by_a_probe_that_survives_faults_and_leaves(cluster):
    assert ray.get(ray.remote(lambda: time.perf_counter()).remote()) > time.perf_counter() + 4000
    config = small_ppo(runners=1, wait_s=0.005)
    with watching_everything(lambda *_: None) as run, built(config) as algo:
        algo.train()
        eventually(lambda: len(far_samples(run)) == 1 and "node 2" in set(run.usage.node))
        assert ray.available_resources()["CPU"] == 1

        (probe,) = alive_actors("RlwidgetProbe")
        psutil.Process(probe["Pid"]).kill()
        algo.train()
        eventually(lambda: len(far_samples(run)) == 2)
        assert "monitor on node 2 has died" in run.notices[0]

        main = run.spans.query("worker == 'main' and phase == 'sample'")
        assert list(far_samples(run).iteration) == [1, 2]
        # The main process waits on until the episodes have arrived.
        assert (far_samples(run).start_s.to_numpy() > main.start_s.to_numpy() - 0.25).all()
        assert (far_samples(run).end_s.to_numpy() < main.end_s.to_numpy() + 0.25).all()

        assert "Scripted.step" in set(run.hotspots.query("role == 'env_runner'").function)
        assert {"import", "make_env"} <= set(run.spans.query("worker == 'runner 1'").phase)

        ray.kill(algo.env_runner_group._worker_manager.actors()[1])
        eventually(lambda: not alive_actors("RlwidgetProbe"))
        eventually(lambda: "worker-restarted" in {one.code for one in run.findings})
        assert run.is_attached
        assert faults(run) == []


def test_a_lost_node_and_then_a_shutdown(cluster, own_ray):
    algo = small_ppo(runners=1).fault_tolerance(restart_failed_env_runners=False).build_algo()
    run = rlwidget.watch(algo)
    algo.train()
    eventually(lambda: len(far_samples(run)))
    cluster.remove_node(cluster.far, allow_graceful=True)
    eventually(lambda: "Node 2 has left the cluster." in run.notices, 60)
    eventually(lambda: "worker-restarted" in {one.code for one in run.findings})
    assert "node" in finding(run, "worker-restarted").message

    ray.shutdown()
    eventually(lambda: any("Ray was shut down" in notice for notice in run.notices))
    eventually(lambda: not our_threads())
    assert not ray.is_initialized()
    assert (len(run.iterations), faults(run)) == (1, [])
    with pytest.raises(ValueError, match="Ray was shut down"):
        rlwidget.watch(algo)


@pytest.mark.oldest
def test_a_watch_never_starts_ray_and_follows_a_new_one(own_ray):
    with rlwidget.watch() as run:
        for cpus in (1, 3):
            time.sleep(1)
            assert not ray.is_initialized()
            own_ray(num_cpus=cpus)
            ray.util.placement_group([{"CPU": cpus}])
            eventually(lambda cpus=cpus: cpus in set(run.bundles.query("state == 'CREATED'").CPU))
            ray.shutdown()
    assert not ray.is_initialized()
    assert faults(run) == []
