"""The user's own object: what it is called, where its settings lie, and code that edits it."""

import ast
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..adapter import configs, search_spaces
from ..common.literals import Writer
from ..common.settings import METHOD_OF, Settings, config_calls

Keys = tuple[str, ...]


@dataclass(frozen=True)
class Original:
    """An AlgorithmConfig."""

    name: str = "config"
    is_frozen: bool = False

    @property
    def settings_code(self) -> str:
        """Code for the object that holds the settings."""
        return self.name

    def value_code(self, key: str) -> str:
        return f"vars({self.name})[{key!r}]"

    def edits(self, settings: Settings, dropped: Sequence[str], held: Settings) -> str:
        """Lines that make these settings and drop those keys. `held` is what it has, by key."""
        writer = _UsersValues(self, held)
        writes = self._writes(settings, held, writer)
        drops = [self._drop(key) for key in dropped]
        thaw = [f"{self.name} = {self.name}.copy(copy_frozen=False)"] if self.is_frozen else []
        return writer.program(thaw + (writes + drops if writer.refers_back else drops + writes))

    def adapt(self, code: str) -> str:
        """A rule's own code, which speaks of a flat `config`, for this object."""
        if self.settings_code == "config" or self.settings_code + "[" in code:
            return code
        try:
            names = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]
        except SyntaxError:  # a shell command
            return code
        lines = code.encode().split(b"\n")  # the parser counts bytes
        for node in sorted(names, key=lambda node: -node.col_offset):
            if node.id == "config":
                line = lines[node.lineno - 1]
                before, after = line[: node.col_offset], line[node.end_col_offset :]
                lines[node.lineno - 1] = before + self.settings_code.encode() + after
        return b"\n".join(lines).decode()

    def _drop(self, key: str) -> str:
        return f"vars({self.name}).pop({key!r}, None)"

    def _writes(self, settings: Settings, held: Settings, writer: Writer) -> list[str]:
        rest, lines = dict(settings), []
        if configs.is_config(held.get("evaluation_config")):
            for key, value in rest.pop("evaluation_config", {}).items():
                lines.append(f"{self.name}.evaluation_config[{key!r}] = {writer.write(value)}")
        return lines + config_calls(rest, self.name, writer)


@dataclass(frozen=True)
class OriginalDict(Original):
    root: Keys = ()  # the way down to the settings
    homes: Mapping[str, Keys] = field(default_factory=dict)  # to the dict that holds each key
    has_sections: bool = False
    wraps_values: bool = False  # as {"value": 4}

    @property
    def settings_code(self) -> str:
        return self._code(self.root)

    def value_code(self, key: str) -> str:
        return f"{self._home(key)}[{key!r}]" + ("['value']" if self.wraps_values else "")

    def _code(self, keys: Keys) -> str:
        return self.name + "".join(f"[{key!r}]" for key in keys)

    def _home(self, key: str) -> str:
        if key in self.homes:
            return self._code(self.homes[key])
        if self.has_sections and key in METHOD_OF:
            return f"{self.settings_code}.setdefault({METHOD_OF[key]!r}, {{}})"
        return self.settings_code

    def _drop(self, key: str) -> str:
        return f"{self._home(key)}.pop({key!r}, None)"

    def _writes(self, settings: Settings, held: Settings, writer: Writer) -> list[str]:
        lines = []
        for key, value in settings.items():
            code = writer.write(value)
            if key == "evaluation_config" and key in self.homes:
                code = f"{{**({self.value_code(key)} or {{}}), **{code}}}"
            if self.wraps_values:
                code = f"{{'value': {code}}}"
            lines.append(f"{self._home(key)}[{key!r}] = {code}")
        return lines


@dataclass(frozen=True)
class OriginalFile(Original):
    """The code loads the file as a config, and leaves the file alone."""

    path: str = ""
    algorithm: str = ""

    def _loading(self) -> list[str]:
        return [
            "import rlwidget",
            f"config = rlwidget.plan({self.path!r}, algorithm={self.algorithm!r}).config",
        ]

    def edits(self, settings: Settings, dropped: Sequence[str], held: Settings) -> str:
        return "\n".join([*self._loading(), super().edits(settings, dropped, held)])


@dataclass(frozen=True)
class OriginalCheckpoint(OriginalFile):
    """The code restores it. Unlike the plan, that needs the user's classes, and runs the pickle."""

    is_new_stack: bool = True

    def _loading(self) -> list[str]:
        saved = '["ctor_args_and_kwargs"][0][0]' if self.is_new_stack else '["config"]'
        return [
            "import pickle",
            "from ray.rllib.algorithms import AlgorithmConfig",
            f'with open({self.path!r}, "rb") as file:',
            "    saved = pickle.load(file)",
            f"config = AlgorithmConfig.from_state(saved{saved})",
        ]

    def edits(self, settings: Settings, dropped: Sequence[str], held: Settings) -> str:
        key = "class" if self.is_new_stack else "algorithm_class"
        building = f'algo = saved["{key}"](config=config)'
        restoring = f"algo.load_checkpoint({os.path.dirname(self.path)!r})"
        return "\n".join([super().edits(settings, dropped, held), building, restoring])


class _UsersValues(Writer):
    """A search domain is written as Tune's call. Other objects are taken from where they are."""

    def __init__(self, original: Original, held: Settings) -> None:
        super().__init__()
        self._original, self._held = original, held
        self.refers_back = False

    def write_object(self, value: object) -> str:
        if call := search_spaces.as_call(value):
            function, arguments = call
            self.imports.add("from ray import tune")
            return f"tune.{function}({', '.join(map(self.write, arguments))})"
        for key, held in self._held.items():
            if (way := _way_to(value, held)) is not None:
                self.refers_back = True
                return self._original.value_code(key) + way
        return super().write_object(value)


def _way_to(wanted: object, value: object, depth: int = 8) -> str | None:
    """The subscripts that lead from `value` to that very object."""
    if value is wanted:
        return ""
    if depth and hasattr(value, "categories") and search_spaces.is_searched(value):
        way = _way_to(wanted, value.categories, depth - 1)
        return None if way is None else f".categories{way}"
    if depth and isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if (way := _way_to(wanted, inner, depth - 1)) is not None:
                return f"[{key!r}]{way}"
    return None
