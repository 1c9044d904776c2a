import re
import subprocess
import sys

import pytest
from hosts import PRELUDE, Notebook, clipped_labels, jupyter, serious_accessibility_faults
from playwright.sync_api import expect

START_RAY = 'ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False);'
CENSUS = """import threading, ipywidgets.widgets.widget as w
print(len(w._instances), [t.name for t in threading.enumerate() if "rlwidget" in t.name])"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with jupyter("jupyterlab", folder) as address:
        yield address, folder


@pytest.fixture
def open_notebook(server, page, request):

    def open_notebook(*cells, start=START_RAY):
        address, folder = server
        name = request.node.name[:40]
        url = f"{address}/lab/workspaces/{name}/tree/{name}.ipynb"
        notebook = Notebook(page, url, folder / f"{name}.ipynb", [PRELUDE + start, *cells])
        notebook.run(0)
        return notebook

    yield open_notebook
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")


def assert_accessible_in_both_themes(notebook):
    for theme in ("Dark", "Light"):
        notebook.set_theme(theme)
        assert serious_accessibility_faults(notebook.page) == []


def test_the_view_moves_while_ppo_trains(open_notebook):
    notebook = open_notebook(
        """%%rlwatch run
hold("shown")
config = small_ppo(runners=1, batch=300).environment("CartPole-v1")
algo = config.evaluation(evaluation_interval=1, evaluation_num_env_runners=1).build_algo()
while not os.path.exists("seen"):
    algo.train()
algo.stop()""",
        """algo = small_ppo().build_algo()
rlwidget.watch(algo)
algo.train()
rlwidget.watch(algo)""",
        CENSUS,
        """%%rlwatch
small_ppo(runners=3).env_runners(num_cpus_per_env_runner=3).build_algo()""",
    )
    cell = notebook.start(1)
    expect(cell.locator(".headline")).to_contain_text("Nothing has been built")
    notebook.release("shown")
    expect(cell.locator(".chip[data-role=eval_runner]")).to_have_count(1)
    expect(cell.locator(".worker .role")).to_have_text(["main", "runner 1", "eval runner 1"])
    expect(cell.locator(".headline")).to_contain_text("of the time")
    expect(cell.locator(".worker[data-role=env_runner] .state")).to_have_text("sampling")
    expect(cell.locator(".worker[data-role=env_runner] .cpu")).to_have_text(
        re.compile(r"\d / 1 CPU")
    )
    picture = "canvas => canvas.toDataURL()"
    drawn = cell.locator("canvas").evaluate(picture)
    title = cell.locator(".title").inner_text()  # after the picture, so a new title means a repaint
    expect(cell.locator(".title")).not_to_have_text(title)
    assert cell.locator("canvas").evaluate(picture) != drawn
    cell.get_by_role("button", name="Zoom in").click()
    expect(cell.get_by_role("button", name="30 s")).to_have_attribute("aria-pressed", "false")
    expect(cell.locator("[class^=rlwidget-summary]")).to_be_hidden()
    cell.get_by_role("button", name="runner 1", exact=True).click()
    expect(cell.locator(".flame").get_by_role("button", name="inference")).to_be_visible()
    assert_accessible_in_both_themes(notebook)
    assert notebook.is_busy(1)
    notebook.release("seen")
    notebook.finish(1)
    expect(cell.get_by_role("button", name="Play")).to_be_visible()

    notebook.run(2)
    expect(notebook.cell(2).locator(".rlwidget")).to_have_count(1)
    after_one_run = notebook.run(3, printing="]")
    notebook.run(2)
    assert notebook.run(3, printing="]").split(":")[-1] == after_one_run.split(":")[-1]
    assert after_one_run.count("rlwidget-poller") == 1

    hanging = notebook.start(4)
    expect(hanging).to_contain_text("rlwidget: this build will hang")
    expect(hanging.locator(".headline")).to_contain_text("3 env runners cannot start")
    notebook.command("notebook:interrupt-kernel")
    notebook.finish(4, printing="KeyboardInterrupt")

    notebook.save()
    command = [sys.executable, "-m", "nbconvert", "--to=html", "--stdout", notebook.path]
    html = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"PPO · CartPole-v1: iteration \d+, .* each", html)


def test_a_clicked_fix_fits_under_tune_and_the_view_stays_at_every_verbosity(open_notebook):
    notebook = open_notebook(
        "config = small_ppo(runners=2)\nplanner = %rlplan config",
        """%%rlwatch run
stop = tune.RunConfig(stop={"training_iteration": 2}, storage_path=os.path.abspath("r"), verbose=0)
results = tune.Tuner("PPO", param_space=planner.config, run_config=stop).fit()
for verbose in (0, 1, 2, 3):
    quiet = tune.RunConfig(storage_path=os.path.abspath("r"), verbose=verbose)
    tune.Tuner(lambda _: {"done": 1}, run_config=quiet).fit()
hold("stayed")
print("trained", results[0].metrics["training_iteration"], planner.num_env_runners)""",
    )
    notebook.run(1)
    planner = notebook.cell(1)
    expect(planner.locator(".headline")).to_contain_text("it needs 3 CPUs, and the cluster has 2")
    expect(planner.locator(".unplaced")).to_contain_text("1 env runner")
    assert_accessible_in_both_themes(notebook)

    runners = planner.get_by_label("Env runners", exact=True)
    runners.fill("")
    runners.press_sequentially("1x")  # either key would be a notebook command
    runners.press("Enter")
    expect(planner.get_by_role("alert")).to_contain_text("must be a whole number")
    runners.press("Escape")
    expect(runners).to_have_value("2")
    planner.get_by_label("What-if cluster").fill("4 x CPU=64 GPU=8")
    planner.get_by_label("What-if cluster").press("Enter")
    expect(planner.locator(".headline")).to_contain_text("Starts")
    planner.get_by_role("button", name="Undo").click()
    expect(planner.get_by_label("What-if cluster")).to_have_value("")
    planner.get_by_role("button", name=re.compile("^1 env runner")).first.click()
    expect(planner.locator(".code").last).to_contain_text("config.env_runners(num_env_runners=1)")

    cell = notebook.start(2)
    expect(cell.locator(".trial .status")).to_have_text(["finished"] * 5, timeout=180_000)
    cell.locator(".trial").first.click()
    expect(cell.locator(".worker .role")).to_have_text(["main", "runner 1"])
    expect(cell.locator(".title")).to_contain_text("iteration 2")
    notebook.release("stayed")
    notebook.finish(2, printing="trained 2 1")
    expect(cell.locator(".rlwidget")).to_be_visible()


@pytest.mark.long
def test_the_planner_measures_in_the_background_and_then_predicts(open_notebook):
    notebook = open_notebook(
        "planner = %rlplan small_ppo(batch=512) --launch build",
        "print([a['State'] for a in ray._private.state.actors().values() if a['State'] != 'DEAD'])",
        "algo = small_ppo(runners=1).env_runners(num_cpus_per_env_runner=2).build_algo()",
        "algo.stop()",
        "ray.shutdown()",
        "print('started:', ray.is_initialized())",
    )
    notebook.run(1)
    planner = notebook.cell(1)
    planner.get_by_role("button", name="Measure").click()
    expect(planner.locator(".speed.measured")).to_contain_text("1.00× the original")
    planner.get_by_role("button", name="Cancel").click()
    expect(planner.locator(".search .headline")).to_contain_text("stopped early")
    planner.get_by_label("Envs per runner", exact=True).fill("50")
    planner.get_by_label("Envs per runner", exact=True).press("Enter")
    expect(planner.locator(".speed.estimated")).to_contain_text("This was not measured: 50 envs")
    notebook.run(2, printing="[]")

    planner.get_by_role("button", name="Use the best").click()
    expect(planner.locator(".speed.measured")).to_be_visible()
    planner.get_by_role("button", name="More: Env runners").click()
    headline = planner.locator(".headline").first
    for index, verdict in ((3, "Waits"), (4, "Starts")):
        notebook.run(index)
        expect(headline).to_contain_text(verdict)
    notebook.run(5)
    expect(planner).to_contain_text("Bundles on this machine")
    notebook.run(6, printing="started: False")


def assert_each_click_counts_once_and_nothing_moves(notebook):
    """Cell 1 shows a planner for 2 runners on 8 CPUs, and cell 2 is busy until "clicked"."""
    page, planner = notebook.page, notebook.cell(1)
    runners = planner.get_by_label("Env runners", exact=True)
    more = planner.get_by_role("button", name="More: Env runners")
    undo = planner.get_by_role("button", name="Undo")
    cluster = planner.get_by_label("What-if cluster")

    def places():
        top = planner.locator(".rlwidget").bounding_box()["y"]
        return [round(control.bounding_box()["y"] - top) for control in (more, undo, cluster)]

    before = places()
    more.click(click_count=9, delay=10)
    expect(planner.locator(".headline")).to_contain_text("it needs 12 CPUs")
    notebook.start(2)
    more.evaluate("button => { button.click(); button.click(); button.click() }")
    expect(planner.locator(".freshness")).to_have_text("waiting for the kernel")
    notebook.release("clicked")
    expect(planner.locator(".headline")).to_contain_text("it needs 15 CPUs")

    planner.get_by_role("button", name=re.compile("^7 env runners")).first.dblclick(delay=150)
    expect(runners).to_have_value("7")
    expect(planner.get_by_role("alert")).to_have_count(0)
    undo.click()
    expect(runners).to_have_value("14")

    cluster.fill("lots")
    runners.fill("NaN")
    planner.get_by_role("button", name="More: Envs per runner").click()
    expect(planner.locator(".code").last).to_contain_text("num_envs_per_env_runner=2")
    expect(planner.get_by_role("alert")).to_contain_text(["lots", "whole number"])
    assert (cluster.input_value(), runners.input_value(), places()) == ("lots", "NaN", before)

    notebook.command("application:toggle-left-area")
    page.set_viewport_size({"width": 390, "height": 1400})
    page.wait_for_timeout(500)
    before = places()
    more.click()
    cluster.fill("CPU=15")
    cluster.press("Enter")
    expect(planner.locator(".headline")).to_contain_text("But with build_algo() it starts")
    expect(planner.get_by_role("alert")).to_have_count(0)
    assert (places(), clipped_labels(planner)) == (before, [])
    page.set_viewport_size({"width": 1400, "height": 1400})
    planner.get_by_role("button", name="Resize for this cluster").click()


def test_fast_clicks_a_reload_a_dead_kernel_and_a_reopened_notebook(open_notebook, page):
    """One test, because a kernel takes long to import RLlib."""
    notebook = open_notebook(
        "%rlplan small_ppo(runners=2) --cluster CPU=8",
        'hold("clicked")',
        """from rlwidget.inputs.configs import read_source
from rlwidget.search.search import Search
from rlwidget.ui.notebook.search_view import SearchView
view = SearchView(Search(read_source(small_ppo()), "build", 60))""",
        'run = rlwidget.watch()\nhold("reloaded")',
        'hold("dies")\nos._exit(1)',
        start="",
    )
    notebook.run(1)
    assert_each_click_counts_once_and_nothing_moves(notebook)
    notebook.run(3)
    run = notebook.start(4)
    expect(run.locator(".freshness.live")).to_be_visible()
    notebook.save()
    page.reload()
    dated = re.compile(r"As of \d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
    expect(run.get_by_text(dated).or_(run.locator(".live")).locator("visible=true")).to_be_visible()
    notebook.release("reloaded")
    expect(run.locator(".freshness.live")).to_be_visible()

    notebook.wait_until_idle()
    notebook.start(5)
    page.wait_for_timeout(1200)
    expect(page.locator(".mark.good")).to_have_count(1)  # busy is not dead
    expect(page.locator(".freshness.lost")).to_have_count(0)
    notebook.release("dies")
    page.get_by_role("button", name="Ok").click()
    notebook.wait_until_idle()
    page.wait_for_timeout(1200)  # a new kernel does not bring them back
    expect(page.locator(".freshness")).to_contain_text(["disconnected"] * 3)
    expect(page.locator(".mark.good, .freshness.live, progress")).to_have_count(0)
    expect(page.get_by_role("button", name="Resize for this cluster")).to_be_disabled()

    notebook.save()
    page.reload()
    errors = page.get_by_text("model not found")
    expect(errors).to_have_count(3)
    expect(errors.locator("visible=true")).to_have_count(0)
    expect(page.get_by_text(dated).locator("visible=true")).to_have_count(3)
    page.problems[:] = [text for text in page.problems if "not found" not in text]  # Jupyter's own


def test_the_planners_boxes_do_what_the_user_meant(open_notebook, page):
    notebook = open_notebook(
        """space = small_ppo().update_from_dict({"gamma": tune.grid_search([0.9, 0.99])})
space.num_env_runners = tune.grid_search([0, 1, 9])
space.num_envs_per_env_runner = tune.grid_search([1, 2])
sweep = tune.Tuner("PPO", param_space=space)
%rlplan sweep --cluster CPU=8""",
        start="",
    )
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    notebook.run(1)
    planner = notebook.cell(1)
    expect(planner.locator(".variants div")).to_contain_text(["(4 trials)"] * 3)
    expect(planner.get_by_role("button", name="More: Env runners")).to_be_disabled()
    expect(planner.get_by_role("button", name="Measure")).to_be_disabled()
    expect(planner.locator("button.fix").first).to_contain_text("12 trials become 8")
    expect(planner).to_contain_text("may drop the searched values")

    planner.get_by_role("button", name="More: CPUs per learner").click()
    expect(planner.get_by_label("CPUs per learner", exact=True)).to_have_value("2")
    page.evaluate("() => { keys = 0; document.addEventListener('keydown', () => keys++) }")
    runners = planner.get_by_label("Env runners", exact=True)
    runners.press_sequentially("1")
    runners.press("Shift+Enter")
    expect(planner.get_by_role("status")).to_contain_text("num_env_runners is no longer searched")
    assert page.evaluate("keys") == 0

    runners.fill("0")
    planner.locator(".code").last.get_by_role("button", name="Copy").click()
    expect(planner.locator(".code").last).to_contain_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "sweep._local_tuner.param_space['num_env_runners'] = 0" in copied

    cluster = planner.get_by_label("What-if cluster")
    cluster.fill("#!/bin/bash\n#SBATCH -N 1\n#SBATCH -c 4\npython train.py\n")
    assert cluster.evaluate("box => box.rows") == 4
    cluster.press("Enter")
    planner.get_by_role("button", name="Resize for this cluster").click()
    expect(planner.get_by_role("status")).to_contain_text("Nothing was changed")


@pytest.mark.long
def test_an_interrupted_build_and_the_cell_again(open_notebook):
    notebook = open_notebook(
        "%%rlwatch\nsmall_ppo(runners=3).build_algo()",
        "%%rlwatch\nsmall_ppo(runners=1).build_algo()",
    )
    expect(notebook.start(1).locator(".headline")).to_contain_text("cannot start")
    expect(notebook.cell(1).locator(".unplaced")).to_contain_text("1 env runner")
    notebook.command("notebook:interrupt-kernel")
    notebook.finish(1, printing="KeyboardInterrupt")
    again = notebook.start(2)
    expect(again.locator("[data-code=leaked-workers]")).to_contain_text(
        "2 workers behind, holding 2 CPUs"
    )
    expect(again.locator(".resource .figure")).to_have_text("2 of 2")
    expect(again.locator("[data-code=stuck-pending] code").first).to_contain_text("ray.shutdown()")
    notebook.command("notebook:interrupt-kernel")
