import math
import re
from dataclasses import replace

import pytest
from generated import HOSTILE, generated
from helpers import RECORDINGS, ROOT
from hosts import clipped_labels, serious_accessibility_faults
from odd_runs import ENDINGS, with_changing_parts, with_endings, with_returns
from playwright.sync_api import expect

import rlwidget

# The replay's next tick is then due before the page has drawn the click.
CLICK_ON_A_BUSY_PAGE = """button => {
    button.click();
    for (const until = performance.now() + 150; performance.now() < until; );
}"""


def show(page, subject, folder):
    subject.to_html(folder / "page.html")
    page.goto((folder / "page.html").as_uri())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_real_run_replays(page, tmp_path, scheme):
    page.emulate_media(color_scheme=scheme)
    show(page, rlwidget.load(ROOT / "tests" / "recordings" / "version-1.rlrun"), tmp_path)
    expect(page.locator(f".rlwidget.{scheme} .title")).to_contain_text("iteration 6")
    expect(page.locator("[data-code=sampling-bound]")).to_be_visible()
    assert serious_accessibility_faults(page) == []

    page.get_by_label("Time in the run").fill("0")
    expect(page.locator(".findings")).to_have_count(0)
    expect(page.locator(".title")).not_to_contain_text("iteration")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".title")).to_contain_text("iteration")
    page.get_by_role("button", name="Pause").evaluate(CLICK_ON_A_BUSY_PAGE)
    paused_at = page.get_by_label("Time in the run").input_value()
    page.wait_for_timeout(300)
    assert page.get_by_label("Time in the run").input_value() == paused_at
    page.get_by_label("Replay speed").select_option("64")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".title")).to_contain_text("iteration 6")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1400), ("dark", 390)])
def test_a_flame_graph_opens_from_a_phase_a_lane_and_a_span(page, tmp_path, scheme, width):
    run = rlwidget.load(ROOT / "tests" / "recordings" / "rules" / "slow-reset.rlrun")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 1400})
    show(page, run, tmp_path)
    expect(page.locator(".headline")).to_contain_text("Busy.load_level takes")
    flame = page.get_by_role("region", name="Flame graph")
    slow = flame.get_by_role("button", name=re.compile(r"^Busy.load_level \(test_profile.py:\d+\)"))

    page.get_by_role("button", name="sample", exact=True).click()
    sampled = run.hotspots.query("phase == 'sample'").set_index("function").total_s
    share = slow.bounding_box()["width"] / flame.locator(".boxes").bounding_box()["width"]
    assert share == pytest.approx(sampled["Busy.load_level"] / sampled.max(), abs=0.02)
    assert slow.bounding_box()["x"] == flame.locator(".boxes").bounding_box()["x"]
    expect(flame.get_by_role("button", name="EnvRunner")).to_have_count(0)
    assert (serious_accessibility_faults(page), clipped_labels(page)) == ([], [])
    flame.get_by_role("button", name="all code").click()
    expect(flame.get_by_role("button", name="EnvRunner._sample ").first).to_be_visible()
    flame.get_by_role("button", name="your code").click()

    page.get_by_role("button", name="main", exact=True).press("Enter")
    expect(flame.get_by_role("button", name="Relabel.__call__")).to_be_visible()
    span = run.spans.query("phase == 'learn'").iloc[1]
    timeline = page.get_by_role("img", name="Timeline")
    across = (span.start_s + span.end_s) / 2 / run._recording.now * timeline.bounding_box()["width"]
    timeline.click(position={"x": across, "y": 12})
    expect(flame).to_contain_text("main: learning, ")
    expect(flame.get_by_role("button", name="Relabel.__call__")).to_be_visible()
    expect(slow).to_have_count(0)
    page.get_by_label("Time in the run").fill("100")
    expect(flame).to_contain_text("No samples here")


def test_a_small_chart_tells_its_values(page, tmp_path):
    show(page, rlwidget.Run(with_returns(10, 35, 20)), tmp_path)
    chart = page.locator(".plot", has=page.get_by_role("slider", name="Return by iteration"))
    expect(chart.locator(".y span")).to_have_text(["10", "20", "30"])
    chart.get_by_role("slider").hover()
    expect(chart.locator(".readout")).to_have_text("iteration 2: training 35")
    chart.get_by_role("slider").press("ArrowLeft")
    expect(chart.locator(".readout")).to_have_text("iteration 1: training 10")


def test_folding_zooming_and_findings_as_they_stood(page, tmp_path):
    show(page, rlwidget.Run(generated(runners=10, iterations=60)), tmp_path)
    expect(page.locator(".worker")).to_have_count(2)
    page.get_by_role("button", name="10 runners").click()
    expect(page.locator(".worker")).to_have_count(12)
    timeline = page.get_by_role("img", name="Timeline")
    expect(timeline).to_have_accessible_name(re.compile(r"from 0\.0 s"))
    timeline.press("+")
    expect(timeline).not_to_have_accessible_name(re.compile(r"from 0\.0 s"))
    for position, code in (("100", "early"), ("900", "late")):
        page.get_by_label("Time in the run").fill(position)
        expect(page.locator(".findings .tag")).to_have_text([code])


def test_names_stay_text_and_nothing_overflows(page, tmp_path):
    settings = {"env": HOSTILE, "custom_resources_per_env_runner": {HOSTILE: 1}}
    plan = rlwidget.plan(settings, [{"CPU": 8, HOSTILE: 1}], algorithm="PPO")
    page.set_viewport_size({"width": 600, "height": 900})
    for subject in (plan, rlwidget.Run(generated(HOSTILE))):
        show(page, subject, tmp_path)
        expect(page.locator(".title")).to_contain_text(HOSTILE)
        assert page.locator("img").count() == 0
        assert page.evaluate("window.hacked") is None
        assert page.locator(".rlwidget").evaluate("el => el.scrollWidth <= el.clientWidth")


def test_the_breakdown_follows_the_cursor_and_the_slider_stays(page, tmp_path):
    show(page, rlwidget.Run(with_changing_parts()), tmp_path)
    slider, places = page.get_by_label("Time in the run"), []
    for position, share in (("1000", "30%"), ("300", "53%"), ("1000", "30%")):
        slider.fill(position)
        expect(page.locator(".part", has_text="the env's step")).to_contain_text(share)
        places.append(slider.bounding_box())
    assert places == places[:1] * 3


def test_every_ending_has_its_sentence_and_its_reason(page, tmp_path):
    show(page, rlwidget.Run(with_endings()), tmp_path)
    for state, sentence in ENDINGS.items():
        page.locator(".trial", has_text=f"trial {state}").click()
        expect(page.locator(".headline")).to_have_text(sentence)
        expect(page.locator(".reason")).to_contain_text(f"why {state}")


@pytest.mark.parametrize(
    ("last", "shown"), [(math.inf, "∞"), (-math.inf, "-∞"), (-1.7e308, "-1.7e+308")]
)
def test_an_infinite_or_huge_return_is_shown_as_it_is(page, tmp_path, last, shown):
    show(page, rlwidget.Run(with_returns(1, 1.7e308, math.inf, last)), tmp_path)
    expect(page.locator(".key.training")).to_have_text(f"training {shown}")
    expect(page.locator(".trial")).to_contain_text(f"return {shown}")
    assert re.fullmatch(r"M[\d.,L]+h0", page.locator("path").get_attribute("d"))


def test_no_label_is_clipped_on_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 900})
    runs = [
        rlwidget.load(path) for path in (ROOT / "notebooks" / "recordings").glob("*-before.rlrun")
    ]
    for run in (*runs, rlwidget.Run(with_endings()), rlwidget.Run(generated(runners=20))):
        show(page, run, tmp_path)
        page.locator(".title").wait_for()
        assert clipped_labels(page) == []


def test_without_scripts_the_summary_shows(browser, page, tmp_path):
    plain = browser.new_page(java_script_enabled=False)
    plan = rlwidget.plan({}, "CPU=8", algorithm="PPO")
    for subject, text in ((plan, "PPO: Starts"), (rlwidget.Run(generated()), "iteration 5,")):
        show(plain, subject, tmp_path)
        assert text in plain.inner_text("body")
        show(page, subject, tmp_path)
        expect(page.locator("#summary")).to_have_count(0)
    plain.close()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 390)])
def test_a_sweeps_rows_sort_and_show_what_happened(page, tmp_path, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 1400})
    show(page, rlwidget.load(RECORDINGS / "rules" / "asha-sweep.rlrun"), tmp_path)
    states = page.locator(".trial .status")
    expect(states).to_have_text(["finished", "stopped", "failed"])
    expect(page.locator(".best-so-far")).to_contain_text("slope=1, twice=2, loss -24")
    expect(page.locator(".trial .why")).to_contain_text(["ASHA stopped it", "ZeroDivisionError"])
    page.get_by_title("Sort by slope").click()
    expect(states).to_have_text(["failed", "finished", "stopped"])
    assert (clipped_labels(page), serious_accessibility_faults(page)) == ([], [])
    show(page, rlwidget.load(RECORDINGS / "rules" / "pbt-sweep.rlrun"), tmp_path)
    expect(page.locator(".sign.exploit")).to_have_count(1)
    show(page, rlwidget.load(RECORDINGS / "rules" / "two-modules.rlrun"), tmp_path)
    expect(page.locator(".key.module")).to_have_text(["a 10", "b 10"])


def test_a_fix_opens_the_flame_graph_whose_names_keep_their_ends(page, tmp_path):
    page.set_viewport_size({"width": 420, "height": 1400})
    show(page, rlwidget.load(RECORDINGS / "rules" / "slow-reset.rlrun"), tmp_path)
    page.get_by_role("button", name=re.compile("flame graph")).click()
    flame = page.get_by_role("region", name="Flame graph")
    flame.get_by_role("button", name="all code").click()
    texts = flame.locator("button.box").evaluate_all("boxes => boxes.map(box => box.dataset.text)")
    assert any(text.startswith("…") for text in texts)
    assert (clipped_labels(page), [text for text in texts if text.endswith("…")]) == ([], [])


def test_a_sweeps_replay_has_its_counts_and_an_ended_trial_its_own_stretch(page, tmp_path):
    run = rlwidget.load(RECORDINGS / "rules" / "sweep-one-at-a-time.rlrun")
    first, second = list(run._recording.trials.values())[:2]
    show(page, run, tmp_path)
    thousandths = 1000 * (second.changes[-1].time - 1) / run._recording.now
    page.get_by_label("Time in the run").fill(f"{thousandths:.0f}")
    expect(page.locator(".headline").first).to_contain_text(re.compile(r"trials: .*1 finished"))
    page.locator(".trial").first.click()
    shown = page.locator("canvas").get_attribute("aria-label")
    end_s = float(re.search(r"to ([\d.]+) s", shown)[1])
    assert end_s == pytest.approx(first.changes[-1].time, abs=0.1)


def test_values_that_differ_late_and_an_evaluation_metric_have_their_columns(page, tmp_path):
    run = rlwidget.load(RECORDINGS / "rules" / "sweep-two-at-a-time.rlrun")
    recording = run._recording
    for name, facts in recording.sweeps.items():
        recording.sweeps[name] = replace(facts, metric="evaluation/env_runners/episode_return_mean")
    for trial, gamma in zip(recording.trials.values(), (0.9995, 0.9999), strict=False):
        trial.config = {"gamma": gamma}
    show(page, run, tmp_path)
    expect(page.locator(".heads")).to_contain_text("evaluation return")
    expect(page.locator(".trial").nth(0)).to_contain_text("0.9995")
    expect(page.locator(".trial").nth(1)).to_contain_text("0.9999")


def test_a_figure_of_learning_is_drawn_beside_the_return(page, tmp_path):
    show(page, rlwidget.load(RECORDINGS / "rules" / "nan-reward.rlrun"), tmp_path)
    page.get_by_label("Figure to draw beside the return").select_option("lr")
    expect(page.get_by_role("slider", name="learning rate by iteration")).to_have_attribute(
        "aria-valuetext", re.compile("5.0e-5")
    )
    assert (serious_accessibility_faults(page), clipped_labels(page)) == ([], [])
