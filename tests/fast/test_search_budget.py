"""How a search spends its budget, on a made-up clock with made-up runs."""

import math
from collections import defaultdict

import pytest
from envs import small_ppo

import rlwidget
from rlwidget.common.words import PHASES
from rlwidget.remote.bench.timing import Profile, Timing
from rlwidget.search import search
from rlwidget.search.measuring import OutOfTime

BATCH, START_S = 4000, 20


@pytest.fixture
def luck():
    """By number of envs: factors on the time of its next runs."""
    return defaultdict(list)


@pytest.fixture
def world():
    return {"episode_steps": 10}


@pytest.fixture
def clock(monkeypatch, luck, world):
    """The original takes 10 s for its batch, and more envs share the model's 2.5 ms."""
    now = [1.0]

    def spend(work_s, allowed_s):
        needed_s = 0.8 + work_s + (START_S if now[0] == 1 else 0)
        now[0] += min(needed_s, allowed_s)
        if needed_s > allowed_s:
            raise OutOfTime

    def step_s(knobs):
        return 0.0025 + 1e-5 * knobs.envs

    def train(_, knobs, settings, allowed_s):
        sample_s = BATCH / knobs.envs * step_s(knobs)
        if luck[knobs.envs]:
            sample_s *= luck[knobs.envs].pop(0)
        spend(sample_s, allowed_s)
        return Timing(
            iterations=1,
            total_s=sample_s,
            phases=dict.fromkeys(PHASES, 0) | {"sample": sample_s},
            evaluation_s=0,
            env_steps=BATCH,
            updates=math.nan,
            has_returns=True,
            episode_steps=world["episode_steps"],
        )

    def profile(_, knobs, settings, allowed_s):
        spend(1, allowed_s)
        busy_s = step_s(knobs)
        timed = Profile(wall=busy_s, cpu=busy_s, children=0, env_step=0, inference=2e-3)
        return timed | {"spaces": "", "has_native_vector": False}

    monkeypatch.setattr(search.Measurer, "train", train)
    monkeypatch.setattr(search.Measurer, "profile", profile)
    hot = {"function": "Maze.step", "place": "maze.py:8", "share": 0.9}
    monkeypatch.setattr(search.Measurer, "hottest", lambda *_: hot)
    monkeypatch.setattr("ray.init", lambda: None)
    for module in ("rlwidget.speed", "rlwidget.search.budgeted"):
        monkeypatch.setattr(f"{module}.perf_counter", lambda: now[0])
    return now


@pytest.mark.parametrize(
    ("budget_s", "said"),
    [
        (25, ["too small for one measurement"]),
        (32, ["The budget left no time to try anything", "A larger budget_s may find more"]),
        (42, ["measured once, not confirmed"]),
        (120, ["×) with main process"]),
    ],
)
def test_each_budget_is_kept_and_the_result_says_what_it_allowed(clock, budget_s, said):
    result = rlwidget.speed_up(small_ppo(batch=BATCH), budget_s, "build", keep=["num_env_runners"])
    assert all(words in repr(result) for words in said), result
    assert clock[0] - 1 <= budget_s


@pytest.mark.parametrize(("slow_runs", "envs"), [(9, 64), (1, 125)])
def test_a_candidate_that_outruns_the_favourite_wins_if_it_does_so_again(
    clock, luck, slow_runs, envs
):
    luck[125] = [1.9] * slow_runs
    result = rlwidget.speed_up(small_ppo(batch=BATCH), 120, "build", keep=["num_env_runners"])
    assert result.config.num_envs_per_env_runner == envs, result


def searched(**options):
    options = {"keep": ["num_env_runners"], **options}
    return rlwidget.speed_up(small_ppo(batch=BATCH), 120, "build", **options)


@pytest.mark.parametrize(("steps", "envs"), [(200, 20), (500, 8), (1000, 4), (math.nan, 1)])
def test_each_env_keeps_a_whole_episode_and_more_envs_are_a_trade_off(clock, world, steps, envs):
    world["episode_steps"] = steps
    result = searched()
    assert result.config.num_envs_per_env_runner == envs, result
    fastest, *others = result.trade_offs
    assert fastest.config.num_envs_per_env_runner >= 32
    assert all(result.speedup < other.speedup < fastest.speedup for other in others)
    assert fastest.change.startswith("Each env takes")
    assert ("Sampling shrank from 2.5 s" in repr(result)) == (envs > 1)


def test_a_sure_gain_leaves_the_last_of_the_budget_to_a_trade_off(clock, world):
    world["episode_steps"] = 1000
    result = rlwidget.speed_up(small_ppo(batch=BATCH), 52, "build", keep=["num_env_runners"])
    assert result.config.num_envs_per_env_runner == 4, result
    assert result.trade_offs[0].speedup > 2 * result.speedup


def test_where_no_setting_helps_it_ends_early_and_names_a_function(clock):
    result = searched(max_envs=1)
    assert "Maze.step (maze.py:8) takes 90% of sampling" in result.notes[0]
    assert (result.speedup, result.trade_offs, clock[0] < 45) == (1, [], True)


def test_another_cluster_is_predicted_and_its_gpus_are_not(clock):
    result = searched()
    few, many = (result.predict(cluster=f"CPU={n}", num_env_runners=4) for n in (4, 64))
    assert few.low < few.env_steps_per_s < few.high <= 2 * few.low
    assert few.iteration_s == pytest.approx(10 / 4, rel=0.1)
    assert (few.enough_runners, many.enough_runners > 30) == (4, True)
    assert repr(few).startswith("Predicted: about 2.")
    assert (len(few), few.is_measured) == (3, False)
    on_gpu = result.predict(cluster="CPU=8 GPU=1", num_gpus_per_learner=1)
    too_many = result.predict(cluster="CPU=2", num_env_runners=8)
    for none, why in ((on_gpu, "GPUs"), (too_many, "would not start")):
        assert (math.isnan(none.low), why in repr(none)) == (True, True)
