import os
import re
import signal
import subprocess
import sys
import zlib

import numpy as np
import pytest
from envs import small_ppo
from helpers import ROOT, built, codes, eventually, faults, few_then_long, finding, python_path

import rlwidget

WHOLE = b"rlwidget run 2 whole\n"
BATCH_JOB = """
import sys, ray, rlwidget
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env
import gymnasium
ray.init(address=sys.argv[2])
register_env("cart", lambda _: gymnasium.make("CartPole-v1"))
config = PPOConfig().environment("cart", env_config={"token": "hunter2"})
config.env_runners(num_env_runners=1)
algo = config.training(train_batch_size_per_learner=200, num_epochs=1).build_algo()
rlwidget.watch(algo, save_to=sys.argv[1])
while True:
    algo.train()
"""


@pytest.mark.long
def test_another_job_is_seen_and_when_killed_leaves_a_file_with_no_secrets(tmp_path, ray_8):
    import ray

    path = tmp_path / "job.rlrun"
    command = [sys.executable, "-c", BATCH_JOB, path, ray.get_runtime_context().gcs_address]
    job = subprocess.Popen(command, env=os.environ | {"API_TOKEN": "hunter2"})
    try:
        seen = eventually(lambda: path.exists() and len(rlwidget.load(path).iterations), 120)
        eventually(lambda: len(rlwidget.load(path).iterations) > seen)
        with rlwidget.watch() as cluster:
            eventually(lambda: "env_runner" in set(cluster.usage.role))
        assert ray.get_runtime_context().get_job_id() not in cluster.usage.trial[0]
    finally:
        job.kill()
        job.wait()
    run = rlwidget.load(path)
    assert list(run.iterations.iteration) == list(range(1, len(run.iterations) + 1))
    run.save(path)
    content = zlib.decompress(path.read_bytes()[len(WHOLE) + 24 :])
    assert b'"num_env_runners": 1' in content
    assert f'"ray": "{ray.__version__}"'.encode() in content
    assert b"hunter2" not in content


UNEDITED = """
import sys, ray
from envs import small_ppo
ray.init(address=sys.argv[1])
algo = small_ppo(runners=1, wait_s=0.005).build_algo()
while True:
    print(algo.train()["training_iteration"], flush=True)
"""


@pytest.mark.oldest
def test_an_unedited_script_is_followed_and_whole_after_sigterm(tmp_path, ray_8):
    import ray

    (tmp_path / "train.py").write_text(UNEDITED)
    command = [sys.executable, "-m", "rlwidget", "run", "train.py"]
    job = subprocess.Popen(
        [*command, ray.get_runtime_context().gcs_address],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": python_path(ROOT / "tests")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        run = rlwidget.watch(tmp_path / "job.rlrun")
        eventually(lambda: "slow-code" in codes(run), 120)
        assert {"build", "sample"} <= set(run.spans.query("worker == 'runner 1'").phase)
        job.terminate()
        printed, log = job.communicate(timeout=60)
    finally:
        job.kill()
    eventually(lambda: not run.is_attached)
    # Watched or not, Ray exits with 1 if it meets the signal inside `ray.wait`, and Ray 2.44
    # aborts a driver that is slow to leave.
    assert job.returncode in (signal.SIGTERM, 1, -signal.SIGABRT)
    assert run.ending == "killed"
    assert (log.count("[slow-code]"), faults(run)) == (1, [])
    assert (
        len(rlwidget.load(tmp_path / "job.rlrun").iterations)
        >= len(re.findall(r"(?m)^\d+$", printed)) - 1
        > 0
    )
    assert any("got SIGTERM" in notice for notice in run.notices)
    assert "The script " in rlwidget.load(tmp_path / "job.rlrun").notices[-1]
    assert "Scripted.step (envs.py" in log.rpartition("Where the time goes")[2]


@pytest.mark.oldest
@pytest.mark.parametrize("is_new_stack", few_then_long([True, False], 1))
def test_a_checkpoint_that_does_not_fit_is_restored_with_less(tmp_path, ray_8, is_new_stack):
    config = small_ppo(runners=1).api_stack(is_new_stack, is_new_stack)
    config.training(train_batch_size=100).env_runners(num_cpus_per_env_runner=np.float64(3))
    with built(config) as algo:
        algo.train()
        algo.save(str(tmp_path))
        weights = algo.get_weights()
    plan = rlwidget.plan(tmp_path, "CPU=0.05", "build")
    assert (plan.verdict, list(plan.bundles.CPU)) == ("never", [3])
    assert "they are left out: env" in finding(plan, "partly-read").message
    names = {}
    exec(finding(plan, "exceeds-cluster").fixes[0].python, names)
    try:
        assert names["algo"].env_runner_group.num_remote_env_runners() == 0
        np.testing.assert_equal(names["algo"].get_weights(), weights)
        assert names["algo"].train()["training_iteration"] == 2
    finally:
        names["algo"].stop()
