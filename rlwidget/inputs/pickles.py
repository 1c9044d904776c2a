"""The plain values in a pickle. Nothing that it names is imported or called."""

import io
import pickle
import pickletools
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from .documents import MAX_DEPTH, MAX_VALUES, read_bytes

MAX_BYTES, _MOST_STEPS = 64 << 20, 200_000
_ENUMS = ("VectorizeMode", "TorchCompileWhatToCompile")


class _Inert:
    """Stands for any class, function or object, and only keeps what it is given."""

    name = ""
    arguments: tuple[Any, ...]
    state: object
    items: dict[object, object]

    def __new__(cls, *arguments: object, **_: object) -> "_Inert":
        made = super().__new__(cls)
        made.arguments, made.state, made.items = arguments, None, {}
        return made

    def __call__(self, *arguments: object) -> "_Inert":
        return _Inert(*arguments)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        self.items[key] = value

    def extend(self, _: Iterable[object]) -> None:
        pass


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("_Inert", (_Inert,), {"name": f"{module}.{name}"[:200]})


def _of_object(made: _Inert) -> object:
    kind, given = made.name.rpartition(".")[2], made.arguments
    if kind == "_make_skeleton_class" and len(given) > 1:  # a class that was saved by value
        return f"<class '__main__.{given[1]!s:.80}'>"
    if kind == "scalar" and len(given) == 2 and isinstance(given[0], _Inert):
        code = str(given[0].arguments[0])
        if re.fullmatch("[biuf][1248]", code):
            return np.frombuffer(given[1], f"<{code}").item()
    if kind in _ENUMS and given:
        return given[0]
    if kind == "getattr" and len(given) == 2 and getattr(given[0], "name", "").endswith(_ENUMS):
        return given[1].lower()  # some Pythons save an enum by its name
    if kind.endswith("Config") and isinstance(made.state, dict) and "env" in made.state:
        return made.state
    return made.items if kind in ("OrderedDict", "defaultdict") else f"<{made.name or 'object'}>"


def _plain(value: object, counter: "count[int]", depth: int) -> object:
    if next(counter) > MAX_VALUES or depth > MAX_DEPTH:
        raise ValueError("it holds too many values, or holds itself")
    if isinstance(value, type) and issubclass(value, _Inert):
        return f"<class '{value.name}'>"
    if isinstance(value, _Inert):
        return _plain(_of_object(value), counter, depth + 1)
    if isinstance(value, dict):
        return {str(key): _plain(inner, counter, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(inner, counter, depth + 1) for inner in value]
    return value


def read_pickle(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    """These keys of the dict in it. An object is a text such as "<class 'maze.Maze'>"."""
    content = read_bytes(path, MAX_BYTES)
    try:
        # Python would set memory aside for whatever length or position a pickle claims.
        for step, (operation, argument, _) in enumerate(pickletools.genops(content)):
            if step > _MOST_STEPS or (operation.name.endswith("PUT") and (argument or 0) > step):
                raise ValueError(f"it is too long; the limit is {_MOST_STEPS:,} steps")
        saved = _Reader(io.BytesIO(content)).load()
        return {key: _plain(saved.get(key), count(), 0) for key in keys}
    except Exception as error:
        raise ValueError(f"Cannot read {path}: {str(error)[:200] or 'it is damaged'}.") from error
