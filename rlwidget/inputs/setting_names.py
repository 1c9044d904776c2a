"""The keys that RLlib does not know, and what each may have been meant as."""

import difflib

from ..adapter import configs
from ..adapter.ray_types import AlgorithmConfig
from ..common.settings import Settings
from ..planning.source import UnknownKey


def unknown_keys(settings: Settings, default: AlgorithmConfig) -> list[UnknownKey]:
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
