"""What a config asks of Ray, and why launching it would raise."""

from collections.abc import Iterator
from itertools import groupby

from ..adapter import configs
from ..adapter.ray_types import AlgorithmConfig
from ..adapter.resource_settings import CUSTOM, MAX_BUNDLES
from ..common import words
from ..common.resources import UNIT, Bundle, covers
from ..common.settings import Launch, Settings
from .needs import expected_bundles, name_bundles
from .problems import Cause, Problem, quoted_problem
from .sampling import endless_check, quicker_to_check, senseless_sizes
from .scheduler import STRATEGIES
from .source import OWN_SPACE, Source

_PINNED_ROLES = ("env_runner", "eval_runner", "offline_eval_runner")
# Whether each of these is set decides which bundles there are.
_SHAPING = (
    *CUSTOM,
    "num_env_runners",
    "evaluation_num_env_runners",
    "evaluation_interval",
    "num_offline_eval_runners",
    "num_learners",
    "num_aggregator_actors_per_learner",
    "num_cpus_for_main_process",
    "enable_rl_module_and_learner",
    "offline",
)
# Shapes of config for which RLlib asked for just the bundles that we expected. Asking takes
# milliseconds, nearly all in copies. Another variant of such a shape is only validated.
Precedents = set[str]


def _shape(source: Source, needs: Settings) -> str:
    present = [bool(needs[name]) for name in _SHAPING]
    # Evaluation's own config is validated only when RLlib is asked.
    evaluation = source.config.evaluation_config, source.config.evaluation_duration_unit
    return repr((present, needs["num_learners"] > 1, needs["placement_strategy"], evaluation))


def request_of(
    source: Source, needs: Settings, launch: Launch, precedents: Precedents
) -> tuple[list[Bundle], str | None, list[Problem]]:
    """The strategy is None when built: there is no group."""
    if source.is_opaque:
        return _declared(source)
    bundles = expected_bundles(needs, launch)
    strategy = needs["placement_strategy"] if launch == "tune" else None
    senseless = list(senseless_sizes(source.config, needs)) or list(endless_check(source, needs))
    problems = [*source.refusals.values(), *_unchecked_by_rllib(source, needs), *senseless]
    asked, is_asked = None, False
    try:
        with configs.quietly():
            if senseless:
                pass  # RLlib might never answer
            elif precedents and _shape(source, needs) in precedents:
                _to_check(source, needs).validate()
            else:
                asked, is_asked = _ask(source, _to_check(source, needs), launch), True
    except Exception as error:
        blamed = configs.blamed_settings(error, (unknown.key for unknown in source.unknown_keys))
        reason, framework = configs.refusal_text(error), source.config.framework_str
        if framework != "torch" and needs["enable_rl_module_and_learner"]:  # it advises TensorFlow
            reason = f"RLlib's new API stack runs only on torch, and framework is {framework!r}."
        problems.append(quoted_problem(reason, blamed))
    is_as_expected = is_asked and asked in (None, ([one.resources for one in bundles], strategy))
    if asked and not is_as_expected:
        requested, strategy = asked
        if len(requested) > MAX_BUNDLES:
            raise ValueError(
                f"{source.algorithm.__name__} asks for {len(requested):,} bundles; "
                f"the limit is {MAX_BUNDLES:,}."
            )
        bundles = name_bundles(requested, bundles)
    # Without a head the bundles shift, and whether each worker fits its own must be worked out.
    is_aligned = is_as_expected and (launch == "build" or bool(bundles[0].resources))
    if is_aligned and not source.request_may_vary:
        precedents.add(_shape(source, needs))
    if launch == "tune" and strategy not in STRATEGIES:
        reason = f"Ray has no placement strategy {strategy!r}: {', '.join(STRATEGIES)}."
        problems.append(Problem(reason, Cause.UNKNOWN_STRATEGY))
        strategy = "PACK"
    if bundles and bundles[0] == Bundle("main", {}):
        del bundles[0]
    problems += _refused_by_ray(bundles, launch)
    if launch == "tune" and asked and not is_aligned and not problems:
        is_overridden = source.overrides_resources
        cause = Cause.OVERRIDDEN_BUNDLE_TOO_SMALL if is_overridden else Cause.BUNDLE_TOO_SMALL
        problems += _misfits(bundles, expected_bundles(needs, "build"), cause)
    return bundles, strategy, problems


def _declared(source: Source) -> tuple[list[Bundle], str, list[Problem]]:
    try:
        request = configs.function_request(source.function, getattr(source.config, OWN_SPACE))
        asked, strategy = configs.unpack_request(request)
    except Exception as error:
        reason = f"Its resource request raises {words.describe_error(error)}"
        return [], "PACK", [quoted_problem(reason)]
    bundles = [bundle for bundle in name_bundles(asked, []) if bundle.resources]
    return bundles, strategy, list(_refused_by_ray(bundles, "tune"))


def _to_check(source: Source, needs: Settings) -> AlgorithmConfig:
    config = configs.shallow_copy(source.config)
    configs.stand_in_for_spaces(config, source.reading.lost)
    vars(config).update(quicker_to_check(source, needs))
    return config


def _ask(
    source: Source, config: AlgorithmConfig, launch: Launch
) -> tuple[list[dict[str, float]], str] | None:
    """Validate as that launch would, and under Tune return the class's own request."""
    if launch == "build" or source.overrides_resources:
        fresh = config.copy(copy_frozen=False)
        fresh.validate()
        if evaluation := fresh.get_evaluation_config_object():
            evaluation.validate()
    if launch == "build":
        return None
    settings = config.to_dict()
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
                "fails at its first update."
            )
    if configs.is_async_mode(needs["gym_env_vectorize_mode"]) and config.is_multi_agent:
        yield Problem(
            "RLlib's async vector mode does not support multi-agent envs.", Cause.ASYNC_MULTI_AGENT
        )


def _refused_by_ray(bundles: list[Bundle], launch: Launch) -> Iterator[Problem]:
    distinct = {(bundle.role, *bundle.resources.items()): bundle for bundle, _ in groupby(bundles)}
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
                f"Each {name} reserves nothing, and a placement group cannot have an empty bundle."
            )
            details = "Tune fails with 'pop from an empty set'."
            yield Problem(reason, Cause.EMPTY_BUNDLE, details=details)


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
                f"trial's group of {words.count(len(bundles), 'bundle')} has too little there."
            )
            yield Problem(reason, cause, hangs=fits_some and bool(usable))
            return
        search_from = 0 if role in _PINNED_ROLES else home
        for name, value in need.items():
            left[home][name] = round(left[home][name] - value, 6)
