"""What a run was made with: its settings and its packages. Recordings get shared, so no secret."""

import dataclasses
import inspect
import math
import numbers
import re
import sys
from collections.abc import Iterator, Mapping

from ..common.sweeps import Plain
from .configs import env_name
from .ray_types import Algorithm

# Text may be a key, a path or a URL. It is kept only in these settings, which choose from a few.
_CHOICES = ("_mode", "_unit", "_by", "activation", "buffer_config/type", "_filter", "framework_str")
_NAME, _VERSION = re.compile(r"[A-Za-z_][\w-]{0,60}"), re.compile(r"\d[\w.+!-]{0,30}")
_LEFT_OUT = ("extra_python_environs", "logger_config", "is_frozen", "algo_class")
_MOST_SETTINGS, _MOST_IN_A_LIST, _DEEPEST = 500, 12, 4


def _numbers(value: object) -> str | None:
    """Layers or a schedule, as text. None for any other list."""
    if isinstance(value, numbers.Real):
        return f"{float(value):g}"
    if not isinstance(value, list | tuple) or len(value) > _MOST_IN_A_LIST:
        return None
    parts = list(map(_numbers, value))
    return None if None in parts else f"[{', '.join(map(str, parts))}]"


def _plain(name: str, value: object) -> Plain:
    """What is not kept is named by its type, so that it does not look unset."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) and abs(int(value)) < 2**63:
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, str) and "env_config/" not in name and _NAME.fullmatch(value):
        return str(value) if value == "auto" or name.endswith(_CHOICES) else "(a str)"
    if callable(value) and isinstance(own := getattr(value, "__name__", None), str):
        return own[:100]
    return _numbers(value) or f"(a {type(value).__name__})"


def _flat(prefix: str, values: Mapping[object, object]) -> Iterator[tuple[str, Plain]]:
    for key, value in list(values.items())[:_MOST_SETTINGS]:
        if not (isinstance(key, str) and _NAME.fullmatch(key)):
            continue
        if (name := prefix + key.lstrip("_")).rpartition("/")[2].startswith(_LEFT_OUT):
            continue
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            defaults = {field.name: field.default for field in dataclasses.fields(value)}
            value = {k: v for k, usual in defaults.items() if (v := getattr(value, k)) is not usual}
        if not isinstance(value, Mapping):
            yield name, _plain(name, value)
        elif name.count("/") < _DEEPEST:
            yield from _flat(f"{name}/", value)


def settings_of(algo: Algorithm) -> dict[str, Plain]:
    """Nested ones are named "a/b"."""
    own: dict[object, object] = dict(vars(algo.config).items())
    # The env's own settings go last, since there may be too many of them.
    own["env_config"] = own.pop("env_config", None)
    settings = dict(list(_flat("", own))[:_MOST_SETTINGS])
    return settings | {"algorithm": type(algo).__name__, "env": env_name(algo.config)}


def versions() -> dict[str, str]:
    """Of Python, and of each imported package that states one."""
    found = {"python": ".".join(map(str, sys.version_info[:3]))}
    for name, module in list(sys.modules.items()):
        if "." not in name and name[:1] != "_" and name not in sys.stdlib_module_names:
            # Past its own lookups: a lazy module would load itself, and some packages warn.
            version = inspect.getattr_static(module, "__version__", None)
            if isinstance(version, str) and _VERSION.fullmatch(version):
                found[name] = str(version)
    return found
