"""`plan`: will this config start, and where does each part go?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from .adapter import configs
from .advice.plan.findings import findings_of, label_text
from .common import words
from .common.bundle_table import bundle_table
from .common.files import FilePath
from .common.findings import Finding, Fix
from .common.resources import shortfall
from .common.settings import Settings
from .planning.cluster import Cluster
from .planning.outcome import LAUNCHES, Outcome, Verdict, outcomes_of, worst
from .planning.source import Source, read_source
from .planning.what_if import resolve_cluster

_LAUNCH_NAMES = {"tune": "under Tune", "build": "with build_algo()"}
_OTHER_WAY = {
    "fits": "it starts",
    "waits": "it waits",
    "never": "it hangs",
    "invalid": "it raises an error",
}


class PlanError(RuntimeError):
    """`Plan.check()` found that the config would not start now."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


def plan(config: Any, cluster: Any = None, launch: str = "tune", algorithm: Any = None) -> Plan:
    """Work out what `config` reserves and whether it fits. Starts nothing, changes nothing.

    Args:
        config: An AlgorithmConfig, a dict of settings, or a Tuner. It may hold a search space.
        cluster: One dict of resources per node, text such as "4 x CPU=64 GPU=8", or a preset's
            name. None is the connected cluster or, with Ray not started, this machine.
        launch: "tune" or "build" (`config.build_algo()`). They need different resources.
        algorithm: The algorithm's name or class, which a dict does not tell.
    """
    resolved = resolve_cluster(cluster)
    return Plan(read_source(config, algorithm), resolved, launch)


class Plan:
    """A config on a cluster. Immutable; made by `rlwidget.plan`."""

    def __init__(
        self, source: Source, cluster: Cluster, launch: str, outcome: Outcome | None = None
    ) -> None:
        self._source, self._cluster, self._launch = source, cluster, launch
        self._outcomes = [outcome] if outcome else outcomes_of(source, cluster, launch)
        self._worst = worst(self._outcomes)

    @property
    def verdict(self) -> Verdict:
        """One of "fits", "waits" (for what is in use), "never" (hangs) and "invalid" (raises)."""
        return self._worst.verdict

    @property
    def launch(self) -> str:
        return self._launch

    @property
    def trials_that_fit(self) -> int:
        """How many copies Ray would place at once; 0 unless it can start."""
        return self._copies(None)[1]

    def _copies(self, most: int | None) -> tuple[int, int]:
        if self.verdict != "fits":
            return 0, 0
        return min((outcome.placer.copies(most) for outcome in self._outcomes), key=max)

    @property
    def bundles(self) -> pd.DataFrame:
        """One row per bundle. `node` is missing where there is no room."""
        bundles, nodes = self._worst.bundles, self._cluster.nodes
        columns: dict[str, Sequence[Any]] = {
            "bundle": range(len(bundles)),
            "role": [bundle.role for bundle in bundles],
            "node": [None if at is None else nodes[at].name for at in self._worst.placement.nodes],
        }
        return bundle_table(columns, [bundle.resources for bundle in bundles])

    @property
    def variants(self) -> list[Plan]:
        """A search space's plans, one per distinct request. Empty for a plain config."""
        return [
            Plan(outcome.source, self._cluster, self._launch, outcome)
            for outcome in self._outcomes
            if outcome.source is not self._source
        ]

    @cached_property
    def _findings(self) -> list[Finding]:
        return findings_of(self._source, self._outcomes)

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings)

    @property
    def config(self) -> Any:
        """A fresh AlgorithmConfig, with today's names and the fixes applied so far."""
        return self._source.config.copy(copy_frozen=False)

    def apply(self, fix: Fix) -> Plan:
        """A new plan with that fix made."""
        if not isinstance(fix, Fix):
            raise TypeError(f"apply() takes one of a finding's fixes, not {fix!r:.80}.")
        if fix.settings is None:
            raise ValueError(f"This fix lies outside the config. Run it yourself:\n{fix.python}")
        return self._changed(fix.settings)

    def _changed(self, settings: Settings) -> Plan:
        return Plan(self._source.changed(settings), self._cluster, self._launch)

    def check(self) -> None:
        """Raise `PlanError`, with the findings, unless it fits."""
        if self.verdict != "fits":
            raise PlanError(repr(self), self.findings)

    @property
    def _title(self) -> str:
        parts = (self._source.algorithm.__name__, configs.env_name(self._worst.source.config))
        return " · ".join(filter(None, parts))

    @cached_property
    def headline(self) -> str:
        """The verdict as a sentence, with the other way to launch if that differs."""
        outcome, cluster = self._worst, self._cluster
        needs = words.amounts(outcome.demand)
        if self.verdict == "fits":
            sentence = f"Starts: it reserves {needs}"
        elif self.verdict == "waits":
            sentence = f"Waits: it needs {needs}, and too much is in use"
        elif self.verdict == "invalid":
            sentence = "Won't start: it would raise an error"
        elif short := shortfall(outcome.demand, cluster.total):
            has = words.listing(words.number(cluster.total.get(name, 0)) for name in short)
            needs = words.amounts({name: outcome.demand[name] for name in short})
            sentence = f"Won't start: it needs {needs}, the cluster has {has}"
        elif outcome.starves_data_workers:
            sentence = "Won't train: too few CPUs are left to read the data"
        else:
            sentence = f"Won't start: Ray cannot place its {needs}"
        if len(self._outcomes) > 1:
            fitting = sum(other.verdict == "fits" for other in self._outcomes)
            return f"{fitting} of {len(self._outcomes)} variants start. The largest: {sentence}."
        other_way = next(launch for launch in LAUNCHES if launch != self._launch)
        other = Outcome(outcome.source, cluster, other_way).verdict
        if other == self.verdict or outcome.source is not self._source:
            return f"{sentence}."
        head, _, rest = sentence.partition(":")
        return (
            f"{head} {_LAUNCH_NAMES[self._launch]}:{rest}. "
            f"But {_LAUNCH_NAMES[other_way]} {_OTHER_WAY[other]}."
        )

    def __repr__(self) -> str:
        lines = [f"{self._title}: {self.headline}", f"Planned for {self._cluster.description}."]
        placed = zip(self._worst.bundles, self._worst.placement.nodes, strict=True)
        rows = Counter((role, words.amounts(resources), at) for (role, resources), at in placed)
        for (role, resources, at), times in list(rows.items())[:20]:
            where = "no room" if at is None else self._cluster.nodes[at].name
            lines.append(f"  {times:>4} × {words.ROLE_NAMES[role]:<18} {resources:<20} {where}")
        if len(rows) > 20:
            lines.append("       ... the rest is in .bundles")
        if len(self._outcomes) > 1:
            lines += [f"  {o.verdict:<8}{label_text(o.label)}" for o in self._outcomes[:20]]
        return "\n".join([*lines, *map(str, self._findings)])

    @cached_property
    def _view_state(self) -> Any:
        from .ui.plan_state import plan_state

        return plan_state(
            self._title,
            self.headline,
            self._worst,
            {label_text(outcome.label): outcome for outcome in self._outcomes},
            self._findings,
            self._copies,
        )

    def to_html(self, path: FilePath | None = None) -> str:
        """One interactive page that needs no network and no kernel; written to `path` if given."""
        from .ui.static.export import export_page

        return export_page(self._title, "plan", self._view_state, path)

    def _repr_html_(self) -> str:
        from .ui.static.summary import plan_summary

        return plan_summary(self._view_state)
