"""Bundles as a DataFrame, the same for a plan and a run."""

from collections.abc import Mapping, Sequence

import pandas as pd

from .resources import Resources


def bundle_table(
    columns: Mapping[str, Sequence[object]], held: Sequence[Resources]
) -> pd.DataFrame:
    """`columns`, then CPU, GPU and one column per custom resource."""
    custom = sorted({name for resources in held for name in resources} - {"CPU", "GPU"})
    amounts = {
        f"resource {name}" if name in columns else name: pd.Series(
            [resources.get(name, 0) for resources in held], dtype=float
        )
        for name in ("CPU", "GPU", *custom)
    }
    return pd.DataFrame({**columns, **amounts})
