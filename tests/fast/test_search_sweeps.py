"""How the search for a sweep's layout spends its budget, on a made-up clock with made-up runs."""

import pytest
from envs import small_ppo
from ray import tune

import rlwidget
from rlwidget.remote.bench.side_by_side import WaveTiming
from rlwidget.remote.bench.timing import Profile
from rlwidget.search.measuring import Failed, Measurer, OutOfTime

WAVE_S = 15


@pytest.fixture
def search(monkeypatch, tmp_path):
    """The env waits, so two trials at once are twice as fast. `fails` is a wave's number."""
    now, waves = [1.0], []

    def searched(budget_s, fails=None, error=None):
        def wave(_, settings, at_once, allowed_s):
            waves.append(at_once)
            now[0] += min(WAVE_S, allowed_s)
            if allowed_s < WAVE_S:
                raise OutOfTime
            if len(waves) == fails:
                raise error or Failed("The env broke.")
            return WaveTiming(start_s=4, step_s=0.01, end_s=0.5, fit_s=1)

        monkeypatch.setattr(Measurer, "wave", wave)
        config = small_ppo(batch=200).training(lr=tune.grid_search([1e-3, 1e-4]))
        ending = tune.RunConfig(stop={"training_iteration": 20}, storage_path=str(tmp_path))
        one_by_one = tune.TuneConfig(max_concurrent_trials=1)
        tuner = tune.Tuner("PPO", param_space=config, tune_config=one_by_one, run_config=ending)
        result = rlwidget.speed_up(tuner, budget_s, keep=["num_env_runners"])
        assert now[0] - 1 <= budget_s
        return result, waves

    profile = Profile(wall=0.01, cpu=1e-4, children=0, env_step=0.01, inference=0)
    monkeypatch.setattr(Measurer, "profile", lambda *_: profile)
    monkeypatch.setattr("ray.init", lambda: None)
    for module in ("rlwidget.speed", "rlwidget.search.budgeted"):
        monkeypatch.setattr(f"{module}.perf_counter", lambda: now[0])
    return searched


@pytest.mark.parametrize(
    ("budget_s", "measured", "said"),
    [
        (10, [1], "too small for one measurement"),
        (20, [1], "no time to try anything"),
        (35, [1, 2], "measured once"),
        (50, [1, 2, 2], "×) with 2 trials at a time"),
        (120, [1, 2, 2, 1], "×) with 2 trials at a time"),
    ],
)
def test_the_best_and_the_original_run_again_if_there_is_time(search, budget_s, measured, said):
    result, waves = search(budget_s)
    assert waves == measured
    assert said in repr(result)


@pytest.mark.parametrize("fails", [2, 3])
def test_a_layout_that_fails_in_any_run_does_not_win(search, fails):
    result, _ = search(120, fails)
    assert list(result.candidates.status) == ["measured", "failed"]
    assert result.speedup == 1


def test_a_search_that_is_stopped_does_not_claim_that_nothing_is_likely_to_be_faster(search):
    result, _ = search(120, fails=2, error=KeyboardInterrupt())
    assert list(result.candidates.status) == ["measured"]
    assert repr(result).startswith("Nothing was clearly faster")
    assert "The search was stopped early." in repr(result)


def test_a_search_that_starts_ray_says_so(search):
    result, _ = search(120)
    assert any(note.startswith("Ray was started for this") for note in result.notes)
