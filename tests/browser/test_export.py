import re

import pytest
from generated import HOSTILE, generated
from helpers import ROOT
from hosts import serious_accessibility_faults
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
