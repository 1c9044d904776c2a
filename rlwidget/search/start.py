"""Checks what a search is given, and makes the config start if it would not."""

from collections.abc import Collection

from ..adapter import configs
from ..advice.plan.fitting import fitted
from ..advice.plan.planned import Planned
from ..common.resources import is_quantity
from ..common.settings import EVAL_OVERRIDES, Settings
from ..planning.cluster import settled_cluster
from ..planning.source import Source
from .space import Space


def _kept_names(source: Source, keep: Collection[str]) -> set[str]:
    names = {keep} if isinstance(keep, str) else set(keep)
    known = configs.setting_names(source.base) | EVAL_OVERRIDES.keys()
    if unknown := [name for name in names if name not in known and name not in configs.RENAMED]:
        raise ValueError(f"keep names {unknown[0]!r}, which is no setting of this config.")
    return {configs.RENAMED.get(name, name) for name in names}


def _check(planned: Planned) -> None:
    if planned.is_search_space:
        raise ValueError("The config holds a search space. Give speed_up one of its configs.")
    if planned.verdict == "invalid":
        errors = [str(f) for f in planned.findings if f.severity == "error"]
        raise ValueError("\n".join(["This config would raise an error:", *errors]))
    if planned.worst.needs["offline"]:
        raise ValueError("An offline algorithm takes no env steps, so there is none to speed up.")
    if not planned.source.config.env:
        raise ValueError("The config has no env. Set one with config.environment(...).")


def starting_point(
    source: Source, launch: str, keep: Collection[str], max_envs: int | None
) -> tuple[Space, Settings]:
    """The space around the config, and the change that it needed in order to start."""
    if max_envs is not None and (not is_quantity(max_envs) or max_envs < 1):
        raise ValueError(f"max_envs must be None or 1 or more, not {max_envs!r}.")
    kept, cluster = _kept_names(source, keep), settled_cluster()
    planned = Planned.of(source, cluster, launch)
    _check(planned)
    space = Space(planned.worst, kept, max_envs)
    fix: Settings = {}
    if planned.verdict != "fits":
        fix = space.made_to_start() or fitted(planned)
        if space.touches_kept(fix):
            raise ValueError("The config does not start here, and keep forbids what it needs.")
        space = Space(planned.worst.changed(fix), kept, max_envs)
    if max_envs is not None and (envs := space.envs_at_once(space.original)) > max_envs:
        raise ValueError(f"The config itself runs {envs} envs at once; max_envs is {max_envs}.")
    return space, fix
