"""Whatever happens around a watch, what it recorded is kept, or a notice says what is not."""

import math
import os
import random
import signal
import threading
import time

import gymnasium as gym
import numpy as np
import psutil
import pytest
import ray
from envs import Scripted, small_ppo
from helpers import (
    alive_actors,
    assert_same,
    built,
    eventually,
    few_then_long,
    finding,
    python,
    start_ray,
)
from ray import tune
from ray.rllib.algorithms.ppo import PPO

import rlwidget
from rlwidget.runs import watching_everything
from rlwidget.watching.poller import Poller

SEED, SEQUENCES = (int(os.environ.get(f"RLWIDGET_{n}", v)) for n, v in (("SEED", 1), ("DRAWS", 6)))


@pytest.fixture(autouse=True)
def running_ray():
    if not ray.is_initialized():
        start_ray(num_cpus=3)


@pytest.fixture(scope="module", autouse=True)
def stops_ray():
    yield
    ray.shutdown()


def interrupt(**_):
    raise KeyboardInterrupt


class WithAnyReturn(PPO):
    def step(self):
        result = super().step()
        result["env_runners"]["episode_return_mean"] = self.next_return
        return result


class Story:
    """Does what a user might, and keeps its own account of what each run must hold."""

    def __init__(self, folder, draw):
        self.folder, self.draw = folder, draw
        self.algo = self.run = None
        self.trained = {}  # by run: each iteration's number and return
        self.saved = set()  # the runs that have a file
        self.told = {}  # by run: words that its notices must have

    def _built(self):
        if self.algo is None:
            self.algo = WithAnyReturn(small_ppo(batch=20))
        return self.algo

    def watch(self):
        """For the first time or again, and always with the same path."""
        had_file = (self.folder / "a.rlrun").exists()
        run = rlwidget.watch(self._built(), save_to=self.folder / "a.rlrun")
        assert run is self.run or self.run is None
        if run is not self.run:
            self.run, self.trained[run] = run, []
            self.told[run] = ["The file that was at a.rlrun is now"] if had_file else []
            self.saved.add(run)

    def train(self, *also):
        reported = self._built().next_return = self.draw.choice(
            [1.5, math.nan, math.inf, -math.inf, 1e308]
        )
        number = self.algo.train()["training_iteration"]
        for run in filter(None, [self.run, *also]):
            self.trained[run].append((number, reported))

    def train_in_a_cell(self):
        self._built()
        with watching_everything(lambda *_: None) as run:
            self.trained[run], self.told[run] = [], []
            self.train(run)

    def interrupt(self):
        runner = self._built().env_runner
        runner._sample = interrupt
        with pytest.raises(KeyboardInterrupt):
            self.algo.train()
        del runner._sample
        if self.run:
            self.told[self.run].append("was interrupted")

    def fail_a_write(self):
        if self.run:
            away = self.folder.rename(self.folder.with_suffix(".away"))
            self.train()
            eventually(lambda: any("cannot be saved" in text for text in self.run.notices))
            away.rename(self.folder)
            self.told[self.run].append("cannot be saved")

    def save_over_it(self):
        if self.run:
            self.run.save(self.folder / "a.rlrun")

    def load(self):
        if self.run:
            in_file = list(rlwidget.load(self.folder / "a.rlrun").iterations.iteration)
            assert in_file == [number for number, _ in self.trained[self.run]][: len(in_file)]

    def detach(self):
        if self.run:
            self.run.detach()
        self.run = None

    def stop(self):
        if self.algo:
            self.algo.stop()
        self.algo = self.run = None

    def shut_down(self):
        ray.shutdown()
        self.stop()
        start_ray(num_cpus=3)

    def check(self):
        files = [rlwidget.load(path) for path in self.folder.iterdir()]
        assert len(files) == len(self.saved)
        for run, trained in self.trained.items():
            rows = run.iterations[["iteration", "episode_return"]].to_numpy(float)
            np.testing.assert_array_equal(rows, np.reshape(trained, (-1, 2)))
            assert all(any(words in text for text in run.notices) for words in self.told[run])
            if run in self.saved:
                (file,) = [file for file in files if file.started_at == run.started_at]
                assert_same(file, run)
            assert run.to_html()


@pytest.mark.parametrize("sequence", few_then_long(range(SEQUENCES), 3))
def test_any_sequence_of_steps_keeps_every_iteration(tmp_path, sequence):
    draw = random.Random(1000 * SEED + sequence)
    (tmp_path / "runs").mkdir()
    story = Story(tmp_path / "runs", draw)
    steps = [story.watch, story.train] * 3 + [story.train_in_a_cell, story.interrupt, story.load]
    steps += [story.save_over_it, story.detach, story.stop, story.fail_a_write]
    steps += [story.shut_down] if sequence % 3 == 0 else []  # it takes seconds
    for step in [story.watch, story.train, *draw.sample(steps, len(steps)), story.stop]:
        print(step.__name__)
        step()
    for run in story.trained:
        run.detach()
    story.check()


def test_a_second_writer_is_refused_in_this_process_and_in_another(tmp_path):
    path = tmp_path / "a.rlrun"
    other_process = f"""import rlwidget
try:
    rlwidget.watch(save_to={str(path)!r})
except ValueError as error:
    print(error)"""
    with built(small_ppo()) as algo, rlwidget.watch(algo, save_to=path):
        with pytest.raises(ValueError, match=r"Another watch is writing to .*a\.rlrun"):
            rlwidget.watch(save_to=path)
        assert "Another watch is writing" in python(other_process)
        algo.train()
    assert [len(rlwidget.load(file).iterations) for file in tmp_path.iterdir()] == [1]


def test_an_interrupted_detach_still_leaves_a_whole_file(tmp_path, monkeypatch):
    def slowly(poller):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.5)
        close(poller)

    close, path = Poller.close, tmp_path / "a.rlrun"
    monkeypatch.setattr(Poller, "close", slowly)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    assert threading.current_thread() is threading.main_thread()
    with built(small_ppo()) as algo:
        run = rlwidget.watch(algo, save_to=path)
        algo.train()
        with pytest.raises(KeyboardInterrupt):
            run.detach()
        run.detach()  # as at exit
        assert path.read_bytes().startswith(b"rlwidget run 2 whole")
    assert len(rlwidget.load(path).iterations) == 1


def test_infinite_returns_and_the_last_iteration_survive_a_shutdown_right_after_fit(tmp_path):
    def boundless(options):
        return gym.wrappers.TransformReward(Scripted(options), lambda _: math.inf)

    tune.register_env("boundless", boundless)
    settings = tune.RunConfig(stop={"training_iteration": 2}, storage_path=str(tmp_path), verbose=0)
    config = small_ppo(batch=20).environment("boundless").training(num_epochs=1)
    with watching_everything(lambda *_: None) as run:
        tune.Tuner("PPO", param_space=config, run_config=settings).fit()
        ray.shutdown()
    run.save(tmp_path / "a.rlrun")
    saved = rlwidget.load(tmp_path / "a.rlrun")
    assert list(saved.iterations.episode_return) == [math.inf] * 2
    assert_same(saved, run)


def test_the_advice_after_an_interrupted_build_frees_its_workers():
    def interrupt_once_it_holds_a_cpu():
        eventually(lambda: ray.available_resources().get("CPU", 0) < 3)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_it_holds_a_cpu).start()
    with pytest.raises(KeyboardInterrupt) as raised, watching_everything(lambda *_: None) as run:
        small_ppo(runners=1).build_algo()
    assert "interrupted" in repr(run)
    leaked = finding(run, "leaked-workers")
    assert "There is no algorithm to stop" in leaked.message
    (pid,) = eventually(lambda: [actor["Pid"] for actor in alive_actors() if actor["Pid"]])
    worker = psutil.Process(pid)
    exec(leaked.fixes[0].python, {})
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert raised.value  # as in a notebook, the traceback keeps the half-built algorithm
