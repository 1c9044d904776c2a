"""Finds the settings in a dict that does not hold them flat. What is in doubt is refused."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from ..adapter import configs
from ..common.settings import METHOD_OF
from ..common.words import listing
from ..planning.axes import DECISIVE
from ..planning.original import Keys, OriginalDict
from .saved_values import is_unresolved, unresolved_error

_ALGORITHM_KEYS = ("algorithm", "run", "trainable")
_SETTINGS_KEYS = ("config", "param_space", "algorithm")
# AlgorithmConfig's methods whose arguments are named as the settings that they make.
SECTIONS = {
    *METHOD_OF.values(),
    *("environment", "rollouts", "framework", "api_stack", "multi_agent", "rl_module"),
    *("reporting", "debugging", "fault_tolerance", "checkpointing"),
}
_WANDB_OWN = ("_wandb", "wandb_version")
_WANDB_FIELDS = {"value", "desc", "values", "distribution", "min", "max"}
# A dict of the user's own may well have a batch size or a framework. It has none of these.
_TELLTALES = {
    name for name in (*DECISIVE, *configs.RENAMED) if name not in ("minibatch_size", "num_gpus")
}
_MOST_DEPTH = 6
_FLAT = 'Pass one flat dict of settings, such as {"env": "CartPole-v1", "num_env_runners": 4}.'

_Key = TypeVar("_Key")
IsSetting = Callable[[str], bool]
AnyDict = Mapping[object, object]


class Experiment(NamedTuple):
    """The dict that holds the settings, and what stands beside it."""

    settings: AnyDict
    root: Keys
    beside: AnyDict

    @property
    def algorithm(self) -> object:
        holders = (self.settings, self.beside)
        stated = (_unwrapped(one[key]) for key in _ALGORITHM_KEYS for one in holders if key in one)
        return next(stated, None)


def find_experiment(given: AnyDict, root: Keys = ()) -> Experiment:
    """Goes down through an experiment's name, and through its "config"."""
    for key in _SETTINGS_KEYS:
        inner = given.get(key)
        if isinstance(inner, Mapping) and (_is_rllibs(inner) or _is_tunes(given)):
            beside = {name: value for name, value in given.items() if name != key}
            return Experiment(inner, (*root, key), beside)
    runs = [repr(key) for key, one in given.items() if isinstance(one, Mapping) and _is_tunes(one)]
    if len(runs) > 1:
        raise ValueError(
            f"There are several experiments: {listing(runs)}. Pass one: of a dict as "
            f'experiments[{runs[0]}], and of a file as "FILE#{runs[0][1:-1]}".'
        )
    if len(given) == 1 and len(root) < _MOST_DEPTH:
        ((name, inner),) = given.items()
        is_own_name = isinstance(name, str) and name not in SECTIONS and not _is_setting(name)
        if is_own_name and isinstance(inner, Mapping) and _is_rllibs(inner):
            return find_experiment(inner, (*root, str(name)))
    return Experiment(given, root, {})


def flat_settings(
    experiment: Experiment, is_setting: IsSetting
) -> tuple[dict[str, object], OriginalDict]:
    """The settings by name, and where each of them was."""
    given, root = experiment.settings, experiment.root
    own = {key: value for key, value in named(given).items() if key not in _WANDB_OWN}
    wraps_values = bool(own) and all(map(_is_wrapped, own.values()))
    own = {key: _unwrapped(value) for key, value in own.items()} if wraps_values else named(given)
    settings: dict[str, object] = {}
    homes: dict[str, Keys] = {}

    def add(key: str, value: object, home: Keys) -> None:
        if key in settings and settings[key] != value:
            raise ValueError(f"The dict sets {key!r} in two places. {_FLAT}")
        settings[key], homes[key] = value, home

    has_sections = False
    for key, value in own.items():
        section = named(value) if key in SECTIONS and isinstance(value, Mapping) else {}
        if key in SECTIONS and key != "framework" and is_unresolved(value):
            raise unresolved_error(key, value)
        if any(is_setting(name) or name == "model_config" for name in section) and not wraps_values:
            has_sections = True
            for name, inner in section.items():
                add(name, inner, (*root, key))
        elif key not in _ALGORITHM_KEYS or not _names_an_algorithm(key, value):
            add(key, value, root)
    for key, value in named(experiment.beside).items():
        if key == "env":
            add(key, value, root[:-1])
        elif is_setting(key) or key == "resources_per_trial" or _telltale(key, value):
            raise ValueError(
                f"The dict has {key!r} beside {root[-1]!r}, so it is not clear which settings "
                f"count. {_FLAT}"
            )
    original = OriginalDict(
        root=root, homes=homes, has_sections=has_sections, wraps_values=wraps_values
    )
    return settings, original


def check_understood(settings: Mapping[str, object], is_setting: IsSetting) -> None:
    """Refuse settings that lie where they would be passed over, which leaves the defaults."""
    for key, value in settings.items():
        if not is_setting(key) and (found := _telltale(key, value)):
            raise ValueError(
                f"The dict has {found} under {key!r}, where RLlib does not look for it. {_FLAT} "
                "Of several experiments, pass one."
            )
        is_single_valued = key in DECISIVE or key in configs.RENAMED or key in ("env", "framework")
        if is_single_valued and isinstance(value, Mapping) and value.keys() & _WANDB_FIELDS:
            raise ValueError(
                f"{key} is {value!r:.80}. Pass the value itself, or tune.grid_search([...])."
            )


def named(given: Mapping[_Key, object]) -> dict[str, object]:
    if odd := [key for key in given if not isinstance(key, str)]:
        raise TypeError(f"The names of settings are strings, not {odd[0]!r}.")
    return {str(key): value for key, value in given.items()}


def _is_setting(name: str) -> bool:
    """For any algorithm, as the dict has not yet said which it is for."""
    return name in configs.common_setting_names() or name in configs.RENAMED


def _is_tunes(given: AnyDict) -> bool:
    return "run" in given or "trainable" in given


def _is_rllibs(given: AnyDict) -> bool:
    marks = {*_TELLTALES, *SECTIONS, *_ALGORITHM_KEYS, *_SETTINGS_KEYS, "env"}
    return not marks.isdisjoint(given)


def _names_an_algorithm(key: str, value: object) -> bool:
    return key == "algorithm" or isinstance(value, str | type)


def _is_wrapped(value: object) -> bool:
    return isinstance(value, Mapping) and value.keys() - {"desc"} == {"value"}


def _unwrapped(value: object) -> object:
    return value["value"] if isinstance(value, Mapping) and _is_wrapped(value) else value


def _telltale(key: object, value: object, depth: int = 0) -> str | None:
    """The first of RLlib's settings that lies under this key, or at the end of it."""
    name = str(key).replace("/", ".").rpartition(".")[2]
    if name in _TELLTALES or (depth and name == "num_gpus"):
        return repr(name)
    if configs.is_config(value):
        return "an AlgorithmConfig"
    if depth < _MOST_DEPTH and isinstance(value, Mapping | list | tuple) and len(value) < 1000:
        inside = value.items() if isinstance(value, Mapping) else enumerate(value)
        return next(filter(None, (_telltale(k, v, depth + 1) for k, v in inside)), None)
    return None
