"""The breakdown's sums and gains, on real recordings and on drawn ones."""

import math

import numpy as np
import pytest
from helpers import RECORDINGS
from hypothesis import given
from hypothesis import strategies as st

import rlwidget
from rlwidget.accounting.breakdown import breakdown
from rlwidget.accounting.causes import every_cause, standing_out
from rlwidget.accounting.outline import outline
from rlwidget.accounting.stretches import present
from rlwidget.common.code import Function, Place
from rlwidget.common.rows import IterationRow, ProfileRow, SpanRow
from rlwidget.recording.calls import NO_CALL
from rlwidget.recording.store import Recording

FILES = sorted(RECORDINGS.rglob("*.rlrun"))
STEP = Function("SingleAgentEnvRunner._try_env_step", "ray/rllib/env/env_runner.py", "rllib")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_real_runs_breakdown_adds_up(path):
    run = rlwidget.load(path)
    table = run.breakdown.set_index("node")
    assert table.index.is_unique
    below = table.groupby("parent").seconds.sum()
    assert below.to_numpy() == pytest.approx(table.seconds[below.index].to_numpy(), abs=1e-6)
    assert (
        table[["computing_s", "blocked_s", "core_wait_s"]].sum(axis=1)
        < 1.001 * table.seconds + 1e-6
    ).all()
    for root in table[table.parent.isna()].itertuples():
        trial = run._recording.trials[root.trial]
        is_over = trial.state not in ("pending", "starting", "running", "paused")
        wall_s = (trial.changes[-1].time if is_over else run._recording.now) - trial.changes[0].time
        assert root.seconds == pytest.approx(wall_s, rel=0.02, abs=0.5)
    run.chart("breakdown").to_dict()


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("stock/*")), ids=lambda path: path.stem)
def test_little_of_a_stock_run_is_not_accounted_for(path):
    table = rlwidget.load(path).breakdown
    assert table.query("name == 'not accounted for'").share.sum() < 0.05


def drawn_run(rounds, *, family="sync", learn_s=lambda _: 0.5):
    """A round has each runner's seconds in the user's functions, by the path of their names."""
    recording = Recording(samples_between_iterations=True)
    trial = recording.trial("trial", "build")
    trial.family = family
    recording.set_state(trial, "running")
    main, calls = trial.worker("main", 0), {}

    def call_of(names):
        if names not in calls:
            caller = call_of(names[:-1]) if names else NO_CALL
            function = Function(names[-1], "env.py", "user") if names else STEP
            calls[names] = recording.calls.add(caller, Place(function, 1), 0)
        return calls[names]

    for number, runners in enumerate(rounds, 1):
        start = recording.now
        for index, spent in enumerate(runners, 1):
            runner, busy_s = trial.worker("env_runner", index), sum(spent.values())
            for phase in ("sample", "env_step"):
                runner.add_span(phase, SpanRow(start, start + busy_s, busy_s, 1))
            for names, seconds in spent.items():
                where = start, start + busy_s, call_of(tuple(names))
                runner.add_samples("sample", ProfileRow(*where, seconds, 0, 0, 0, 0))
        sample_s, learning_s = max(sum(one.values()) for one in runners), learn_s(number)
        recording.now = end = start + sample_s + learning_s
        main.add_span("sample", SpanRow(start, start + sample_s, sample_s, 1))
        main.add_span("learn", SpanRow(start + sample_s, end, learning_s, 1))
        row = IterationRow(start, end, number, 1, end - start, sample_s, learning_s, env_steps=100)
        trial.iterations.append(row)
    return recording, trial


def tree_of(rounds):
    recording, trial = drawn_run(rounds)
    return breakdown(recording, trial, 0, recording.now)


stacks = st.dictionaries(st.text("abc", max_size=3), st.floats(0.01, 5), min_size=1, max_size=5)
runs = st.integers(1, 3).flatmap(
    lambda runners: st.lists(
        st.lists(stacks, min_size=runners, max_size=runners), min_size=1, max_size=4
    )
)


@given(runs, st.sampled_from(["sync", "async"]), st.floats(0, 1), st.floats(0, 1))
def test_any_stretch_adds_up_and_no_gain_exceeds_its_share(rounds, family, one, other):
    recording, trial = drawn_run(rounds, family=family)
    start, end = sorted(recording.now * np.array([one, other]))
    tree = breakdown(recording, trial, start, end)
    assert tree.seconds == pytest.approx(end - start, abs=1e-6)
    for *_, node in tree.paths():
        assert node.seconds >= 0
        if node.children:
            assert sum(child.seconds for child in node.children) == pytest.approx(
                node.seconds, abs=1e-6
            )
    for cause in every_cause(tree).values():
        own_s = cause.seconds + sum(node.seconds for node in cause.callers_lines)
        assert -1e-9 <= cause.saves(tree) * tree.seconds <= own_s + 1e-6
    assert sum(cause.seconds for cause in standing_out(tree)) <= tree.seconds + 1e-6
    depths = [-1, *(row.depth for row in outline(tree, 5))]
    assert all(np.diff(depths) <= 1), "a row is shown without its parent"


def named(tree):
    return [cause.name for cause in standing_out(tree)]


def test_the_deepest_function_with_most_of_its_parents_time_is_named():
    assert named(tree_of([[{"a": 0.1, "ab": 0.1, "abc": 5}]])) == ["c"]


def test_functions_that_share_the_time_are_all_named():
    assert named(tree_of([[{"ab": 2.1, "ac": 2, "ad": 1.9}]])) == ["b", "c", "d"]


def test_many_small_functions_give_way_to_their_caller():
    assert named(tree_of([[{f"a{name}": 0.5 for name in "bcdefghijk"}]])) == ["a"]


def test_work_beside_the_slowest_runner_costs_nothing_and_limits_the_gain():
    recording, trial = drawn_run([[{"a": 4}, {"b": 3}]] * 3)
    spans = trial.workers["runner 2"].spans
    spans["inference"] = spans.pop("env_step")
    tree = breakdown(recording, trial, 0, recording.now)
    (cause,) = standing_out(tree)
    assert (cause.name, cause.seconds) == ("a", pytest.approx(12))
    assert cause.saves(tree) == pytest.approx(1 / 4.5)


def test_a_change_has_its_iteration_its_size_and_its_cause():
    growth = present(*drawn_run([[{"a": 1}]] * 20 + [[{"a": 1, "ab": 1.5}]] * 10)).growth
    assert (growth.since_iteration, growth.cause.name) == (21, "b")
    assert (growth.ratio, growth.share) == pytest.approx((2, 1))


def test_a_cause_that_has_gone_is_forgotten():
    now = present(*drawn_run([[{"": 1, "b": 9}]] * 20 + [[{"": 0.1}]] * 10))
    assert (now.growth, named(now.tree)) == (None, [])


@given(st.integers(0, 1000), st.floats(1, 3))
def test_noise_warm_up_and_a_slower_machine_are_no_change(seed, slower):
    noise = np.exp(np.random.default_rng(seed).normal(0, 0.15, 40))
    noise[0] *= 5
    noise[20:] *= slower
    rounds = [[{"": 0.3 * one, "a": 0.7 * one}] for one in noise]
    assert present(*drawn_run(rounds, learn_s=lambda number: noise[number - 1] / 2)).growth is None


def test_a_long_unfinished_span_is_the_present():
    recording, trial = drawn_run([[{"a": 1}]] * 5)
    trial.workers["main"].open_spans["sample"] = since = recording.now
    recording.now += 20
    assert present(recording, trial).bounds == (since, recording.now)


def test_a_finding_that_is_not_about_time_has_no_gain():
    assert math.isnan(rlwidget.Finding("code", "info", "A message.").gain)
