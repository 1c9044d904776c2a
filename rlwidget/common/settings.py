"""The RLlib settings that rlwidget changes, and a change of them as Python."""

from collections.abc import Mapping
from typing import Any, Literal

from .findings import Fix, make_fix
from .literals import Writer, plain

Settings = Mapping[str, Any]
Launch = Literal["tune", "build"]
LAUNCHES: tuple[Launch, ...] = ("tune", "build")

_METHODS = {
    "env_runners": (
        "num_env_runners",
        "num_envs_per_env_runner",
        "gym_env_vectorize_mode",
        "num_cpus_per_env_runner",
        "num_gpus_per_env_runner",
        "custom_resources_per_env_runner",
        "rollout_fragment_length",
        "batch_mode",
        "sample_timeout_s",
    ),
    "learners": (
        "num_learners",
        "num_cpus_per_learner",
        "num_gpus_per_learner",
        "num_aggregator_actors_per_learner",
        "custom_resources_per_learner",
        "local_gpu_idx",
    ),
    "evaluation": (
        "evaluation_num_env_runners",
        "evaluation_interval",
        "evaluation_duration",
        "evaluation_parallel_to_training",
        "evaluation_config",
    ),
    "resources": (
        "num_cpus_for_main_process",
        "custom_resources_for_main_process",
        "num_gpus",
        "placement_strategy",
    ),
    "offline_data": ("dataset_num_iters_per_learner", "map_batches_kwargs"),
    "training": ("train_batch_size_per_learner", "minibatch_size", "num_epochs"),
}
METHOD_OF = {name: method for method, names in _METHODS.items() for name in names}
# Their method raises on a search space.
_CHECKED = ("num_envs_per_env_runner", "rollout_fragment_length", "batch_mode")

# RLlib has no settings of these names: they are overrides inside `evaluation_config`.
EVAL_OVERRIDES = {
    "num_cpus_per_eval_runner": "num_cpus_per_env_runner",
    "num_gpus_per_eval_runner": "num_gpus_per_env_runner",
}


def in_rllib_terms(settings: Settings) -> dict[str, Any]:
    direct = {name: value for name, value in settings.items() if name not in EVAL_OVERRIDES}
    nested = {inner: settings[name] for name, inner in EVAL_OVERRIDES.items() if name in settings}
    return merged(direct, {"evaluation_config": nested}) if nested else direct


def merged(settings: Settings, more: Settings) -> dict[str, Any]:
    """Later settings win, but overrides for evaluation add up, as they do in RLlib."""
    result = {**settings, **more}
    if settings.get("evaluation_config") and more.get("evaluation_config"):
        result["evaluation_config"] = {**settings["evaluation_config"], **more["evaluation_config"]}
    return result


def config_calls(settings: Settings, config: str, writer: Writer) -> list[str]:
    calls: dict[str, list[str]] = {}
    assignments = []
    for name, value in settings.items():
        code = writer.write(value)
        if name == "framework":
            calls["framework"] = [code]
        elif name in METHOD_OF and (name not in _CHECKED or _passes_check(plain(value))):
            calls.setdefault(METHOD_OF[name], []).append(f"{name}={code}")
        else:
            assignments.append(f"{config}[{name!r}] = {code}")
    lines = [f"{config}.{method}({', '.join(arguments)})" for method, arguments in calls.items()]
    return lines + assignments


def _passes_check(value: object) -> bool:
    if isinstance(value, str):
        return value in ("auto", "truncate_episodes", "complete_episodes")
    return isinstance(value, int) and value > 0


def settings_fix(action: str, cost: str = "", /, **settings: object) -> Fix:
    settings, writer = in_rllib_terms(settings), Writer()
    python = writer.program(config_calls(settings, "config", writer))
    return make_fix(action, cost, python=python, settings=settings)
