"""JSON and YAML from anyone: bounded in size and depth, and with nothing in it run."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..common.files import FilePath, check_is_file

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1 << 20, 50_000, 40
_TOO_DEEP = f"it is nested too deep; the limit is {MAX_DEPTH} levels"
_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the same, and ten times as fast


class _Loader(_Safe):  # type: ignore[misc]
    """An object of Python's becomes a text that names it."""


def _tagged(loader: Any, tag: str, node: yaml.Node) -> object:
    if tag == "tuple" and isinstance(node, yaml.SequenceNode):
        return loader.construct_sequence(node, deep=True)
    return f"<{tag[:80]}>"


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _tagged)


def split_name(given: FilePath) -> tuple[Path, str]:
    """The file, and what is to be taken from it if it is given as "FILE#NAME"."""
    text = os.path.expanduser(given)
    file, _, name = text.rpartition("#")
    return (Path(file), name) if file and not os.path.exists(text) else (Path(text), "")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    check_is_file(path)
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise ValueError(f"{path} is too large; the limit is {limit >> 20} MiB.")
    return content


def _check(values: int, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if values > MAX_VALUES:
        raise ValueError(f"it expands to too many values; the limit is {MAX_VALUES:,}")


@dataclass
class _Open:
    """A list or a mapping that the parser is in."""

    anchor: str | None = None
    is_mapping: bool = False
    values_before: int = 0
    height: int = 0
    children: int = 0
    keys: set[str] = field(default_factory=set)

    def add(self, event: yaml.NodeEvent) -> None:
        if self.is_mapping and self.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
            if event.value in self.keys and event.value != "<<" and event.start_mark:
                raise ValueError(f"line {event.start_mark.line + 1} sets {event.value!r:.60} again")
            self.keys.add(event.value)
        self.children += 1


def _check_events(events: Iterable[yaml.Event]) -> None:
    """Before anything is built, since a few aliases can stand for billions of values."""
    inside, values, anchored = [_Open()], 0, dict[str | None, tuple[int, int]]()
    for event in events:
        size, height = 1, 0
        if isinstance(event, yaml.NodeEvent):
            inside[-1].add(event)
        if isinstance(event, yaml.AliasEvent):
            if any(one.anchor == event.anchor for one in inside):
                raise ValueError(f"it expands without end: *{event.anchor} is inside itself")
            size, height = anchored.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.CollectionStartEvent):
            inside.append(_Open(event.anchor, isinstance(event, yaml.MappingStartEvent), values))
        elif isinstance(event, yaml.CollectionEndEvent):
            closed, size = inside.pop(), 0
            height = closed.height + 1
            anchored[closed.anchor] = values - closed.values_before, height
        values, inside[-1].height = values + size, max(inside[-1].height, height)
        _check(values, len(inside) + height - 1)


def check_tree(tree: object) -> None:
    level, values, depth = [tree], 0, 0
    while level:
        values, depth = values + len(level), depth + 1
        _check(values, depth)
        holders = (one for one in level if isinstance(one, dict | list))
        level = [
            inner for one in holders for inner in (one.values() if isinstance(one, dict) else one)
        ]


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise ValueError(f"it sets {key!r:.60} twice")
    return found


def _yaml_trouble(error: yaml.YAMLError, content: bytes) -> str:
    if not (mark := getattr(error, "problem_mark", None)):
        return "it is not text in UTF-8 or UTF-16"
    if "depth" in str(getattr(error, "problem", "")):  # the parser has a limit of its own
        return _TOO_DEEP
    line = [*content.splitlines()[mark.line :], b""][0]
    if b"\t" in line[: len(line) - len(line.lstrip())]:
        return f"line {mark.line + 1} is indented with a tab, and YAML takes only spaces"
    return f"line {mark.line + 1} is not valid YAML ({getattr(error, 'problem', '')})"


def parse(content: bytes, name: str) -> list[Any]:
    """Its documents: YAML may hold several."""
    try:
        if name.lower().endswith(".json"):
            check_tree(tree := json.loads(content, object_pairs_hook=_unique))
            return [tree]
        _check_events(yaml.parse(content, _Loader))
        return [one for one in yaml.load_all(content, _Loader) if one is not None]
    except RecursionError:
        trouble = _TOO_DEEP
    except json.JSONDecodeError as error:
        trouble = f"line {error.lineno} is not valid JSON ({error.msg})"
    except yaml.YAMLError as error:
        trouble = _yaml_trouble(error, content)
    except ValueError as error:
        trouble = str(error)
    raise ValueError(f"Cannot read {name}: {trouble}.")
