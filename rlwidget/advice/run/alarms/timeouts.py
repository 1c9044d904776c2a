"""During the run: runners whose samples come too late to be used."""

import math

from ....common.findings import Severity
from ....common.settings import settings_fix
from ....common.words import count, seconds
from ....recording.model import Rank, Worker
from ...diagnosis import Diagnosis
from ..recent import RecentIterations


def sample_timeout(recent: RecentIterations) -> Diagnosis | None:
    timeout, main = recent.settings.get("sample_timeout_s"), recent.trial.workers.get("main")
    runners = recent.roles.get("env_runner", [])
    if not timeout or recent.family.is_pipeline or not main or "sample" not in main.spans:
        return None
    waits = main.spans["sample"].last(3)
    if not (waits["busy_s"] / waits["count"] >= timeout).any():
        return None

    def longest(worker: Worker) -> float:
        running = recent.recording.now - worker.open_spans.get("sample", math.inf)
        if "sample" not in worker.spans:
            return running
        rows = worker.spans["sample"].last(3)
        return float(max([running, *rows["busy_s"] / rows["count"]]))

    late = [took for worker in runners if (took := longest(worker)) >= 0.95 * timeout]
    if not late:
        return None
    headline = (
        f"{len(late)} of {count(len(runners), 'env runner')} took longer than sample_timeout_s "
        f"({seconds(timeout)}), up to {seconds(max(late))}."
    )
    learns_nothing = len(late) == len(runners) and not recent.trial.iterations.latest("learn_s") > 0
    details = f"RLlib drops late samples{', so nothing is learned' * learns_nothing}."
    longer = math.ceil(3 * max(late))
    options = [settings_fix(f"Wait up to {longer:,} s for a sample", sample_timeout_s=longer)]
    severity: Severity = "error" if learns_nothing else "warning"
    # The main process's next call to a late runner waits for it too.
    symptoms = ("sampling-bound", "transfer-bound", "sync-bound")
    cost, explains = len(late) / len(runners), (*symptoms, *["not-learning"] * learns_nothing)
    return Diagnosis(
        "sample-timeout",
        severity,
        headline,
        options,
        cost,
        explains,
        details=details,
        rank=Rank.ALARM,
    )
