"""Screenshots of real runs in JupyterLab, light and dark, wide and narrow.

Usage: screenshots.py FOLDER. The README's picture is `live-light.png`.
"""

import sys
from pathlib import Path

import nbformat
from harness import ROOT, jupyterlab

SWEEP = """%%rlwatch sweep
from tempfile import mkdtemp
from ray import tune
space = config.copy().evaluation(evaluation_interval=None, evaluation_num_env_runners=0)
stop = tune.RunConfig(stop={"training_iteration": 8}, verbose=0, storage_path=mkdtemp())
space.training(lr=tune.grid_search([1e-3, 1e-4]))
tune.Tuner("PPO", param_space=space, run_config=stop).fit();"""
LESSON = nbformat.read(ROOT / "notebooks/7-why-is-my-env-slow.ipynb", as_version=4).cells
CELLS = [
    f"{LESSON[2].source}\nimport ray\nray.init(num_cpus=2, log_to_driver=False);",
    f"""{LESSON[3].source}
config.env_runners(num_env_runners=2, num_cpus_per_env_runner=0.5)
large = config.copy().env_runners(num_env_runners=6, num_cpus_per_env_runner=1)
large.evaluation(evaluation_num_env_runners=4).learners(num_gpus_per_learner=0.5)
planner = %rlplan large --cluster CPU=8 GPU=2""",
    "%%rlwatch run\nalgo = config.build_algo()\nfor _ in range(22):\n    algo.train()\nalgo.stop()",
    SWEEP,
]
folder = Path(sys.argv[1])


def shoot(notebook, index, name):
    for theme, width in (("Light", 1280), ("Dark", 800)):
        notebook.page.set_viewport_size({"width": width, "height": 1300})
        notebook.set_theme(theme)
        notebook.cell(index).locator(".rlwidget").screenshot(
            path=folder / f"{name}-{theme.lower()}.png"
        )


with jupyterlab(CELLS) as notebook:
    notebook.command("application:toggle-left-area")
    notebook.run(0)
    notebook.run(1)
    shoot(notebook, 1, "planner")
    notebook.set_theme("Light")
    notebook.start(2).locator(".title", has_text="iteration 8").wait_for()
    notebook.cell(2).locator(".legend button", has_text="sample").click()
    shoot(notebook, 2, "live")
    notebook.finish(2)
    shoot(notebook, 2, "ended")
    notebook.start(3).locator(".title", has_text="iteration 3").first.wait_for()
    shoot(notebook, 3, "sweep")
