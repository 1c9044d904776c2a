"""Writes `src/state.ts` from the types in `rlwidget/ui/state/schema.py`."""

from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from rlwidget.common.rows import Row
from rlwidget.ui.state import schema

TARGET = Path(__file__).parent / "src" / "state.ts"
PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null"}
PLAIN[object] = "unknown"


def spelled(hint: object) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        inner, note = arguments
        return f"Series<{spelled(note)}>" if inner is schema.Series else spelled(inner)
    if origin is Literal:
        return " | ".join(f'"{value}"' for value in arguments)
    if origin in (Union, UnionType):
        return " | ".join(map(spelled, arguments))
    if origin is list:
        return f"Array<{spelled(arguments[0])}>"
    if origin is tuple:
        return f"[{', '.join(map(spelled, arguments))}]"
    if origin is dict:
        return f"Record<{spelled(arguments[0])}, {spelled(arguments[1])}>"
    assert isinstance(hint, type), hint
    return PLAIN.get(hint) or hint.__name__


def interface(declared: type) -> str:
    lines = []
    for name, hint in get_type_hints(declared, include_extras=True).items():
        mark = "?" if name in getattr(declared, "__optional_keys__", ()) else ""
        may_be_unknown = Row in declared.__mro__ and name not in get_type_hints(Row)
        lines.append(f"  {name}{mark}: {spelled(hint)}{' | null' if may_be_unknown else ''};")
    name = declared.__name__
    if declared is schema.Series:
        name = "Series<Row>"
        lines.append("  /** Never sent: it tells the compiler what the rows decode to. */")
        lines.append("  decoded?: Row;")
    return "\n".join([f"export interface {name} {{", *lines, "}"])


def typescript() -> str:
    declared = [one for one in vars(schema).values() if is_typeddict(one) or is_dataclass(one)]
    header = (
        "// Made by `make bundle` from rlwidget/ui/state/schema.py, which documents the fields."
    )
    return "\n\n".join([header, *map(interface, declared)]) + "\n"


if __name__ == "__main__":
    TARGET.write_text(typescript())
