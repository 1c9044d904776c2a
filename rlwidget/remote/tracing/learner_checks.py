"""Counts a learner's updates, and looks whether they are finite and change the weights."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

from ...adapter import hooks, modules
from ...adapter.hooks import Hooks
from ...common.pacing import Pace
from ...common.rows import LearningRow
from ...common.signs import NotFinite
from .events import Lane, NotFiniteSeen, Updated, UpdatesCounted
from .log import EventLog

T = TypeVar("T")
_LOST = "Updates cannot be checked"


class LearnerChecks:
    """Figures are taken of some updates only. The gradients that RLlib checks cost nothing."""

    def __init__(self, learner: Any, lane: Lane, log: EventLog) -> None:
        self._learner, self._lane, self._log = learner, lane, log
        self._losses: Mapping[str, Any] = {}  # of the minibatch that is under way
        self._clipped: Mapping[object, Any] = {}  # its gradients
        self._rows: dict[str, LearningRow] = {}  # of the call that is under way
        self._told: set[NotFinite] = set()  # in that call
        self._measured: dict[str, Callable[[], list[float] | None]] = {}
        self._checksums: dict[str, tuple[float, float]] = {}  # of all weights, and of the acting
        self._pace = Pace(0.01, 0.005)

    def attach(self, patches: Hooks) -> None:
        steps: dict[hooks.Hook, Callable[[Any], None]] = {
            hooks.COMPUTE_LOSSES: self._keep_losses,
            hooks.COMPUTE_GRADIENTS: self._measure_if_due,
            hooks.CLIP_GRADIENTS: self._keep_clipped,
            hooks.APPLY_GRADIENTS: self._count,
        }
        attached = [
            patches.attach(hook, partial(self._then, step), self._learner)
            for hook, step in steps.items()
        ]
        if all(attached):
            self._log.add(UpdatesCounted(self._lane))

    def _then(self, step: Callable[[Any], None], call: Callable[[], T]) -> T:
        result = call()
        self._log.guarded(step, result, lost=_LOST)
        return result

    def _keep_losses(self, losses: Mapping[str, Any]) -> None:
        self._losses = {name: losses[name] for name in losses if name in self._learner.module}

    def _keep_clipped(self, gradients: Mapping[object, Any]) -> None:
        self._clipped = gradients

    def _row(self, module: str) -> LearningRow:
        return self._rows.setdefault(module, LearningRow(0, 0, updates=0))

    def _measure_if_due(self, gradients: Mapping[object, Any]) -> None:
        if self._measured or not self._pace.is_due:
            return
        with self._pace.running():
            for module in self._losses:
                if weights := modules.trained_weights(self._learner, module):
                    pairs = modules.gradients_of(self._learner, weights, gradients)
                    norm = modules.norm(gradient for _, gradient in pairs)
                    acting = modules.acting_weights(self._learner.module[module])
                    values = [self._loss(module), norm, *map(modules.checksum, (weights, acting))]
                    self._measured[module] = modules.read_later(values)

    def _loss(self, module: str) -> Any:
        loss = self._losses[module]
        return modules.checksum([loss]) if hasattr(loss, "detach") else loss

    def _count(self, _: object) -> None:
        for module in self._losses:
            self._row(module).updates += 1
            self._check_replaced(module)
        self._losses, self._clipped = {}, {}
        self._take_measured()

    def _check_replaced(self, module: str) -> None:
        """RLlib gives a weight another gradient than ours only if ours is not finite."""
        weights = modules.trained_weights(self._learner, module)
        pairs = modules.gradients_of(self._learner, weights, self._clipped)
        replaced = [gradient for weight, gradient in pairs if weight.grad is not gradient]
        if replaced and not math.isfinite(norm := float(modules.norm(replaced))):
            self._check("loss", module, float(self._loss(module)))
            self._check("gradient", module, norm, is_replaced=True)

    def _take_measured(self) -> None:
        for module, read in list(self._measured.items()):
            if (values := read()) is None:
                continue
            del self._measured[module]
            row, (loss, norm, checksum, of_acting) = self._row(module), values
            self._check("weight", module, checksum)
            self._check("loss", module, loss)
            self._check("gradient", module, norm)
            row.gradient_norm, row.lr = norm, modules.learning_rate(self._learner, module)
            row.continuous_actions = modules.continuous_actions(self._learner.module[module])
            if module in self._checksums:
                row.weight_checks += 1
                row.weight_changes += checksum != self._checksums[module][0]
                row.acting_changes += of_acting != self._checksums[module][1]
            self._checksums[module] = checksum, of_acting

    def _check(self, what: str, module: str, value: float, *, is_replaced: bool = False) -> None:
        if math.isfinite(value) or (what == "gradient" and modules.scales_gradients(self._learner)):
            return
        found = NotFinite(what, str(module), math.isnan(value), is_replaced)
        if found not in self._told:
            self._told.add(found)
            self._log.emit(NotFiniteSeen(self._lane, perf_counter(), found))

    def check_weights(self) -> None:
        """After an exception, which they may have caused."""
        for module in modules.modules_of(self._learner):
            weights = modules.trained_weights(self._learner, module)
            self._check("weight", module, float(modules.checksum(weights)))

    def report(self) -> None:
        """At the end of a call of `update`."""
        rows, self._rows, self._told = self._rows, {}, set()
        self._losses, self._clipped = {}, {}
        for row in rows.values():
            row.start_s = row.end_s = perf_counter()
        if rows:
            self._log.add(Updated(self._lane, {str(module): row for module, row in rows.items()}))
