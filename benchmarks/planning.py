"""How long loading, planning and an edit in JupyterLab take."""

from time import perf_counter

from harness import jupyterlab, spread
from helpers import python
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import rlwidget

LOAD = """import time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
start = time.perf_counter()
shell.run_line_magic("load_ext", "rlwidget")
print(1000 * (time.perf_counter() - start))"""

# From the click to the frame after the one that shows the new verdict.
EDIT = """(view, label) => new Promise((resolve) => {
  const headline = () => view.querySelector(".headline").textContent;
  const [before, start] = [headline(), performance.now()];
  const check = () => requestAnimationFrame(headline() === before
    ? check : () => resolve(performance.now() - start));
  view.querySelector(`[aria-label="${label}: Env runners"]`).click();
  check();
})"""


def plan_ms(bundles, strategy, *, fits, with_findings):
    config = PPOConfig().environment("CartPole-v1").resources(placement_strategy=strategy)
    config.env_runners(num_env_runners=bundles - 1).training(train_batch_size_per_learner=10**6)
    nodes = [{"CPU": (12 if fits else 6) + n % 3, "GPU": n % 2} for n in range(bundles // 10)]
    start = perf_counter()
    plan = rlwidget.plan(config, nodes)
    assert (plan.verdict == "fits") == fits
    assert len(plan.bundles) == bundles
    assert bool(plan.trials_that_fit) == fits
    assert not with_findings or plan.findings
    return 1000 * (perf_counter() - start)


def grid_s(cluster, **axes):
    grids = {name: tune.grid_search(list(values)) for name, values in axes.items()}
    start = perf_counter()
    repr(rlwidget.plan({"env": "CartPole-v1", **grids}, cluster, algorithm="PPO"))
    return perf_counter() - start


print("%load_ext, ms:", spread([float(python(LOAD)) for _ in range(5)], 0))
plan_ms(100, "PACK", fits=True, with_findings=True)
for strategy in ("PACK", "SPREAD"):
    for fits, with_findings in ((True, False), (True, True), (False, True)):
        options = {"fits": fits, "with_findings": with_findings}
        small, large = ([plan_ms(n, strategy, **options) for _ in range(7)] for n in (1000, 10_000))
        growth = sorted(large)[3] / sorted(small)[3]
        print(strategy, options, f"1,000 bundles, ms: {spread(small, 0)}; ten times: {growth:.1f}×")

GRIDS = {
    "32 × 32": {"num_env_runners": range(1, 33), "num_envs_per_env_runner": range(1, 33)},
    "1 to 1,024 runners": {"num_env_runners": range(1, 1025)},
}
for name, axes in GRIDS.items():
    seconds = [grid_s("CPU=16 GPU=1", **axes) for _ in range(5)]
    print(f"a grid of {name}, with findings and repr, s:", spread(seconds, 2))

SETUP = """%load_ext rlwidget
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
config = PPOConfig().environment("CartPole-v1")"""
PLANNERS = {
    "10 bundles that do not fit": "%rlplan config.env_runners(num_env_runners=9) --cluster CPU=8",
    "1,000 bundles on 100 nodes": (
        "%rlplan config.env_runners(num_env_runners=999) --cluster 100 x CPU=12"
    ),
}
with jupyterlab([SETUP, *PLANNERS.values()]) as notebook:
    notebook.run(0)
    for index, name in enumerate(PLANNERS, start=1):
        notebook.run(index)
        view, times = notebook.cell(index).locator(".rlwidget"), []
        for label in ["More", "Fewer"] * 10:
            notebook.page.wait_for_timeout(200)
            times.append(view.evaluate(EDIT, label))
        print(f"edit to repaint, {name}, ms:", spread(times, 0))
