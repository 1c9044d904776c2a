"""One real PPO with remote runners, watched in many ways."""

import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import ray
from envs import Scripted, small_ppo
from helpers import PHASE_COLUMNS, built, eventually, faults, finding, keep, our_threads, watched

import rlwidget
from rlwidget.adapter import algorithms
from rlwidget.remote.probe.processes import ProcessMeters, _Meter

pytestmark = pytest.mark.usefixtures("ray_8")


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    path = tmp_path_factory.mktemp("env") / "wait_s"
    path.write_text("0")
    return path


@pytest.fixture(scope="module")
def algo(ray_8, control):
    config = small_ppo(runners=1, control=str(control))
    config.evaluation(evaluation_interval=2, evaluation_num_env_runners=1, evaluation_duration=2)
    with built(config) as algo:
        yield algo


def traces_in(process):
    """What of ours is on an algorithm or a worker."""
    import threading

    holders = [process, *(v for v in vars(process).values() if hasattr(v, "__dict__"))]
    values = [value for holder in holders for value in vars(holder).values()]
    threads = [t.name for t in threading.enumerate() if t.name.startswith("rlwidget")]
    return [type(v).__name__ for v in values if "rlwidget" in type(v).__module__] + threads


def traces_in_runner(algo):
    handle = next(handle for _, _, handle in algorithms.remote_workers(algo))
    ray.cloudpickle.register_pickle_by_value(__import__(__name__))
    return ray.get(handle.__ray_call__.remote(traces_in))


@pytest.mark.oldest
def test_a_slowdown_shows_in_the_very_next_iteration(algo, control):
    stopwatch = []
    with rlwidget.watch(algo) as run:
        for wait_s in (0, 0, 0.02, 0):
            control.write_text(str(wait_s))
            start = time.perf_counter()
            algo.train()
            stopwatch.append(time.perf_counter() - start)
        rows, spans = run.iterations, run.spans
    slow = rows.iloc[2]
    assert slow.total_s == pytest.approx(stopwatch[2], rel=0.05)
    assert slow.sample_s > 100 * 0.02
    assert np.allclose(rows[PHASE_COLUMNS].sum(axis=1), rows.total_s)
    assert list(rows.env_steps) == [100] * 4

    evaluated = rows.iteration % 2 == 0
    assert list(rows.evaluate_s > 0) == list(rows.eval_return.notna()) == list(evaluated)
    assert set(spans[spans.phase == "evaluate"].iteration) == set(rows.iteration[evaluated])
    assert set(spans[spans.phase == "evaluate"].worker) == {"main", "eval runner 1"}

    runner = spans[(spans.worker == "runner 1") & (spans.iteration == slow.iteration)]
    busy = runner.groupby("phase").busy_s.sum()
    assert 2 <= busy.env_step <= busy.env_step + busy.inference + busy.connectors <= busy["sample"]
    assert busy["sample"] <= slow.sample_s
    assert faults(run) == []


@pytest.mark.oldest
def test_workers_and_what_they_hold(algo):
    with rlwidget.watch(algo) as run:
        bundles = run.bundles
        eventually(lambda: run.usage.worker.nunique() == 3)
    assert list(bundles.worker) == ["runner 1", "eval runner 1"]
    assert list(bundles.role) == ["env_runner", "eval_runner"]
    assert set(zip(bundles.state, bundles.CPU, bundles.node, strict=True)) == {
        ("ALIVE", 1, "node 1")
    }
    usage = run.usage.groupby("worker").last()
    assert usage.cpu_reserved.to_dict() == {"main": 0, "runner 1": 1, "eval runner 1": 1}
    assert (usage.memory_bytes > 100e6).all()
    assert usage.pid.nunique() == 3
    assert usage.gpu_util.isna().all()
    assert "1 env runner: CPUs used" in repr(run)


@pytest.mark.oldest
def test_watching_twice_adds_nothing_and_detach_removes_everything(algo):
    run = rlwidget.watch(algo)
    algo.train()
    installed = traces_in(algo)
    assert rlwidget.watch(algo) is run
    assert traces_in(algo) == installed
    assert our_threads() == ["rlwidget-sampler", "rlwidget-poller"]
    assert traces_in_runner(algo) == [*["Wrapper"] * 4, "rlwidget-pusher", "rlwidget-sampler"]
    spool = run._session._poller._local.folder
    run.detach()
    run.detach()
    assert (traces_in(algo), traces_in_runner(algo), spool.exists()) == ([], [], False)
    algo.train()
    assert len(run.iterations) == 1


def test_a_killed_runner_is_reported_and_traced_again(algo):
    with rlwidget.watch(algo) as run:
        eventually(lambda: "runner 1" in set(run.usage.worker))
        old_pid = run.usage.query("worker == 'runner 1'").pid.iloc[-1]
        psutil.Process(int(old_pid)).kill()
        eventually(lambda: run.usage.query("worker == 'runner 1'").pid.iloc[-1] != old_pid, 90)
        algo.train()
        algo.train()
        keep(run, "killed-runner")
        message = finding(run, "worker-restarted").message
        assert "Runner 1 died" in message
        assert "Ray gives no reason" not in message
        last = run.iterations.iteration.iloc[-1]
        of_last = f"worker == 'runner 1' and iteration == {last} and phase == 'sample'"
        eventually(lambda: len(run.spans.query(of_last)), 5)


def test_the_whole_cluster_without_a_target(algo):
    group = ray.util.placement_group([{"CPU": 500}])
    with rlwidget.watch() as run:
        eventually(lambda: run.usage.pid.nunique() == 2)
        message = eventually(lambda: [f for f in run.findings if f.code == "stuck-pending"])[
            0
        ].message
        assert set(run.bundles.state) == {"ALIVE", "PENDING"}
    ray.util.remove_placement_group(group)
    assert "needs 500 CPUs" in message
    assert run.iterations.empty


def test_an_earlier_algorithm_is_reported_as_leaked(algo):
    run = watched(small_ppo(), 1)
    keep(run, "leaked-workers")
    assert "2 workers" in finding(run, "leaked-workers").message


def test_a_missing_internal_costs_one_panel(algo, monkeypatch, caplog):
    monkeypatch.delattr("ray.core.generated.gcs_pb2.PlacementGroupTableData")
    with caplog.at_level(logging.WARNING, "rlwidget"), rlwidget.watch(algo) as run:
        algo.train()
    assert len(run.iterations) == 1
    assert "runner 1" in set(run.spans.worker)
    assert [fault.partition(" (")[0] for fault in faults(run)] == [
        "Workers and bundles are unknown"
    ]
    assert "Workers and bundles are unknown" in caplog.text


def test_a_fault_in_the_tracer_does_not_reach_training(algo, monkeypatch):
    monkeypatch.setattr(algorithms, "read_result", lambda result: 1 / 0)
    with rlwidget.watch(algo) as run:
        assert algo.train()["training_iteration"] == algo.iteration
    assert "ZeroDivisionError" in faults(run)[0]


def test_an_interrupt_reaches_the_user_and_the_run_goes_on():
    with built(small_ppo()) as algo, rlwidget.watch(algo) as run:

        def interrupted(*_, **__):
            raise KeyboardInterrupt

        algo.env_runner._sample = interrupted
        with pytest.raises(KeyboardInterrupt):
            algo.train()
        del algo.env_runner._sample
        algo.train()
    assert run.notices == ["PPO: train() was interrupted."]
    assert list(run.iterations.iteration) == [1]


@pytest.mark.oldest
def test_a_seeded_run_ends_with_the_same_weights():
    def weights(is_watched):
        with built(small_ppo().debugging(seed=7)) as algo:
            run = rlwidget.watch(algo) if is_watched else None
            results = [algo.train() for _ in range(3)]
            module = pickle.dumps(algo.get_module().get_state())
            if run:
                assert len(run.iterations) == 3
            return pickle.loads(module), results[-1]["timers"].keys()

    (plain, plain_timers), (seen, seen_timers) = weights(False), weights(True)
    assert plain_timers == seen_timers
    assert all(np.array_equal(plain[name], seen[name]) for name in plain)


def test_stopping_or_dropping_the_algorithm_ends_the_watch():
    algo = small_ppo().build_algo()
    run = rlwidget.watch(algo)
    algo.train()
    algo.stop()
    eventually(lambda: not our_threads())
    assert "(stopped)" in repr(run)
    with pytest.raises(ValueError, match="has been stopped"):
        rlwidget.watch(algo)

    run = rlwidget.watch(small_ppo().build_algo())
    eventually(lambda: gc.collect() is None or not our_threads())
    assert not run.is_attached


@pytest.mark.parametrize(
    ("target", "cause"), [(small_ppo(), "not a config"), ("PPO", "not a built Algorithm")]
)
def test_a_wrong_target_is_named(target, cause):
    with pytest.raises(TypeError, match=cause):
        rlwidget.watch(target)


def test_a_bad_path_leaves_nothing_attached(algo, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing/run"):
        rlwidget.watch(algo, save_to=tmp_path / "missing" / "run.rlrun")
    assert traces_in(algo) == []


def test_ray_client_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr(type(ray.util.client.ray), "is_connected", lambda *_: True)
    with pytest.raises(RuntimeError, match="Ray Client"):
        rlwidget.watch()


def test_an_envs_own_actor_is_named_as_the_envs_whatever_its_class_is_called():
    class WithSimulator(Scripted):
        def __init__(self, options):
            super().__init__(options)
            self.simulator = ray.remote(num_cpus=0.5)(type("SimEnvRunner", (), {})).remote()

    ray.cloudpickle.register_pickle_by_value(__import__(__name__))
    config = small_ppo(runners=1).environment(WithSimulator)
    with built(config) as algo, rlwidget.watch(algo) as run, rlwidget.watch() as cluster:
        for one in (run, cluster):
            eventually(lambda one=one: "env's SimEnvRunner 1" in set(one.usage.worker))
            assert set(one.bundles.query("CPU == 0.5").role) == {"other"}


def test_python_in_a_folder_named_ray_is_not_ray_itself(tmp_path):
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "python").symlink_to(sys.executable)
    child = subprocess.Popen([tmp_path / "ray" / "python", "-c", "input()"], stdin=subprocess.PIPE)
    meters = ProcessMeters()
    for now in (0, 10):
        meters.read([os.getpid()], now)
    family = meters.family(os.getpid())
    child.communicate(b"\n")
    rays = [process for process in psutil.Process().children() if "raylet" in process.name()]
    assert child.pid in family
    assert rays and rays[0].pid not in family


def test_a_childs_memory_counts_and_what_a_fork_shares_counts_once():
    def memory_bytes(pid):
        meters = ProcessMeters()
        return [meters.read([pid], now) for now in (0, 10, 20)][-1][pid].memory_bytes

    code = (
        "import os; shared = b'x' * 200_000_000\n"
        "if not os.fork(): own = b'y' * 400_000_000; print(flush=True)\n"
        "os.read(0, 1)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as worker:
        worker.stdout.readline()
        assert memory_bytes(worker.pid) == pytest.approx(600e6, rel=0.1)


def test_a_ring_of_parent_ids_ends():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        meter = _Meter(os.getpid())
        meter.adopt({os.getpid(): [child.pid], child.pid: [os.getpid(), child.pid]})
        child.communicate(b"\n")
    assert list(meter.children) == [child.pid]


def test_a_span_that_is_open_at_an_interrupt_ends_there():
    def interrupt_a_hang():
        runner = eventually(lambda: run._recording.trials["PPO"].workers.get("runner 1"))
        eventually(lambda: "sample" in runner.open_spans)
        time.sleep(2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a Tuner that raised leaves its own
    algo = small_ppo(runners=1, wait_s=600).build_algo()
    try:
        with pytest.raises(KeyboardInterrupt), rlwidget.watch(algo) as run:
            threading.Thread(target=interrupt_a_hang).start()
            algo.train()
    finally:
        ray.kill(next(algorithms.remote_workers(algo))[2])
    sampling = run.spans.query("phase == 'sample'").set_index("worker")
    assert sampling.busy_s["runner 1"] > 2
    assert sampling.end_s["runner 1"] == pytest.approx(sampling.end_s["main"], abs=1)
