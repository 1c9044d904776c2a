"""What the planner's front end is sent, and what it may ask for."""

import msgspec

from ..inputs.clusters import PRESETS, as_text
from .editor import SETTINGS, Editor
from .plan_state import plan_state
from .search_state import estimate_state, search_state


class Set(msgspec.Struct, tag_field="do", tag="set"):
    name: str  # a setting, "cluster" or "launch"
    value: object


class ApplyFix(msgspec.Struct, tag_field="do", tag="fix"):
    code: str  # of the finding
    position: int  # among its fixes


class Measure(msgspec.Struct, tag_field="do", tag="measure"):
    budget: float  # seconds


class Undo(msgspec.Struct, tag_field="do", tag="undo"): ...


class Fit(msgspec.Struct, tag_field="do", tag="fit"): ...


class Cancel(msgspec.Struct, tag_field="do", tag="cancel"): ...


class UseBest(msgspec.Struct, tag_field="do", tag="adopt"): ...


Request = Set | ApplyFix | Measure | Undo | Fit | Cancel | UseBest


def planner_state(editor: Editor, error: str, answered: int) -> dict[str, object]:
    """`answered` counts the requests so far, and `error` is why the last one was refused."""
    planned, search = editor.planned, editor.search
    is_real = planned.cluster.kind != "what-if"
    return plan_state(planned) | {
        "settings": {name: editor.values[name] for name in SETTINGS},
        "newStack": planned.worst.is_new_stack,
        "clusterText": "" if is_real else as_text(planned.cluster),
        "presets": PRESETS,
        "python": editor.python,
        "canUndo": editor.can_undo,
        "error": error,
        "answered": answered,
        "search": search_state(search) if search else None,
        "estimate": estimate_state(search, planned.worst) if search and is_real else None,
    }
