"""Each trial's whole breakdown, as a DataFrame."""

from collections.abc import Iterable, Iterator

import pandas as pd

from ..recording.model import Trial
from ..recording.store import Recording
from .breakdown import breakdown, lifetime

_KINDS: dict[str, type] = {
    **dict.fromkeys(("trial", "node", "parent", "name"), object),
    **dict.fromkeys(("seconds", "share", "computing_s", "blocked_s", "core_wait_s"), float),
}


def _rows(recording: Recording, trial: Trial) -> Iterator[tuple[object, ...]]:
    root = breakdown(recording, trial, *lifetime(recording, trial))
    for path in root.paths():
        node, names = path[-1], [trial.name, *(one.label for one in path[1:])]
        where = " / ".join(names), " / ".join(names[:-1]) or None
        share = node.seconds / root.seconds if root.seconds else 1.0
        yield trial.name, *where, node.label, node.seconds, share, *node.split


def breakdown_table(recording: Recording, trials: Iterable[Trial] | None = None) -> pd.DataFrame:
    chosen = recording.trials.values() if trials is None else trials
    rows = [row for trial in chosen for row in _rows(recording, trial)]
    return pd.DataFrame(rows, columns=list(_KINDS), dtype=object).astype(_KINDS)
