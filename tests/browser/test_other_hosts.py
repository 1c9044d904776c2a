import re

import pytest
from hosts import PRELUDE, Notebook, jupyter, serving
from playwright.sync_api import expect

TRAINING = """ray.init(address="local", num_cpus=2, include_dashboard=False)
algo = small_ppo(wait_s=0.002).build_algo()
run = rlwidget.watch(algo)
while not os.path.exists("seen"):
    algo.train()
algo.stop()"""

MARIMO_APP = """import marimo
app = marimo.App()

@app.cell
def _():
    import os, ray, rlwidget
    from envs import small_ppo
    return os, ray, rlwidget, small_ppo

@app.cell
def _(rlwidget, small_ppo):
    planner = rlwidget.Planner(small_ppo(runners=4), "CPU=2")
    planner
    return (planner,)

@app.cell
def _(os, ray, rlwidget, small_ppo):
{training}
    return
"""

# Stands for a host that drops what other threads send while a cell runs.
AS_COLAB = """import sys, threading, types, ipykernel.comm.comm as comms
sys.modules["google.colab"] = types.ModuleType("google.colab")
publish = comms.BaseComm.publish_msg
comms.BaseComm.publish_msg = lambda *args, **kwargs: (
    publish(*args, **kwargs) if "rlwidget" not in threading.current_thread().name else None
)
os.remove("seen")
ray.shutdown()
"""


def assert_it_moves(place):
    title = place.locator(".title", has_text=re.compile(r"iteration \d"))
    expect(title).not_to_have_text(title.inner_text())
    expect(place.locator(".worker .cpu")).to_have_text(re.compile(r"\d / 0 CPU"))


@pytest.mark.long
def test_notebook_7_and_pushes_from_the_training_thread_alone(page, tmp_path):
    with jupyter("notebook", tmp_path) as address:
        cells = [PRELUDE + TRAINING, AS_COLAB + TRAINING]
        notebook = Notebook(page, f"{address}/notebooks/a.ipynb", tmp_path / "a.ipynb", cells)
        page.problems.clear()  # Notebook 7 logs an error of its own as it loads
        for index in range(2):
            assert_it_moves(notebook.start(index))
            assert notebook.is_busy(index)
            notebook.release("seen")
            notebook.finish(index)
        page.goto("about:blank")


@pytest.mark.long
def test_marimo(page, tmp_path):
    indented = "\n".join(f"    {line}" for line in TRAINING.splitlines())
    (tmp_path / "app.py").write_text(MARIMO_APP.format(training=indented))
    (tmp_path / ".marimo.toml").write_text("[runtime]\nauto_instantiate = true\n")
    options = ["--headless", "--no-token", "--port={port}", "--skip-update-check"]
    with serving(["marimo", "edit", "app.py", *options], tmp_path) as address:
        page.goto(address)
        assert_it_moves(page)
        (tmp_path / "seen").touch()
        expect(page.get_by_role("button", name="Play")).to_be_visible()
        page.get_by_role("button", name=re.compile("^1 env runner")).first.click()
        expect(page.locator(".headline").first).to_contain_text("Starts")
        page.goto("about:blank")
