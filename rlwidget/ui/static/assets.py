"""The built front end, and the colours that it shares with charts and summaries."""

import json
from pathlib import Path

import msgspec

_STATIC = Path(__file__).parent
_PALETTE = json.loads((_STATIC / "palette.json").read_text(encoding="utf-8"))
PHASE_COLOURS: dict[str, str] = _PALETTE["phases"]
ROLE_COLOURS: dict[str, str] = _PALETTE["roles"]


def bundle() -> str:
    return (_STATIC / "widget.js").read_text(encoding="utf-8")


def to_json(state: object) -> str:
    return json.dumps(state, separators=(",", ":"), allow_nan=False, default=msgspec.to_builtins)
