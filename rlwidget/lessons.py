"""What the lessons share: a small Ray, and training that replays where memory is short."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from .adapter.ray_types import AlgorithmConfig
from .common.limits import memory_limit
from .plans import plan
from .runs import Run, load, watch
from .ui.notebook import hosts

# JupyterLab, Ray and a kernel that has imported RLlib; then each further process with RLlib.
_BASE_BYTES, _WORKER_BYTES = 1.15e9, 0.33e9


def folder() -> Path:
    installed = Path(__file__).parent / "notebooks"
    return installed if installed.is_dir() else Path(__file__).parent.parent / "notebooks"


def draw_charts_offline() -> None:
    """Altair's own renderer loads from a CDN. JupyterLab and VS Code have one built in."""
    import altair as alt

    if "google.colab" not in sys.modules:
        alt.renderers.register("built-in", lambda spec: {"application/vnd.vegalite.v5+json": spec})
        alt.renderers.enable("built-in")


def start_ray(num_cpus: int = 2, **resources: object) -> None:
    """A fresh local Ray with these logical resources and a small object store."""
    import ray

    ray.shutdown()
    ray.init(
        address="local",
        num_cpus=num_cpus,
        object_store_memory=100e6,
        include_dashboard=False,
        log_to_driver=False,
        logging_level="ERROR",
        **resources,
    )


def train(config: AlgorithmConfig, iterations: int, recording: str, launch: str = "build") -> Run:
    """Train under `rlwidget.watch`. Where that would not fit in memory, replay `recording`."""
    workers = len(plan(config, launch=launch).bundles)
    if _BASE_BYTES + workers * _WORKER_BYTES > memory_limit().bytes:
        print(
            f"{workers} workers do not fit in this machine's memory. "
            "This is a recording of a real run of the lesson's config on two cores: press Play."
        )
        run = load(folder() / "recordings" / f"{recording}.rlrun")
        if hosts.shows_widgets():
            run._ipython_display_()
        return run
    run = _fit(config, iterations) if launch == "tune" else _build(config, iterations)
    if target := os.environ.get("RLWIDGET_RECORD_TO"):
        run.save(Path(target, f"{recording}.rlrun"))
    return run


def _build(config: AlgorithmConfig, iterations: int) -> Run:
    algo = config.build_algo()
    try:
        with watch(algo) as run:
            for _ in range(iterations):
                algo.train()
    finally:
        algo.stop()
    return run


def _fit(config: AlgorithmConfig, iterations: int) -> Run:
    import torch
    from ray import tune

    trainable = config.algo_class
    if config.num_gpus_per_learner and not torch.cuda.is_available():
        print("There is no real GPU here: Ray reserves it as asked, and the learner uses the CPU.")
        trainable = tune.with_resources(trainable, trainable.default_resource_request(config))
        config = config.copy().learners(num_gpus_per_learner=0)
    with TemporaryDirectory() as results:
        stop = {"training_iteration": iterations}
        settings = tune.RunConfig(stop=stop, storage_path=results, verbose=0)
        tuner = tune.Tuner(trainable, param_space=config, run_config=settings)
        with watch(tuner) as run:
            errors = tuner.fit().errors
    if errors:
        raise errors[0]
    return run
