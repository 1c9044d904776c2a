"""What `watch()` costs a job that was started without rlwidget, and how soon it names its cause.

The job's two runners keep both cores busy. It is watched and left alone in turns.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ray
from harness import spread, start_ray

import rlwidget

JOB = """
import sys, time, ray
from gymnasium.envs.classic_control import CartPoleEnv
from ray.rllib.algorithms.ppo import PPOConfig

class Busy(CartPoleEnv):
    def __init__(self, options):
        super().__init__()

    def think(self):  # the same CPU time, however fast the machine is
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass

    def step(self, action):
        self.think()
        return super().step(action)

ray.init(address=sys.argv[1], logging_level="ERROR")
config = PPOConfig().environment(Busy).env_runners(num_env_runners=2)
algo = config.training(train_batch_size_per_learner=200, num_epochs=1).build_algo()
while True:
    algo.train()
    print(time.time(), file=open(sys.argv[2], "a"), flush=True)
"""
TURNS, TURN_S = 5, 18


def iterations_a_second(log, start, end):
    ends = [at for at in map(float, log.read_text().split()) if start < at < end]
    return (len(ends) - 1) / (ends[-1] - ends[0])


def watch_for_a_turn():
    """Returns after how long the first line named the function."""
    start = time.time()
    with rlwidget.watch() as run:
        time.sleep(TURN_S)
        named = run.history[run.history.message.str.contains("Busy.think")]
    return start, time.time(), named.start_s.min()


def main(folder):
    start_ray(num_cpus=4)
    log, script = folder / "log", folder / "job.py"
    script.write_text(JOB)
    job = subprocess.Popen([sys.executable, script, ray.get_runtime_context().gcs_address, log])
    try:
        while not log.exists():
            time.sleep(1)
        ratios, waits = [], []
        for _ in range(TURNS):
            start, end, wait_s = watch_for_a_turn()
            time.sleep(TURN_S / 2)
            ratios.append(
                iterations_a_second(log, start, end) / iterations_a_second(log, end, time.time())
            )
            waits.append(wait_s)
    finally:
        job.kill()
    print(f"Speed while watched, over that without: {spread(ratios, 3)}")
    print(f"Seconds until the function is named: {spread(waits, 1)}")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
