"""Edit a plan, undo and measure, without a widget."""

import os
import threading
import time
from collections.abc import Callable

from ...adapter.resource_settings import COUNTS, QUANTITIES, check_setting
from ...advice.plan.advised import Advised, fitted
from ...common.findings import Fix
from ...common.settings import EVAL_OVERRIDES, Settings, merged
from ...inputs.clusters import PRESETS, as_text, resolve_cluster
from ...planning.axes import searched_settings
from ...planning.cluster import Cluster
from ...planning.needs import eval_value
from ...planning.source import Source
from ...search.search import Search
from ..state.plan import plan_state
from ..state.schema import PlannerState, Replies
from ..state.search import estimate_state, search_state
from .measurements import Measurements

_RESOURCES = [name for name in (*COUNTS, *QUANTITIES, *EVAL_OVERRIDES) if "offline" not in name]
_OTHERS = ["evaluation_interval", "evaluation_parallel_to_training", "placement_strategy"]
SETTINGS = sorted(_RESOURCES + _OTHERS)
EDITABLE = (*SETTINGS, "cluster", "launch")
_MOST_UNDOS = 200


def from_numpy(value: object) -> object:
    return value.item() if hasattr(value, "item") else value


def _check(name: str, value: object) -> None:
    check_setting(name, value)
    if name == "evaluation_parallel_to_training" and value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r:.80}.")
    if name == "placement_strategy" and not isinstance(value, str):
        raise ValueError(f"{name} must be a name such as 'PACK', not {value!r:.80}.")


class Editor:
    """A refused edit raises and changes nothing.

    Other threads call only `on_progress`, `follow_cluster` and `state`.
    """

    def __init__(self, source: Source, cluster: object, launch: str) -> None:
        self.on_edit: Callable[[], None] = lambda: None
        self.on_progress: Callable[[], None] = lambda: None
        self.planned: Advised
        self.values: dict[str, object]
        self._searches: list[Search] = []
        self._swapping = threading.Lock()  # keeps a plan for an older config from replacing an edit
        self._glance: tuple[Advised, object] | None = None
        self._history: list[tuple[Source, object, Cluster | None, str]] = []
        self.note = ""  # what the last edit did that its controls do not show
        # A file is read once: it may be gone by the next edit. The real cluster is read each time.
        self._what_if = None if cluster is None else resolve_cluster(cluster)
        self._adopt(Advised.of(source, resolve_cluster(self._what_if), launch), cluster)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    @property
    def next_step(self) -> str:
        if self.planned.source.is_opaque:
            return "This plan is for Tuner.fit()."
        launch, code = "Tuner.fit()", "give the Tuner param_space=planner.config"
        if self.planned.launch == "build":
            launch, code = "build_algo()", "run planner.config.build_algo()"
        return f"This plan is for {launch}. To train with your edits, {code}."

    @property
    def search(self) -> Search | None:
        """The latest one."""
        return self._searches[-1] if self._searches else None

    @property
    def is_measuring(self) -> bool:
        return self.search is not None and not self.search.is_done

    @property
    def best(self) -> Search | None:
        """The search that found the fastest config; None while one runs."""
        if not self._searches or self.is_measuring:
            return None
        return Measurements(self._searches).best

    def set(self, name: str, value: object) -> bool:
        """Edit a setting, the cluster or the launch. Returns whether that was a change."""
        if name not in EDITABLE:
            raise ValueError(f"The planner has no setting {name!r}.")
        if value == self.values[name]:
            return False
        source, launch = self.planned.source, self.planned.launch
        if name == "cluster":
            cluster = resolve_cluster(value)
            self._step_to(
                Advised.of(source, cluster, launch), value, None if value is None else cluster
            )
        elif name == "launch":
            self._replan(source, value)
        else:
            _check(name, value)
            self._edit({name: value})
        return True

    def apply(self, fix: Fix) -> None:
        self._step_to(self.planned.with_fix(fix), self.values["cluster"], self._what_if)

    def fit_to_cluster(self) -> None:
        settings, starts = fitted(self.planned), self.planned.verdict == "fits"
        loss = self.planned.loss_to_sweep(settings) if starts else ""
        if settings and not loss:
            self._edit(settings)
            return
        self.note = (
            f"Nothing was changed: {f'with more env runners, {loss}' if loss else 'it fits'}."
        )
        self.on_edit()

    def undo(self) -> None:
        if self._history:
            source, given, self._what_if, launch = self._history.pop()
            self.note = ""
            self._adopt(Advised.of(source, resolve_cluster(self._what_if), launch), given)

    @property
    def cannot_measure(self) -> str:
        """Why; empty if it can."""
        if self.is_measuring:
            return "A measurement is running already."
        if self.values["cluster"] is not None:
            return "Only a real cluster can be measured. Choose “this cluster” first."
        if self.planned.is_search_space:
            return "A search space is measured as a whole sweep: call rlwidget.speed_up(tuner)."
        return ""

    def measure(self, budget_s: float, thread: type[threading.Thread] = threading.Thread) -> None:
        if self.cannot_measure:
            raise ValueError(self.cannot_measure)
        source, launch = self.planned.source, self.planned.launch
        search = Search(source, launch, budget_s, on_change=self.on_progress)
        self._searches.append(search)
        thread(target=search.run, name="rlwidget-search", daemon=True).start()

    def cancel(self) -> None:
        if self.search:
            self.search.cancel()

    def use_best(self) -> None:
        """Go to the very config that was measured, whatever has been edited since."""
        if (best := self.best) and self._changes_to(best):
            self._go_to(best, best.changes)

    def use_trade_off(self, python: str) -> None:
        """It is known by its code, since the list may have changed since the click."""
        if best := self.best:
            for changes in (merged(best.start_fix, one.settings) for one in best.trade_offs):
                if best.source.python(changes) == python:
                    self._go_to(best, changes)
                    return
        raise ValueError("That trade-off is no longer available.")

    def _go_to(self, search: Search, changes: Settings) -> None:
        self._replan(search.source.changed(changes), search.space.base.launch)

    def follow_cluster(self, glance: object) -> bool:
        """Plan again if the real cluster has changed; that is no edit. Returns whether it had.

        The cluster is read only if `glance` differs from the last one.
        """
        with self._swapping:
            before, is_real = self.planned, self.values["cluster"] is None
        # A search's own workers come and go, and are in nobody's way afterwards.
        if not is_real or self.is_measuring or self._glance == (before, glance):
            return False
        cluster, planned = resolve_cluster(None), before
        if cluster != before.cluster:
            planned = Advised.of(before.source, cluster, before.launch)
        with self._swapping:
            if self.planned is not before or self.is_measuring:
                return False
            self.planned, self._planned_at = planned, time.time()
            self._glance = planned, glance
        return planned is not before

    def state(self, replies: Replies) -> PlannerState:
        planned, best = self.planned, self.best
        measured = Measurements(self._searches) if self._searches else None
        return {
            **plan_state(planned),
            **replies,
            "as_of": self._planned_at,
            "settings": {name: self.values[name] for name in SETTINGS},
            "has_config": not planned.source.is_opaque,
            "new_stack": planned.worst.is_new_stack,
            "cluster_text": self._cluster_text(planned.cluster),
            "presets": PRESETS,
            "python": self.python,
            "note": self.note,
            "searched": sorted(searched_settings(planned.source)),
            "shrinks_sweep": planned.is_sweep and planned.verdict != "fits",
            "cannot_measure": self.cannot_measure,
            "can_undo": self.can_undo,
            "best_changes": self._changes_to(best) if best and best.winner.runs else [],
            "next_step": self.next_step,
            "search": search_state(measured) if measured else None,
            "estimate": estimate_state(measured, planned.worst) if measured else None,
        }

    def _cluster_text(self, cluster: Cluster) -> str:
        """A file says more than its nodes do, so its own text or path stays in the box."""
        if cluster.origin and isinstance(given := self.values["cluster"], str | os.PathLike):
            return str(given)
        return as_text(cluster) if cluster.kind == "what-if" else ""

    def _changes_to(self, search: Search) -> list[str]:
        here, there = self.planned.source, search.source.changed(search.changes)
        values = {"launch": (self.planned.launch, search.space.base.launch)}
        for name in (*here.effective_changes, *there.effective_changes):
            values[name] = here.config.get(name), there.config.get(name)
        return [f"{name}: {old!s} → {new!s}" for name, (old, new) in values.items() if old != new]

    def _edit(self, settings: Settings) -> None:
        loss = self.planned.loss_to_sweep(settings)
        self._replan(self.planned.source.changed(settings), self.planned.launch, loss)

    def _replan(self, source: Source, launch: object, loss: str = "") -> None:
        planned = Advised.of(source, resolve_cluster(self._what_if), launch)
        self._step_to(planned, self.values["cluster"], self._what_if, loss)

    def _step_to(
        self, planned: Advised, given: object, what_if: Cluster | None, loss: str = ""
    ) -> None:
        before = self.planned
        self._history.append((before.source, self.values["cluster"], self._what_if, before.launch))
        del self._history[:-_MOST_UNDOS]
        self._what_if = what_if
        self.note = loss and f"With that, {loss}. Undo takes it back."
        self._adopt(planned, given)

    def _adopt(self, planned: Advised, cluster: object) -> None:
        source, searched = planned.source, searched_settings(planned.source)
        settings = {
            name: None if name in searched else from_numpy(eval_value(planned.worst.needs, name))
            for name in SETTINGS
        }
        python = source.python(source.effective_changes)
        with self._swapping:
            self.planned, self.python, self._planned_at = planned, python, time.time()
            # The cluster as the user gave it, so that None stays "whatever is there now".
            self.values = settings | {"cluster": cluster, "launch": planned.launch}
        self.on_edit()
