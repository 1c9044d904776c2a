"""What the user holds (a config, a dict or a Tuner), and the changes made to it since."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..adapter import configs
from ..adapter.ray_types import Algorithm, AlgorithmConfig
from ..common.settings import Settings, as_python, in_rllib_terms, merged
from .problems import Problem


@dataclass(frozen=True)
class UnknownKey:
    """A key that RLlib does not know by that name."""

    key: str
    value: object
    meant: str | None
    is_old_name: bool


@dataclass(frozen=True)
class Source:
    algorithm: type[Algorithm]
    base: AlgorithmConfig  # our own copy, with today's names
    all_unknown_keys: tuple[UnknownKey, ...] = ()
    # Why RLlib would not take keys of the dict, by the setting that replaces each.
    all_refusals: Mapping[str, Problem] = field(default_factory=dict)
    dict_keys: tuple[str, ...] | None = None  # if the user's object is a dict
    was_frozen: bool = False
    function: object = None  # what a Tuner runs, if that is not the algorithm itself
    changes: Settings = field(default_factory=dict)

    def changed(self, settings: Settings) -> Source:
        return replace(self, changes=merged(self.changes, in_rllib_terms(settings)))

    def variant(self, values: Settings) -> Source:
        """One config of a search space, with these values of its attributes."""
        base, unknown = copy.copy(self.config), tuple(self.unknown_keys)
        vars(base).update(values)
        return replace(
            self, base=base, changes={}, all_unknown_keys=unknown, all_refusals=self.refusals
        )

    @property
    def unknown_keys(self) -> list[UnknownKey]:
        return [unknown for unknown in self.all_unknown_keys if unknown.meant not in self.changes]

    @property
    def effective_changes(self) -> Settings:
        """The changes, without those that were set back to what they were."""
        mended = {unknown.meant for unknown in self.all_unknown_keys} | self.all_refusals.keys()
        return {
            name: value
            for name, value in self.changes.items()
            if name in mended or self.base.get(name) != value
        }

    @property
    def refusals(self) -> dict[str, Problem]:
        return {key: why for key, why in self.all_refusals.items() if key not in self.changes}

    @cached_property
    def overrides_resources(self) -> bool:
        """Whether Tune reserves something other than what the algorithm asks for."""
        return self.function is not None or configs.overrides_resources(self.algorithm)

    def fresh_config(self) -> AlgorithmConfig:
        return self.config.copy(copy_frozen=False)

    @cached_property
    def config(self) -> AlgorithmConfig:
        """Shares nested values with `base`: hand out only `fresh_config()`."""
        config = copy.copy(self.base)
        for unknown in self.all_unknown_keys:
            if unknown.meant in self.changes:
                forget(config, unknown.key)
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
        mended = [unknown.key for unknown in self.all_unknown_keys if unknown.meant in settings]
        if self.dict_keys is not None:
            lines = [f"config.pop({key!r}, None)" for key in mended]
            for name, value in settings.items():
                if name == "evaluation_config" and name in self.dict_keys:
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


def forget(config: AlgorithmConfig, key: str) -> None:
    if key in configs.RENAMED and key in vars(type(config)()):
        vars(config)[key] = configs.RETIRED
    else:
        vars(config).pop(key, None)
