"""The settings that decide what RLlib reserves, read from a config as plain, checked values."""

import numbers
from collections.abc import Mapping
from typing import Any

from ..common.literals import plain
from ..common.resources import is_quantity
from ..common.settings import EVAL_OVERRIDES
from . import configs
from .ray_types import AlgorithmConfig

MAX_BUNDLES = 100_000
MAX_AMOUNT = 10**9
COUNTS = (
    "num_env_runners",
    "num_envs_per_env_runner",
    "evaluation_num_env_runners",
    "num_offline_eval_runners",
    "num_learners",
    "num_aggregator_actors_per_learner",
)
QUANTITIES = (
    "num_cpus_for_main_process",
    "num_gpus",
    "num_cpus_per_env_runner",
    "num_gpus_per_env_runner",
    "num_cpus_per_learner",
    "num_gpus_per_learner",
    "num_cpus_per_offline_eval_runner",
    "num_gpus_per_offline_eval_runner",
)
CUSTOM = (
    "custom_resources_for_main_process",
    "custom_resources_per_env_runner",
    "custom_resources_per_learner",
    "custom_resources_per_offline_eval_runner",
)
OTHERS = (
    "placement_strategy",
    "evaluation_interval",
    "evaluation_duration",
    "evaluation_parallel_to_training",
    "enable_rl_module_and_learner",
    "rollout_fragment_length",
    "gym_env_vectorize_mode",
    "batch_mode",
    "sample_timeout_s",
    "minibatch_size",
    "num_epochs",
    "_fake_gpus",
)


def check_setting(name: str, value: Any) -> None:
    """Refuse a value that is no count at all. What RLlib rejects is a verdict, not an error."""
    if name in COUNTS:
        if not is_quantity(value) or not isinstance(value, numbers.Integral):
            raise ValueError(f"{name} must be a whole number, 0 or more, not {value!r:.80}.")
        most = MAX_AMOUNT if name == "num_envs_per_env_runner" else MAX_BUNDLES
        if int(value) > most:
            raise ValueError(f"{name} is too large; the limit is {most:,}.")
    elif name in QUANTITIES or name in EVAL_OVERRIDES:
        is_auto = name == "num_cpus_per_learner" and isinstance(value, str) and value == "auto"
        if not is_auto and not (is_quantity(value) and value <= MAX_AMOUNT):
            raise ValueError(f"{name} must be a number from 0 to 1e9, not {value!r:.80}.")
    elif name in CUSTOM and not (
        isinstance(value, Mapping)
        and all(isinstance(key, str) and is_quantity(v) and v <= 1e15 for key, v in value.items())
    ):
        raise ValueError(f"{name} must map names to numbers, 0 or more, not {value!r:.80}.")
    elif name == "evaluation_interval" and value is not None and not is_quantity(value):
        raise ValueError(f"{name} must be None or a number, 0 or more, not {value!r:.80}.")


def _or_empty(value: Any) -> Any:
    return {} if value is None or (isinstance(value, numbers.Real | str) and not value) else value


def _check_data_workers(options: object) -> None:
    if isinstance(options, Mapping):
        pool = options.get("concurrency") or 0
        sizes = pool if isinstance(pool, tuple | list) else [pool]
        if all(map(is_quantity, [*sizes, options.get("num_cpus", 1)])):
            return
    raise ValueError(
        "map_batches_kwargs must be a dict whose concurrency and num_cpus are numbers, "
        f"not {options!r:.80}."
    )


def read_resource_settings(config: AlgorithmConfig) -> dict[str, Any]:
    """An override for evaluation is in the result only if the config has it."""
    needs = {name: getattr(config, name, 0) for name in (*COUNTS, *QUANTITIES)}
    needs |= {name: _or_empty(getattr(config, name, None)) for name in CUSTOM}
    needs |= {name: getattr(config, name, None) for name in OTHERS}
    overrides = _or_empty(config.evaluation_config)
    if not isinstance(overrides, Mapping) and not configs.is_config(overrides):
        raise ValueError(f"evaluation_config must be a dict of settings, not {overrides!r:.80}.")
    for name in ("num_envs_per_env_runner", "num_offline_eval_runners"):
        if overrides.get(name) is not None:
            check_setting(name, overrides.get(name))
    for name, inner in EVAL_OVERRIDES.items():
        if overrides.get(inner) is not None:
            needs[name] = overrides.get(inner)
    if (custom := overrides.get("custom_resources_per_env_runner")) is not None:
        check_setting("custom_resources_per_env_runner", custom)
        needs["custom_resources_per_eval_runner"] = custom
    for name, value in needs.items():
        needs[name] = plain(value)
        check_setting(name, needs[name])
    if config.is_offline:
        _check_data_workers(_or_empty(config.map_batches_kwargs))
    needs["offline"] = configs.is_offline(config)
    return needs


def batch_size(config: AlgorithmConfig) -> int | None:
    if not is_quantity(configs.own_batch_size(config)[1]):
        return None
    try:
        return int(config.total_train_batch_size)
    except (TypeError, ValueError, OverflowError):
        return None
