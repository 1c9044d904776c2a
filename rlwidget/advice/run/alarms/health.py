"""During the run: workers that raise, crash or are killed, and what that has cost."""

import math
from collections import Counter
from collections.abc import Iterator

from ....accounting.causes import LEAST_SHARE
from ....accounting.functions import samples_of
from ....common import signs
from ....common.findings import CHANGES_LEARNING, Fix, Severity, make_fix
from ....common.settings import settings_fix
from ....common.states import DIED_STATES
from ....common.words import PARTS, SPAN_NAMES, listing, seconds, size, worker_title
from ....recording.model import Change, Failure, Worker
from ....recording.trials import first_failure
from ...diagnosis import REGISTER_ENV, Diagnosis
from ..recent import RecentIterations

_LAST_MOMENTS_S = 3.0
_SIGNALS = {"SIGSEGV": "a segmentation fault (SIGSEGV)", "SIGABRT": "an abort (SIGABRT)"}
_OWN_PORT = make_fix(
    "Give each env a port of its own",
    python="port = 5000 + 100 * config.worker_index + config.vector_index  # in the env's __init__",
)


def _last_work(recent: RecentIterations, worker: Worker, time: float) -> str:
    """Its phase before that time, and the user's function that its last samples were mostly in."""
    starts = {phase: span.start_s for phase, span in worker.cut_off.items()} | worker.open_spans
    for phase, spans in worker.spans.items():
        begun = spans.column("start_s")
        if phase not in PARTS and (begun < time).any():
            starts[phase] = max(starts.get(phase, 0), begun[begun < time].max())
    if not (earlier := [phase for phase in starts if starts[phase] < time]):
        return "its start"
    phase, calls = max(earlier, key=starts.__getitem__), recent.recording.calls
    by_place: Counter[str] = Counter()
    for sample in samples_of(worker, phase, max(starts[phase], time - _LAST_MOMENTS_S), time):
        own = calls.answerable(sample.stack.call)
        by_place[signs.Error("", own[-1] if own else None).where] += round(1e3 * sample.seconds)
    return SPAN_NAMES.get(phase, phase) + "".join(where for where, _ in by_place.most_common(1))


def _held_bytes(worker: Worker, time: float) -> float:
    rows = worker.usage.rows()
    return float(rows["memory_bytes"][rows["end_s"] <= time][-3:].max(initial=0))


def _deaths(worker: Worker) -> list[Change]:
    return [change for change in worker.changes if change.state in DIED_STATES]


def _down_s(worker: Worker, since: float, now: float) -> float:
    """From its last work before each death until it was back."""
    ends = [end for spans in worker.spans.values() for end in spans.column("end_s")[-500:]]
    lost_s = 0.0
    for death in (one for one in _deaths(worker) if one.time >= since):
        later = (one.time for one in worker.changes if one.time > death.time)
        last_work = max((end for end in ends if end <= death.time), default=death.time)
        lost_s += next(later, now) - last_work
    return lost_s


def _fixes(recent: RecentIterations, failure: Failure, worker: Worker | None) -> Iterator[Fix]:
    if failure.error.kind == signs.UNKNOWN_ENV:
        yield REGISTER_ENV
    elif failure.error.kind == signs.PORT_IN_USE:
        yield _OWN_PORT
    elif failure.error.kind in (signs.OUT_OF_MEMORY, signs.MEMORY_KILL) and worker:
        settings, cost = recent.settings, CHANGES_LEARNING
        if worker.leak or not settings.get("batch_size"):
            return
        batch = settings["batch_size"] // (settings["num_learners"] or 1) // 2
        minibatch = (settings["minibatch_size"] or 0) // 2
        smaller = {"minibatch_size": minibatch} if minibatch else {}
        yield settings_fix("Half the batch", cost, train_batch_size_per_learner=batch, **smaller)


def _what_happened(recent: RecentIterations, failure: Failure, worker: Worker | None) -> str:
    name, error = worker_title(failure.worker), failure.error
    if error.kind == signs.CRASH:
        return f"{name} crashed with {_SIGNALS.get(error.type, error.type)}{error.where}."
    if error.kind == signs.MEMORY_KILL and worker:
        held = failure.memory_bytes or _held_bytes(worker, failure.time)
        at_size = f", at {size(held)}" if held else ""
        doing = _last_work(recent, worker, failure.time)
        return f"{name} was killed by Ray for lack of memory{at_size}, during {doing}."
    if error.kind == signs.UNKNOWN_ENV:
        return f"{name} does not know the env: it raised {error}."
    return f"{name} raised {error}."


def _swallowed(recent: RecentIterations, first: Failure, alike: list[Failure]) -> Diagnosis:
    times, names = sum(one.count for one in alike), [one.worker for one in alike]
    lost_s = sum(one.lost_s or 0 for one in alike)
    began = min(first.time - (first.lost_s or 0), recent.trial.iterations.earliest("start_s"))
    share = min(lost_s / len(alike) / max(recent.recording.now - began, 1e-9), 0.99)
    headline = (
        f"The env raised {first.error} {'once' if times == 1 else f'{times:,} times'}. "
        f"RLlib restarted it, which has cost {seconds(lost_s)}."
    )
    details = f"That was in {listing(names)}. The unfinished episodes were lost."
    is_news = recent.is_news(max(one.last_time for one in alike))
    never_gets_on = times >= 10 and not recent.trial.iterations.latest("end_s") > first.time
    severity: Severity = "error" if never_gets_on else "warning"
    explains = ("sample-timeout", "straggler", "slow-code") if share > LEAST_SHARE else ()
    return Diagnosis(
        "worker-failed", severity, headline, (), max(share, is_news), explains, details=details
    )


def _fatal(recent: RecentIterations, first: Failure, alike: list[Failure]) -> Diagnosis:
    workers, now = recent.trial.workers, recent.recording.now
    worker, said = workers.get(first.worker), []
    if first.error.kind == signs.UNKNOWN_ENV:
        said.append("gym.register affects only the process that calls it, not Ray's workers.")
    if others := [one.worker for one in alike if one.worker not in (first.worker, "main")]:
        said.append(f"The same happened to {listing(others)}.")
    remote = [one for one in alike if one.worker != "main"]
    if (times := sum(one.count for one in remote)) > 1:
        said.append(f"That is {times:,} times in all.")
    if down_s := sum(_down_s(workers[one.worker], one.time - 5, now) for one in remote):
        said.append(f"Workers have been down for {seconds(down_s)} because of it.")
    deaths = [death.time for one in remote for death in _deaths(workers[one.worker])]
    is_news = recent.is_news(max([*deaths, *(one.last_time for one in alike)]))
    severity: Severity = "error" if is_news else "warning"
    headline, fixes = _what_happened(recent, first, worker), _fixes(recent, first, worker)
    last = _last_death(recent)
    is_its_death = not last or any(one.worker == last[1].name for one in alike)
    explains: tuple[str, ...] = ("worker-restarted", "sample-timeout") if is_its_death else ()
    explains = () if first.error.kind == signs.AFTERMATH else explains
    if down_s and is_news:  # the breakdown has the wait for a restart under these
        explains += ("loop-bound", "transfer-bound")
    return Diagnosis(
        "worker-failed", severity, headline, fixes, is_news, explains, details=" ".join(said)
    )


def worker_failed(recent: RecentIterations) -> Diagnosis | None:
    if not (first := first_failure(recent.trial)):
        return None
    alike = [one for one in recent.trial.failures if one.error == first.error]
    diagnosis = (_fatal if first.lost_s is None else _swallowed)(recent, first, alike)
    return diagnosis._replace(unsaved=f" Its message: {first.message}" if first.message else "")


def _last_death(recent: RecentIterations) -> tuple[Change, Worker] | None:
    deaths = ((death, one) for one in recent.trial.workers.values() for death in _deaths(one))
    return max(deaths, key=lambda pair: pair[0], default=None)


def worker_restarted(recent: RecentIterations) -> Diagnosis | None:
    if not (last := _last_death(recent)):
        return None
    death, worker = last
    fate = "restarts it" if death.state == "restarting" else "does not restart it"
    headline = f"{worker_title(worker.name)} died at {seconds(death.time)}, and Ray {fate}."
    said = [f"That was during {_last_work(recent, worker, death.time)}."]
    if math.isfinite(held := _held_bytes(worker, death.time)) and held:
        said.append(f"It used {size(held)} of memory.")
    said.append(f"Ray says: {death.reason}")
    names = [one.name for one in recent.trial.workers.values() for _ in _deaths(one)]
    if len(names) > 1:
        said.insert(0, f"Workers have died {len(names)} times: {listing(dict.fromkeys(names))}.")
    failure = first_failure(recent.trial)
    is_first = failure is not None and failure.error.kind == signs.AFTERMATH
    return Diagnosis(
        "worker-restarted",
        "error" if is_first else "warning",
        headline,
        cost=recent.is_news(death.time),
        explains=("worker-failed",) if is_first else (),
        details=" ".join(said),
    )
