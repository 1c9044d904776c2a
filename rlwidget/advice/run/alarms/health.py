"""During the run: workers that raise, and workers that die."""

from ....common.states import DIED_STATES, ENDED_STATES
from ....common.words import listing, seconds
from ....recording.trials import first_failure
from ...diagnosis import Diagnosis
from ..recent import RecentIterations

_NEWS_S = 60.0


def _cost(recent: RecentIterations, time: float) -> float:
    """Nothing, once training has gone on for a while since."""
    is_over = recent.trial.iterations.latest("end_s") > time + _NEWS_S
    return 0.0 if is_over and recent.trial.state != "failed" else 1.0


def worker_failed(recent: RecentIterations) -> Diagnosis | None:
    failures = recent.trial.failures
    if not (first := first_failure(recent.trial)):
        return None
    name = "The main process" if first.worker == "main" else first.worker.capitalize()
    headline = f"{name} raised {first.error}."
    alike = [one.worker for one in failures if one.error == first.error and one.worker != "main"]
    details = ""
    if len(set(alike)) > 1:
        details = f"So did {listing(dict.fromkeys(w for w in alike if w != first.worker))}."
    cost = _cost(recent, first.time)
    return Diagnosis(
        "worker-failed",
        "error" if cost or recent.trial.state in ENDED_STATES else "warning",
        headline,
        cost=cost,
        explains=("worker-restarted",) if cost else (),
        unsaved=f" Its message: {first.message}" if first.message else "",
        details=details,
    )


def worker_restarted(recent: RecentIterations) -> Diagnosis | None:
    deaths = sorted(
        (change, worker.name)
        for worker in recent.trial.workers.values()
        for change in worker.changes
        if change.state in DIED_STATES
    )
    if not deaths:
        return None
    last, name = deaths[-1]
    fate = "and Ray restarts it" if last.state == "restarting" else "for good"
    headline = f"{name.capitalize()} died at {seconds(last.time)}, {fate}."
    details = f"Ray says: {last.reason}"
    if len(deaths) > 1:
        names = listing(dict.fromkeys(name for _, name in deaths))
        details = f"That is {len(deaths)} deaths, of {names}. {details}"
    cost = _cost(recent, last.time)
    return Diagnosis("worker-restarted", "warning", headline, cost=cost, details=details)
