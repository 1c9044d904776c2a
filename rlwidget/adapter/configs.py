"""Algorithm classes, configs and tuners, read without building anything."""

import copy
import difflib
import logging
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeGuard, cast

from ..common.families import FAMILIES, SYNC, Family
from ..common.resources import is_quantity
from ..common.words import short_name
from .ray_types import Algorithm, AlgorithmConfig, Trainable, Tuner

RENAMED = {
    "num_workers": "num_env_runners",
    "num_rollout_workers": "num_env_runners",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "num_cpus_per_worker": "num_cpus_per_env_runner",
    "num_gpus_per_worker": "num_gpus_per_env_runner",
    "custom_resources_per_worker": "custom_resources_per_env_runner",
    "num_cpus_for_driver": "num_cpus_for_main_process",
    "num_cpus_for_local_worker": "num_cpus_for_main_process",
    "num_learner_workers": "num_learners",
    "num_cpus_per_learner_worker": "num_cpus_per_learner",
    "num_gpus_per_learner_worker": "num_gpus_per_learner",
    "num_aggregation_workers": "num_aggregator_actors_per_learner",
    "evaluation_num_workers": "evaluation_num_env_runners",
    "evaluation_num_episodes": "evaluation_duration",
    "sgd_minibatch_size": "minibatch_size",
    "num_sgd_iter": "num_epochs",
    "ignore_worker_failures": "ignore_env_runner_failures",
    "recreate_failed_workers": "restart_failed_env_runners",
    "recreate_failed_env_runners": "restart_failed_env_runners",
    "max_num_worker_restarts": "max_num_env_runner_restarts",
    "delay_between_worker_restarts_s": "delay_between_env_runner_restarts_s",
    "num_consecutive_worker_failures_tolerance": "num_consecutive_env_runner_failures_tolerance",
    "validate_workers_after_construction": "validate_env_runners_after_construction",
    "worker_health_probe_timeout_s": "env_runner_health_probe_timeout_s",
    "worker_restore_timeout_s": "env_runner_restore_timeout_s",
    "metrics_smoothing_episodes": "metrics_num_episodes_for_smoothing",
    "min_iter_time_s": "min_time_s_per_iteration",
    "min_time_s_per_reporting": "min_time_s_per_iteration",
    "timesteps_per_iteration": "min_sample_timesteps_per_iteration",
}
# RLlib keeps some retired settings on every config, with this value.
RETIRED = -1
SPACE_OF_TUNER = "{}._local_tuner.param_space"  # as code; Tune has no public way to change it
_NAMED_IN_ERRORS = ("rollout_fragment_length", "dataset_num_iters_per_learner")
_LIMIT_NAMES = ("max_episode_steps", "max_steps", "max_cycles", "horizon", "episode_length")
_NOISY_LOGGERS = (
    "ray.rllib.algorithms.algorithm_config",
    "ray.rllib.utils.deprecation",
    "ray._common.deprecation",
    "ray.tune.search.sample",
)


def is_instance(value: object, module: str, class_name: str) -> bool:
    """`isinstance` that imports nothing: without its module, no instance can exist."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def is_config(value: object) -> bool:
    return is_instance(value, "ray.rllib.algorithms.algorithm_config", "AlgorithmConfig")


def is_tuner(value: object) -> bool:
    return is_instance(value, "ray.tune.tuner", "Tuner")


def is_algorithm_class(value: object) -> TypeGuard[type[Algorithm]]:
    from ray.rllib.algorithms.algorithm import Algorithm

    return isinstance(value, type) and issubclass(value, Algorithm)


def algorithm_class(algorithm: object) -> type[Algorithm]:
    """The class for a name, which may be one that the user registered with Tune."""
    if is_algorithm_class(algorithm):
        return algorithm
    if not isinstance(algorithm, str):
        raise TypeError(f"algorithm must be a name or an Algorithm class, not {algorithm!r}.")
    from ray.rllib.algorithms.registry import ALGORITHMS

    if algorithm in ALGORITHMS:
        return cast("type[Algorithm]", ALGORITHMS[algorithm]()[0])
    if is_algorithm_class(registered := registered_trainable(algorithm)):
        return registered
    names = {name.upper(): name for name in ALGORITHMS}
    nearest = difflib.get_close_matches(algorithm.upper()[:50], names, n=1, cutoff=0.4)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"Unknown algorithm {algorithm!r}.{hint} RLlib has {', '.join(ALGORITHMS)}.")


def family(algorithm: type) -> Family:
    ancestors = {base.__name__ for base in algorithm.__mro__ if base.__module__.startswith("ray.")}
    return next((one for one in FAMILIES.values() if ancestors & set(one.ancestors)), SYNC)


def setting_names(default: AlgorithmConfig) -> set[str]:
    """The names that a config of this kind understands, in any spelling."""
    settable = {
        name
        for base in type(default).__mro__
        for name, member in vars(base).items()
        if isinstance(member, property) and member.fset
    }
    return {*vars(default), *default.to_dict(), *settable, "multiagent", "rl_module_spec"}


@cache
def common_setting_names() -> frozenset[str]:
    """The names that every algorithm understands."""
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

    with quietly():
        return frozenset(setting_names(AlgorithmConfig()))


def value_in(config: AlgorithmConfig, setting: str, otherwise: object) -> object:
    name = attribute_name(config, setting)
    return vars(config).get(name, vars(config).get(f"_{name}", otherwise))


def stand_in_for_spaces(config: AlgorithmConfig, lost: Iterable[str]) -> None:
    """For validation, which asks only whether they are there."""
    for name in {"observation_space", "action_space"}.intersection(lost):
        import gymnasium

        vars(config)[name] = gymnasium.spaces.Box(0, 1)


def is_dump(names: Iterable[object]) -> bool:
    """Whether these are the keys of a whole config, and not of a few changes to one."""
    return len(common_setting_names().intersection(names)) > len(common_setting_names()) / 2


def is_rllibs_algorithm(name: str) -> bool:
    from ray.rllib.algorithms.registry import ALGORITHMS

    return name in ALGORITHMS


def algorithm_of_dump(dump: Mapping[object, object]) -> str | None:
    """A whole config does not name its algorithm, but each has settings of its own."""
    from ray.rllib.algorithms.registry import ALGORITHMS

    def own(names: Iterable[object]) -> set[str]:
        return {str(name).strip("_") for name in set(names) - common_setting_names()}

    likeness, given = {}, own(name for name, value in dump.items() if value != RETIRED)
    for name in ALGORITHMS:
        with suppress(ImportError):  # DreamerV3 once needed TensorFlow
            default = algorithm_class(name).get_default_config().to_dict()
            its = own(key for key, value in default.items() if value != RETIRED)
            equal = sum(dump.get(key) == value for key, value in default.items() if key in its)
            if len(its & given) >= 0.8 * len(its):
                likeness[name] = len(its & given) - len(its - given), equal
    return max(likeness, key=likeness.__getitem__, default=None)


def own_batch_size(config: AlgorithmConfig) -> tuple[str, object]:
    """The setting that the batch's size comes from, and its value as it was given."""
    if config._train_batch_size_per_learner is None:
        return "train_batch_size", config.train_batch_size
    return "train_batch_size_per_learner", config._train_batch_size_per_learner


def shallow_copy(config: AlgorithmConfig) -> AlgorithmConfig:
    """A tenth of a full copy's cost, and deep enough for the few writes that validation makes."""
    copied = copy.copy(config)
    vars(copied).update({k: v.copy() for k, v in vars(config).items() if type(v) is dict})
    return copied


def attribute_name(config: AlgorithmConfig, setting: str) -> str:
    return str(config._translate_special_keys(setting, warn_deprecated=False))


def is_frozen(config: AlgorithmConfig) -> bool:
    return bool(getattr(config, "_is_frozen", False))


def is_offline(config: AlgorithmConfig) -> bool:
    return bool(config.is_offline and not getattr(config, "is_online", False))


@cache
def _takes_capital_modes(config_class: type[AlgorithmConfig]) -> bool:
    default = config_class().gym_env_vectorize_mode
    return isinstance(default, str) and default.isupper()


def vector_mode(name: str) -> str:
    """Older RLlib takes only "ASYNC" and "SYNC", newer only "async" and "sync"."""
    module = sys.modules.get("ray.rllib.algorithms.algorithm_config")
    return name.upper() if module and _takes_capital_modes(module.AlgorithmConfig) else name


def mode_name(mode: object) -> str:
    return str(getattr(mode, "value", mode)).lower()


def is_async_mode(mode: object) -> bool:
    return mode_name(mode) == "async"


def data_worker_cpus(config: AlgorithmConfig) -> float:
    """What Ray Data needs outside the bundles: its pool of actors, and one task that reads."""
    if not config.is_offline:
        return 0
    options = config.map_batches_kwargs or {}
    pool = options.get("concurrency") or max(2, config.num_learners)
    pool = pool[0] if isinstance(pool, tuple | list) else pool
    reader = 0 if config.materialize_data else 1
    return float(pool * options.get("num_cpus", 1) + reader)


def env_name(config: AlgorithmConfig) -> str:
    env = config.env
    return short_name(env if isinstance(env, str) else str(getattr(env, "__name__", "")))


def episode_limit(config: AlgorithmConfig) -> int | None:
    """An episode's time limit, where it can be read without making the env."""
    import gymnasium

    spec = gymnasium.registry.get(config.env) if isinstance(config.env, str) else None
    stated = [
        *(dict(config.env_config or {}).get(name) for name in _LIMIT_NAMES),
        *(getattr(holder, name, None) for holder in (spec, config.env) for name in _LIMIT_NAMES),
    ]
    return next((int(limit) for limit in stated if limit and is_quantity(limit)), None)


def learning_starts(config: AlgorithmConfig) -> int:
    """The steps that an algorithm with a replay buffer samples before its first update."""
    return int(getattr(config, "num_steps_sampled_before_learning_starts", 0) or 0)


def overrides_resources(trainable: type[Trainable]) -> bool:
    """Whether `tune.with_resources` made this class."""
    return any("with_resources.<locals>" in base.__qualname__ for base in trainable.__mro__)


def has_own_request(algorithm: type[Algorithm]) -> bool:
    return not algorithm.default_resource_request.__module__.startswith("ray.")


def unpack_request(request: Any) -> tuple[list[dict[str, float]], str]:
    """The bundles and strategy of a trainable's request. The first is the head, even if empty."""
    if not hasattr(request, "bundles"):
        from ray.tune.execution.placement_groups import resource_dict_to_pg_factory

        request = resource_dict_to_pg_factory(request)
    head: list[dict[str, float]] = [{}] if request.head_bundle_is_empty else []
    return head + request._bundles, str(request.strategy)


def tuner_parts(tuner: Tuner) -> tuple[Any, dict[str, Any]]:
    """A Tuner's trainable and search space."""
    internal = getattr(tuner, "_local_tuner", None)
    if internal is None:
        raise ValueError("This Tuner uses Ray Client. Pass its config instead.")
    return internal.trainable, internal.param_space or {}


def function_request(function: object, config: dict[str, object]) -> object:
    """What Tune reserves for a trainable that is no algorithm."""
    if hasattr(function, "default_resource_request"):
        return function.default_resource_request(config)
    resources: Any = getattr(function, "_resources", None)
    return resources(config) if works_out_request(function) else resources


def works_out_request(trainable: object) -> bool:
    """Whether what it reserves may follow from its config."""
    if hasattr(trainable, "default_resource_request"):
        return not trainable.default_resource_request.__qualname__.startswith("Trainable.")
    resources = getattr(trainable, "_resources", None)
    return callable(resources) and not hasattr(resources, "bundles")


def registered_trainable(name: str) -> object:
    """What `tune.register_trainable` gave this name, unless RLlib has it; else the name."""
    from ray.rllib.algorithms.registry import ALGORITHMS
    from ray.tune.registry import TRAINABLE_CLASS, _global_registry

    is_users = name not in ALGORITHMS and _global_registry.contains(TRAINABLE_CLASS, name)
    return _global_registry.get(TRAINABLE_CLASS, name) if is_users else name


def blank_algorithm() -> type[Algorithm]:
    from ray.rllib.algorithms.algorithm import Algorithm

    return cast("type[Algorithm]", Algorithm)


def blamed_settings(error: Exception, unknown_keys: Iterable[str]) -> frozenset[str]:
    """The settings that RLlib refuses with this error, which only its text tells."""
    named = [name for name in _NAMED_IN_ERRORS if name in str(error)]
    quoted = [key for key in unknown_keys if repr(key) in str(error)]
    return frozenset(named + quoted)


def refusal_text(error: Exception) -> str:
    """On one line, without RLlib's hint on how to turn validation off."""
    text = " ".join(str(error).partition("To suppress all validation")[0].split())
    return text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


@contextmanager
def quietly() -> Iterator[None]:
    """Drop the advice that RLlib logs on each validation, in this thread only."""
    thread = threading.get_ident()

    def from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    loggers = [logging.getLogger(name) for name in _NOISY_LOGGERS]
    for logger in loggers:
        logger.addFilter(from_another_thread)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(from_another_thread)
