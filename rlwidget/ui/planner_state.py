"""The planner as the front end is sent it."""

from ..inputs.clusters import PRESETS, as_text
from .editor import SETTINGS, Editor
from .plan_state import plan_state
from .search_state import estimate_state, search_state
from .state import PlannerState


def planner_state(editor: Editor, error: str, answered: int) -> PlannerState:
    """`answered` counts the requests so far, and `error` is why the last one was refused."""
    planned, search = editor.planned, editor.search
    is_real = planned.cluster.kind != "what-if"
    return {
        **plan_state(planned),
        "settings": {name: editor.values[name] for name in SETTINGS},
        "new_stack": planned.worst.is_new_stack,
        "cluster_text": "" if is_real else as_text(planned.cluster),
        "presets": PRESETS,
        "python": editor.python,
        "can_undo": editor.can_undo,
        "error": error,
        "answered": answered,
        "search": search_state(search) if search else None,
        "estimate": estimate_state(search, planned.worst) if search and is_real else None,
    }
