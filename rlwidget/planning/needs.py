"""What a config's settings make RLlib reserve. They are plain values, and so quick to vary."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from ..adapter.ray_types import AlgorithmConfig
from ..adapter.resource_settings import MAX_BUNDLES, read_resource_settings
from ..common.resources import Bundle, Resources, covers
from ..common.settings import EVAL_OVERRIDES, Settings


def read_needs(config: AlgorithmConfig) -> dict[str, Any]:
    needs = read_resource_settings(config)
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


def eval_value(needs: Settings, name: str) -> Any:
    """Eval runners get what env runners get, unless it is overridden."""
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
