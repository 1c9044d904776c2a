"""During the run: a `stop` whose keys no result has."""

from ....common.findings import make_fix
from ....common.words import listing
from ...diagnosis import Diagnosis
from ..recent import RecentIterations


def stop_never_met(recent: RecentIterations) -> Diagnosis | None:
    # A metric may be missing from the first result only.
    if not (unmet := recent.trial.unmet_stop) or len(recent.trial.results) < 2:
        return None
    keys = listing(map(repr, unmet.keys))
    meant = {old: new for old, new in unmet.keys.items() if new}
    stop = ", ".join(f"{new!r}: ..." for new in meant.values()) or '"training_iteration": 100'
    action = f"Stop by {listing(map(repr, meant.values())) or 'a key that results have'}"
    fixes = [make_fix(action, python=f"tune.RunConfig(stop={{{stop}}})")]
    if unmet.has_other_stop:
        headline = f"No result has the stop key {keys}, so only the other conditions end the trial."
        return Diagnosis("stop-never-met", "warning", headline, fixes)
    headline = f"The trial will never end: no result has its stop key {keys}."
    return Diagnosis("stop-never-met", "error", headline, fixes, 1.0)
