"""Before the run: a whole sweep in words, and trials that leave each other no room."""

from collections.abc import Iterator, Sequence

from ...common.findings import Finding, Severity
from ...common.states import Verdict
from ...common.words import amount, count, number
from ...planning.outcome import Outcome
from ...planning.sweep import Deadlock, Waves
from ..diagnosis import Diagnosis, fewer_trials_at_once
from .grids import values_of

_MOST_REASONS = 12


def _how_many(waves: Waves, verdict: Verdict) -> tuple[str, bool]:
    """In words, and whether that is one."""
    sweep, share = waves.sweep, waves.shares[verdict]
    if sweep.trials is not None and sweep.is_exact:
        trials = round(share * sweep.trials)
        return f"{trials:,}", trials == 1
    percent = f"{share:.0%}" if 0.005 < share < 0.995 else f"{share:.1%}"
    return (percent if sweep.is_exact else f"about {percent}"), False


def _starting(waves: Waves) -> str:
    sweep = waves.sweep
    if not sweep.at_once:
        return "none can start"
    who = _how_many(waves, "fits")[0]
    if sweep.is_exact and sweep.startable is not None:
        who = f"{sweep.startable:,}"
    elif sweep.startable_share == 1:
        who = "all"
    together = f"{sweep.at_once:,}"
    if waves.fewest_at_once < sweep.at_once:
        together = f"{waves.fewest_at_once:,} to {together}"
    text = f"{who} can start, {together} at a time"
    if sweep.waves is not None:
        text += f", in {'' if sweep.is_exact else 'about '}{count(sweep.waves, 'wave')}"
    return text


def _not_starting(waves: Waves, outcomes: Sequence[Outcome]) -> Iterator[str]:
    fates: dict[Verdict, tuple[str, str]] = {
        "never": ("never starts", "never start"),
        "invalid": ("is invalid", "are invalid"),
        "waits": ("waits for resources", "wait for resources"),
    }
    for verdict, (of_one, of_many) in fates.items():
        some = [one for one in outcomes if one.verdict == verdict]
        if some and len(some) < len(outcomes):
            how_many, is_one = _how_many(waves, verdict)
            fate = of_one if is_one else of_many
            yield f"{how_many.capitalize()} {fate} ({values_of(some, outcomes)})."


def _consequences(waves: Waves, outcomes: Sequence[Outcome]) -> Iterator[str]:
    tuning, sweep = outcomes[0].source.tuning, waves.sweep
    places = f"Tune keeps at most {count(waves.places, 'trial')} pending"
    if tuning.limit == waves.places:
        places = f"a pending trial counts toward {tuning.limited_by}={tuning.limit}"
    never = waves.shares["never"]
    if waves.blocked:
        yield f"Those that never start hold up {waves.blocked:,} more forever: {places}."
    elif 0 < never < 1 and (
        sweep.trials is None or (not sweep.is_exact and 2 * never * sweep.trials > waves.places)
    ):
        yield f"Those that never start will hold up the rest: {places}."
    if 0 < waves.shares["invalid"] < 1:
        yield "An invalid one can make fit() raise, and end the whole sweep."
    yield from tuning.caveats


def sweep_sentences(waves: Waves, outcomes: Sequence[Outcome], of_one: str) -> list[str]:
    """`of_one` is the verdict on the variant that is hardest to place."""
    sweep = waves.sweep
    size = "An open-ended sweep" if sweep.trials is None else count(sweep.trials, "trial")
    sentences = [f"{size}: {_starting(waves)}.", *_not_starting(waves, outcomes)]
    if not waves.shares["fits"]:
        sentences.append(of_one)
    return [*sentences, *_consequences(waves, outcomes)]


def invalid_variants(outcomes: Sequence[Outcome]) -> list[str]:
    """A line for each reason."""
    by_reason: dict[str, list[Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda one: one.rank):
        if outcome.verdict == "invalid" and outcome.label:
            reason = " ".join(text for one in outcome.problems for text in one.sentences)
            by_reason.setdefault(reason, []).append(outcome)
    lines = [f"{values_of(some, outcomes)}: {reason}" for reason, some in by_reason.items()]
    if len(lines) > _MOST_REASONS:
        lines[_MOST_REASONS:] = [f"... and {len(lines) - _MOST_REASONS:,} more reasons."]
    return lines


def sweep_deadlock(deadlock: Deadlock) -> Finding:
    at_once, left, each, most = deadlock
    headline = (
        f"Each trial fits alone, but {at_once:,} at once leave too few CPUs to read the data."
    )
    details = (
        f"Ray Data needs {amount('CPU', each)} for each trial, outside its bundles, and finds "
        f"{number(left)} free. The trials {'all' if deadlock.is_certain else 'may'} wait forever."
    )
    fix = fewer_trials_at_once(most)
    severity: Severity = "error" if deadlock.is_certain else "warning"
    return Diagnosis("sweep-deadlock", severity, headline, details=details).finding([fix])
