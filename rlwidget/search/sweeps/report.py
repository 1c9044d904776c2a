"""What the search for a sweep's layout found, in words."""

import math

from ...common.words import first_line_of, rough_duration
from ..report import circumstances, keep_the_original, may_find_more
from .search import SweepSearch


def speedup(search: SweepSearch) -> float:
    return search.seconds(search.original) / search.seconds(search.winner)


def spread(search: SweepSearch) -> tuple[float, float]:
    """Over each run of the winner against each of the original. NaN if none was repeated."""
    model, winner, original = search.model, search.winner, search.original
    if model is None or len(winner.runs) < 2:
        return math.nan, math.nan
    if winner is original:
        return 1.0, 1.0
    before, after = (
        [model.duration(one.layout, [run]).total_s for run in one.runs]
        for one in (original, winner)
    )
    return min(before) / max(after), max(before) / min(after)


def duration_s(search: SweepSearch) -> float:
    return search.seconds(search.winner) if search.layouts.has_known_length else math.nan


def python(search: SweepSearch) -> str:
    layouts, layout = search.layouts, search.winner.layout
    lines = [search.source.python(layouts.changes(layout))]
    most = layouts.max_concurrent_trials(layout)
    if search.winner is not search.original and most != search.source.tuning.max_concurrent_trials:
        lines.append(f"# In the Tuner: tune.TuneConfig(max_concurrent_trials={most}, ...)")
    return "\n".join(filter(None, lines))


def _predicted(search: SweepSearch) -> str:
    if math.isnan(seconds := duration_s(search)):
        return ""
    ending = search.source.tuning.ending
    about = (
        "at most" if ending.may_end_sooner or (ending.scheduler and not ending.pauses) else "about"
    )
    pauses = ", plus its pauses" if ending.pauses else ""
    text = f"The sweep is predicted to take {about} {rough_duration(seconds)}{pauses}"
    if search.winner is not search.original:
        text += f", instead of {rough_duration(search.seconds(search.original))}"
    return f"{text}."


def _result(search: SweepSearch) -> list[str]:
    if not search.is_done:
        return [f"{search.doing}…"]
    if search.layouts.stops_by_time:
        return [
            "Nothing was measured: each trial runs for a fixed time, so a faster one would learn "
            "from more steps.",
            'Stop by "num_env_steps_sampled_lifetime" instead.',
        ]
    if not search.original.runs:
        return [f"Nothing was measured. {search.ending}"]
    if search.winner is not search.original:
        low, high = spread(search)
        certainty = "measured once" if math.isnan(low) else f"{low:.2f} to {high:.2f}×"
        result = f"{speedup(search):.2f}× faster ({certainty}) with {search.winner.layout.label}."
    else:
        result = keep_the_original(search)
    return [result, _predicted(search), search.ending]


def headline(search: SweepSearch) -> str:
    return first_line_of(*_result(search))[0]


def notes(search: SweepSearch) -> list[str]:
    layouts, model = search.layouts, search.model
    said = [*filter(None, first_line_of(*_result(search))[1:])]
    said += circumstances(
        layouts.space.base, layouts.start_fix, has_started_ray=search.has_started_ray
    )
    if who := layouts.concurrency_matters_to:
        said.append(
            f"As many trials run at once as before, since that number affects what {who} decides."
        )
    if not search.is_done or model is None:
        return said
    whole = model.duration(search.winner.layout)
    if layouts.has_known_length:
        said.append(
            f"Starting and ending trials takes {whole.starting_s / whole.total_s:.0%} of it."
        )
    else:
        said.append(
            "The sweep has no fixed length, so no duration is predicted. The comparison is for "
            f"{layouts.trials:,} trials of {layouts.steps:,.0f} env steps."
        )
    if search.unaffordable:
        gain = whole.total_s / model.duration(search.unaffordable).total_s
        said += filter(None, [may_find_more(search.unaffordable.label, gain)])
    if search.winner.layout.runners > layouts.original.runners:
        said.append(
            "More runners take shorter fragments, so the reported return lags a little more."
        )
    timed = f"with {layouts.timed_with}" if layouts.timed_with else "of the sweep"
    said.append(
        f"Copies of one trial {timed} were timed. Where a searched setting changes the time of an "
        "env step, such as the model's size, the sweep's time differs."
    )
    return said
