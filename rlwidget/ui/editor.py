"""Edit a plan, undo and measure, without a widget."""

import threading
from collections.abc import Callable

from ..advice.plan.planned import Planned, fitted
from ..common.findings import Fix
from ..common.settings import EVAL_OVERRIDES, Settings
from ..inputs.clusters import PRESETS, as_text, resolve_cluster
from ..planning.needs import COUNTS, QUANTITIES, check_setting, eval_value
from ..planning.source import Source
from ..planning.variants import searched_values
from ..search.search import Search
from .plan_state import plan_state
from .search_state import estimate_state, search_state
from .state import PlannerState

_RESOURCES = [name for name in (*COUNTS, *QUANTITIES, *EVAL_OVERRIDES) if "offline" not in name]
_OTHERS = ["evaluation_interval", "evaluation_parallel_to_training", "placement_strategy"]
SETTINGS = sorted(_RESOURCES + _OTHERS)
EDITABLE = (*SETTINGS, "cluster", "launch")
_MOST_UNDOS = 200


def from_numpy(value: object) -> object:
    return value.item() if hasattr(value, "item") else value


class Editor:
    """A refused edit raises and changes nothing. Only `on_progress` is called from a thread."""

    def __init__(self, source: Source, cluster: object, launch: str) -> None:
        self.on_edit: Callable[[], None] = lambda: None
        self.on_progress: Callable[[], None] = lambda: None
        self.search: Search | None = None
        self._history: list[tuple[Source, object, str]] = []
        self._plan(source, cluster, launch)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def set(self, name: str, value: object) -> bool:
        """Edit a setting, the cluster or the launch. Returns whether that was a change."""
        if name not in EDITABLE:
            raise ValueError(f"The planner has no setting {name!r}.")
        if value == self.values[name]:
            return False
        source, cluster, launch = self.planned.source, self.planned.cluster, self.planned.launch
        if name == "cluster":
            self._step_to(Planned.of(source, resolve_cluster(value), launch), value)
        elif name == "launch":
            self._step_to(Planned.of(source, cluster, value), self.values["cluster"])
        else:
            check_setting(name, value)
            self._edit({name: value})
        return True

    def apply(self, fix: Fix) -> None:
        self._step_to(self.planned.with_fix(fix), self.values["cluster"])

    def fit_to_cluster(self) -> None:
        self._edit(fitted(self.planned))

    def undo(self) -> None:
        if self._history:
            self._plan(*self._history.pop())

    def measure(self, budget_s: float, thread: type[threading.Thread] = threading.Thread) -> None:
        if self.search and not self.search.is_done:
            raise ValueError("A measurement is running already.")
        if self.values["cluster"] is not None:
            raise ValueError("Only a real cluster can be measured. Choose “this cluster” first.")
        source, launch = self.planned.source, self.planned.launch
        self.search = Search(source, launch, budget_s, on_change=self.on_progress)
        thread(target=self.search.run, name="rlwidget-search", daemon=True).start()

    def cancel(self) -> None:
        if self.search:
            self.search.cancel()

    def use_best(self) -> None:
        if self.search:
            self._edit(self.search.changes)

    def state(self, error: str, answered: int) -> PlannerState:
        """`answered` counts the requests so far, and `error` is why the last one was refused."""
        planned, search = self.planned, self.search
        is_real = planned.cluster.kind != "what-if"
        return {
            **plan_state(planned),
            "settings": {name: self.values[name] for name in SETTINGS},
            "new_stack": planned.worst.is_new_stack,
            "cluster_text": "" if is_real else as_text(planned.cluster),
            "presets": PRESETS,
            "python": self.python,
            "can_undo": self.can_undo,
            "error": error,
            "answered": answered,
            "search": search_state(search) if search else None,
            "estimate": estimate_state(search, planned.worst) if search and is_real else None,
        }

    def _edit(self, settings: Settings) -> None:
        if settings:
            source, cluster = self.planned.source.changed(settings), self.values["cluster"]
            # A real cluster is read again: what is free may have changed.
            planned = Planned.of(source, resolve_cluster(cluster), self.planned.launch)
            self._step_to(planned, cluster)

    def _step_to(self, planned: Planned, cluster: object) -> None:
        self._history.append((self.planned.source, self.values["cluster"], self.planned.launch))
        del self._history[:-_MOST_UNDOS]
        self._adopt(planned, cluster)

    def _plan(self, source: Source, cluster: object, launch: str) -> None:
        self._adopt(Planned.of(source, resolve_cluster(cluster), launch), cluster)

    def _adopt(self, planned: Planned, cluster: object) -> None:
        source, searched = planned.source, searched_values(planned.source)
        settings = {
            name: None if name in searched else from_numpy(eval_value(planned.worst.needs, name))
            for name in SETTINGS
        }
        self.planned, self.python = planned, source.python(source.effective_changes)
        # The cluster as the user gave it, so that None stays "whatever is there now".
        self.values = settings | {"cluster": cluster, "launch": planned.launch}
        self.on_edit()
