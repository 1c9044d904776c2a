import os
import re
import signal
import sys
import time

import pytest
import ray
from envs import small_ppo
from helpers import alive_actors, eventually, faults, finding, keep, our_threads, python, start_ray
from IPython.core.interactiveshell import InteractiveShell
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

import rlwidget

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

RESTORE_WITHOUT_RLWIDGET = """
import sys
sys.modules["rlwidget"] = None
import ray
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
ray.init(address="local", num_cpus=2, include_dashboard=False)
results = tune.Tuner.restore(sys.argv[1], "PPO").get_results()
algo = Algorithm.from_checkpoint(results[0].checkpoint.path)
print(algo.train()["training_iteration"])
"""


def settings(tmp_path, iterations, **more):
    stop = {"training_iteration": iterations}
    return tune.RunConfig(name="sweep", storage_path=str(tmp_path), stop=stop, verbose=0, **more)


@pytest.fixture(scope="module", autouse=True)
def ray_3():
    start_ray(num_cpus=3)
    yield
    ray.shutdown()


def upload(**_):
    time.sleep(0.3)


@pytest.mark.oldest
def test_a_sweep_of_two_trials_with_room_for_one(tmp_path):
    config = small_ppo(runners=1, wait_s=0.01).callbacks(on_train_result=upload)
    config.training(lr=tune.grid_search([1e-3, 1e-4]))
    tuner = tune.Tuner("PPO", param_space=config, run_config=settings(tmp_path, 3))
    run = rlwidget.watch(tuner)
    results = tuner.fit()

    assert (results.errors, faults(run), our_threads()) == ([], [], [])
    assert run.iterations.groupby("trial").iteration.agg(list).tolist() == [[1, 2, 3]] * 2
    for _, spans in run.spans.groupby("trial"):
        assert list(spans.query("worker == 'runner 1' and phase == 'sample'").iteration) == [
            1,
            2,
            3,
        ]
    first, second = run.iterations.trial.unique()
    runner_bundle = run.bundles[(run.bundles.trial == second) & (run.bundles.bundle == 1)]
    assert list(runner_bundle.state.drop_duplicates())[:2] == ["PENDING", "CREATED"]
    assert set(runner_bundle.role) == {"env_runner"}
    assert "runner 1" in set(runner_bundle.worker)
    waits = run.spans.query("phase == 'wait_for_room'").set_index("trial").busy_s
    assert waits[second] > run.iterations.query("trial == @first").total_s.sum()
    assert {"import", "make_env"} <= set(run.spans.query("worker == 'runner 1'").phase)
    assert "Scripted.step" in set(run.hotspots.query("role == 'env_runner'").function)
    assert "upload" in set(run.hotspots.query("role == 'main'").function)
    assert (run.iterations.other_s > 0.3).all()
    waited = next(p.finding for p in run._recording.findings if p.finding.code == "stuck-pending")
    assert "needs 2 CPUs, and must wait for the trials that run" in waited.message
    assert f"held by {first} (2 CPUs)" in waited.message
    assert waited.severity == "info"
    assert "worker-restarted" not in {finding.code for finding in run.findings}


@pytest.mark.long
def test_what_a_watched_cell_writes_restores_without_rlwidget(tmp_path):
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "rlwidget")
    keeping = tune.CheckpointConfig(checkpoint_at_end=True)
    config = small_ppo().environment("CartPole-v1")
    run_config = settings(tmp_path, 2, checkpoint_config=keeping)
    shell.push({"tune": tune, "config": config, "run_config": run_config, "folder": tmp_path})
    shell.run_cell(
        """%%rlwatch run
tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
algo = config.build_algo()
algo.train()
algo.save(str(folder / "built"))
algo.stop()"""
    ).raise_error()
    assert shell.user_ns["run"].iterations.groupby("trial").size().tolist() == [1, 2]

    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        content = path.read_bytes().replace(str(tmp_path).encode(), b"")
        for trace in (b"rlwidget.", b"_rlwidget", b"rlwidget".hex().encode() + b"2e"):
            assert trace not in content, path
    assert python(RESTORE_WITHOUT_RLWIDGET, tmp_path / "sweep").split()[-1] == "3"


class PauseOnce(FIFOScheduler):
    def on_trial_result(self, controller, trial, result):
        return (
            TrialScheduler.PAUSE if result["training_iteration"] == 1 else TrialScheduler.CONTINUE
        )


@pytest.mark.long
def test_a_paused_and_restored_trial_is_traced_in_both_lives(tmp_path):
    pausing = tune.TuneConfig(scheduler=PauseOnce())
    tuner = tune.Tuner(
        "PPO", param_space=small_ppo(), tune_config=pausing, run_config=settings(tmp_path, 3)
    )
    run = rlwidget.watch(tuner)
    tuner.fit()
    (trial,) = run._recording.trials.values()
    states = [
        change.state for change in trial.changes if change.state not in ("pending", "starting")
    ]
    assert states[-1] == "finished"
    assert states.count("running") == 2
    assert "paused" in states
    assert list(run.iterations.iteration) == [1, 2, 3]
    assert list(run.iterations.env_steps) == [100] * 3
    assert {finding.severity for finding in run.findings} == {"info"}
    times = run.spans.query("worker == 'main'").groupby("phase")["count"].sum()
    assert times[["import", "build", "make_env", "restore"]].tolist() == [2, 2, 2, 1]
    assert times["checkpoint"] >= 1
    assert "includes 1 restart" in finding(run, "startup-bound").message
    keep(run, "paused-trial")


def test_a_function_that_builds_an_algorithm_and_then_fails(tmp_path):

    def train(_):
        algo = small_ppo().build_algo()
        for _ in range(2):
            tune.report({"reward": algo.train()["env_runners"]["episode_return_mean"]})
        raise ValueError("a secret")

    from rlwidget.runs import watching_everything

    with watching_everything(lambda *_: None) as run:
        tune.run(train, storage_path=str(tmp_path), verbose=0, raise_on_failed_trial=False)
        eventually(lambda: alive_actors() == [], 20)
        (follower,) = run._session.target._followers
        assert follower._actors == {}, "a handle of ours would keep a trial's actor alive"
    assert list(run.iterations.iteration) == [1, 2]
    assert (run.iterations.learn_s > 0).all()
    (trial,) = run._recording.trials.values()
    assert [change.state for change in trial.changes[-2:]] == ["running", "failed"]
    assert (trial.title, trial.workers["main"].state) == ("PPO · Scripted", "ended")
    assert "(failed)" in repr(run)
    assert "a secret" not in repr(run._recording)
    failed = finding(run, "worker-failed").message
    assert re.search(r"ValueError in train \(test_tune.py:\d+\). Its message: a secret", failed)


def states(run):
    return [trial.state for trial in run._recording.trials.values()]


def slow_function(_):
    time.sleep(0.2)
    while True:
        tune.report({"ready": 1})
        time.sleep(0.2)


class StopAll(tune.Stopper):
    """Ends the experiment as a time budget does, but at a known moment."""

    has_heard = False

    def __call__(self, trial, result):
        self.has_heard = True
        return False

    def stop_all(self):
        return self.has_heard


class Interrupt(tune.Callback):
    def on_trial_result(self, *_, **__):
        if not vars(self).setdefault("sent", False):
            self.sent = True
            os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("ending", "first"),
    [({"stop": StopAll()}, "stopped"), ({"callbacks": [Interrupt()]}, "interrupted")],
)
def test_trials_that_end_early_say_how(tmp_path, ending, first):
    settings = tune.RunConfig(storage_path=str(tmp_path), verbose=0, **ending)
    one_at_a_time = tune.with_resources(slow_function, {"cpu": 3})
    tuner = tune.Tuner(
        one_at_a_time, tune_config=tune.TuneConfig(num_samples=2), run_config=settings
    )
    run = rlwidget.watch(tuner)
    tuner.fit()
    assert (states(run), run.notices) == ([first, "never-started"], [])
