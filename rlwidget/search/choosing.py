"""Which candidate is worth measuring next, which must not win, and whether a win is real."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from ..common.families import Family
from .candidates import Candidate, Knobs
from .model import Model
from .space import Space

_WORTH_MEASURING = 1.04
_WORTH_CHECKING = 0.07
_CLEAR_LEAD = 1.1
_CHEAP_STEP_S = 0.003
_FEW_ENVS, _MANY_ENVS = 8, 32
LEAST_GAIN = 1.05  # below this, a win is taken for noise
LEAST_PAIRS, _MOST_PAIRS = 2, 4
CLEAR_GAIN = 1.3


def _profilable(space: Space, *, is_native: bool, most_envs: int) -> list[Knobs]:
    return [
        knobs
        for knobs in space.relaxed().candidates(space.original.learner)
        if knobs.envs <= most_envs
        and knobs.is_native == is_native
        and not space.touches_kept(space.unchecked_settings(knobs))
    ]


def worth_profiling(space: Space, env_step_s: float) -> list[Knobs]:
    """One runner alone: as it is, with few envs, with more, and with more in processes."""
    original = space.original
    if not space.base.is_new_stack:
        return []  # the old stack's runners cannot be asked for a number of steps
    # A cheap env's own cost hides behind the model's until there are many.
    most = _MANY_ENVS if env_step_s < _CHEAP_STEP_S else _FEW_ENVS
    usable = _profilable(space, is_native=original.is_native, most_envs=most)
    shapes = [(original.is_async, original.envs)]
    if plain := [one.envs for one in usable if not one.is_async]:
        shapes += [(False, min(plain)), (False, max(plain))]
    if piped := [one.envs for one in usable if one.is_async and one.envs <= _FEW_ENVS]:
        shapes.append((True, max(piped)))
    return [
        original._replace(
            runners=1 if is_async or original.runners else 0, envs=envs, is_async=is_async
        )
        for is_async, envs in dict.fromkeys(shapes)
    ]


def natives_worth_profiling(space: Space) -> list[Knobs]:
    usable = [knobs.envs for knobs in _profilable(space, is_native=True, most_envs=_MANY_ENVS)]
    one = space.original._replace(
        runners=min(1, space.original.runners), is_async=False, is_native=True
    )
    return (
        [one._replace(envs=envs) for envs in sorted({min(usable), max(usable)})] if usable else []
    )


def _size_penalty(model: Model, knobs: Knobs) -> float:
    """To decide among equals: for its processes, and for how short its fragments are."""
    size = 0.015 * math.log2(1 + knobs.runners + knobs.eval_runners)
    size += 0.02 * (knobs.is_async + knobs.is_native + knobs.parallel_eval)
    if not model.is_pipeline:  # which keeps its fragments, however many envs it has
        size += 0.03 * math.log2(knobs.total_envs)
    return 1 + size


def _penalised_s(model: Model, knobs: Knobs) -> float:
    return model.forecast(knobs).seconds * _size_penalty(model, knobs)


def best_of(model: Model, tried: Sequence[Candidate]) -> Candidate:
    """The original is first. The model weighs each one's short run against those near it."""
    original = tried[0]
    faster = [
        one
        for one in tried
        if one.status == "measured" and model.gain(original.knobs, one.knobs) > LEAST_GAIN
    ]
    return min(faster, key=lambda one: _penalised_s(model, one.knobs), default=original)


def unbeaten(model: Model, best: Candidate, tried: Sequence[Candidate]) -> Candidate:
    """Whatever the model says, one that has run faster and is no larger takes its place."""
    size = _size_penalty(model, best.knobs)
    measured = (one for one in tried[1:] if one.status == "measured")
    no_larger = [one for one in measured if _size_penalty(model, one.knobs) <= size]
    return max([best, *no_larger], key=lambda one: one.rate)


def rival_of(model: Model, best: Candidate, tried: Sequence[Candidate]) -> Candidate | None:
    """The fastest by its own runs alone, if it is clearly ahead of the model's choice."""

    def merit(one: Candidate) -> float:
        return one.rate / _size_penalty(model, one.knobs)

    bar = _CLEAR_LEAD * merit(best)
    ahead = [one for one in tried[1:] if one.status == "measured" and merit(one) > bar]
    return max(ahead, key=merit, default=None)


def untried(space: Space, best: Candidate, tried: Sequence[Candidate]) -> list[Knobs]:
    return _not_ruled_out(space.candidates(best.knobs.learner), tried)


def worth_measuring(
    space: Space, model: Model, best: Candidate, tried: Sequence[Candidate]
) -> list[Knobs]:
    """Those that promise to beat the best, the most promising first."""
    seconds = {knobs: _penalised_s(model, knobs) for knobs in untried(space, best, tried)}
    bar = _penalised_s(model, best.knobs) / _WORTH_MEASURING
    promising = sorted((k for k in seconds if seconds[k] < bar), key=seconds.__getitem__)
    return [*promising, *_not_ruled_out(_other_learners(space, best, tried), tried)]


def worth_checking(
    model: Model, costs_s: Mapping[Knobs, float], tried: Sequence[Candidate]
) -> list[Knobs]:
    """Those that would teach the model most for their time, in case it is wrong about them."""

    def most_envs(is_async: bool) -> int:
        ran = (one.knobs for one in tried if one.runs and (one.knobs.is_async or not is_async))
        return max([_FEW_ENVS, *(knobs.total_envs for knobs in ran)])

    # A mere check is no reason to start more of someone's simulators than have run already.
    most = {mode: most_envs(mode) for mode in (False, True)}
    doubts = {k: model.forecast(k).doubt for k in costs_s if k.total_envs <= most[k.is_async]}
    doubtful = [knobs for knobs in doubts if doubts[knobs] > _WORTH_CHECKING]
    return sorted(doubtful, key=lambda knobs: costs_s[knobs] / doubts[knobs] ** 2)


def _not_ruled_out(options: Iterable[Knobs], tried: Sequence[Candidate]) -> list[Knobs]:
    original = tried[0].knobs
    return [k for k in options if not any(_rules_out(other, k, original) for other in tried)]


def not_failed(options: Iterable[Knobs], tried: Sequence[Candidate]) -> list[Knobs]:
    """Untried, and not as far as one that failed."""
    known = {one.knobs for one in tried}
    failed = [tried[0], *(one for one in tried if one.status == "failed")]
    return [knobs for knobs in _not_ruled_out(options, failed) if knobs not in known]


def _rules_out(tried: Candidate, knobs: Knobs, original: Knobs) -> bool:
    """Whether `knobs` was tried, or goes as far as one that failed or was rejected."""
    bad = tried.knobs
    if bad == knobs or tried.status not in ("failed", "rejected"):
        return bad == knobs
    if bad.learner != original.learner:
        return knobs.learner == bad.learner
    if tried.status == "rejected":
        return knobs.total_envs >= bad.total_envs > original.total_envs
    if bad.mode != original.mode:
        return knobs.mode == bad.mode
    if bad.envs > original.envs:
        return knobs.envs > original.envs and knobs.mode == bad.mode
    if knobs.runners >= bad.runners > original.runners:
        return True
    return knobs.sampling == bad.sampling and bad.sampling != original.sampling


def _other_learners(space: Space, best: Candidate, tried: Sequence[Candidate]) -> list[Knobs]:
    """No model says what threads do for a learner, so try its neighbours where it matters."""
    remote, threads = best.knobs.learner
    if space.base.family.is_pipeline:  # a local learner shares the interpreter with the driver
        near = [(1 - remote, 1), (0, 0)]
    elif best.phases["learn"] * best.rate < 0.3:
        near = []
    elif threads:
        near = [(remote, threads * 2), (remote, threads // 2), (0, threads), (0, 0)]
    else:  # the notebook's own process takes every core, which is too many on a large machine
        near = [(1, 4)] if space.base.cluster.cores > 8 else []
    untried = set(space.learners()) - {candidate.knobs.learner for candidate in tried}
    return [
        best.knobs._replace(remote_learners=learner[0], learner_threads=learner[1])
        for learner in near
        if learner in untried
    ]


def _updates_per_step(candidate: Candidate, more: int) -> float:
    updates = fmean(run["updates"] for run in candidate.runs) + more
    return updates / fmean(run["env_steps"] for run in candidate.runs)


def objection(candidate: Candidate, original: Candidate, family: Family) -> str | None:
    """Why it would learn differently, as its run showed."""
    if original.has_returns and not candidate.has_returns:
        return "No episode ended in its first iteration, so its returns would be NaN at first."
    if family.splits_batch and abs(candidate.batch / original.batch - 1) > 0.1:
        return "Its batches have another size, which changes what is learned."
    # A short run may have ended just before an update, or just after one.
    at_most, at_least = _updates_per_step(candidate, 1), _updates_per_step(original, -1)
    if family.is_pipeline and at_most < 0.7 * at_least:
        return "Its learner cannot keep up, so less is learned from each step."
    return None


def pairs_to_expect(gain: float) -> int:
    """A small gain takes more of them."""
    return LEAST_PAIRS if gain > CLEAR_GAIN**2 else _MOST_PAIRS


def beats_the_noise(ratios: Sequence[float], family: Family) -> bool:
    """From the winner's speed over the original's: in the search, then in each confirming pair."""
    _, *confirming = ratios
    if len(confirming) >= LEAST_PAIRS:
        return min(ratios) > 1 and statistics.median(confirming) >= LEAST_GAIN
    # A pipeline's speed differs much more from one build to the next.
    clear = CLEAR_GAIN**2 if family.is_pipeline else CLEAR_GAIN
    return min(ratios) > math.pow(clear, 1 / len(ratios))


def is_settled(ratios: Sequence[float]) -> bool:
    """Whether another pair is not worth its time."""
    pairs = len(ratios) - 1
    is_clear = pairs >= LEAST_PAIRS and min(ratios) > CLEAR_GAIN
    return is_clear or pairs >= _MOST_PAIRS or min(ratios) <= 1
