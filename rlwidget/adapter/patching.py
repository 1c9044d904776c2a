"""Wrap a method so that it can be undone in any order, and never ends up in a copy or a pickle."""

import copy
import functools
import operator
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

_ABSENT = object()
_WRAPPER = f"{__name__}.wrapper"  # an attribute of a function that replaces a method


class Wrapper:
    """Calls `around(original, ...)` until it is undone, and the original afterwards."""

    def __init__(self, owner: object, name: str, around: Callable[..., object]) -> None:
        self.owner, self.name = owner, name
        self.around: Callable[..., object] | None = around
        self.replaced = vars(owner).get(name, _ABSENT)
        self._original = getattr(owner, name)
        function = getattr(self._original, "__func__", _ABSENT)
        self._is_inherited = self.replaced is _ABSENT and function is getattr(
            type(owner), name, None
        )

    @property
    def original(self) -> Any:
        if self._is_inherited:  # its class may change meanwhile: by another watch, or autoreload
            return getattr(type(self.owner), self.name).__get__(self.owner)
        return self._original

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        around = self.around
        if around is None:
            return self.original(*args, **kwargs)
        return around(self.original, *args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return self.original if name == "__wrapped__" else getattr(self._original, name)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.owner, self.name)


# Not an attribute of the function: Ray copies those into the class that checkpoints pickle.
_IN_FUNCTION: WeakKeyDictionary[object, Wrapper] = WeakKeyDictionary()


def _wrapper_in(value: object) -> Wrapper | None:
    if isinstance(value, FunctionType):
        return vars(value).get(_WRAPPER) or _IN_FUNCTION.get(value)
    return value if isinstance(value, Wrapper) else None


def _as_function(wrapper: Wrapper) -> object:
    # Ray builds actor classes from a class's functions, and would pass over any other callable.
    @functools.wraps(wrapper.original)
    def function(*args: object, **kwargs: object) -> object:
        return wrapper(*args, **kwargs)

    _IN_FUNCTION[function] = wrapper
    return function


class StandIn:
    """Passes everything on to `target`, and pickles as it. Subclasses add the timing."""

    _target: Any

    def __init__(self, target: object) -> None:
        self._target = target

    def __getattr__(self, name: str) -> object:
        return getattr(self._target, name)

    def __setattr__(self, name: str, value: object) -> None:
        # The target may be another watch's stand-in, whose own attributes have the same names.
        if name != "_target" and hasattr(_unwrapped(self), name):
            setattr(self._target, name, value)
        else:
            vars(self)[name] = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        return type(_unwrapped(self))

    def __copy__(self) -> object:
        return copy.copy(self._target)

    def __getitem__(self, key: str) -> object:
        return self._target[key]

    def __setitem__(self, key: str, value: object) -> None:
        self._target[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self._target

    def __iter__(self) -> object:
        return iter(self._target)

    def __len__(self) -> int:
        return len(self._target)

    def __bool__(self) -> bool:
        return bool(self._target)

    def __reduce__(self) -> tuple[object, ...]:
        return operator.getitem, ((self._target,), 0)


def _unwrapped(value: object) -> object:
    while True:
        if issubclass(type(value), StandIn):
            value = vars(value)["_target"]
        elif issubclass(type(value), Wrapper):
            value = vars(value)["replaced"]
        elif type(value) is FunctionType and _WRAPPER in vars(value):
            value = vars(value)[_WRAPPER]
        else:
            return value


def _without_ours(state: object) -> object:
    if type(state) is tuple:  # the attributes, and the slots
        return tuple(map(_without_ours, state))
    if type(state) is not dict:
        return state
    unwrapped = {name: _unwrapped(value) for name, value in state.items()}
    if all(unwrapped[name] is state[name] for name in state):
        return state
    return {name: value for name, value in unwrapped.items() if value is not _ABSENT}


def _reduce_without_ours(original: Callable[[int], object], protocol: int) -> object:
    match original(protocol):
        case (make, arguments, state, *rest):
            return make, arguments, _without_ours(state), *rest
        case other:
            return other


class _Swap(NamedTuple):
    names: dict[str, object]  # an instance's
    name: str
    replaced: object
    ours: object


class Patches:
    """A set of wrappers and stand-ins that are removed together."""

    def __init__(self) -> None:
        self._wrappers: list[Wrapper] = []
        self._stand_ins: list[tuple[object, str, StandIn]] = []
        self._hidden_in: set[int] = set()
        self._on_undo: list[Callable[[], object]] = []
        self._swaps: list[_Swap] = []
        self._is_lifted = False

    def on_undo(self, action: Callable[[], object]) -> None:
        self._on_undo.append(action)

    def _hide_from_copies(self, instance: object) -> None:
        """`copy`, `pickle` and `torch.save` all ask the instance itself for this method."""
        if id(instance) not in self._hidden_in and not isinstance(instance, ModuleType):
            self._hidden_in.add(id(instance))
            self.wrap(instance, "__reduce_ex__", _reduce_without_ours)

    def stand_in(self, owner: object, name: str, stand_in: StandIn) -> None:
        self._hide_from_copies(owner)
        self._swaps.append(_Swap(vars(owner), name, vars(owner).get(name, _ABSENT), stand_in))
        setattr(owner, name, stand_in)
        self._stand_ins.append((owner, name, stand_in))

    def wrap(self, owner: object, name: str, around: Callable[..., object]) -> None:
        """Wrap a method of an instance, or of the class that defines it."""
        wrapper = Wrapper(owner, name, around)
        if isinstance(owner, type):
            setattr(owner, name, _as_function(wrapper))
            self._wrappers.append(wrapper)
        else:
            self._put_on_instance(wrapper, wrapper)

    def replace(self, instance: object, name: str, function: Callable[..., object]) -> None:
        """Quicker than `wrap`. The function calls the method itself, also after it is undone."""
        wrapper = vars(function)[_WRAPPER] = Wrapper(instance, name, function)
        self._put_on_instance(wrapper, function)

    def _put_on_instance(self, wrapper: Wrapper, value: object) -> None:
        self._hide_from_copies(wrapper.owner)
        names = vars(wrapper.owner)
        self._swaps.append(_Swap(names, wrapper.name, wrapper.replaced, value))
        names[wrapper.name] = value
        self._wrappers.append(wrapper)

    def lift(self) -> None:
        """Take those of instances off for now. If someone has changed one, undo them for good."""
        if any(names.get(name) is not ours for names, name, _, ours in self._swaps):
            self.undo()
            return
        for names, name, replaced, _ in self._swaps:
            if replaced is _ABSENT:
                del names[name]
            else:
                names[name] = replaced
        self._is_lifted = True

    def put_back(self) -> bool:
        """After `lift`, if all is as it was. Returns whether it is."""
        swaps = self._swaps
        if not self._is_lifted or any(n.get(name, _ABSENT) is not was for n, name, was, _ in swaps):
            return False
        for names, name, _, ours in swaps:
            names[name] = ours
        self._is_lifted = False
        return True

    def undo(self) -> None:
        self._swaps, self._is_lifted = [], False
        while self._on_undo:
            self._on_undo.pop()()
        self._hidden_in.clear()
        while self._stand_ins:
            holder, name, stand_in = self._stand_ins.pop()
            # Another watch's stand-in may lie on top of this one.
            while isinstance(top := getattr(holder, name), StandIn) and top is not stand_in:
                holder, name = top, "_target"
            if top is stand_in:
                setattr(holder, name, stand_in._target)
        while self._wrappers:
            wrapper = self._wrappers.pop()
            wrapper.around = None
            owner, name = wrapper.owner, wrapper.name
            # A wrapper that someone else has wrapped since stays, and passes calls through.
            while (top := _wrapper_in(vars(owner).get(name))) and top.around is None:
                if top.replaced is _ABSENT:
                    delattr(owner, name)
                else:
                    setattr(owner, name, top.replaced)
