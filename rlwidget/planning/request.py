"""What a config asks of Ray, and why launching it would raise."""

from collections.abc import Iterator

from ..adapter import configs
from ..common import words
from ..common.resources import UNIT, Bundle, covers
from ..common.settings import Launch, Settings
from .needs import MAX_BUNDLES, expected_bundles, name_bundles
from .problems import Cause, Problem
from .scheduler import STRATEGIES
from .source import Source

_PINNED_ROLES = ("env_runner", "eval_runner", "offline_eval_runner")


def request_of(
    source: Source, needs: Settings, launch: Launch
) -> tuple[list[Bundle], str | None, list[Problem]]:
    """The strategy is None when built: there is no group."""
    bundles = expected_bundles(needs, launch)
    strategy = needs["placement_strategy"] if launch == "tune" else None
    problems = [*source.refusals.values(), *_unchecked_by_rllib(source, needs)]
    try:
        with configs.quietly():
            asked = _ask(source, launch)
    except Exception as error:
        asked = None
        blamed = configs.blamed_settings(error, (unknown.key for unknown in source.unknown_keys))
        problems.append(Problem(configs.refusal_text(error), blamed=blamed))
    if asked:
        requested, strategy = asked
        if len(requested) > MAX_BUNDLES:
            raise ValueError(
                f"{source.algorithm.__name__} asks for {len(requested):,} bundles; "
                f"the limit is {MAX_BUNDLES:,}."
            )
        bundles = name_bundles(requested, bundles)
    if launch == "tune" and strategy not in STRATEGIES:
        reason = f"Ray has no placement strategy {strategy!r}: {', '.join(STRATEGIES)}."
        problems.append(Problem(reason, Cause.UNKNOWN_STRATEGY))
        strategy = "PACK"
    if bundles and bundles[0] == Bundle("main", {}):
        del bundles[0]
    problems += _refused_by_ray(bundles, launch)
    if launch == "tune" and asked and not problems:
        is_overridden = source.overrides_resources
        cause = Cause.OVERRIDDEN_BUNDLE_TOO_SMALL if is_overridden else Cause.BUNDLE_TOO_SMALL
        problems += _misfits(bundles, expected_bundles(needs, "build"), cause)
    return bundles, strategy, problems


def _ask(source: Source, launch: Launch) -> tuple[list[dict[str, float]], str] | None:
    """Validate as that launch would, and under Tune return the class's own request."""
    if launch == "build" or source.overrides_resources:
        config = source.fresh_config()
        config.validate()
        if evaluation := config.get_evaluation_config_object():
            evaluation.validate()
    if launch == "build":
        return None
    settings = source.config.to_dict()
    if source.function is not None:
        return configs.unpack_request(configs.function_request(source.function, settings))
    return configs.unpack_request(source.algorithm.default_resource_request(settings))


def _unchecked_by_rllib(source: Source, needs: Settings) -> Iterator[Problem]:
    """Configs that pass RLlib's validation and raise later."""
    config = source.config
    if needs["enable_rl_module_and_learner"]:
        if config.framework_str != "torch":
            yield Problem(
                f"The default API stack runs only on torch, not on {config.framework_str!r}."
            )
        is_pipeline = configs.family(source.algorithm).is_pipeline
        if needs["num_aggregator_actors_per_learner"] and not is_pipeline:
            yield Problem(
                f"Only IMPALA and APPO can use aggregators: {source.algorithm.__name__}'s learner "
                "raises at its first update."
            )
    if not needs["num_envs_per_env_runner"]:
        yield Problem("num_envs_per_env_runner must be 1 or more.")
    if configs.is_async_mode(needs["gym_env_vectorize_mode"]) and config.is_multi_agent:
        yield Problem("The async vector mode raises on multi-agent envs.", Cause.ASYNC_MULTI_AGENT)


def _refused_by_ray(bundles: list[Bundle], launch: Launch) -> Iterator[Problem]:
    distinct = {(bundle.role, *bundle.resources.items()): bundle for bundle in bundles}
    for role, resources in distinct.values():
        name = words.ROLE_NAMES[role]
        gpus = resources.get("GPU", 0)
        if gpus > 1 and gpus % 1:
            reason = f"Each {name} asks for {gpus:g} GPUs, but above 1 Ray takes only whole GPUs."
            yield Problem(reason)
        if any(value < 1 / UNIT for value in resources.values()):
            yield Problem(f"Each {name} asks for less than Ray's smallest amount, {1 / UNIT:g}.")
        if launch == "tune" and not resources:
            reason = (
                f"Each {name} reserves nothing, and a placement group cannot have an empty "
                "bundle. Tune fails with 'pop from an empty set'."
            )
            yield Problem(reason, Cause.EMPTY_BUNDLE)


def _misfits(bundles: list[Bundle], workers: list[Bundle], cause: Cause) -> Iterator[Problem]:
    """Runner n must take bundle n; learners and aggregators take what is left."""
    left = [dict(bundle.resources) for bundle in bundles]
    if bundles[0].role == "main":
        left[0] = {}
    search_from = 0
    for position, (role, need) in enumerate(workers, start=1):
        if role in _PINNED_ROLES:
            usable = range(position, min(position + 1, len(left)))
        else:
            # Workers of one role are alike, so the next one need not look at full bundles again.
            if workers[position - 2].role != role:
                search_from = 0
            usable = range(search_from, len(left))
        home = next((index for index in usable if covers(left[index], need)), None)
        if home is None:
            fits_some = any(covers(bundle.resources, need) for bundle in bundles)
            where = f"bundle {position}" if role in _PINNED_ROLES else "a bundle"
            reason = (
                f"One {words.ROLE_NAMES[role]} needs {words.amounts(need)} in {where}, and the "
                f"trial's group of {words.count(len(bundles), 'bundle')} has no room for it there."
            )
            yield Problem(reason, cause, hangs=fits_some and bool(usable))
            return
        search_from = 0 if role in _PINNED_ROLES else home
        for name, value in need.items():
            left[home][name] = round(left[home][name] - value, 6)
