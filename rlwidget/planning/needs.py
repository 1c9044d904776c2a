"""The settings that decide what RLlib reserves, as plain values that are quick to vary."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from ..adapter import configs
from ..adapter.ray_types import AlgorithmConfig
from ..common.literals import plain
from ..common.resources import Bundle, Resources, covers, is_quantity
from ..common.settings import EVAL_OVERRIDES, Settings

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


def read_needs(config: AlgorithmConfig) -> dict[str, Any]:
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
    count = 1 + sum(times for _, _, times in _workers({**needs, "offline": False}, "build"))
    if count > MAX_BUNDLES:
        raise ValueError(f"This config asks for {count:,} bundles; the limit is {MAX_BUNDLES:,}.")
    return needs


def changed_needs(needs: Settings, change: Settings) -> dict[str, Any]:
    overrides = change.get("evaluation_config", {})
    lifted = {
        name: overrides[inner] for name, inner in EVAL_OVERRIDES.items() if inner in overrides
    }
    return {**needs, **change, **lifted}


def batch_size(config: AlgorithmConfig) -> int | None:
    if not is_quantity(configs.own_batch_size(config)[1]):
        return None
    try:
        return int(config.total_train_batch_size)
    except (TypeError, ValueError, OverflowError):
        return None


def eval_value(needs: Settings, name: str) -> Any:
    """Evaluation runners get what env runners get, unless it is overridden."""
    return needs[name if name in needs else name.replace("eval_runner", "env_runner")]


def learner_cpus(needs: Settings) -> float:
    cpus: float | Literal["auto"] = needs["num_cpus_per_learner"]
    if cpus == "auto":
        return 0.0 if needs["num_gpus_per_learner"] else 1.0
    return cpus


def learner_gpus(needs: Settings) -> float:
    if needs["enable_rl_module_and_learner"]:
        return float(needs["num_gpus_per_learner"])
    return 0.0 if needs["_fake_gpus"] else float(needs["num_gpus"])


def learner_is_local(needs: Settings) -> bool:
    return not (needs["enable_rl_module_and_learner"] and needs["num_learners"])


def _resources(cpus: float, gpus: float, custom: Resources) -> dict[str, float]:
    asked = {"CPU": cpus, "GPU": gpus, **custom}
    return {name: float(value) for name, value in asked.items() if value}


def _workers(needs: Settings, launch: str) -> Iterator[tuple[str, Resources, int]]:
    def of(kind: str) -> dict[str, float]:
        names = (f"{prefix}_per_{kind}" for prefix in ("num_cpus", "num_gpus", "custom_resources"))
        return _resources(*(eval_value(needs, name) for name in names))

    if launch == "tune" or not needs["offline"]:
        yield "env_runner", of("env_runner"), needs["num_env_runners"]
    yield "eval_runner", of("eval_runner"), needs["evaluation_num_env_runners"]
    yield "offline_eval_runner", of("offline_eval_runner"), needs["num_offline_eval_runners"]
    if needs["enable_rl_module_and_learner"]:
        learners, aggregators = needs["num_learners"], needs["num_aggregator_actors_per_learner"]
        inside = aggregators if launch == "tune" and learners else 0
        cpus, custom = learner_cpus(needs) + inside, needs["custom_resources_per_learner"]
        yield "learner", _resources(cpus, learner_gpus(needs), custom), learners
        yield "aggregator", {"CPU": 1.0}, 0 if inside else aggregators * (learners or 1)


def expected_bundles(needs: Settings, launch: str) -> list[Bundle]:
    """What RLlib itself would ask for. Under Tune the first is the head, even if it is empty."""
    bundles = []
    if launch == "tune":
        cpus, gpus = needs["num_cpus_for_main_process"], 0.0
        if learner_is_local(needs):
            gpus = learner_gpus(needs)
            cpus = max(cpus, learner_cpus(needs)) if needs["enable_rl_module_and_learner"] else cpus
        custom = needs["custom_resources_for_main_process"]
        bundles.append(Bundle("main", _resources(cpus, gpus, custom)))
    for role, resources, times in _workers(needs, launch):
        bundles += [Bundle(role, resources)] * times
    return bundles


def name_bundles(requested: Sequence[Resources], expected: Sequence[Bundle]) -> list[Bundle]:
    """Give roles to a class's own bundles. Exact matches count first, then roomier bundles."""

    def matched(exactly: bool) -> list[Bundle]:
        named, waiting = [Bundle("main", requested[0])], list(reversed(expected[1:]))
        for resources in requested[1:]:
            need = waiting[-1].resources if waiting else None
            is_next = need is not None and (
                resources == need if exactly else covers(resources, need)
            )
            named.append(Bundle(waiting.pop().role if is_next else "other", resources))
        return named

    namings = matched(exactly=True), matched(exactly=False)
    return min(namings, key=lambda bundles: sum(bundle.role == "other" for bundle in bundles))
