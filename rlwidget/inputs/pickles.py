"""The plain values in a pickle. Nothing that it names is imported or called."""

import io
import pickle
import pickletools
import re
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from .documents import MAX_DEPTH, read_bytes

MAX_BYTES, _MOST_STEPS, _MOST_NAMES, _MOST_ARGUMENTS = 64 << 20, 200_000, 2_000, 100
_LARGE = 5_000  # values in one setting, which is then left out
_ENUMS = ("VectorizeMode", "TorchCompileWhatToCompile")


class _Inert:
    """Stands for any class, function or object, and only keeps what it is given."""

    name = ""
    arguments: tuple[Any, ...]
    state: object
    items: dict[object, object]

    def __new__(cls, *arguments: object, **_: object) -> "_Inert":
        if len(arguments) > _MOST_ARGUMENTS:
            raise ValueError("a call in it has too many arguments")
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


class _Tuple(tuple[object, ...]):
    """As a key, a real one that is deep crashes Python, and one that shares its parts hangs it."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def _then_wrapping(load: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_and_wrap(reader: Any) -> None:
        load(reader)
        reader.stack[-1] = _Tuple(reader.stack[-1])

    return load_and_wrap


_Unpickler: Any = vars(pickle)["_Unpickler"]  # the one in Python, whose steps can be replaced
_TUPLES = b"".join([pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3])


class _Reader(_Unpickler):  # type: ignore[misc]
    dispatch: ClassVar = _Unpickler.dispatch | {
        code: _then_wrapping(_Unpickler.dispatch[code]) for code in _TUPLES
    }

    def find_class(self, module: str, name: str) -> type:
        return type("_Inert", (_Inert,), {"name": f"{module[:100]}.{name[:100]}"})


def _text(value: object) -> str:
    return str(value)[:200] if isinstance(value, str | int | float | None) else "<object>"


def _of_object(made: _Inert) -> object:
    kind, given = made.name.rpartition(".")[2], made.arguments
    if kind == "_make_skeleton_class" and len(given) > 1:  # a class that was saved by value
        return f"<class '__main__.{_text(given[1])}'>"
    if kind == "scalar" and len(given) == 2 and isinstance(given[0], _Inert):
        code = _text(given[0].arguments[0])
        if re.fullmatch("[biuf][1248]", code):
            return np.frombuffer(given[1], f"<{code}").item()
    if kind in _ENUMS and given:
        return given[0]
    if kind == "getattr" and len(given) == 2 and getattr(given[0], "name", "").endswith(_ENUMS):
        return given[1].lower()  # some Pythons save an enum by its name
    if kind.endswith("Config") and isinstance(made.state, dict) and "env" in made.state:
        return made.state
    return made.items if kind in ("OrderedDict", "defaultdict") else f"<{made.name or 'object'}>"


def _plain(value: object, counter: "count[int]", depth: int) -> tuple[object, int]:
    """With the number of values in it."""
    if next(counter) > _MOST_STEPS or depth > MAX_DEPTH:
        raise ValueError("it holds too many values, or holds itself")
    if isinstance(value, type) and issubclass(value, _Inert):
        return f"<class '{value.name}'>", 1
    if isinstance(value, _Inert):
        return _plain(_of_object(value), counter, depth + 1)
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return value, 1
    parts = [
        _plain(one, counter, depth + 1)
        for one in (value.values() if isinstance(value, dict) else value)
    ]
    if (size := 1 + sum(size for _, size in parts)) > _LARGE and depth:
        return "<a large value>", 1
    items = [item for item, _ in parts]
    return dict(zip(map(_text, value), items, strict=True)) if isinstance(
        value, dict
    ) else items, size


def _check_steps(content: bytes) -> None:
    """Python would set memory aside for whatever length or position a pickle claims."""
    dear = 0  # names, and numbers whose hashes can be made to collide
    for step, (operation, argument, _) in enumerate(pickletools.genops(content)):
        bits = argument.bit_length() if isinstance(argument, int) else 0
        dear += (bits > 60) * (1 + bits // 1000) + (
            "GLOBAL" in operation.name or operation.name == "INST"
        )
        is_far = operation.name.endswith("PUT") and (argument or 0) > step
        if step > _MOST_STEPS or is_far or dear > _MOST_NAMES:
            raise ValueError(
                f"it is too long; the limit is {_MOST_STEPS:,} steps and {_MOST_NAMES:,} names"
            )


def read_pickle(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    """These keys of the dict in it, or in a msgpack file. An object is a text that names it."""
    content = read_bytes(path, MAX_BYTES)
    try:
        if path.suffix == ".pkl":
            _check_steps(content)
            saved = _Reader(io.BytesIO(content)).load()
        else:
            saved = msgspec.msgpack.decode(content, type=dict[str, msgspec.Raw])
            saved = {
                key: msgspec.msgpack.decode(saved[key]) for key in keys if len(saved[key]) < 1e6
            }
        return {key: _plain(saved.get(key), count(), 0)[0] for key in keys}
    except Exception as error:
        why = _text(next(iter(error.args), "")) or "it is damaged"
        raise ValueError(f"Cannot read {path}: {why}.") from error
