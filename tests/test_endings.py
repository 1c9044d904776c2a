"""A run's ending, its trials' states, its first line and `report`'s exit code agree."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import ray
from envs import small_ppo
from helpers import ROOT, built, eventually, few_then_long, first_line, python_path, start_ray
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

import rlwidget
from rlwidget.cli import main
from rlwidget.runs import watching_everything


def assert_ends(path, ending, start):
    run = rlwidget.load(path)
    assert (run.ending, set(run.trials.state) - {"never-started"}) == (ending, {ending})
    assert start in first_line(run)
    assert " left" not in repr(run)
    assert main(["report", str(path)]) == (ending != "finished")


@pytest.mark.usefixtures("ray_8")
class TestOnOneCluster:
    @pytest.mark.parametrize(
        ("raised", "ending", "start"),
        [
            (None, "finished", ""),
            (SystemExit(0), "finished", ""),
            (KeyError("reward"), "failed", "The run failed with KeyError in TestOnOneCluster."),
            (SystemExit(1), "failed", "The run failed with exit code 1."),
            (KeyboardInterrupt(), "interrupted", "The run was interrupted."),
        ],
    )
    def test_a_cell(self, tmp_path, raised, ending, start):
        watching = watching_everything(lambda *_: None, tmp_path / "a.rlrun")
        with suppress(KeyError, SystemExit, KeyboardInterrupt), watching as run:
            (algo := small_ppo().build_algo()).train()
            assert run.ending is None
            if raised:
                raise raised
        algo.stop()
        assert run.ending == ending
        assert_ends(tmp_path / "a.rlrun", ending, start)

    def test_an_algorithm_that_is_stopped_on_the_way_out(self):
        with pytest.raises(KeyError), built(small_ppo()) as algo:
            run = rlwidget.watch(algo)
            algo.train()["episode_reward_mean"]
        eventually(lambda: run.ending)
        assert (run.ending, list(run.trials.state)) == ("failed", ["failed"])

    @pytest.mark.parametrize(
        ("launch", "how", "ending", "start"),
        [
            pytest.param(*case.values[0], marks=case.marks)
            for case in few_then_long(
                [
                    ("built", "{}['reward']", "failed", "failed with KeyError at train.py:"),
                    ("sweep", signal.SIGKILL, "cut-off", "The run was cut off at"),
                    ("built", "pass", "finished", ""),
                    ("built", "sys.exit(1)", "failed", "The run failed with exit code 1."),
                    ("built", "ctypes.string_at(0)", "failed", "SIGSEGV at train.py:"),
                    ("built", signal.SIGINT, "interrupted", "The run was interrupted."),
                    ("built", signal.SIGTERM, "killed", "The run was killed by SIGTERM."),
                    ("built", signal.SIGKILL, "cut-off", "The run was cut off at"),
                    ("sweep", signal.SIGINT, "interrupted", "The run was interrupted."),
                    ("sweep", signal.SIGTERM, "killed", "The run was killed by SIGTERM."),
                ],
                2,
            )
        ],
    )
    def test_a_job(self, tmp_path, launch, how, ending, start):
        is_signal = isinstance(how, signal.Signals)
        last_line = "while True: algo.train()" if is_signal else how
        (tmp_path / "train.py").write_text(f"{JOB}{LAUNCHES[launch]}\n{last_line}\n")
        command = [sys.executable, "-m", "rlwidget", "run", "train.py"]
        environment = os.environ | {"PYTHONPATH": python_path(ROOT / "tests")}
        environment["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
        path = tmp_path / "job.rlrun"
        with subprocess.Popen(command, cwd=tmp_path, env=environment) as job:
            if is_signal:
                eventually(lambda: path.exists() and len(rlwidget.load(path).iterations) > 3, 120)
                assert rlwidget.load(path).ending is None
                job.send_signal(how)
        assert_ends(path, ending, start)


JOB = """import ctypes, signal, sys
from envs import small_ppo
from ray import tune
signal.signal(signal.SIGINT, signal.default_int_handler)
"""
LAUNCHES = {
    "built": "(algo := small_ppo().build_algo()).train()",
    "sweep": """import os
stop = tune.RunConfig(stop={"training_iteration": 1000}, storage_path=os.getcwd(), verbose=0)
tuning = tune.TuneConfig(num_samples=2, max_concurrent_trials=1)
tune.Tuner("PPO", param_space=small_ppo(), tune_config=tuning, run_config=stop).fit()
sys.exit()""",
}


@pytest.mark.long
def test_a_learner_that_ray_kills_for_memory(monkeypatch):
    class Learner(PPOTorchLearner):
        def hoard(self):
            kept = []
            while len(kept) < 60:
                kept.append(b"x" * 100_000_000)
                subprocess.run(["sleep", "0.2"])

        def compute_loss_for_module(self, **arguments):
            self.hoard()
            return super().compute_loss_for_module(**arguments)

    ray.shutdown()
    memory = psutil.virtual_memory()
    monkeypatch.setenv(
        "RAY_memory_usage_threshold", f"{1 - (memory.available - 3e9) / memory.total}"
    )
    start_ray(num_cpus=4)
    config = small_ppo().learners(num_learners=1, learner_class=Learner)
    try:
        with pytest.raises(Exception), watching_everything(lambda *_: None) as run:  # noqa: B017
            config.build_algo().train()
    finally:
        ray.shutdown()
    assert "Learner 1 was killed by Ray for lack of memory, at " in first_line(run)
    assert " GB, during learning in Learner.hoard" in first_line(run)
