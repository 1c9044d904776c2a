"""Whether a change of settings would have room. A quick answer, which does not ask RLlib."""

from collections.abc import Sequence

from ..common.resources import Bundle, covers, total
from ..common.settings import EVAL_OVERRIDES, Settings
from .cluster import Cluster
from .needs import expected_bundles
from .placement import Placer


def would_fit(
    needs: Settings,
    change: Settings,
    cluster: Cluster,
    launch: str,
    own_bundles: Sequence[Bundle] = (),
    spare_cpus: float = 0,
) -> bool:
    """`own_bundles` are those that a subclass adds, and `spare_cpus` must stay free."""
    changed = {**needs, **change}
    overrides = change.get("evaluation_config", {})
    for name, inner in EVAL_OVERRIDES.items():
        if inner in overrides:
            changed[name] = overrides[inner]
    bundles = [*expected_bundles(changed, launch), *own_bundles]
    asked = [bundle.resources for bundle in bundles if bundle.resources]
    if not covers(cluster.free, total([*asked, {"CPU": spare_cpus}])):
        return False
    strategy = changed["placement_strategy"] if launch == "tune" else None
    return Placer.of(cluster, asked, strategy).fits()
