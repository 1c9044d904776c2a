import optuna
import pytest
from helpers import codes, finding
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter
from ray.tune.search.optuna import OptunaSearch
from ray.tune.search.variant_generator import generate_variants

import rlwidget

GOAL = {"metric": "score", "mode": "max"}


def ppo(**values):
    return PPOConfig().environment("CartPole-v1").update_from_dict(values)


def counts(plan):
    return plan.sweep.trials, plan.sweep.startable, plan.sweep.at_once, plan.sweep.waves


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    storage = tune.RunConfig(storage_path=str(tmp_path_factory.mktemp("tune")))

    def planned(space, cluster="CPU=8", trainable="PPO", **tuning):
        how = tune.TuneConfig(**tuning)
        tuner = tune.Tuner(trainable, param_space=space, tune_config=how, run_config=storage)
        return rlwidget.plan(tuner, cluster)

    return planned


def test_one_run_is_no_sweep(plan):
    assert plan(ppo()).sweep is None
    assert rlwidget.plan(ppo(), "CPU=8").sweep is None


def test_the_headline_counts_trials_and_the_variants_stay_requests(plan):
    space = ppo(num_env_runners=tune.grid_search([1, 16]), lr=tune.grid_search([1, 2, 3]))
    planned = plan(space, num_samples=6)
    assert planned.headline == (
        "36 trials: 18 can start, 4 at a time, in 5 waves. 18 never start (num_env_runners=16)."
    )
    assert [(one.verdict, one.sweep) for one in planned.variants] == [
        ("fits", None),
        ("never", None),
    ]


@pytest.mark.parametrize(
    ("tuning", "expected"),
    [
        ({"num_samples": 5}, (10, 10, 4, 3)),
        ({"num_samples": 5, "max_concurrent_trials": 3}, (10, 10, 3, 4)),
        ({"num_samples": 10**9}, (2 * 10**9, 2 * 10**9, 4, 5 * 10**8)),
        ({"num_samples": -1}, (None, None, 4, None)),
        ({"num_samples": 2, "search_alg": BasicVariantGenerator(max_concurrent=1)}, (4, 4, 1, 4)),
        ({"num_samples": 2, "search_alg": BasicVariantGenerator([{"lr": 1}])}, (3, 3, 3, 1)),
    ],
)
def test_the_tuners_own_settings_count(plan, tuning, expected):
    planned = plan(ppo(num_env_runners=1, lr=tune.grid_search([1, 2])), **tuning)
    assert counts(planned) == expected
    assert ("open-ended" in planned.headline) == (expected[0] is None)


def test_trials_that_never_start_can_hold_up_the_rest(plan):
    space = ppo(num_env_runners=tune.grid_search([1, 16]))
    planned = plan(space, num_samples=5, max_concurrent_trials=2)
    assert planned.sweep.startable == 2
    assert "hold up 3 more forever" in planned.headline


@pytest.mark.parametrize(
    ("domain", "share", "fitted"),
    [
        (tune.randint(1, 100), 7 / 99, "tune.randint(1, 8)"),
        (tune.randint(1, 3000), 7 / 2999, "tune.randint(1, 8)"),
        (tune.lograndint(1, 64), 0.5, "tune.lograndint(1, 8)"),
        (tune.qrandint(2, 16, 2), 3 / 8, "tune.qrandint(2, 6, 2)"),
        (tune.choice([1, 2, 2, 50]), 3 / 4, "tune.choice([1, 2])"),
    ],
)
def test_a_random_range_gives_a_share_and_is_fitted_as_a_range(plan, domain, share, fitted):
    planned = plan(ppo(num_env_runners=domain), num_samples=100)
    assert planned.sweep.startable_share == pytest.approx(share, abs=0.01)
    assert not planned.sweep.is_exact
    assert "% never start" in planned.headline
    planner = rlwidget.Planner(ppo(num_env_runners=domain), "CPU=8")
    planner.fit_to_cluster()
    assert (f"num_env_runners={fitted}" in planner.python, planner.plan.verdict) == (True, "fits")
    planner.close()


def test_a_computed_setting_follows_the_grid_that_it_reads(plan):
    runners = tune.sample_from(lambda config: 4 * config["seed"])
    planned = plan(ppo(num_env_runners=runners, seed=tune.grid_search([1, 2, 3])))
    assert (planned.sweep.startable, planned.sweep.is_exact) == (1, True)


def test_invalid_variants_are_listed_with_their_reasons(plan):
    planned = plan(ppo(minibatch_size=tune.grid_search([128, 9000]), num_env_runners=1))
    assert "1 is invalid (minibatch_size=9000)" in planned.headline
    assert "Invalid: minibatch_size=9000: `minibatch_size` (9000) must be" in repr(planned)


def by_function(trial):
    trial.suggest_int("num_env_runners", 1, 14)


@pytest.mark.parametrize(
    "space",
    [
        {"num_env_runners": optuna.distributions.IntDistribution(1, 14)},
        {"num_env_runners": tune.randint(1, 15)},
        by_function,
    ],
)
def test_a_searchers_own_space_is_planned_and_stays_its_own(plan, space):
    planned = plan(ppo(), search_alg=OptunaSearch(space, **GOAL), num_samples=10)
    assert (planned.sweep.startable_share, planned.config.num_env_runners) == (0.5, 2)
    assert "will hold up the rest" in planned.headline
    fix = finding(planned, "exceeds-cluster").fixes[0]
    assert (fix.summary, fix.settings) == ("Search num_env_runners from 1 to 7 only", None)


def test_what_tune_refuses_is_invalid(plan):
    grid = plan(ppo(lr=tune.grid_search([1, 2])), search_alg=OptunaSearch(**GOAL))
    assert "cannot search a grid_search" in finding(grid, "invalid-config").message
    limiter = ConcurrencyLimiter(OptunaSearch(**GOAL), 2)
    space = ppo(lr=tune.uniform(0, 1))
    assert plan(space, search_alg=limiter, max_concurrent_trials=3).verdict == "invalid"
    assert counts(plan(space, "CPU=64", search_alg=limiter, num_samples=5)) == (5, 5, 2, 3)


def train(config):
    pass


def test_a_function_is_planned_from_what_it_declares(plan):
    space = {"size": tune.grid_search([1, 2, 9]), "num_learners": "not RLlib's"}
    assert counts(plan(space, trainable=train, num_samples=4)) == (12, 12, 8, 2)
    sized = plan(space, trainable=tune.with_resources(train, lambda c: {"cpu": c["size"]}))
    assert sized.headline.endswith("1 never starts (size=9).")
    assert codes(sized) == {"exceeds-cluster"}
    with pytest.raises(ValueError, match="no AlgorithmConfig"):
        _ = sized.config


@pytest.mark.parametrize(("most", "severity"), [(None, "error"), (4, "warning"), (2, None)])
def test_trials_that_leave_ray_data_no_cpu_deadlock(plan, most, severity):
    config = BCConfig().environment("CartPole-v1").offline_data(input_="data")
    config.offline_data(dataset_num_iters_per_learner=1).evaluation(evaluation_interval=1)
    planned = plan(config, trainable="BC", num_samples=8, max_concurrent_trials=most)
    found = [one for one in planned.findings if one.code == "sweep-deadlock"]
    assert [one.severity for one in found] == [severity] * bool(severity)
    assert planned.verdict == ("never" if severity == "error" else "fits")
    assert all("max_concurrent_trials=2" in one.fixes[0].python for one in found)


sizes = st.lists(st.sampled_from([1, 2, 3, 9]), min_size=1, max_size=4)


@settings(max_examples=25)
@given(sizes, st.integers(1, 3), st.sampled_from("az"), st.integers(1, 3))
def test_one_at_a_time_it_gets_as_far_as_tunes_own_order(plan, cpus, others, name, samples):
    space = {"cpus": tune.grid_search(cpus), name: tune.grid_search(list(range(others)))}
    order = [spec["cpus"] for _, spec in generate_variants(space)] * samples
    trainable = tune.with_resources(train, lambda config: {"cpu": config["cpus"]})
    planned = plan(space, trainable=trainable, num_samples=samples, max_concurrent_trials=1)
    assert counts(planned)[:2] == (len(order), [*order, 9].index(9))
