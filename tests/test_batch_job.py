import os
import subprocess
import sys
import zlib

from helpers import eventually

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
