"""The findings about speed, read from a trial's breakdown."""

from collections.abc import Iterator

from ...accounting.causes import LEAST_SHARE, Cause, largest_phase, standing_out
from ...accounting.stretches import LONG_S, Growth, Present
from ...recording.model import Rank
from ..diagnosis import Diagnosis
from . import sentences
from .recent import RecentIterations
from .remedies import remedies
from .sampling import slow_runner

# A node of any other kind has the code of what it lies in.
CODES = {
    "function": "slow-code",
    "itself": "slow-code",
    "sample": "sampling-bound",
    "aggregate": "sampling-bound",
    "read_data": "sampling-bound",
    "learn": "learner-bound",
    "evaluate": "evaluation-bound",
    "checkpoint": "startup-bound",
    "sync": "sync-bound",
    "copy": "sync-bound",
    "transfer": "transfer-bound",
    "replay": "replay-bound",
    "gc": "gc-bound",
    "tune": "tune-bound",
    "between": "loop-bound",
    "other": "loop-bound",
}


def _code(cause: Cause) -> str:
    return next(CODES[node.kind] for node in reversed(cause.paths[0]) if node.kind in CODES)


def _diagnosis(
    recent: RecentIterations, cause: Cause, rank: Rank, headline: str, details: str
) -> Diagnosis:
    tree = recent.tree
    return Diagnosis(
        _code(cause),
        "info",
        headline,
        remedies(cause, recent),
        cause.seconds / tree.seconds,
        details=details,
        rank=rank,
        saves=cause.saves(tree) if rank == Rank.CAUSE else None,
        subject=cause.name,
    )


def _of_causes(recent: RecentIterations, present: Present, causes: list[Cause]) -> Diagnosis:
    """The first one's finding, which lists the others."""
    cause = causes[0]
    is_of_runners = cause.lies_in("sample") and not cause.lies_in("sync", "transfer")
    runner = slow_runner(recent) if is_of_runners and recent.is_enough else None
    said = sentences.of_causes(causes, present, recent.trial, runner.name if runner else "")
    diagnosis = _diagnosis(recent, cause, Rank.CAUSE, *said)
    return diagnosis if present.is_steady else diagnosis._replace(saves=None)


def _slowed_down(recent: RecentIterations, growth: Growth) -> Diagnosis:
    headline, details = sentences.of_growth(growth, recent.tree, recent.family)
    diagnosis = _diagnosis(recent, growth.cause, Rank.CAUSE, headline, details)
    return diagnosis._replace(code="slowed-down")


def _of_phases(recent: RecentIterations, causes: list[Cause]) -> Iterator[Diagnosis]:
    """The largest phase, and those that could go in which a cause lies."""
    tree = recent.tree
    paths = (cause.paths[0] for cause in causes)
    holding = [Cause([path[:depth]]) for path in paths for depth in range(1, len(path))]
    removable = (one for one in holding if one.node.kind in ("evaluate", "checkpoint", "tune"))
    in_words = sentences.of_phase if causes else sentences.of_health
    for phase in filter(None, [largest_phase(tree), *removable]):
        yield _diagnosis(recent, phase, Rank.OVERVIEW, *in_words(phase, tree))


def _causes(recent: RecentIterations, present: Present) -> list[Cause]:
    causes = standing_out(present.tree, recent.threshold("slow-code", LEAST_SHARE))
    if present.is_steady:
        return causes
    # Shares of a part of an iteration mislead, but a function that holds it up for long is news.
    is_long = present.tree.seconds >= LONG_S
    return [cause for cause in causes if is_long and cause.node.place]


def speed(recent: RecentIterations) -> list[Diagnosis]:
    if not (present := recent.present) or not present.tree.seconds:
        return []
    causes = _causes(recent, present)
    found: dict[str, Diagnosis] = {}
    for at, cause in enumerate(causes):
        if _code(cause) not in found:
            found[_code(cause)] = _of_causes(recent, present, causes[at:])
    if present.is_steady and recent.is_enough:
        for phase in _of_phases(recent, causes):
            found.setdefault(phase.code, phase)
    for cause in causes:
        above = {CODES[node.kind] for node in cause.paths[0] if node.kind in CODES}
        own = found[_code(cause)]
        symptoms = [code for code in above & found.keys() if found[code].rank == Rank.OVERVIEW]
        found[own.code] = own._replace(explains=(*own.explains, *symptoms))
    if growth := present.growth:
        same = [code for code, one in found.items() if one.subject == growth.cause.name]
        healthy = [code for code, one in found.items() if one.rank == Rank.OVERVIEW]
        found["slowed-down"] = _slowed_down(recent, growth)._replace(explains=(*same, *healthy))
    return [one._replace(stretch=present.bounds) for one in found.values()]
