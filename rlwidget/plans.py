"""`plan`: will this config start, and where does each part go?"""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from .adapter.ray_types import AlgorithmConfig
from .advice.plan.advised import Advised
from .common.bundle_table import bundle_table
from .common.files import FilePath
from .common.findings import Finding, Fix
from .common.settings import Launch
from .common.states import Verdict
from .inputs.clusters import resolve_cluster
from .inputs.configs import read_source
from .planning.sweep import Sweep
from .ui.state.plan import plan_state, plan_text, plan_title


class PlanError(RuntimeError):
    """`Plan.check()` found that the config would not start now."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


def plan(
    config: object, cluster: object = None, launch: str = "tune", algorithm: object = None
) -> Plan:
    """Work out what `config` reserves and whether it fits. Starts nothing, changes nothing.

    Args:
        config: An AlgorithmConfig, a dict of settings, or a Tuner. It may hold a search space.
            Or the path of a params.json, a YAML file, a trial's folder or a checkpoint.
        cluster: One dict of resources per node, text such as "4 x CPU=64 GPU=8", a preset's
            name, SLURM's flags, or the path of an sbatch script or of KubeRay's or the
            autoscaler's YAML. None is the connected cluster or, with Ray not started, this machine.
        launch: "tune" or "build" (`config.build_algo()`). They need different resources.
        algorithm: The algorithm's name or class, which a dict does not tell.
    """
    resolved = resolve_cluster(cluster)
    return Plan(Advised.of(read_source(config, algorithm), resolved, launch))


class Plan:
    """A config on a cluster. Immutable; made by `rlwidget.plan`."""

    def __init__(self, planned: Advised) -> None:
        self._planned = planned

    @property
    def verdict(self) -> Verdict:
        """One of "fits", "waits" (for room or nodes), "never" (hangs) and "invalid" (raises)."""
        return self._planned.verdict

    @property
    def launch(self) -> Launch:
        return self._planned.launch

    @property
    def trials_that_fit(self) -> int:
        """How many copies Ray would place at once; 0 unless it can start."""
        return max(self._planned.copies())

    @property
    def bundles(self) -> pd.DataFrame:
        """One row per bundle. `node` is missing where there is no room."""
        worst, nodes = self._planned.worst, self._planned.cluster.nodes
        columns: dict[str, Sequence[object]] = {
            "bundle": range(len(worst.bundles)),
            "role": [bundle.role for bundle in worst.bundles],
            "node": [None if at is None else nodes[at].name for at in worst.placement.nodes],
        }
        return bundle_table(columns, [bundle.resources for bundle in worst.bundles])

    @property
    def variants(self) -> list[Plan]:
        """A search space's plans, one per distinct request. Empty for a plain config."""
        if not self._planned.is_search_space:
            return []
        return [Plan(self._planned.variant(outcome)) for outcome in self._planned.outcomes]

    @property
    def sweep(self) -> Sweep | None:
        """How many trials there are, and how they take turns. None for one run."""
        waves = self._planned.waves
        return waves.sweep if waves else None

    @property
    def largest(self) -> Plan | None:
        """On a described cluster that autoscales, the plan at its largest size."""
        return Plan(self._planned.largest) if self._planned.largest else None

    @property
    def findings(self) -> list[Finding]:
        return list(self._planned.findings)

    @property
    def config(self) -> AlgorithmConfig:
        """A fresh AlgorithmConfig, with today's names and the fixes applied so far."""
        return self._planned.source.fresh_config()

    def apply(self, fix: Fix) -> Plan:
        """A new plan with that fix made."""
        return Plan(self._planned.with_fix(fix))

    def check(self) -> None:
        """Raise `PlanError`, with the findings, unless it fits."""
        if self.verdict != "fits":
            raise PlanError(repr(self), self.findings)

    @property
    def headline(self) -> str:
        """The verdict as a sentence, with the other way to launch if that differs."""
        return self._planned.headline

    def __repr__(self) -> str:
        return plan_text(self._planned)

    def to_html(self, path: FilePath | None = None) -> str:
        """One interactive page that needs no network and no kernel; written to `path` if given."""
        from .ui.static.export import export_page

        title, state = plan_title(self._planned), plan_state(self._planned)
        return export_page(title, "plan", state, self._repr_html_(), path)

    def _repr_html_(self) -> str:
        from .ui.static.summary import plan_summary

        return plan_summary(plan_state(self._planned))
