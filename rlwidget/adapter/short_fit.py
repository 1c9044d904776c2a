"""A few iterations of some equal trials under the real Tune, in a folder that is thrown away."""

import tempfile
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

from . import connection
from .ray_types import Algorithm, AlgorithmConfig


def fit_copies(
    algorithm: type[Algorithm],
    config: AlgorithmConfig,
    copies: int,
    is_enough: Callable[[str, Mapping[str, Any]], bool],
    *,
    checkpoints: bool,
) -> tuple[float, dict[str, float]]:
    """Each ends once `is_enough(trial, result)`. Returns when they were made, and their ends."""
    from ray import tune

    ends: dict[str, float] = {}
    first_step: list[float] = []

    class Clock(tune.Callback):  # type: ignore[misc]
        def on_step_begin(self, *_: object, **__: object) -> None:
            first_step[:] = first_step or [perf_counter()]

        def on_trial_complete(self, *_: object, trial: Any, **__: object) -> None:
            ends[trial.trial_id] = perf_counter()

    with tempfile.TemporaryDirectory(dir=connection.session_folder()) as folder:
        settings = tune.RunConfig(
            storage_path=folder,
            stop=is_enough,
            callbacks=[Clock()],
            verbose=0,
            failure_config=tune.FailureConfig(fail_fast="raise"),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=checkpoints),
        )
        copying = tune.TuneConfig(num_samples=copies)
        tune.Tuner(algorithm, param_space=config, tune_config=copying, run_config=settings).fit()
    return first_step[0], ends
