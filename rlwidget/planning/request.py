"""What a config asks of Ray, and why launching it would raise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..adapter import configs
from ..common import words
from ..common.resources import UNIT, Bundle, covers
from ..common.settings import Settings
from .needs import MAX_BUNDLES, expected_bundles, name_bundles
from .scheduler import STRATEGIES
from .source import Source

_PINNED_ROLES = ("env_runner", "eval_runner", "offline_eval_runner")


class Problem(NamedTuple):
    """A reason not to start. `code` is that of the finding that reports it."""

    code: str
    reason: str
    hangs: bool = False


@dataclass(frozen=True)
class Request:
    bundles: tuple[Bundle, ...]
    strategy: str | None  # None when built: there is no group
    problems: tuple[Problem, ...]


def request_of(source: Source, needs: Settings, launch: str) -> Request:
    bundles = expected_bundles(needs, launch)
    strategy = needs["placement_strategy"] if launch == "tune" else None
    reasons = [*source.refusals, *_unchecked_by_rllib(source, needs)]
    try:
        with configs.quietly():
            asked = _ask(source, launch)
    except Exception as error:
        asked = None
        reasons.append(_reason(error))
    if asked:
        if len(asked[0]) > MAX_BUNDLES:
            raise ValueError(
                f"{source.algorithm.__name__} asks for {len(asked[0]):,} bundles; "
                f"the limit is {MAX_BUNDLES:,}."
            )
        bundles, strategy = name_bundles(asked[0], bundles), asked[1]
    if launch == "tune" and strategy not in STRATEGIES:
        reasons.append(f"Ray has no placement strategy {strategy!r}: {', '.join(STRATEGIES)}.")
        strategy = "PACK"
    if bundles and bundles[0] == Bundle("main", {}):
        del bundles[0]
    problems = [Problem("invalid-config", reason) for reason in reasons]
    problems += _refused_by_ray(bundles, launch)
    if launch == "tune" and asked and not problems:
        code = "resources-overridden" if source.replaced_request else "invalid-config"
        problems += _misfits(bundles, expected_bundles(needs, "build"), code)
    return Request(tuple(bundles), strategy, tuple(problems))


def _ask(source: Source, launch: str) -> tuple[list[dict[str, float]], str] | None:
    """Validate as that launch would, and under Tune return the class's own request."""
    if launch == "build" or source.replaced_request:
        config = source.config.copy(copy_frozen=False)
        config.validate()
        if evaluation := config.get_evaluation_config_object():
            evaluation.validate()
    if launch == "build":
        return None
    request = source.replaced_request or source.algorithm.default_resource_request
    return configs.unpack_request(request(source.config.to_dict()))


def _reason(error: Exception) -> str:
    text = " ".join(str(error).partition("To suppress all validation")[0].split())
    return text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


def _unchecked_by_rllib(source: Source, needs: Settings) -> Iterator[str]:
    """Configs that pass RLlib's validation and raise later."""
    config: Any = source.config
    if needs["enable_rl_module_and_learner"]:
        if config.framework_str != "torch":
            yield f"The default API stack runs only on torch, not on {config.framework_str!r}."
        if needs["num_aggregator_actors_per_learner"] and (
            not configs.family(source.algorithm).is_pipeline
        ):
            yield (
                f"Only IMPALA and APPO can use aggregators: {source.algorithm.__name__}'s learner "
                "raises at its first update."
            )
    if not needs["num_envs_per_env_runner"]:
        yield "num_envs_per_env_runner must be 1 or more."
    if configs.is_async_mode(needs["gym_env_vectorize_mode"]) and config.is_multi_agent:
        yield "The async vector mode raises on multi-agent envs."


def _refused_by_ray(bundles: list[Bundle], launch: str) -> Iterator[Problem]:
    distinct = {(bundle.role, *bundle.resources.items()): bundle for bundle in bundles}
    for role, resources in distinct.values():
        name = words.ROLE_NAMES[role]
        gpus = resources.get("GPU", 0)
        if gpus > 1 and gpus % 1:
            reason = f"Each {name} asks for {gpus:g} GPUs, but above 1 Ray takes only whole GPUs."
            yield Problem("invalid-config", reason)
        if any(value < 1 / UNIT for value in resources.values()):
            reason = f"Each {name} asks for less than Ray's smallest amount, {1 / UNIT:g}."
            yield Problem("invalid-config", reason)
        if launch == "tune" and not resources:
            reason = (
                f"Each {name} reserves nothing, and a placement group cannot have an empty "
                "bundle. Tune fails with 'pop from an empty set'."
            )
            yield Problem("zero-cpu-workers", reason)


def _misfits(bundles: list[Bundle], workers: list[Bundle], code: str) -> Iterator[Problem]:
    """Runner n must take bundle n; learners and aggregators take what is left."""
    left = [dict(bundle.resources) for bundle in bundles]
    if bundles[0].role == "main":
        left[0] = {}
    search_from = 0
    for position, (role, need) in enumerate(workers, start=1):
        if role in _PINNED_ROLES:
            room = range(position, min(position + 1, len(left)))
        else:
            # Workers of one role are alike, so the next one need not look at full bundles again.
            search_from *= workers[position - 2].role == role
            room = range(search_from, len(left))
        home = next((index for index in room if covers(left[index], need)), None)
        if home is None:
            fits_some = any(covers(bundle.resources, need) for bundle in bundles)
            where = f"bundle {position}" if role in _PINNED_ROLES else "a bundle"
            reason = (
                f"One {words.ROLE_NAMES[role]} needs {words.amounts(need)} in {where}, and the "
                f"trial's group of {words.count(len(bundles), 'bundle')} has no room for it there."
            )
            yield Problem(code, reason, hangs=fits_some and bool(room))
            return
        search_from = 0 if role in _PINNED_ROLES else home
        for name, value in need.items():
            left[home][name] = round(left[home][name] - value, 6)
