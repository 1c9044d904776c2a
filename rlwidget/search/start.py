"""Checks what a search is given, and makes the config start if it would not."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..adapter import configs
from ..advice.plan.findings import findings_of, fitted
from ..common.resources import is_quantity
from ..common.settings import EVAL_OVERRIDES
from ..planning.cluster import settled_cluster
from ..planning.outcome import Outcome, outcomes_of
from ..planning.source import Source
from .space import Space


def _kept_names(source: Source, keep: Collection[str]) -> set[str]:
    names = {keep} if isinstance(keep, str) else set(keep)
    known = configs.setting_names(source.base) | EVAL_OVERRIDES.keys()
    if unknown := [name for name in names if name not in known and name not in configs.RENAMED]:
        raise ValueError(f"keep names {unknown[0]!r}, which is no setting of this config.")
    return {configs.RENAMED.get(name, name) for name in names}


def _check(source: Source, outcomes: list[Outcome]) -> None:
    if outcomes[0].source is not source:
        raise ValueError("The config holds a search space. Give speed_up one of its configs.")
    if outcomes[0].verdict == "invalid":
        errors = [str(f) for f in findings_of(source, outcomes) if f.severity == "error"]
        raise ValueError("\n".join(["This config would raise an error:", *errors]))
    if outcomes[0].needs["offline"]:
        raise ValueError("An offline algorithm takes no env steps, so there is none to speed up.")
    if not source.config.env:
        raise ValueError("The config has no env. Set one with config.environment(...).")


def starting_point(
    source: Source, launch: str, keep: Collection[str], max_envs: int | None
) -> tuple[Space, dict[str, Any]]:
    """The space around the config, and the change that it needed in order to start."""
    if max_envs is not None and (not is_quantity(max_envs) or max_envs < 1):
        raise ValueError(f"max_envs must be None or 1 or more, not {max_envs!r}.")
    kept, cluster = _kept_names(source, keep), settled_cluster()
    outcomes = outcomes_of(source, cluster, launch)
    _check(source, outcomes)
    space, fix = Space(outcomes[0], kept, max_envs), dict[str, Any]()
    if outcomes[0].verdict != "fits":
        fix = space.made_to_start() or fitted(source, outcomes)
        if space.touches_kept(fix):
            raise ValueError("The config does not start here, and keep forbids what it needs.")
        space = Space(Outcome(source.changed(fix), cluster, launch), kept, max_envs)
    if max_envs is not None and (envs := space.envs_at_once(space.original)) > max_envs:
        raise ValueError(f"The config itself runs {envs} envs at once; max_envs is {max_envs}.")
    return space, fix
