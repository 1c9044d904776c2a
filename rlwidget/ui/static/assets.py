"""The built front end, and the colours that it shares with charts and summaries."""

import json
import re
from pathlib import Path

import msgspec

_STATIC = Path(__file__).parent
_PALETTE = json.loads((_STATIC / "palette.json").read_text(encoding="utf-8"))
PHASE_COLOURS: dict[str, str] = _PALETTE["phases"]
ROLE_COLOURS: dict[str, str] = _PALETTE["roles"]
OWNER_COLOURS: dict[str, str] = _PALETTE["owners"]
_STRING_OR_NOT_FINITE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|Infinity|NaN')
# JSON has no infinity, but a browser reads a number that is too large as one.
_AS_JSON = {"Infinity": "1e999", "NaN": "null"}


def bundle() -> str:
    return (_STATIC / "widget.js").read_text(encoding="utf-8")


def to_json(state: object) -> str:
    text = json.dumps(state, separators=(",", ":"), default=msgspec.to_builtins)
    if "Infinity" in text or "NaN" in text:
        return _STRING_OR_NOT_FINITE.sub(lambda found: _AS_JSON.get(found[0], found[0]), text)
    return text
