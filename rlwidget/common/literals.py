"""Values as Python code that makes them again."""

import math
import numbers
from enum import Enum
from operator import methodcaller


def plain(value: object) -> object:
    """Python's own number, text or truth value for NumPy's. Anything else is left as it is."""
    if value is None or type(value) in (bool, int, float, str) or isinstance(value, Enum):
        return value
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return methodcaller("item")(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value


class Writer:
    """Writes values, and keeps the imports that their code needs."""

    def __init__(self) -> None:
        self.imports: set[str] = set()

    def write(self, value: object) -> str:
        value = plain(value)
        if value is None or type(value) in (bool, int, str, bytes, range):
            return repr(value)
        if type(value) is float:
            return repr(value) if math.isfinite(value) else f"float({str(value)!r})"
        if type(value) is dict:
            pairs = (f"{self.write(key)}: {self.write(inner)}" for key, inner in value.items())
            return f"{{{', '.join(pairs)}}}"
        if type(value) is list:
            return f"[{', '.join(map(self.write, value))}]"
        if type(value) is tuple:
            return f"({', '.join(map(self.write, value))}{',' if len(value) == 1 else ''})"
        return self.write_object(value)

    def write_object(self, value: object) -> str:
        if isinstance(value, Enum):
            kind = type(value)
            self.imports.add(f"from {kind.__module__} import {kind.__qualname__.partition('.')[0]}")
            return f"{kind.__qualname__}[{value.name!r}]"
        return repr(value)

    def program(self, lines: list[str]) -> str:
        return "\n".join([*sorted(self.imports), *lines])
