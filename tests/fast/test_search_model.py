"""Predicting and confirming, on made-up measurements."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlwidget.common.families import ASYNC, SYNC
from rlwidget.common.words import PHASES
from rlwidget.search.candidates import Candidate, Knobs
from rlwidget.search.choosing import beats_the_noise, best_of, is_settled
from rlwidget.search.costs import StepCosts
from rlwidget.search.model import Measured, Model, Workload

ORIGINAL = Knobs(1, 1, False, 0, 0, 1, False)
BUSY = {"children": 0, "inference": 2e-4}
PROFILES = {
    (1, False): {**BUSY, "wall": 1e-3, "cpu": 1e-3, "env_step": 1e-4},
    (8, False): {**BUSY, "wall": 2e-3, "cpu": 2e-3, "env_step": 8e-4},
}


def run(sample, evaluate=0.0, runs=1):
    phases = dict.fromkeys(PHASES, 0.0) | {"sample": sample, "evaluate": evaluate}
    return Measured(phases, evaluate, runs)


def model(measured, cores=2):
    return Model(Workload(SYNC, cores, 4000, None, 1, ORIGINAL), PROFILES, measured)


costs = st.builds(StepCosts, *[st.floats(1e-6, 1e-2)] * 7).map(
    lambda drawn: replace(drawn, per_env=drawn.per_env + drawn.env_cpu)
)


@given(costs, st.integers(1, 300), st.integers(1, 64), st.booleans(), st.integers(1, 256))
def test_the_model_never_beats_the_cores_or_a_lone_runner(costs, runners, envs, is_async, cores):
    cycle = costs.cycle(runners, envs, is_async, cores) * 1.021
    assert cycle >= runners * costs.cpu(envs, is_async) / cores
    assert cycle >= costs.cycle(1, envs, is_async, cores)


def test_async_envs_compute_while_the_others_wait():
    """The costs and speeds of a real env that waits 4 ms, on two cores."""
    waiting = StepCosts(2.17e-3, 0.29e-3, 0.23e-3, 4.1e-3, 0.53e-3, 0.1e-3, 0.11e-3)
    for envs, measured_s in ((2, 7.2e-3), (8, 8.6e-3), (16, 9.2e-3)):
        assert waiting.cycle(1, envs, True, 2) == pytest.approx(measured_s, rel=0.12)
    assert waiting.cycle(2, 15, True, 2) < waiting.cycle(3, 10, True, 2)


@given(st.floats(1.2, 4), st.integers(2, 64))
def test_a_surprise_moves_its_neighbours_but_by_less_and_makes_them_surer(surprise, envs):
    known = {ORIGINAL: run(1e-3)}
    point, neighbour = ORIGINAL._replace(envs=envs), ORIGINAL._replace(envs=envs + 1)
    before = model(known)
    slower = surprise * before.seconds_per_step(point)
    once, often = (model(known | {point: run(slower, runs=runs)}) for runs in (1, 5))
    moved = [
        m.seconds_per_step(neighbour) / before.seconds_per_step(neighbour) for m in (once, often)
    ]
    assert 1 < moved[0] < moved[1] < surprise
    assert once.forecast(neighbour).doubt < before.forecast(neighbour).doubt
    assert once.estimate(point) == (1 / slower, True, "")


@pytest.mark.parametrize(("cores", "least", "most"), [(1, 0.8, 1.05), (16, 1.5, 2)])
def test_parallel_evaluation_gains_only_where_a_core_is_free(cores, least, most):
    fitted = model({ORIGINAL: run(1e-3, evaluate=1e-3)}, cores)
    assert least < 2e-3 / fitted.seconds_per_step(ORIGINAL._replace(parallel_eval=True)) < most


@pytest.mark.parametrize(
    ("launch", "cores", "helps"), [("build", 2, False), ("build", 3, True), ("tune", 2, True)]
)
def test_a_second_async_runner_helps_much_only_if_polling_leaves_it_a_core(launch, cores, helps):
    workload = Workload(ASYNC, cores, 50, None, 1, ORIGINAL, launch)
    fitted = Model(workload, PROFILES, {ORIGINAL: run(2e-3)})
    assert (fitted.gain(ORIGINAL, ORIGINAL._replace(runners=2)) > 1.2) == helps


@pytest.mark.parametrize(("family", "envs"), [(SYNC, 8), (ASYNC, 16)])
def test_a_small_gain_is_not_worth_shorter_fragments(family, envs):
    few, many = ORIGINAL._replace(envs=8), ORIGINAL._replace(envs=16)
    workload = Workload(family, 2, 4000, None, 1, ORIGINAL)
    seconds = {ORIGINAL: 1e-3, few: 2.5e-4, many: 2.46e-4}
    fitted = Model(workload, PROFILES, {k: run(s, runs=1000) for k, s in seconds.items()})
    tried = [Candidate(knobs, {}, "measured") for knobs in seconds]
    assert best_of(fitted, tried).knobs.envs == envs


@pytest.mark.parametrize(
    ("ratios", "family", "settled", "wins"),
    [
        ([1.44], SYNC, False, True),
        ([1.44], ASYNC, False, False),
        ([1.25], SYNC, False, False),
        ([1.25, 1.1], SYNC, False, False),
        ([1.25, 1.2], SYNC, False, True),
        ([2, 1.8, 2.1], ASYNC, True, True),
        ([1.2, 1.1, 1.1], SYNC, False, True),
        ([1.2, 1.02, 1.01, 1.1, 1.03], SYNC, True, False),
        ([1.1, 1.2, 0.95], SYNC, True, False),
    ],
)
def test_when_a_winner_stands(ratios, family, settled, wins):
    assert (is_settled(ratios), beats_the_noise(ratios, family)) == (settled, wins)
