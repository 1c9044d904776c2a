"""Reads a config, a dict, a file or a Tuner, and notes the keys that RLlib does not know."""

import copy
import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ..adapter import configs, tuners
from ..adapter.ray_types import Algorithm, AlgorithmConfig, Tuner
from ..common.settings import Settings
from ..common.words import count, describe_error, listing
from ..planning.original import Original, OriginalCheckpoint, OriginalDict, OriginalFile
from ..planning.problems import quoted_problem
from ..planning.source import OWN_SPACE, Reading, Source, UnknownKey, forget
from . import nested_dicts, saved_values
from .config_files import Found, read_config_file

_T = TypeVar("_T")
_MOST_SETTINGS = 1_000
_NAME_IT = 'Pass algorithm="PPO", say; or on a command line, --algorithm PPO.'


class Named(NamedTuple):
    """A config or a dict, with the code that the user calls it by."""

    name: str
    value: object


def read_source(target: object, algorithm: object = None) -> Source:
    if isinstance(target, Named):
        source = read_source(target.value, algorithm)
        if isinstance(source.original, OriginalFile):  # its edits are for the config that it gives
            return source
        name = target.name
        if configs.is_tuner(target.value):
            name = configs.SPACE_OF_TUNER.format("tuner" if name == "config" else name)
        return replace(source, original=replace(source.original, name=name))
    with configs.quietly():
        if configs.is_tuner(target):
            source, name = _from_tuner(target, algorithm), configs.SPACE_OF_TUNER.format("tuner")
            original = replace(source.original, name=name)
            return replace(source, original=original, tuning=tuners.read_tuning(target))
        if configs.is_config(target):
            return _from_config(target, algorithm)
        if isinstance(target, Mapping):
            return _from_any_dict(saved_values.from_omegaconf(target), algorithm)
        if isinstance(target, str | os.PathLike):
            return _from_file(read_config_file(target), algorithm)
    hint = " Pass its .config." if configs.is_config(getattr(target, "config", None)) else ""
    if isinstance(target, type):
        hint = " Make an instance of it first."
    raise TypeError(
        f"Cannot plan {target!r:.80}: it is not an AlgorithmConfig, dict, path or Tuner.{hint}"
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
    unknown_keys, held = [], dict(vars(base))
    for unknown in _unknown_keys(vars(base), default):
        # A config of the user's own class may have any attribute, so only near misses count.
        is_near = unknown.meant or unknown.counts_cpus
        if is_near and (unknown.is_old_name or type(config) is type(default)):
            unknown_keys.append(unknown)
            if unknown.is_old_name and unknown.meant:
                forget(base, unknown.key)
                setattr(base, unknown.meant, unknown.value)
    base.algo_class = cls
    original = Original(is_frozen=configs.is_frozen(config))
    return Source(cls, base, tuple(unknown_keys), original=original, held=held)


def _from_file(found: Found, algorithm: object) -> Source:
    try:
        source = _from_any_dict(found.settings, algorithm, found)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot plan {found.name}. {error}") from error
    original = replace(found.original, algorithm=source.algorithm.__name__)
    return replace(source, original=original)


def _algorithm_of(experiment: nested_dicts.Experiment, found: Found | None) -> tuple[object, str]:
    """With how that is known, unless it is stated."""
    if saved_values.is_unresolved(stated := experiment.algorithm):
        raise ValueError(f"Its algorithm is {stated!r:.60}. {_NAME_IT}")
    if stated is not None:
        is_name = isinstance(stated, str) and configs.is_rllibs_algorithm(stated.strip().upper())
        return (str(stated).strip().upper() if found and is_name else stated), ""
    if found and configs.is_rllibs_algorithm(found.class_name):
        return found.class_name, ""
    if configs.is_dump(settings := experiment.settings) and (
        name := configs.algorithm_of_dump(settings)
    ):
        return name, ", as its settings show"
    subject = "It" if found else "A dict"
    raise ValueError(f"{subject} does not say which algorithm it is for. {_NAME_IT}")


def _doubts(given: Mapping[object, object], found: Found | None, cls: type) -> Iterator[str]:
    if not found and isinstance(given.get("defaults"), list):
        yield "Its defaults may take settings from other files, which are not read."
    is_checkpoint = found and isinstance(found.original, OriginalCheckpoint)
    if found and is_checkpoint and found.class_name not in (cls.__name__, "ResourceTrainable"):
        yield f"Its class {found.class_name} is planned as {cls.__name__}, and may reserve more."


def _from_any_dict(given: Any, algorithm: object, found: Found | None = None) -> Source:
    tree = _copied(dict(given))
    experiment = nested_dicts.find_experiment(tree)
    algorithm, how_known = (algorithm, "") if algorithm else _algorithm_of(experiment, found)
    cls = configs.algorithm_class(algorithm)
    is_setting = _setting_test(cls)
    saved, original = nested_dicts.flat_settings(experiment, is_setting)
    nested_dicts.check_understood(saved, is_setting)
    if len(saved) > _MOST_SETTINGS:
        raise ValueError(f"It has {len(saved):,} settings; the limit is {_MOST_SETTINGS:,}.")
    about = cls.get_default_config(), bool(found), configs.is_dump(saved)
    restorer = saved_values.Restorer(*about, hides_names=bool(found))
    settings, with_names = restorer.settings(saved), saved_values.Restorer(*about).settings(saved)
    if found:  # RLlib would raise on these keys of a project's own, or lose a method to them
        own = (key for key in saved if key.startswith("evaluation") or key in nested_dicts.SECTIONS)
        own_keys = {key: saved[key] for key in own if not is_setting(key)}
        unknown = _unknown_keys(own_keys, about[0])
        dropped = {one.key for one in unknown if not one.meant or one.key in nested_dicts.SECTIONS}
        settings = {key: value for key, value in settings.items() if key not in dropped}
    how_many = count(len(settings), "setting") + " that differ from the defaults" * restorer.is_dump
    reading = Reading(
        f"Read from {found.name}: {cls.__name__}{how_known}, and {how_many}." if found else "",
        tuple(restorer.lost),
        tuple(restorer.numbers),
        tuple(_doubts(tree, found, cls)),
    )
    tuning = tuners.experiments_tuning(experiment.beside)
    source = replace(_from_settings(settings, cls, original), reading=reading, tuning=tuning)
    strange = [one for one in source.unknown_keys if not one.meant and not one.counts_cpus]
    if (strange and len(strange) == len(saved)) or (found and not any(map(is_setting, saved))):
        only = f", only {listing(map(repr, saved))}" if saved else ""
        raise ValueError(
            f"The dict has none of RLlib's settings{only}. "
            'Pass the dict that holds "env", "num_env_runners" and the like.'
        )
    return replace(
        source, named={key: with_names[key] for key in restorer.hidden & settings.keys()}
    )


def read_trial(settings: Settings, algorithm: object) -> Source:
    """As RLlib reads what Tune hands it: only the top level counts."""
    settings = _copied(nested_dicts.named(settings))
    settings.pop("algorithm", None)
    original = OriginalDict(homes=dict.fromkeys(settings, ()))
    with configs.quietly():
        return _from_settings(settings, configs.algorithm_class(algorithm), original)


def _from_space(space: Settings, algorithm: object) -> Source:
    source = read_trial(space, algorithm)
    nested_dicts.check_understood(space, _setting_test(source.algorithm))
    return source


def _setting_test(cls: type[Algorithm]) -> nested_dicts.IsSetting:
    return {*configs.setting_names(cls.get_default_config()), *configs.RENAMED}.__contains__


def _from_settings(given: Settings, cls: type[Algorithm], original: OriginalDict) -> Source:
    settings = dict(given)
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
                refusals[meant.get(key) or key] = quoted_problem(reason, blamed)
    # A misspelt key beside the right one must not overwrite it.
    unknown_keys = [
        replace(unknown, value=settings[unknown.meant]) if unknown.meant in settings else unknown
        for unknown in unknown_keys
    ]
    base.algo_class = cls
    return Source(cls, base, tuple(unknown_keys), refusals, original, held=given)


def _from_tuner(tuner: Tuner, algorithm: object) -> Source:
    trainable, space = configs.tuner_parts(tuner)
    if isinstance(trainable, str):
        trainable = configs.registered_trainable(trainable)
    if isinstance(trainable, str) or configs.is_algorithm_class(trainable):
        return _from_space(space, trainable)
    if not callable(trainable):
        raise ValueError(f"This Tuner runs a {type(trainable).__name__}, which cannot be planned.")
    if algorithm is not None:
        return replace(_from_space(space, algorithm), function=trainable)
    blank = configs.blank_algorithm()
    base = blank.get_default_config()
    setattr(base, OWN_SPACE, _copied(space))
    return Source(blank, base, function=trainable, is_opaque=True)


def _unknown_keys(settings: Settings, default: AlgorithmConfig) -> list[UnknownKey]:
    known = configs.setting_names(default)
    unknown = []
    for key, value in settings.items():
        if isinstance(value, int) and value == configs.RETIRED and key in vars(default):
            continue
        if key in configs.RENAMED:
            unknown.append(UnknownKey(key, value, configs.RENAMED[key], is_old_name=True))
        elif key not in known and not key.startswith("_"):
            unknown.append(UnknownKey(key, value, _nearest(key, known), is_old_name=False))
    return unknown


def _nearest(key: str, known: set[str]) -> str | None:
    typed = key[:100].lower()
    # One letter apart, but whoever writes the one does not mean the other.
    other = "gpu" if "cpu" in typed else "cpu" if "gpu" in typed else None
    names = [
        name
        for name in sorted({*known, *configs.RENAMED})
        if not name.startswith("_") and not (other and other in name)
    ]
    nearest = difflib.get_close_matches(typed, names, n=1, cutoff=0.85)
    return configs.RENAMED.get(nearest[0], nearest[0]) if nearest else None
