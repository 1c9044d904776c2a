"""Reads a config, a dict of settings or a Tuner, and notes the keys that RLlib does not know."""

import copy
import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from ..adapter import configs
from ..adapter.ray_types import AlgorithmConfig, Tuner
from ..common.settings import Settings
from ..common.words import describe_error
from ..planning.problems import Problem
from ..planning.source import Source, UnknownKey, forget

_T = TypeVar("_T")


def read_source(target: object, algorithm: object = None) -> Source:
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


def _copied(value: _T) -> _T:
    try:
        return copy.deepcopy(value)
    except Exception as error:
        raise ValueError(
            f"The config cannot be copied, which RLlib needs too: {describe_error(error)}"
        ) from error


def _from_config(config: AlgorithmConfig, algorithm: object) -> Source:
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
    unknown_keys = []
    for unknown in _unknown_keys(vars(base), default):
        # A config of the user's own class may have any attribute, so only near misses count.
        if unknown.meant and (unknown.is_old_name or type(config) is type(default)):
            unknown_keys.append(unknown)
            if unknown.is_old_name:
                forget(base, unknown.key)
                setattr(base, unknown.meant, unknown.value)
    base.algo_class = cls
    return Source(cls, base, tuple(unknown_keys), was_frozen=configs.is_frozen(config))


def _unknown_keys(settings: Settings, default: AlgorithmConfig) -> list[UnknownKey]:
    known = configs.setting_names(default)
    unknown_keys = []
    for key, value in settings.items():
        if isinstance(value, int) and value == configs.RETIRED and key in vars(default):
            continue
        if key in configs.RENAMED:
            unknown_keys.append(UnknownKey(key, value, configs.RENAMED[key], is_old_name=True))
        elif key not in known and not key.startswith("_"):
            unknown_keys.append(UnknownKey(key, value, _nearest(key, known), is_old_name=False))
    return unknown_keys


def _nearest(key: str, known: set[str]) -> str | None:
    current = [name for name in known if not name.startswith("_") and name not in configs.RENAMED]
    nearest = difflib.get_close_matches(key[:100], [*current, *configs.RENAMED], n=1, cutoff=0.85)
    return configs.RENAMED.get(nearest[0], nearest[0]) if nearest else None


def _from_dict(given: Settings, algorithm: object) -> Source:
    settings = _copied(dict(given))
    named = settings.pop("algorithm", None)
    algorithm = algorithm or named
    if algorithm is None:
        raise ValueError(
            'A dict does not say which algorithm it is for. Pass algorithm="PPO", say.'
        )
    if odd := [key for key in settings if not isinstance(key, str)]:
        raise TypeError(f"The names of settings are strings, not {odd[0]!r}.")
    cls = configs.algorithm_class(algorithm)
    unknown_keys = _unknown_keys(settings, cls.get_default_config())
    for unknown in unknown_keys:
        if unknown.is_old_name and unknown.meant:
            settings.setdefault(unknown.meant, settings.pop(unknown.key))
    refusals = {}
    try:
        base = cls.get_default_config().update_from_dict(settings)
    except Exception:  # find the keys at fault, and plan the rest
        base = cls.get_default_config()
        meant = {unknown.key: unknown.meant for unknown in unknown_keys}
        for key, value in settings.items():
            try:
                base.update_from_dict({key: value})
            except Exception as error:
                reason = f"RLlib refuses the setting {key!r}: {error}"
                blamed = configs.blamed_settings(error, meant) | {key}
                refusals[meant.get(key) or key] = Problem(reason, blamed=blamed)
    # A misspelt key beside the right one must not overwrite it.
    unknown_keys = [
        replace(unknown, value=settings[unknown.meant]) if unknown.meant in settings else unknown
        for unknown in unknown_keys
    ]
    base.algo_class = cls
    return Source(cls, base, tuple(unknown_keys), all_refusals=refusals, dict_keys=tuple(given))


def _from_tuner(tuner: Tuner, algorithm: object) -> Source:
    trainable, space = configs.tuner_parts(tuner)
    if isinstance(trainable, str) or configs.is_algorithm_class(trainable):
        return _from_dict(space, trainable)
    if algorithm is None or isinstance(trainable, type):
        raise ValueError(
            f"This Tuner runs {getattr(trainable, '__name__', trainable)!s}, which is no RLlib "
            'algorithm. If it is a function that builds one from its config, pass algorithm="PPO".'
        )
    return replace(_from_dict(space, algorithm), function=trainable)
