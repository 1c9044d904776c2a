"""What a frame of an `.rlrun` file holds, and how frames are packed. See `docs/format.md`."""

import struct
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

VERSION = 2
MAX_UNPACKED_BYTES = 512 << 20
MAX_DOCUMENT_BYTES = 64 << 20
FRAME_SIZES = struct.Struct("<QQQ")  # bytes: packed, of the document, of the rows


@dataclass
class Block:
    """The rows that one frame adds to one series."""

    table: str
    labels: dict[str, str]
    rows: Annotated[int, Meta(ge=0)]


@dataclass
class Contents:
    """The keys of a document that describe the frame's rows. Its other keys are the recording's."""

    tables: dict[str, dict[str, str]]  # each table's columns in order, with their rules
    series: list[Block]
