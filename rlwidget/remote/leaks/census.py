"""The bytes that each attribute and variable holds, as far as a worker and the user's code reach.

`tracemalloc` would slow sampling by a third to eight times for whole iterations, and does not see
tensors. A census pauses the worker once, for a moment, and calls none of the user's code.
"""

import gc
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from inspect import CO_OPTIMIZED
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ...common.code import Function
from ..profiling.naming import function_of, is_ours, module_of
from ..profiling.owners import owner_of

_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_SIZED = (*_CONTAINERS, bytes, bytearray, str, int, float)
_MOST_ITEMS, _MOST_SETTINGS, _MOST_OBJECTS, _MOST_NAMES = 16, 200, 200_000, 24
_OBJECT_BYTES = 64


class Name(NamedTuple):
    owner: str  # a class; empty for a variable
    name: str


Path = tuple[Name, ...]
Named = Iterator[tuple[Name | None, object]]


def _bytes(value: Any) -> int:
    kind, numpy, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and kind is numpy.ndarray:
        return sys.getsizeof(value)  # a view's data counts with its base
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        return _OBJECT_BYTES + int(value.numel() * value.element_size() * value.is_cpu)
    is_plain = kind in _SIZED or kind.__module__ in ("array", "_io")
    return sys.getsizeof(value) if is_plain else _OBJECT_BYTES


def _attributes(value: object) -> dict[str, object]:
    with suppress(AttributeError, TypeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}


def _named(owner: str, values: dict[str, object]) -> Named:
    for name, value in values.items():
        if not str(name).startswith("__"):
            yield Name(owner, name), value


class Census:
    """Take it on the worker's own thread, at the same point of its work each time."""

    def __init__(self, worker: object) -> None:
        self.bytes: Counter[Path] = Counter()
        self.items: Counter[Path] = Counter()  # of the lists and dicts right below each name
        self.code: dict[CodeType, Function] = {}  # the user's
        self._is_users_class = cache(self._has_users_methods)
        self._walk([(None, worker), *self._variables_of_callers()])
        self._is_users_class.cache_clear()

    def _is_users(self, code: CodeType, names: dict[str, object]) -> bool:
        if (function := function_of(code, names)) and function.owner == "user":
            self.code[code] = function
        return code in self.code

    def _has_users_methods(self, cls: type) -> bool:
        functions = (one for one in vars(cls).values() if type(one) is FunctionType)
        return any(self._is_users(one.__code__, one.__globals__) for one in functions)

    def _variables_of_callers(self) -> Named:
        frame: FrameType | None = sys._getframe()  # noqa: SLF001
        while frame:
            if self._is_users(frame.f_code, frame.f_globals):
                variables = frame.f_locals
                yield from _named("", {**frame.f_globals, **variables})
                if frame.f_code.co_flags & CO_OPTIMIZED and type(variables) is dict:
                    variables.clear()  # only a copy, which would keep their values alive
            frame = frame.f_back

    def _of_function(self, function: FunctionType) -> Named:
        code, names = function.__code__, function.__globals__
        if self._is_users(code, names):
            yield from _named("", {name: names[name] for name in code.co_names if name in names})
            yield from _named(
                "", dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
            )
            parameters = reversed(code.co_varnames[: code.co_argcount])
            defaults = reversed(function.__defaults__ or ())
            yield from _named("", dict(zip(parameters, defaults, strict=False)))
        else:  # it may wrap one of the user's
            yield None, function.__closure__

    def _parts(self, value: Any) -> Named:
        kind = type(value)
        if kind is FunctionType:
            yield from self._of_function(value)
        elif issubclass(kind, type):
            for base in filter(self._is_users_class, value.__mro__):
                yield from _named(base.__name__, dict(vars(base)))
                yield from ((None, one) for one in vars(base).values() if type(one) is FunctionType)
        elif issubclass(kind, ModuleType):
            names = _attributes(value)
            if owner_of(str(names.get("__file__") or "<"), module_of(names)) == "user":
                yield from _named("", names)
        elif kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            yield None, value.base
        elif kind is not FrameType and not is_ours(str(kind.__module__)):
            attributes = _attributes(value)
            yield from _named(kind.__name__, attributes)
            yield None, kind
            yield from ((None, one) for one in (() if attributes else gc.get_referents(value)))

    def _walk(self, roots: list[tuple[Name | None, object]]) -> None:
        # What a large container holds comes last, and a few items stand for all of them.
        whole = deque[tuple[object, Path, float]](
            (one, (name,) if name else (), 1) for name, one in roots
        )
        sampled = deque[tuple[object, Path, float]]()
        seen: dict[int, object] = {}
        while (whole or sampled) and len(seen) < _MOST_OBJECTS:
            value, path, weight = (whole or sampled).popleft()
            if id(value) in seen:
                continue
            seen[id(value)] = value
            self.bytes[path] += round(weight * _bytes(value))
            queue = whole if weight == 1 else sampled
            if issubclass(type(value), _CONTAINERS):
                items = gc.get_referents(value)
                self.items[path] += round(weight * len(items))
                # Odd, or it would meet only a dict's keys. A dict of settings is read whole.
                is_small = len(items) <= (_MOST_SETTINGS if type(value) is dict else _MOST_ITEMS)
                every = 1 if is_small and weight == 1 else (len(items) // _MOST_ITEMS) | 1
                below = sampled if every > 1 else queue
                below.extend((item, path, weight * every) for item in items[::-every])
            if type(value) not in _SIZED:
                for name, part in self._parts(value):
                    is_deeper = name and len(path) < _MOST_NAMES
                    queue.append((part, (*path, name) if name and is_deeper else path, weight))
