import numpy as np
import pytest
from generated import generated
from helpers import assert_same
from hypothesis import given
from hypothesis import strategies as st

from rlwidget import Run, load
from rlwidget.common.rows import SpanRow, UsageRow
from rlwidget.recording.model import SPANS, USAGE
from rlwidget.recording.series import Series, mean_over
from rlwidget.ui.state.run import RunState
from rlwidget.ui.static.assets import to_json
from rlwidget.watching.probes import ClockOffset

lengths = st.lists(st.floats(0.001, 50), min_size=1, max_size=300)


@given(lengths, st.integers(16, 64))
def test_trimming_bounds_the_rows_and_keeps_totals_and_recent_rows(durations, most):
    spans, usage, time = Series(SPANS), Series(USAGE), 0.0
    for duration in durations:
        spans.append(SpanRow(time, time + duration, duration / 2, 3))
        usage.append(UsageRow(time, time + duration, duration, np.nan, 1))
        time += duration
        spans.trim(most)
        usage.trim(most)
        assert len(spans) <= most
    assert [spans.rows()[name].sum() for name in ("busy_s", "count")] == pytest.approx(
        [time / 2, 3 * len(durations)]
    )
    assert list(spans.last(8)["busy_s"]) == [duration / 2 for duration in durations[-8:]]
    assert mean_over(usage.rows(), "cpu_cores", 0, time) == pytest.approx(
        np.average(durations, weights=durations)
    )
    assert np.isnan(usage.rows()["cpu_wait_cores"]).all()


def test_readings_of_two_processes_are_never_merged():
    rows = np.array([(t, t + 1, 1, 0, 0, 0, 0, t >= 50, 0, 0) for t in range(100)], USAGE.dtype)
    assert USAGE.summarise(rows, 2)[["start_s", "end_s", "process"]].tolist() == [
        (0, 50, 0),
        (50, 100, 1),
    ]


@given(st.floats(-1e6, 1e6), st.lists(st.tuples(st.floats(0, 0.3), st.floats(0, 0.3)), min_size=1))
def test_a_clock_offset_is_within_the_best_round_trip(ahead, delays):
    clock, now = ClockOffset(), 0.0
    for out, back in delays:
        clock.observe(now, now + out + ahead, now + out + back)
        now += 1
    assert abs(clock.seconds - ahead) <= min(map(sum, delays)) + 0.001 * len(delays)


def test_the_view_of_a_large_run_is_bounded_and_keeps_the_outlier():
    recording = generated(runners=300, iterations=100)
    odd = recording.trials["trial"].workers["runner 123"]
    odd.usage.append(UsageRow(recording.now, recording.now + 1, 50, 0, 0))
    snapshot = RunState(recording).snapshot({}, ended=False)
    runners = snapshot["trials"][0]["roles"][1]
    assert (runners["count"], runners["totals"]["cpu_reserved"]) == (300, 300)
    assert "runner 123" in [lane["name"] for lane in runners["lanes"]]
    assert len(to_json(snapshot)) < 300_000


@pytest.mark.parametrize("kind", ["timeline", "phases", "usage", "bundles"])
def test_charts_of_empty_and_long_runs_draw_offline(kind):
    import vl_convert

    for iterations in (0, 3000):
        spec = Run(generated(runners=4, iterations=iterations)).chart(kind).to_dict()
        assert "<svg" in vl_convert.vegalite_to_svg(spec)
    assert 0 < len(next(iter(spec["datasets"].values()))) <= 5000


def test_an_unknown_chart_names_the_known_ones():
    with pytest.raises(ValueError, match="timeline, phases, usage, learning, bundles, flame"):
        Run(generated()).chart("pie")


@pytest.mark.oldest
def test_comparing_two_runs():
    first, second = Run(generated(seed=1)), Run(generated(seed=2))
    comparison = first.compare(second)
    warm = [run.iterations[1:] for run in (first, second)]
    assert comparison.speedup == pytest.approx(warm[0].total_s.sum() / warm[1].total_s.sum())
    assert list(comparison.phases.loc["learn"]) == [5, 5]
    assert repr(comparison).startswith("No difference beyond the noise")
    assert comparison.chart().to_dict()["mark"]["type"] == "bar"
    with pytest.raises(ValueError, match="'after' has no finished iteration"):
        first.compare(Run(generated(iterations=0)))


@pytest.mark.oldest
def test_a_saved_run_opens_as_it_was(tmp_path):
    run = Run(generated())
    run.save(tmp_path / "a.rlrun")
    assert_same(load(tmp_path / "a.rlrun"), run)
