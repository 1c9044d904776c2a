"""Runs that are slow for one known reason: a few of the benchmark's draws, and some of users'."""

import random
import sys
import time

import causes
import deaths
import pytest
import ray
from envs import Scripted, small_ppo
from helpers import built, faults, few_then_long, finding, first_line, watched
from ray import tune

import rlwidget

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with causes.cluster():
        yield


@pytest.mark.parametrize("seed", few_then_long([6, 9, 2, 4, 12, 16], 2))
def test_a_drawn_cause_is_named(seed):
    drawn = causes.draw(seed)
    run = causes.run_drawn(drawn, turns_s=0).run
    assert causes.is_named(drawn, first_line(run)), first_line(run)
    assert (run.findings[0].gain > 1.1, faults(run)) == (True, [])


class Maze(Scripted):
    """Freeing the level before counts for `reset`, and takes a good part of the time."""

    def load_level(self, level):
        chance = random.Random(level)
        return {(x, y) for x in range(400) for y in range(400) if chance.random() > 0.2}

    def reset(self, **options):
        self.floor = self.load_level(1)
        return super().reset(**options)


@pytest.mark.alone
def test_a_cache_gains_no_more_than_was_promised():
    config = small_ppo(batch=500).training(minibatch_size=250, num_epochs=2).environment(Maze)
    config.rl_module(model_config={"fcnet_hiddens": [256, 256]})
    run = watched(config, 4)
    assert first_line(run).startswith("Maze.load_level takes")
    spans = run.spans.query("iteration > 1")
    whole_s, reset_s = run.iterations.total_s[1:].sum(), spans.query("phase == 'env_reset'").busy_s
    # A cache removes nearly all of the resets' time, which a clock has measured.
    assert run.findings[0].saves == pytest.approx(reset_s.sum() / whole_s, abs=0.05)


def save_video():
    time.sleep(1)


def test_the_users_own_loop_is_the_cause_and_its_gain_is_of_the_whole_run():
    with built(small_ppo()) as algo, rlwidget.watch(algo) as run:
        for _ in range(5):
            save_video()
            algo.train()
    assert first_line(run).startswith("save_video takes")
    training_s = run.iterations.total_s[1:].mean()
    assert run.findings[0].saves == pytest.approx(1 / (1 + training_s), abs=0.07)


@pytest.mark.long
def test_large_results_keep_trials_waiting_for_tunes_loggers(tmp_path):
    def report_sites(*, result, **_):
        result["sites"] = {f"site_{n}": {"load": float(n), "queue": [1.0, n]} for n in range(2000)}

    ending = tune.RunConfig(stop={"training_iteration": 5}, storage_path=tmp_path, verbose=0)
    config = small_ppo().callbacks(on_train_result=report_sites)
    tuner = tune.Tuner("PPO", param_space=config, run_config=ending)
    with rlwidget.watch(tuner) as run:
        tuner.fit()
    assert run.findings[0].code == "tune-bound"
    assert "Each result has 4," in first_line(run)


@pytest.mark.long
@pytest.mark.alone
def test_an_env_that_sleeps_on_a_busy_machine_is_offered_more_runners():
    config = small_ppo(runners=1, batch=256, wait_s=0.008)
    with built(config) as algo, causes.busy_machine(), rlwidget.watch(algo) as run:
        for _ in range(4):
            algo.train()
    offered = [fix.settings or {} for fix in finding(run, "slow-code").fixes]
    assert first_line(run).startswith("Scripted.step takes")
    assert any(settings.get("num_env_runners", 0) > 1 for settings in offered)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_a_drawn_death_is_named(seed):
    death = deaths.draw(seed)
    verdict = deaths.judge(death, deaths.run_drawn(death))
    assert verdict["named"], (death, verdict)
