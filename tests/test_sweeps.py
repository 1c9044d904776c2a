"""Plans and watches of sweeps against the real Tune. Most trials do without RLlib."""

import contextlib
import math
import os
import random
import re
import sys
import time

import pytest
import ray
from envs import TwoAgents, small_ppo
from helpers import faults, few_then_long, finding, keep, start_ray, watched
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import ConcurrencyLimiter

import rlwidget

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
FIRST_SEED = int(os.environ.get("RLWIDGET_SEED", 0))
RETURN = "env_runners/episode_return_mean"


@pytest.fixture(scope="module", autouse=True)
def ray_4():
    start_ray(num_cpus=4)
    yield
    ray.shutdown()


def climber(cpus=None):
    """A class that is pickled by value, and so imports none of this file."""

    class Climber(tune.Trainable):
        @classmethod
        def default_resource_request(cls, config):
            return tune.PlacementGroupFactory([{"CPU": cpus or config["cpus"]}])

        def setup(self, config):
            self.height = 0

        def step(self):
            time.sleep(self.config.get("step_s", 0.1))
            self.height += 6 / self.config.get("slope", 1)
            return {"env_runners": {"episode_return_mean": self.height}, "loss": -self.height}

        def save_checkpoint(self, folder):
            return {"height": self.height}

        def load_checkpoint(self, state):
            self.height = state["height"]

    return Climber


def tuner(folder, trainable, space, stop, callbacks=None, **tuning):
    settings = tune.RunConfig(storage_path=str(folder), verbose=0, stop=stop, callbacks=callbacks)
    how = tune.TuneConfig(**tuning)
    return tune.Tuner(trainable, param_space=space, tune_config=how, run_config=settings)


class InWaves(tune.Stopper):
    """Holds the trials until no more start, and then ends them together."""

    def __init__(self):
        self.waves, self.running, self.changed_at = [], set(), math.inf

    def _groups(self):
        return sum(one["state"] == "CREATED" for one in ray.util.placement_group_table().values())

    def __call__(self, trial, result):
        if self.waves and trial in self.waves[-1]:
            return True
        if trial not in self.running or self._groups() > len(self.running):
            self.running, self.changed_at = self.running | {trial}, time.time()
        if time.time() > self.changed_at + 2:
            self.waves.append(self.running)
            self.running = set()
        return False

    def stop_all(self):
        if self.running or self._groups():
            self.idle_since = time.time()
        return time.time() > vars(self).setdefault("idle_since", time.time()) + 4


def drawn_sweep(draw):
    cpus = draw.choice([[1], [2], [3], [2, 9], [9, 1], [1, 3], [2, 1, 1]])
    space = {"cpus": tune.grid_search(cpus), "lr": tune.uniform(0, 1)}
    space[draw.choice("az")] = tune.grid_search(list(range(draw.randint(1, 2))))
    tuning = {"num_samples": draw.randint(1, 2), "max_concurrent_trials": draw.choice([None, 1, 2])}
    return space, tuning, len(set(cpus) - {9}) == 1


def assert_fits_as_planned(folder, space, tuning, are_equal):
    stopper = InWaves()
    sweep = tuner(folder, climber(), space, stopper, **tuning)
    planned, run = rlwidget.plan(sweep, "CPU=4").sweep, rlwidget.watch(sweep)
    with contextlib.suppress(Exception):  # where no trial has a result
        sweep.fit()
    sizes = [len(wave) for wave in stopper.waves]
    assert (planned.trials, planned.startable) == (run._recording.sweeps["sweep"].total, sum(sizes))
    # Unequal trials do not end at the very same time, and the first room goes to a small one.
    slack = 0 if are_equal else 1
    assert abs(planned.at_once - max(sizes, default=0)) <= slack
    assert abs(planned.waves - len(sizes)) <= slack
    assert faults(run) == []


@pytest.mark.parametrize("seed", few_then_long(range(FIRST_SEED, FIRST_SEED + 10), 1))
def test_a_generated_sweep_goes_as_planned(tmp_path, seed):
    assert_fits_as_planned(tmp_path, *drawn_sweep(random.Random(seed)))


@pytest.mark.long
@pytest.mark.parametrize("limit", [None, 1, 3])
def test_optunas_sweep_goes_as_planned(tmp_path, limit):
    from ray.tune.search.optuna import OptunaSearch

    space = {"cpus": tune.choice([1]), "lr": tune.uniform(0, 1)}
    searcher = OptunaSearch(space, metric="loss", mode="min")
    searcher = ConcurrencyLimiter(searcher, limit) if limit else searcher
    tuning = {"search_alg": searcher, "num_samples": 2 if limit == 1 else 5}
    assert_fits_as_planned(tmp_path, {}, tuning, are_equal=True)


LINES = []


class Listen(tune.Callback):
    def on_trial_result(self, *_, **__):
        from rlwidget.runs import attached_runs

        LINES.append((time.time(), repr(attached_runs()[0])))


@pytest.mark.oldest
def test_the_trials_agree_with_tunes_results(tmp_path):
    LINES.clear()
    space = {"slope": tune.grid_search([1, 2, 0]), "secret": "hunter2"}
    space["more"] = tune.sample_from(
        lambda config: {"key": "hunter2", "twice": 2 * config["slope"]}
    )
    space["long"] = tune.choice(["hunter2" * 9])
    asha = ASHAScheduler(max_t=4, grace_period=2, reduction_factor=2)
    goal = {"metric": "loss", "mode": "min", "scheduler": asha, "max_concurrent_trials": 1}
    sweep = tuner(tmp_path, climber(2), space, None, [Listen()], **goal)
    run = rlwidget.watch(sweep)
    results = sweep.fit()

    trials, theirs = run.trials, results.get_dataframe()
    assert list(trials.state) == ["finished", "stopped", "failed"]
    assert list(trials.iterations) == [*theirs.training_iteration, 0]
    assert list(trials.last_return[:2]) == list(trials.best_return[:2]) == list(theirs[RETURN])
    varied = trials.filter(like="config/").to_dict("list")
    assert varied == {"config/slope": [1, 2, 0], "config/more/twice": [2, 4, 0]}
    assert re.match(r"ZeroDivisionError in .*step \(test_sweeps.py:\d+\)$", trials.error[2])
    held_s = trials.startup_s + trials.train_s
    assert list(trials.cpu_hours) == pytest.approx(list(2 * held_s / 3600))
    assert "1 running, 2 to come. At most" in LINES[1][1]
    assert "3 trials: 1 finished, 1 failed, 1 stopped.\nBest: slope=1, twice=2, loss -24" in repr(
        run
    )
    assert "hunter2" not in repr(run._recording) + run.to_html()
    assert faults(run) == []
    keep(run, "asha-sweep")


@pytest.mark.oldest
def test_pbts_exploits_and_restores_are_marked(tmp_path):
    pbt = PopulationBasedTraining(
        "training_iteration",
        perturbation_interval=2,
        hyperparam_mutations={"lr": [1, 2]},
        synch=True,
    )
    space = {"slope": tune.grid_search([1, 6])}
    goal = {"metric": RETURN, "mode": "max", "scheduler": pbt}
    sweep = tuner(tmp_path, climber(1), space, {"training_iteration": 3}, **goal)
    run = rlwidget.watch(sweep)
    results = sweep.fit()

    leader, follower = run._recording.trials.values()
    assert [(mark.kind, mark.other) for mark in follower.marks] == [
        ("exploit", leader.name),
        ("restore", ""),
    ]
    assert list(run.trials["config/lr"]) == [result.config["lr"] for result in results]
    assert (list(run.trials["config/slope"]), set(run.trials.state)) == ([1, 1], {"finished"})
    assert faults(run) == []
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"rlwidget" not in path.read_bytes().replace(str(tmp_path).encode(), b""), path
    keep(run, "pbt-sweep")


@pytest.mark.long
def test_trials_whose_own_actors_have_no_room_deadlock(tmp_path):
    def train(_):
        @ray.remote(num_cpus=1, scheduling_strategy="DEFAULT")
        class Simulator:
            pass

        ray.get(Simulator.remote().__ray_ready__.remote())

    class WhenFound(tune.Stopper):
        def __call__(self, *_):
            return False

        def stop_all(self):
            from rlwidget.runs import attached_runs

            (run,) = attached_runs()
            if found := "sweep-deadlock" in repr(run):
                LINES[:] = [finding(run, "sweep-deadlock")]
                keep(run, "sweep-deadlock")
            return found

    trainable = tune.with_resources(train, {"cpu": 2})
    sweep = tuner(tmp_path, trainable, {}, WhenFound(), num_samples=2, time_budget_s=90)
    rlwidget.watch(sweep)
    sweep.fit()
    assert LINES[0].message.startswith("2 trials hold 4 CPUs and wait for each other")
    assert "max_concurrent_trials=1" in LINES[0].fixes[0].python


@pytest.mark.oldest
def test_each_modules_return_is_recorded():
    config = small_ppo().environment(TwoAgents)
    config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent)
    run = watched(config.evaluation(evaluation_interval=2, evaluation_duration=1), 2)
    returns = run.returns.sort_values(["iteration", "module"]).fillna(-1)
    assert returns.drop(columns="trial").to_numpy().tolist() == [
        [1, "a", 10, -1],
        [1, "b", 10, -1],
        [2, "a", 10, 10],
        [2, "b", 10, 10],
    ]
    assert set(run.chart("return", x="time").data.line) == {"all agents", "a", "b"}
    keep(run, "two-modules")
