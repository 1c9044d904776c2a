"""The profile and the parts, on real training in this process."""

import gc
import importlib
import json
import sys
import time
import zlib
from pathlib import Path

import psutil
import pytest
import ray
from envs import Scripted, SelfTimed, small_ppo
from helpers import built, codes, eventually, faults, finding, first_line, keep, watched
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2

import rlwidget
from rlwidget.adapter.configs import vector_mode
from rlwidget.runs import watching_everything

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
pytestmark = pytest.mark.usefixtures("ray_8")


class Busy(Scripted):
    def load_level(self):
        time.sleep(0.2)

    def reset(self, **options):
        self.load_level()
        return super().reset(**options)


class Chatty(RLlibCallback):
    def on_episode_step(self, **_):
        time.sleep(0.003)


class Relabel(ConnectorV2):
    def __call__(self, *, batch, **_):
        time.sleep(0.3)
        return batch


@pytest.fixture(scope="module")
def run(ray_8):
    config = small_ppo(batch=60).environment(Busy).callbacks(Chatty)
    config.learner_connector = config._learner_connector = lambda *_: Relabel()
    return watched(config, 4)


@pytest.mark.oldest
def test_the_parts_are_told_apart(run):
    keep(run, "slow-reset")
    totals = run.spans.groupby("phase")[["busy_s", "count"]].sum()
    busy = totals.busy_s
    assert busy.env_reset >= 24 * 0.2 > 5 * busy.env_step
    assert 240 * 0.003 <= busy.callbacks < busy.env_reset
    assert busy.learner_connectors >= 4 * 0.3
    assert totals["count"].forward == totals["count"].backward >= 4
    assert busy[["learner_connectors", "forward", "backward", "optimiser"]].sum() <= busy.learn
    parts = ["env_step", "env_reset", "callbacks", "inference", "connectors"]
    assert busy[parts].sum() <= busy["sample"]


@pytest.mark.oldest
def test_the_slow_function_is_named_and_not_its_caller(run):
    line = Busy.load_level.__code__.co_firstlineno + 1
    assert first_line(run).startswith("Busy.load_level takes")
    assert f"(test_profile.py:{line})" in first_line(run)
    rows = run.hotspots.drop_duplicates("function").set_index("function")
    slow, caller = rows.loc["Busy.load_level"], rows.loc["Busy.reset"]
    assert (slow.role, slow.phase, slow.owner, slow.line) == ("main", "sample", "user", line)
    assert caller.self_s < 0.2 * slow.self_s < caller.total_s
    assert slow.share == pytest.approx(slow.total_s / run.iterations.total_s.sum(), rel=0.1)
    assert (rows.phase["Relabel.__call__"], rows.owner["Chatty.on_episode_step"]) == (
        "learn",
        "user",
    )
    assert rows.file["SingleAgentEnvRunner.sample"] == "ray/rllib/env/single_agent_env_runner.py"
    assert set(rows.owner) == {"user", "rllib", "library"}
    assert not rows.file.str.contains("rlwidget").any()


@pytest.mark.alone
def test_each_functions_time_is_that_which_it_times_itself():
    with built(small_ppo(each_s=0.004).environment(SelfTimed)) as algo:
        with rlwidget.watch(algo) as run:
            while run.iterations.sample_s.sum() < 14:
                algo.train()
        timed = algo.env_runner.env.unwrapped.envs[0].unwrapped.spent
    sampled = run.hotspots.set_index("function")
    for name, seconds in timed.items():
        row = sampled.loc[f"SelfTimed.{name}"]
        assert abs(row.total_s - seconds) < 0.05 * run.iterations.sample_s.sum(), name
        assert row.computing_s + row.blocked_s + row.core_wait_s == pytest.approx(row.total_s)
        assert (row.blocked_s > row.computing_s, row.method) == (name == "asleep", "timer")


INSTALLED_ENV = """
import time, gymnasium, helper_library
class Maze(gymnasium.Wrapper):
    def __init__(self, config=None):
        super().__init__(gymnasium.make("CartPole-v1"))
    def step(self, action):
        compute_info()
        return self.env.step(action)
def compute_info():
    helper_library.ask()
"""


def test_an_installed_envs_package_counts_as_the_users_code(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed_env.py").write_text(INSTALLED_ENV)
    (folder / "helper_library.py").write_text("import time\ndef ask():\n    time.sleep(0.01)")
    monkeypatch.syspath_prepend(folder)
    run = watched(small_ppo().environment(importlib.import_module("installed_env").Maze), 4)
    assert first_line(run).startswith("compute_info takes")
    owner = run.hotspots.drop_duplicates("function").set_index("function").owner
    assert (owner["compute_info"], owner["ask"]) == ("user", "library")
    assert owner["SyncVectorEnv.step"] == "library"


def save_video():
    time.sleep(0.5)


def test_the_users_own_loop_is_sampled():
    with built(small_ppo()) as algo, rlwidget.watch(algo) as run:
        start = time.perf_counter()
        for _ in range(4):
            algo.train()
            save_video()
        loop_s = time.perf_counter() - start
    row = run.hotspots.set_index("function").loc["save_video"]
    assert (row.role, row.phase, row.blocked_s) == ("main", "outside", pytest.approx(2, rel=0.25))
    assert row.share == pytest.approx(2 / loop_s, abs=0.1)


class Uploads(tune.Callback):
    def on_trial_result(self, **_):
        time.sleep(0.5)


@pytest.mark.oldest
def test_tunes_callbacks_are_sampled(tmp_path):
    def report_four_times(_):
        for _ in range(4):
            tune.report({"score": 1})

    run_config = tune.RunConfig(callbacks=[Uploads()], storage_path=tmp_path, verbose=0)
    tuner = tune.Tuner(report_four_times, run_config=run_config)
    with rlwidget.watch(tuner) as run:
        tuner.fit()
    row = run.hotspots.set_index("function").loc["Uploads.on_trial_result"]
    assert (row.phase, row.owner, row.total_s) == ("tune", "user", pytest.approx(2, rel=0.25))
    assert (row.trial, faults(run)) == (run.trials.trial[0], [])


@pytest.mark.oldest
def test_async_envs_are_profiled_in_their_own_processes_until_the_watch_ends():
    config = small_ppo(batch=120).environment(Busy)
    with built(
        config.env_runners(num_envs_per_env_runner=2, gym_env_vectorize_mode=vector_mode("async"))
    ) as algo:
        children = [psutil.Process(one.pid) for one in algo.env_runner.env.unwrapped.processes]
        threads = [child.num_threads() for child in children]
        with rlwidget.watch(algo) as run:
            for _ in range(4):
                algo.train()
        eventually(lambda: [child.num_threads() for child in children] == threads, 10)
        algo.train()
    keep(run, "slow-async-envs")
    rows = run.hotspots.drop_duplicates("function").set_index("function")
    assert rows.total_s["Busy.load_level"] == pytest.approx(2 * 24 * 0.2, rel=0.25)
    assert rows.total_s.get("AsyncVectorEnv.step_wait", 0) < 0.5, "its waiting was counted"
    assert first_line(run).startswith("Busy.load_level takes")
    assert "That includes the env's reset" in finding(run, "sampling-bound").message
    assert faults(run) == []


def test_it_leaves_the_interpreter_as_the_user_has_set_it():
    seen = []

    def look(**_):
        time.sleep(0.002)
        seen.append(gc.isenabled())
        if len(seen) == 100:
            sys.setswitchinterval(0.0029)
            seen.append(sys.getswitchinterval())
            gc.disable()

    usual = sys.getswitchinterval()
    try:
        watched(small_ppo().callbacks(on_episode_step=look), 2)
        assert seen == [True] * 100 + [sys.getswitchinterval()] + [False] * 100
    finally:
        sys.setswitchinterval(usual)
        gc.enable()


def test_without_the_profile_there_are_parts_and_no_samples():
    intervals = set()
    config = small_ppo(wait_s=0.005)
    config.callbacks(on_episode_step=lambda **_: intervals.add(sys.getswitchinterval()))
    with built(config) as algo, rlwidget.watch(algo, profile=False) as run:
        algo.train()
        algo.train()
    assert (len(run.hotspots), intervals) == (0, {sys.getswitchinterval()})
    assert "env_step" in set(run.spans.phase)
    assert "slow-code" not in codes(run)


class Failing(Scripted):
    def step(self, action):
        password = "hunter" + "2"
        if self.options.get("evaluating"):
            raise KeyError(password)
        time.sleep(0.005)
        return super().step(action)


def test_an_exception_is_named_and_no_file_keeps_its_message_or_the_home_folder(tmp_path):
    config = small_ppo().environment(Failing)
    config.evaluation(evaluation_interval=2, evaluation_config={"env_config": {"evaluating": True}})
    with (
        watching_everything(lambda *_: None, tmp_path / "grown.rlrun") as run,
        built(config) as algo,
    ):
        algo.train()
        with pytest.raises(RuntimeError):
            algo.train()
    keep(run, "evaluation-raises")
    line = Failing.step.__code__.co_firstlineno + 3
    said = f"The main process raised KeyError in Failing.step (test_profile.py:{line})."
    assert first_line(run) == f"The run failed. {said}"
    assert run.findings[0].message == f"{said} Its message: 'hunter2'"

    run.to_trace(tmp_path / "trace.json")
    saved = zlib.decompress((tmp_path / "grown.rlrun").read_bytes().partition(b"\n")[2][24:])
    texts = [saved.decode(errors="ignore"), run.to_html(), (tmp_path / "trace.json").read_text()]
    for secret in (
        "hunter2",
        "password",
        f"{Path.home()}/",
        str(Path(__file__).parent),
        sys.prefix,
    ):
        assert not any(secret in text for text in texts), secret
    assert rlwidget.load(tmp_path / "grown.rlrun").findings[0].message == said
    assert json.loads(texts[2])["traceEvents"]
