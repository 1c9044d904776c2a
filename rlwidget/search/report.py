"""What a search found, in words."""

import math
from typing import Any

from ..common.resources import total
from ..common.settings import Settings
from ..common.words import PHASE_NAMES, amounts, count, first_line_of, listing, number, seconds
from ..planning.outcome import Outcome
from .budgeted import Budgeted
from .candidates import Candidate
from .search import Search

_WORTH_TELLING = 1.15  # a smaller estimated gain is within the model's error
_STARTED_RAY = "Ray was started for this, and stays running until ray.shutdown()."


def speedup(search: Search) -> float:
    """From the confirming runs; if there were none, from the search's own. NaN if unmeasured."""
    if not search.original.runs:
        return math.nan
    if search.winner is search.original:
        return 1.0
    return search.winner.rate / search.original.rate


def spread(search: Search) -> tuple[float, float]:
    """The lowest and highest ratio, over the confirming pairs and the search's own."""
    if not search.pairs:
        return math.nan, math.nan
    if search.winner is search.original:
        return 1.0, 1.0
    return min(search.ratios), max(search.ratios)


def _hottest(search: Search) -> str:
    if not search.hottest or not search.hottest[1]["function"]:
        return ""
    phase, hot = search.hottest
    return f"{hot['function']} ({hot['place']}) takes {hot['share']:.0%} of {PHASE_NAMES[phase]}."


def _explanation(search: Search) -> str:
    """What shrank, and what takes the most time now."""
    before, after = search.original.phases, search.winner.phases
    shrunk = max(before, key=lambda phase: before[phase] - after[phase])
    longest = max(after, key=after.__getitem__)
    name = PHASE_NAMES[longest]
    if search.space.base.family.is_pipeline and longest == "sample":
        name = "waiting for samples"
    largest = f"the largest phase is {name}, with {after[longest] * search.winner.rate:.0%}."
    if search.winner is search.original:
        return largest.capitalize()
    return (
        f"{PHASE_NAMES[shrunk].capitalize()} shrank from {seconds(1000 * before[shrunk])} to "
        f"{seconds(1000 * after[shrunk])} per 1,000 env steps. Now {largest}"
    )


def trade_off_speedup(search: Search, candidate: Candidate) -> float:
    """Through the winner, whose own speed-up was confirmed."""
    if candidate.also:
        return speedup(search) * candidate.rate / search.winner.rate
    return candidate.rate / search.original.rate


def keep_the_original(search: Budgeted[Any]) -> str:
    if len(search.candidates) > 1 or search.early_end is not None:
        return "Nothing was clearly faster, so keep the original."
    if search.unaffordable:
        return "The budget left no time to try anything, so keep the original."
    return "Nothing is likely to be faster, so keep the original."


def _result(search: Search) -> list[str]:
    if not search.is_done:
        return [f"{search.doing}…"]
    if not search.original.runs:
        return [f"Nothing was measured. {search.ending}"]
    if search.winner is search.original:
        return [keep_the_original(search), _hottest(search), search.ending]
    label = search.winner.knobs.label(search.space.original)
    low, high = spread(search)
    certainty = f"{low:.2f} to {high:.2f}×" if search.pairs else "measured once, not confirmed"
    return [f"{speedup(search):.2f}× faster ({certainty}) with {label}.", search.ending]


def headline(search: Search) -> str:
    return first_line_of(*_result(search))[0]


def _milliseconds(time_s: float) -> str:
    return f"{1000 * time_s:.2g} ms" if time_s < 0.01 else f"{1000 * time_s:,.0f} ms"


def _costs(search: Search) -> str:
    assert search.model
    costs, phases = search.model.costs, search.original.phases
    parts = []
    if not math.isnan(costs.inference):
        waiting = (
            f" and {_milliseconds(costs.env_wait)} of waiting" if costs.env_wait > 1e-4 else ""
        )
        parts.append(f"an env step takes {_milliseconds(costs.env_cpu)} of CPU{waiting}")
        parts.append(f"a pass through the model {_milliseconds(costs.inference)}")
    if not search.space.base.family.is_pipeline:
        parts.append(f"learning {_milliseconds(phases['learn'])} per env step")
        parts.append(f"sending weights {_milliseconds(phases['sync'])}")
    return f"Measured costs: {'; '.join(parts)}." if parts else ""


def _learner_advice(search: Search) -> str:
    share = search.winner.phases["learn"] * search.winner.rate
    if share < 0.6 or search.space.base.family.is_pipeline:
        return ""
    needs, options = search.space.base.needs, []
    epochs = needs["num_epochs"]
    if epochs and epochs > 1 and not search.with_less_learning:
        gain = 1 / (1 - share * (1 - (epochs // 2) / epochs))
        options.append(f"num_epochs={epochs // 2} about {gain:.1f}×")
    if minibatch := needs["minibatch_size"]:
        options.append(f"minibatch_size={2 * minibatch} at most {1 / (1 - share / 2):.1f}×")
    advice = f"The learner is the limit, at {share:.0%} of the time; a GPU may help a large model."
    if options:
        advice += (
            f" Estimated gains, not tried since they change what is learned: {listing(options)}."
        )
    return advice


def _replay_advice(search: Search) -> str:
    phases = search.winner.phases
    share = (phases["learn"] + phases["replay"] + phases["sync"]) * search.winner.rate
    if share < 0.6:
        return ""
    limit = f"The learner is the limit: learning, replay and sending weights take {share:.0%}."
    if search.with_less_learning:
        return limit
    if intensity := getattr(search.source.config, "training_intensity", None):
        setting = f"training_intensity={number(intensity / 2)}"
    else:
        steps = 2 * search.space.fragment_of(search.winner.knobs)
        setting = f"rollout_fragment_length={steps:.0f}"
    return (
        f"{limit} Estimated gain, not tried since it halves how often a step is replayed: "
        f"{setting} about {1 / (1 - share / 2):.1f}×."
    )


def may_find_more(label: str, gain: float) -> str:
    if gain < _WORTH_TELLING:
        return ""
    return (
        f"A larger budget_s may find more: {label} was not tried, and is estimated at "
        f"{gain:.1f}× this result."
    )


def _left_untried(search: Search) -> str:
    if search.unconfirmed:
        label = search.unconfirmed.label(search.space.original)
        return f"A larger budget_s may confirm a gain: there was no time to repeat {label} enough."
    if not (candidate := search.unaffordable) or not search.model:
        return ""
    gain = search.model.gain(search.winner.knobs, candidate.knobs)
    return may_find_more(candidate.knobs.label(search.space.original), gain)


def _passed_over(search: Search) -> str:
    """A row that reads faster than the winner's must say why it has not won."""
    ahead = [
        one
        for one in search.candidates
        if one.status == "measured" and one.rate > search.winner.rate
    ]
    if not ahead:
        return ""
    labels = listing((one.label(search.space.original) for one in ahead), 3)
    return f"With {labels}, a run was faster still. One run may be noise, so it is not chosen."


def circumstances(base: Outcome, start_fix: Settings, *, has_started_ray: bool) -> list[str]:
    said = []
    if lost := [name.lstrip("_") for name in base.source.reading.lost if name != "env"]:
        said.append(
            f"It was measured without {listing(dict.fromkeys(lost))}, which the file lacks."
        )
    if holders := base.cluster.holders:
        held = amounts(total(holder.resources for holder in holders))
        said.append(
            f"Other work holds {held}. Only what fits beside it is tried, and it may disturb the "
            "timing; stop it to measure the whole cluster."
        )
    if start_fix:
        fix = ", ".join(f"{name}={value!r}" for name, value in start_fix.items())
        said.append(f"The config would not start as it was, so the original here has {fix}.")
    return said + [_STARTED_RAY] * has_started_ray


def notes(search: Search) -> list[str]:
    """What the user should know before using the result."""
    space, winner = search.space, search.winner.knobs
    said = [*filter(None, first_line_of(*_result(search))[1:])]
    said += circumstances(space.base, search.start_fix, has_started_ray=search.has_started_ray)
    if not search.is_done or not search.model:
        return said
    said += [_explanation(search), _passed_over(search)]
    before, after = space.fragment_of(space.original), space.fragment_of(winner)
    if after < before:
        said.append(
            f"Fragments get shorter: each env takes {count(math.ceil(after), 'step')} per round "
            f"instead of {number(math.ceil(before))}. If episodes grow longer than that, the "
            "reported return lags behind the policy."
        )
    if space.base.family.is_pipeline and winner.total_envs > space.original.total_envs:
        said.append(
            f"Policy lag grows: {winner.total_envs} envs sample with the same weights, "
            f"instead of {space.original.total_envs}."
        )
    if not search.winner.has_returns:
        said.append("No episode ended at first, in the original too, so early returns are NaN.")
    if winner.parallel_eval and not space.original.parallel_eval:
        said.append("Each evaluation now uses the weights from before its iteration.")
    advice = _replay_advice if space.base.family.replays else _learner_advice
    return list(filter(None, [*said, _left_untried(search), advice(search), _costs(search)]))
