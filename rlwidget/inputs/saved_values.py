"""Settings that were saved as text, back as RLlib takes them. What cannot come back is named."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..adapter import configs, search_spaces
from ..adapter.ray_types import AlgorithmConfig
from ..planning.axes import DECISIVE

_OBJECT = re.compile(r"<.*>|(?:functools\.)?[A-Za-z]\w*\(.*\)|__not_serializable__", re.S)
_WORD = re.compile(r"[\w -]*")
_CLASS = re.compile(r"<class '([\w.]+)'>")
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][\d_]*|\d*\.\d+|\d+\.)(?:e[+-]?\d+)?", re.I | re.A)
_REFERENCE = re.compile(r"\$\{\s*([\w.-]+)\s*\}")
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_FREE_FORM = ("env", "env_config", "input", "input_", "output")  # text there is the user's own
_NOT_RLLIBS = ("defaults", "hydra")
_ABSENT = object()


def is_unresolved(value: object) -> bool:
    return isinstance(value, str) and ("${" in value or value == "???")


def unresolved_error(name: object, value: object) -> ValueError:
    return ValueError(
        f"{name} is {value!r:.80}, which only Hydra or OmegaConf can fill in. Write its value "
        "there, or pass the composed config: OmegaConf.to_container(cfg, resolve=True)."
    )


def from_omegaconf(node: Any) -> object:
    """Value by value, so that one which cannot be resolved costs only itself."""
    if not type(node).__module__.startswith("omegaconf"):
        return node
    plain: dict[object, object] = {}
    for key in node.keys() if isinstance(node, Mapping) else range(len(node)):
        try:
            plain[key] = from_omegaconf(node[key])
        except Exception:  # its resolvers are the user's, and may raise anything
            plain[key] = "${...}"
    return plain if isinstance(node, Mapping) else list(plain.values())


def with_references(value: Any, root: object) -> Any:
    """Fills in each `${a.b}` that names a plain value of the same file."""
    if type(value) is dict:
        return {key: with_references(inner, root) for key, inner in value.items()}
    if type(value) is list:
        return [with_references(inner, root) for inner in value]
    for _ in range(8):
        if not (isinstance(value, str) and (named := _REFERENCE.fullmatch(value))):
            break
        found = root
        for key in named[1].split("."):
            found = found.get(key, _ABSENT) if isinstance(found, dict) else _ABSENT
        value = value if found is _ABSENT or isinstance(found, dict | list) else found
    return value


def _decides(name: str) -> bool:
    names = {name, f"_{name}", f"{name}_str", configs.RENAMED.get(name)}
    return bool(names & DECISIVE) or name == "evaluation_config"


def _as_saved(value: object) -> object:
    """As JSON would give it back."""
    if isinstance(value, dict):
        return {str(key): _as_saved(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_saved(inner) for inner in value]
    value = getattr(value, "value", value)
    return value if isinstance(value, str | int | float | None) else _ABSENT


@dataclass
class Restorer:
    """In a dict that was typed, `"4"` is a slip that RLlib would refuse. In a file it is 4."""

    default: AlgorithmConfig
    is_file: bool
    is_dump: bool  # it holds every setting, as RLlib saves them
    # RLlib imports what a text such as "maze.Buffer" names, so a plan is made without those.
    hides_names: bool = False
    hidden: set[str] = field(default_factory=set)  # the settings that have one
    lost: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)  # settings that a dict held as text

    def settings(self, given: Mapping[str, Any], prefix: str = "") -> dict[str, object]:
        restored = {}
        for name, value in given.items():
            usual = configs.value_in(self.default, configs.RENAMED.get(name, name), _ABSENT)
            is_retired = type(value) is int and value == configs.RETIRED and not _decides(name)
            is_retired |= name in configs.RENAMED and type(value) is int and value == -1
            if name in _NOT_RLLIBS or (self.is_dump and is_retired and usual in (_ABSENT, value)):
                continue
            if self.is_dump and (
                value == _as_saved(usual) or (is_retired and name in configs.RENAMED)
            ):
                continue
            if (value := self._setting(name, value, usual, prefix + name)) is not _ABSENT:
                restored["_model_config" if name == "model_config" else name] = value
        return restored

    def _setting(self, name: str, value: Any, usual: object, full_name: str) -> object:
        if name == "evaluation_config" and type(value) is dict and not search_spaces.is_grid(value):
            return self.settings({str(key): value[key] for key in value}, "evaluation_config.")
        if name == "env" and isinstance(value, str) and (named := _CLASS.fullmatch(value)):
            self.lost.append("env")
            return named[1]  # which RLlib imports, if it can
        if name == "gym_env_vectorize_mode" and isinstance(value, str) and self.is_dump:
            mode = value.rpartition(".")[2].lower()
            return configs.vector_mode(mode) if mode.isidentifier() else value
        if name in ("policies", "policies_to_train") and (self.is_dump or self.is_file):
            with suppress(ValueError, SyntaxError, TypeError):  # a set is saved as its text
                names = list(ast.literal_eval(value[:10_000]) if isinstance(value, str) else value)
                if name == "policies" and isinstance(usual, dict) and names == list(usual):
                    return _ABSENT
                return set(names) if name == "policies" else names
        return self._value(value, usual, full_name)

    def _value(self, value: object, usual: object, name: str) -> object:
        if type(value) is dict:
            inner_usual = usual if isinstance(usual, dict) else {}
            pairs = {
                key: self._value(
                    inner, usual if key == "grid_search" else inner_usual.get(key), name
                )
                for key, inner in value.items()
            }
            return {key: inner for key, inner in pairs.items() if inner is not _ABSENT}
        if type(value) is list:
            items = [self._value(inner, usual, name) for inner in value]
            return _ABSENT if any(item is _ABSENT for item in items) else items
        if isinstance(value, float) and self.is_file and type(usual) is int and value % 1 == 0:
            return int(value)
        return self._text(value, usual, name) if isinstance(value, str) else value

    def _text(self, text: str, usual: object, name: str) -> object:
        own_name = name.rpartition(".")[2]
        if is_unresolved(text) and _decides(own_name):
            raise unresolved_error(name, text)
        is_free = own_name in _FREE_FORM and not text.startswith("<")
        is_object = (self.is_file or self.is_dump) and not is_free and _OBJECT.fullmatch(text)
        if is_unresolved(text) or is_object:
            is_rllibs_own = callable(usual) and ("DEFAULT_" in text or "ray.rllib." in text)
            self.lost += [] if is_rllibs_own or name.startswith("__") else [name]
            return _ABSENT
        may_be_name = (
            usual is not _ABSENT
            and not (is_free or _decides(own_name))
            and not _WORD.fullmatch(text.strip())
        )
        if self.hides_names and may_be_name and not _NUMBER.fullmatch(text.strip()):
            self.hidden |= {name.partition(".")[0], f"_{name}"}
            return usual
        if usual is _ABSENT or (isinstance(usual, str) and usual != "auto"):
            return text
        text = text.strip() if self.is_file and not is_free else text
        # PyYAML takes 1e-4 for text.
        is_misread = "e" in text.lower() and (self.is_file or not (is_free or _decides(own_name)))
        if _NUMBER.fullmatch(text) and (is_misread or (self.is_file and not is_free)):
            self.numbers += [] if self.is_file else [name]
            number = float(text)
            return int(number) if number % 1 == 0 and not isinstance(usual, float) else number
        return _WORDS.get(text.lower(), text) if self.is_file and not is_free else text
