"""What a run's text, summary, state and page say."""

import json
import math

import pytest
from generated import generated
from IPython.lib.pretty import pretty
from odd_runs import with_changing_parts, with_endings, with_returns

from rlwidget import Run
from rlwidget.ui.state.run import RunState
from rlwidget.ui.static.assets import to_json
from rlwidget.ui.static.summary import run_summary


def said(recording):
    return repr(Run(recording)), run_summary(recording)


def test_a_joined_job_says_that_iterations_need_the_algorithm():
    recording = generated(iterations=0)
    recording.trials["trial"].launch = "unknown"
    for text in said(recording):
        assert "To see its iterations" in text
        assert "no iteration yet" not in text


def test_an_ended_trial_says_how_and_why():
    for text in said(with_endings()):
        assert "never started: why never-started." in text
        assert "stopped: why stopped, no iteration was recorded." in text


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("value", "shown"), [(math.inf, "∞"), (-math.inf, "-∞"), (1.7e308, "1.7e+308")]
)
def test_an_infinite_or_huge_return_is_shown_as_it_is(value, shown):
    recording = with_returns(1, value)
    for text in said(recording):
        assert f"return {shown}." in text
    sent = to_json(RunState(recording).snapshot({}, ended=True))
    assert (
        value in json.loads(sent, parse_constant=pytest.fail)["trials"][0]["iterations"]["rows"][1]
    )
    for kind in ("timeline", "phases", "usage", "bundles"):
        json.dumps(Run(recording).chart(kind).to_dict(), allow_nan=False)


def test_words_that_look_like_numbers_stay_as_they_are():
    words = ['say "NaN"', "Infinity\\", "-Infinity"]
    assert json.loads(to_json([*words, math.nan, -math.inf])) == [*words, None, -math.inf]


def test_the_breakdown_has_a_history_only_in_a_replay():
    def env_share(breakdown):
        shares = {row["kind"]: row["share"] for row in breakdown["rows"]}
        return shares["env_step"] / shares["sample"]

    state = RunState(with_changing_parts())
    live, replay = (
        state.snapshot({}, ended=ended)["trials"][0]["breakdowns"] for ended in (False, True)
    )
    assert env_share(replay[0]) > 1.5 * env_share(replay[-1])
    assert live == replay[-1:]


def test_a_page_is_text_with_a_short_repr(tmp_path):
    page = Run(generated()).to_html(tmp_path / "a.html")
    assert isinstance(page, str)
    assert str(page) == (tmp_path / "a.html").read_text(encoding="utf-8")
    assert len(repr(page)) < 100
    assert pretty(page) == repr(page)
