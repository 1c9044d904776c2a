import re
import subprocess
import sys

import pytest
from hosts import PRELUDE, Notebook, jupyter, serious_accessibility_faults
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

    def open_notebook(*cells):
        address, folder = server
        name = request.node.name[:40]
        url = f"{address}/lab/workspaces/{name}/tree/{name}.ipynb"
        notebook = Notebook(page, url, folder / f"{name}.ipynb", [PRELUDE + START_RAY, *cells])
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
    expect(cell.locator(".headline")).to_contain_text("Waiting for an algorithm")
    notebook.release("shown")
    expect(cell.locator(".chip[data-role=eval_runner]")).to_have_count(1)
    expect(cell.locator(".worker .role")).to_have_text(["main", "runner 1", "eval runner 1"])
    expect(cell.locator(".headline")).to_contain_text("per iteration")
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
    expect(hanging.locator(".headline")).to_contain_text("No room for 3 env runners")
    notebook.command("notebook:interrupt-kernel")
    notebook.finish(4, printing="KeyboardInterrupt")

    notebook.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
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
    expect(planner.locator(".headline")).to_contain_text("it needs 3 CPUs, the cluster has 2")
    expect(planner.locator(".unplaced")).to_contain_text("1 env runner")
    assert_accessible_in_both_themes(notebook)

    runners = planner.get_by_label("Env runners", exact=True)
    runners.fill("")
    runners.press_sequentially("1x")  # either key would be a notebook command
    runners.press("Enter")
    expect(planner.get_by_role("alert")).to_contain_text("must be a whole number")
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


def test_the_planner_measures_in_the_background_and_then_predicts(open_notebook):
    notebook = open_notebook(
        "planner = %rlplan small_ppo(batch=512) --launch build",
        "print([a['State'] for a in ray._private.state.actors().values() if a['State'] != 'DEAD'])",
    )
    notebook.run(1)
    planner = notebook.cell(1)
    planner.get_by_role("button", name="Measure").click()
    expect(planner.locator(".speed.measured")).to_contain_text("1.0× the original")
    planner.get_by_role("button", name="Cancel").click()
    expect(planner.locator(".search .headline")).to_contain_text("stopped early")
    planner.get_by_label("Envs per runner", exact=True).fill("50")
    planner.get_by_label("Envs per runner", exact=True).press("Enter")
    expect(planner.locator(".speed.estimated")).to_contain_text("beyond what was measured: 50 envs")
    notebook.run(2, printing="[]")
