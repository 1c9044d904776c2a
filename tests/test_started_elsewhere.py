"""Clusters that this thread did not start: by `ray start`, with an autoscaler, or by a search."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest
import ray
from envs import small_ppo
from helpers import built, codes, eventually, finding

import rlwidget
from rlwidget.adapter import autoscaling, connection, daemons
from rlwidget.advice.run.alarms.pending import waits_for
from rlwidget.runs import watching_everything

HEAD_ID = "f" * 51 + "00000"  # as Ray's fake cloud names it


def autoscaling_config(address):
    """What `ray.cluster_utils.AutoscalingCluster` writes. That class stops every Ray there is."""
    commands = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
    return {
        "cluster_name": "test",
        "max_workers": 1,
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 5,
        "provider": {
            "type": "external",  # by its own name, it needs a file that Ray's wheel lacks
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": address,
            "head_node_id": HEAD_ID,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
            "worker": {
                "resources": {"CPU": 4, "object_store_memory": 80_000_000},
                "node_config": {},
                "min_workers": 0,
                "max_workers": 1,
            },
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "file_mounts_sync_continuously": False,
        "rsync_exclude": [],
        "rsync_filter": [],
        **{f"{name}_commands": [] for name in commands.split()},
    }


@contextmanager
def ray_start(monkeypatch, cpus, autoscales=False, **environment):
    """A head in a folder of its own, so that no other test joins it. RAY_ADDRESS names it."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        options = [f"--port={port}", f"--num-cpus={cpus}", "--object-store-memory=80000000"]
        options += ["--include-dashboard=false", "--min-worker-port=0", "--max-worker-port=0"]
        if autoscales:
            with open(path := f"{folder}/cluster.json", "w") as file:
                json.dump(autoscaling_config(address), file)
            options.append(f"--autoscaling-config={path}")
            environment |= {"RAY_FAKE_CLUSTER": "1"}
        environment |= {"RAY_TMPDIR": folder, "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        head = psutil.Popen([*command, *options], env=os.environ | environment)
        try:
            eventually(lambda: os.path.exists(f"{folder}/ray/ray_current_cluster"), 90)
            monkeypatch.setenv("RAY_ADDRESS", address)
            yield head
        finally:
            ray.shutdown()
            for process in [head, *head.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()
            head.wait()


def seen_from_another_node(monkeypatch):
    """Whether a process that is not beside the head's monitor sees an autoscaler."""
    with monkeypatch.context() as patch:
        patch.setattr(daemons, "monitor_options", lambda: None)
        return bool(autoscaling.node_types())


def test_a_cluster_from_ray_start(monkeypatch):
    cpus = os.cpu_count() + 6
    config = small_ppo(runners=cpus - 1, batch=100 * (cpus - 1))
    with ray_start(monkeypatch, cpus, OMP_NUM_THREADS="32"):
        assert "other-cluster" in codes(rlwidget.plan(config))
        assert not ray.is_initialized()
        assert rlwidget.speed_up(config, 0.1).python == ""  # this machine would need a change
        plan = rlwidget.plan(config)
        assert plan.verdict == "fits"
        assert "32 threads" in finding(plan, "too-many-threads").message
        too_large = rlwidget.plan(config.env_runners(num_env_runners=cpus))
        assert too_large.verdict == "never"
        for code in ("cpus-miscounted", "exceeds-cluster"):
            assert "ray start --head --num-cpus=" in finding(too_large, code).fixes[-1].python
        store = connection.driver().gcs_client
        eventually(
            lambda: (
                b"autoscaler_report"
                in (store.internal_kv_get(b"__autoscaling_status", None) or b"")
            )
        )
        assert not seen_from_another_node(monkeypatch)


V2 = {
    "RAY_enable_autoscaler_v2": "1",
    "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
    "RAY_NODE_TYPE_NAME": "ray.head.default",
}


@pytest.mark.parametrize("version", [{}, V2], ids=["v1", "v2"])
def test_a_plan_waits_for_the_autoscaler(monkeypatch, version):
    def plan(runners):
        return rlwidget.plan(small_ppo(runners))

    with ray_start(monkeypatch, 1, autoscales=True, **version) as head:
        ray.init()
        assert (plan(4).verdict, plan(5).verdict) == ("waits", "never")
        assert "autoscaler" in plan(4).headline
        eventually(lambda: seen_from_another_node(monkeypatch))
        (monitor,) = (p for p in head.children() if "--autoscaling-config" in str(p.cmdline()))
        monitor.suspend()  # or the node may be there before a poll sees the wait
        with rlwidget.watch() as run:
            worker = ray.remote(num_cpus=4)(type("Worker", (), {})).remote()
            (wait,) = eventually(lambda: run._recording.waits)
            assert waits_for(wait, run._recording).endswith("the autoscaler must add nodes.")
        monitor.resume()
        eventually(lambda: ray.cluster_resources()["CPU"] == 5)
        ray.kill(worker)
        eventually(lambda: plan(4).verdict == "fits")


def test_ray_outlives_the_thread_that_asked_for_it(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    thread = threading.Thread(target=connection.start_ray)
    try:
        thread.start()
        thread.join()
        started = ray._private.worker.global_worker.node.all_processes
        with pytest.raises(subprocess.TimeoutExpired):  # the kernel would kill it at once
            started["gcs_server"][0].process.wait(1)
        assert started["raylet"][0].process.poll() is None
    finally:
        ray.shutdown()


@pytest.mark.long
def test_a_script_that_leaves_a_cluster_and_joins_it_again_has_each_span_once(monkeypatch):
    with ray_start(monkeypatch, cpus=2), watching_everything(lambda *_: None) as run:
        for _ in range(2):
            ray.init()
            with built(small_ppo(runners=1, wait_s=0.002)) as algo:
                algo.train()
            ray.shutdown()
    sampling = run.spans.query("role == 'env_runner' and phase == 'sample'")
    assert list(sampling.groupby("trial")["count"].sum()) == [1, 1]
