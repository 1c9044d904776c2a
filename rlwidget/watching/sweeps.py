"""Tune's sweep as events: its size and goal, and each trial's settings and results."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter

from ..adapter import algorithms, tuning
from ..adapter.ray_types import Trial
from ..adapter.tuners import Ending
from ..common.literals import plain
from ..common.rows import ResultRow
from ..common.sweeps import Plain, SweepFacts
from ..common.words import without_home
from ..remote.tracing.events import StopChecked, SweepChanged, TrialReported, TrialVaried
from ..remote.tracing.log import EventLog

# Longer text may be a key or a path, and is no help in a table.
_MOST_LETTERS, _MOST_SETTINGS, _MOST_ITEMS = 32, 40, 8


def _numbers_text(value: object, depth: int = 2) -> str | None:
    """Of a number, a list of them, or a schedule."""
    if type(value := plain(value)) in (bool, int, float):
        return repr(value)
    if not (depth and isinstance(value, list | tuple)):
        return None
    parts = [_numbers_text(one, depth - 1) for one in value[:_MOST_ITEMS]]
    more = ["…"] * (len(value) > _MOST_ITEMS)
    return None if None in parts else f"[{', '.join([*filter(None, parts), *more])}]"


def short_value(value: object) -> Plain:
    """A number, a short text, a few numbers or a class's name. Raises for anything else."""
    value = plain(value)
    if value is None or isinstance(value, bool | float):
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    if isinstance(value, list | tuple) and (numbers := _numbers_text(value)):
        return numbers[:200]
    if callable(value):
        value = getattr(value, "__name__", None)
    if isinstance(value, str) and len(text := without_home(str(value))) <= _MOST_LETTERS:
        return text
    raise ValueError("It is not short and plain.")


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    if not isinstance(value, Mapping):
        yield name, value
    elif name.count("/") < 6:
        for key, inner in value.items():
            yield from _leaves(f"{name}/{key}", inner)


class VariedSettings:
    """Where Tune varies a whole dict, only what differs between trials counts as varied."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, Plain]] = {}  # by trial
        self._first: dict[str, Plain] = {}
        self._varied: set[str] = set()

    def update(self, trial: str, varied: Mapping[str, object]) -> list[str]:
        """Returns the trials whose settings have changed by it."""
        values, known = {}, len(self._varied)
        for top, whole in varied.items():
            for name, value in _leaves(top, whole):
                try:
                    values[name] = short_value(value)
                except ValueError:
                    continue
                if name == top or self._first.setdefault(name, values[name]) != values[name]:
                    self._varied.add(name)
        self._values[trial] = values
        return list(self._values) if len(self._varied) > known else [trial]

    def of(self, trial: str) -> dict[str, Plain]:
        shown = [pair for pair in self._values[trial].items() if pair[0] in self._varied]
        return dict(shown[:_MOST_SETTINGS])


class SweepReporter:
    """For one `fit()`. Only Tune's thread calls it."""

    def __init__(self, log: EventLog, name: str, facts: SweepFacts, ending: Ending) -> None:
        self._log, self._name, self.facts, self._ending = log, name, facts, ending
        self._settings = VariedSettings()
        self._busy_since: dict[str, float] = {}
        self._ever_reported: set[str] = set()  # the keys of all its results
        log.emit(SweepChanged(name, facts))

    def counted(self, total: int | None, *, is_over: bool = False) -> None:
        if (total, is_over) != (self.facts.total, self.facts.is_over):
            self.facts = replace(self.facts, total=total, is_over=is_over)
            self._log.emit(SweepChanged(self._name, self.facts))

    def configured(self, name: str, varied: Mapping[str, object]) -> None:
        for changed in self._settings.update(name, varied):
            self._log.emit(TrialVaried(changed, self._name, self._settings.of(changed)))

    def began(self, name: str) -> None:
        self._busy_since[name] = perf_counter()

    def reported(self, name: str, trial: Trial) -> None:
        now, result = perf_counter(), tuning.last_result(trial)
        since, self._busy_since[name] = self._busy_since.get(name, now), now
        counters = self._ending.counters.items()
        shares = [tuning.metric(result, counter) / end for counter, end in counters]
        episode_return = algorithms.read_result(result)["episode_return"]
        row = ResultRow(
            since,
            now,
            iteration=tuning.metric(result, "training_iteration"),
            busy_s=now - since,
            progress=max((share for share in shares if not math.isnan(share)), default=math.nan),
            score=tuning.metric(result, self.facts.metric) if self.facts.metric else episode_return,
            episode_return=episode_return,
            values=sum(1 for key in result.keys() - {"config"} for _ in _leaves(key, result[key])),
        )
        row.step = tuning.metric(result, "timesteps_total") or math.nan
        self._log.emit(TrialReported(name, row))

    def check_stop(self, name: str, controller: object, trial: Trial) -> None:
        self._log.add(StopChecked(name, tuning.unmet_stop(controller, trial, self._ever_reported)))
