"""What the user holds (a config, a dict or a Tuner), and the changes made to it since."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..adapter import configs
from ..adapter.ray_types import Algorithm, AlgorithmConfig
from ..adapter.tuners import Tuning
from ..common.settings import Settings, in_rllib_terms, merged
from .original import Original
from .problems import Problem

# Where an opaque source's blank config holds the space, whose keys are not RLlib's.
OWN_SPACE = "env_config"


@dataclass(frozen=True)
class UnknownKey:
    """A key that RLlib does not know by that name."""

    key: str
    value: object
    meant: str | None
    is_old_name: bool

    @property
    def counts_cpus(self) -> bool:
        """As `num_cpus` does, for which RLlib has no one setting."""
        name = self.key.lower()
        return "cpu" in name and (name.startswith(("num", "n_", "cpus")) or name == "cpu")


@dataclass(frozen=True)
class Reading:
    """What came of reading a file, or a dict that was in one."""

    summary: str = ""
    lost: tuple[str, ...] = ()  # settings that are left at their defaults
    numbers: tuple[str, ...] = ()  # settings whose text is taken for a number
    doubts: tuple[str, ...] = ()  # sentences on what may make the plan wrong


@dataclass(frozen=True)
class Source:
    algorithm: type[Algorithm]
    base: AlgorithmConfig  # our own copy, with today's names
    all_unknown_keys: tuple[UnknownKey, ...] = ()
    # Why RLlib would not take keys of the dict, by the setting that replaces each.
    all_refusals: Mapping[str, Problem] = field(default_factory=dict)
    original: Original = field(default_factory=Original)
    held: Settings = field(default_factory=dict)  # the values in `base`, by the user's keys
    function: object = None  # what a Tuner runs, if that is not the algorithm itself
    changes: Settings = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)
    reading: Reading = field(default_factory=Reading)
    is_opaque: bool = False  # all that is known of `function` is what it reserves
    named: Settings = field(default_factory=dict)  # a file's settings that may name a module

    @property
    def name(self) -> str:
        return str(getattr(self.function if self.is_opaque else self.algorithm, "__name__", ""))

    def _check_has_config(self) -> None:
        if self.is_opaque:
            raise ValueError(
                f"This Tuner runs {self.name}, so it has no AlgorithmConfig. If that is a function "
                'that builds one from its config, pass algorithm="PPO".'
            )

    def changed(self, settings: Settings) -> Source:
        self._check_has_config()
        return replace(self, changes=merged(self.changes, in_rllib_terms(settings)))

    def variant(self, values: Settings) -> Source:
        """One config of a search space, with these values of its attributes."""
        base, unknown = copy.copy(self.config), tuple(self.unknown_keys)
        vars(base).update(values)
        return replace(
            self,
            base=base,
            changes={},
            all_unknown_keys=unknown,
            all_refusals=self.refusals,
            tuning=replace(self.tuning, own_space={}) if self.tuning.own_space else self.tuning,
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

    @property
    def request_may_vary(self) -> bool:
        """Whether code of the user's works out the request, from any setting."""
        if self.is_opaque:
            return configs.works_out_request(self.function)
        return self.overrides_resources or configs.has_own_request(self.algorithm)

    def fresh_config(self) -> AlgorithmConfig:
        self._check_has_config()
        if self.named:  # only now is anything imported
            with configs.quietly():
                base = self.base.copy(copy_frozen=False).update_from_dict(dict(self.named))
            return replace(self, base=base, named={}).fresh_config()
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
        """Lines that make this change to the user's own object."""
        if not settings:
            return ""
        mended = [unknown.key for unknown in self.all_unknown_keys if unknown.meant in settings]
        return self.original.edits(settings, mended, self.held)


def forget(config: AlgorithmConfig, key: str) -> None:
    if key in configs.RENAMED and key in vars(type(config)()):
        vars(config)[key] = configs.RETIRED
    else:
        vars(config).pop(key, None)
