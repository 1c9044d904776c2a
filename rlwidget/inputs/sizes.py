"""Amounts of memory, read and written with their units."""

import re

# "G" alone is binary, as it is for SLURM and Docker.
_BYTES = {
    "b": 1,
    **{f"{letter}b": 1000**power for power, letter in enumerate("kmgt", start=1)},
    **{
        letter + ending: 1024**power
        for power, letter in enumerate("kmgt", start=1)
        for ending in ("", "i", "ib")
    },
}
UNIT_PATTERN = "|".join(sorted(_BYTES, key=len, reverse=True))
_SIZE = re.compile(rf"\s*(\d*\.?\d+(?:e[+-]?\d+)?)\s*({UNIT_PATTERN})\s*", re.I | re.A)
# No node has fewer bytes, so a smaller number is in some other unit.
_LEAST_BYTES = 1e7


def read_size(text: str) -> float | None:
    """The bytes of a text such as "64GB"; None if it is no number with a unit."""
    match = _SIZE.fullmatch(text)
    return float(match[1]) * _BYTES[match[2].lower()] if match else None


def check_size(name: str, byte_count: float) -> None:
    if 0 < byte_count < _LEAST_BYTES:
        raise ValueError(
            f"The cluster's {name}={byte_count:.12g} is ambiguous: as bytes it is too little for "
            f"a node. Give it a unit, as in {name}=64GB or {name}=64000MB."
        )


def size_text(byte_count: float) -> str:
    """Exact, so that it reads back as the same number."""
    for unit in ("GB", "GiB", "MB", "MiB"):
        if byte_count % _BYTES[unit.lower()] == 0:
            return f"{byte_count / _BYTES[unit.lower()]:.0f}{unit}"
    return f"{byte_count:.17g}"
