"""What the user holds (a config, a dict or a Tuner), and the changes made to it since."""

from __future__ import annotations

import copy
import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from ..adapter import configs
from ..common.settings import Settings, as_python, in_rllib_terms, merged
from ..common.words import describe_error


@dataclass(frozen=True)
class Stray:
    """A key that RLlib does not know by that name."""

    key: str
    value: Any
    meant: str | None
    is_old_name: bool


@dataclass(frozen=True)
class Source:
    algorithm: Any
    base: Any  # our own copy, as an AlgorithmConfig with today's names
    given: Any  # for a dict, the keys that it had; else None
    was_frozen: bool = False
    all_strays: tuple[Stray, ...] = ()
    all_refusals: Mapping[str, str] = field(default_factory=dict)
    # Set if Tune reserves something other than what the algorithm asks for.
    replaced_request: Callable[[dict[str, Any]], Any] | None = None
    changes: Settings = field(default_factory=dict)

    def changed(self, settings: Settings) -> Source:
        return replace(self, changes=merged(self.changes, in_rllib_terms(settings)))

    @property
    def strays(self) -> list[Stray]:
        return [stray for stray in self.all_strays if stray.meant not in self.changes]

    @property
    def effective_changes(self) -> dict[str, Any]:
        """The changes, without those that were set back to what they were."""
        mended = {stray.meant for stray in self.all_strays} | self.all_refusals.keys()
        return {
            name: value
            for name, value in self.changes.items()
            if name in mended or self.base.get(name) != value
        }

    @property
    def refusals(self) -> list[str]:
        """Why RLlib would not take keys of the dict."""
        return [reason for key, reason in self.all_refusals.items() if key not in self.changes]

    @cached_property
    def config(self) -> Any:
        """Shares nested values with `base`: copy it before it is handed out."""
        config = copy.copy(self.base)
        for stray in self.all_strays:
            if stray.meant in self.changes:
                _forget(config, stray.key)
        for name, value in self.changes.items():
            if name == "evaluation_config":
                overrides = copy.copy(config.evaluation_config) or {}
                for inner, inner_value in value.items():
                    overrides[inner] = inner_value
                value = overrides
            setattr(config, configs.attribute_name(config, name), value)
        return config

    def python(self, settings: Settings) -> str:
        """Lines that make this change to the user's own object, named `config`."""
        if not settings:
            return ""
        mended = [stray.key for stray in self.all_strays if stray.meant in settings]
        if self.given is not None:
            lines = [f"config.pop({key!r}, None)" for key in mended]
            for name, value in settings.items():
                if name == "evaluation_config" and name in self.given:
                    value_text = f"{{**(config[{name!r}] or {{}}), **{value!r}}}"
                else:
                    value_text = repr(value)
                lines.append(f"config[{name!r}] = {value_text}")
            return "\n".join(lines)
        lines = ["config = config.copy(copy_frozen=False)"] if self.was_frozen else []
        lines += [f"vars(config).pop({key!r}, None)" for key in mended]
        plain = dict(settings)
        if configs.is_config(self.base.evaluation_config):
            for name, value in plain.pop("evaluation_config", {}).items():
                lines.append(f"config.evaluation_config[{name!r}] = {value!r}")
        return "\n".join(filter(None, [*lines, as_python(plain)]))


def _forget(config: Any, key: str) -> None:
    if key in configs.RENAMED and key in vars(type(config)()):
        vars(config)[key] = configs.RETIRED
    else:
        vars(config).pop(key, None)


def read_source(target: Any, algorithm: Any = None) -> Source:
    with configs.quietly():
        if configs.is_tuner(target):
            return _from_tuner(target, algorithm)
        if configs.is_config(target):
            return _from_config(target, algorithm)
        if isinstance(target, Mapping):
            return _from_dict(target, algorithm)
    hint = " Pass its .config." if configs.is_config(getattr(target, "config", None)) else ""
    if isinstance(target, type):
        hint = " Make an instance of it first."
    raise TypeError(
        f"Cannot plan {target!r:.80}: it is no AlgorithmConfig, dict of settings or Tuner.{hint}"
    )


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception as error:
        raise ValueError(
            f"The config cannot be copied, which RLlib needs too: {describe_error(error)}"
        ) from error


def _with_class(algorithm: Any, base: Any, given: Any, **more: Any) -> Source:
    base.algo_class = algorithm
    replaced = configs.overrides_resources(algorithm)
    request = algorithm.default_resource_request if replaced else None
    return Source(algorithm, base, given, replaced_request=request, **more)


def _from_config(config: Any, algorithm: Any) -> Source:
    algorithm = algorithm or config.algo_class
    if algorithm is None:
        raise ValueError('This AlgorithmConfig names no algorithm. Pass algorithm="PPO", say.')
    cls = configs.algorithm_class(algorithm)
    default = cls.get_default_config()
    base = _copied(config)
    if isinstance(config, type(default)):
        base = base.copy(copy_frozen=False)
    else:
        base = copy.deepcopy(default).update_from_dict(base.to_dict())
    strays = []
    for stray in _strays(vars(base), default):
        # A config of the user's own class may have any attribute, so only near misses count.
        if stray.meant and (stray.is_old_name or type(config) is type(default)):
            strays.append(stray)
            if stray.is_old_name:
                _forget(base, stray.key)
                setattr(base, stray.meant, stray.value)
    frozen = configs.is_frozen(config)
    return _with_class(cls, base, None, was_frozen=frozen, all_strays=tuple(strays))


def _strays(settings: Settings, default: Any) -> list[Stray]:
    known = configs.setting_names(default)
    return [
        stray
        for key, value in settings.items()
        if not (isinstance(value, int) and value == configs.RETIRED and key in vars(default))
        and (stray := _stray(key, value, known))
    ]


def _stray(key: str, value: Any, known: set[str]) -> Stray | None:
    if key in configs.RENAMED:
        return Stray(key, value, configs.RENAMED[key], is_old_name=True)
    if key in known or key.startswith("_"):
        return None
    current = [name for name in known if name[0] != "_" and name not in configs.RENAMED]
    nearest = difflib.get_close_matches(key[:100], [*current, *configs.RENAMED], n=1, cutoff=0.85)
    meant = configs.RENAMED.get(nearest[0], nearest[0]) if nearest else None
    return Stray(key, value, meant, is_old_name=False)


def _from_dict(given: Mapping[Any, Any], algorithm: Any) -> Source:
    settings = _copied(dict(given))
    named = settings.pop("algorithm", None)
    if (algorithm := algorithm or named) is None:
        raise ValueError(
            'A dict does not say which algorithm it is for. Pass algorithm="PPO", say.'
        )
    if odd := [key for key in settings if not isinstance(key, str)]:
        raise TypeError(f"The names of settings are strings, not {odd[0]!r}.")
    cls = configs.algorithm_class(algorithm)
    strays = _strays(settings, cls.get_default_config())
    for stray in strays:
        if stray.is_old_name:
            settings.setdefault(stray.meant, settings.pop(stray.key))
    refusals = {}
    try:
        base = cls.get_default_config().update_from_dict(settings)
    except Exception:  # find the keys at fault, and plan the rest
        base = cls.get_default_config()
        for key, value in settings.items():
            try:
                base.update_from_dict({key: value})
            except Exception as error:
                meant = next((stray.meant for stray in strays if stray.key == key), None)
                refusals[meant or key] = f"RLlib refuses the setting {key!r}: {error}"
    # A misspelt key beside the right one must not overwrite it.
    strays = [
        replace(stray, value=settings[stray.meant]) if stray.meant in settings else stray
        for stray in strays
    ]
    return _with_class(cls, base, tuple(given), all_strays=tuple(strays), all_refusals=refusals)


def _from_tuner(tuner: Any, algorithm: Any) -> Source:
    trainable, space = configs.tuner_parts(tuner)
    if isinstance(trainable, str) or configs.is_algorithm_class(trainable):
        return _from_dict(space, trainable)
    if algorithm is None or isinstance(trainable, type):
        raise ValueError(
            f"This Tuner runs {getattr(trainable, '__name__', trainable)!s}, which is no RLlib "
            'algorithm. If it is a function that builds one from its config, pass algorithm="PPO".'
        )
    request = partial(configs.function_request, trainable)
    return replace(_from_dict(space, algorithm), replaced_request=request)
