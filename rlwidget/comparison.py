"""What has changed between runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from .accounting.differences import STEPS, Account, Difference, account_of
from .accounting.node import Node, whole_of
from .common.words import PHASES, listing, one_line
from .recording.store import Recording
from .ui.static.difference import difference_chart, difference_html
from .ui.text.difference import headline, tree_lines

if TYPE_CHECKING:
    import altair as alt

_NO_SETTINGS = ("earlier_iterations", "earlier_steps", "batch_size", "local_gpu_idx")


def _per_thousand_steps(name: str, iterations: pd.DataFrame) -> dict[str, float]:
    is_first = ~iterations.trial.duplicated()
    warm = iterations if is_first.all() else iterations[~is_first]
    if not warm.env_steps.sum() > 0:
        raise ValueError(f"The run {name!r} has no finished iteration with env steps to compare.")
    return {phase: STEPS * warm[f"{phase}_s"].sum() / warm.env_steps.sum() for phase in PHASES}


class Details(NamedTuple):
    """What a comparison reads from a run, beside its iterations."""

    account: Account | None
    config: dict[str, object]  # empty in an older file
    resources: dict[str, object]  # the settings that every file has, of its first trial
    code: dict[str, object]  # each package's version, and the commit


def details_of(recording: Recording) -> Details:
    first = next((one.settings for one in recording.trials.values() if one.settings), {})
    code: dict[str, object] = {f"{name} version": one for name, one in recording.versions.items()}
    code |= {"git commit": recording.commit} if recording.commit else {}
    resources = {name: value for name, value in first.items() if name not in _NO_SETTINGS}
    return Details(account_of(recording), dict(recording.config), resources, code)


def _differing(before: Details, after: Details) -> Iterator[tuple[str, object, object]]:
    """What only one of them has recorded is unknown, and no difference."""
    if before.config and after.config:
        earlier, later = before.config, after.config
        names = list(earlier | later)
        if earlier.get("algorithm") != later.get("algorithm"):  # each has settings of its own
            names = [name for name in names if name in earlier and name in later]
        names.sort(key=lambda name: name not in ("algorithm", "env"))
    else:
        earlier, later = before.resources, after.resources
        names = [name for name in earlier if name in later]
    yield from ((n, earlier.get(n), later.get(n)) for n in names if earlier.get(n) != later.get(n))
    for name, was in before.code.items():
        if after.code.get(name, was) != was:
            yield name, was, after.code[name]


def _of_phases_alone(seconds: Mapping[str, float]) -> Account:
    iterations = whole_of("iterations", (Node(phase, spent) for phase, spent in seconds.items()))
    return Account(whole_of("wall", [iterations]), 0.0, "", has_parts=False, knows_idle=False)


class Comparison:
    """Seconds per 1,000 env steps, so batch sizes may differ. First iterations are left out."""

    def __init__(
        self, iterations: Mapping[str, pd.DataFrame], details: Mapping[str, Details] | None = None
    ) -> None:
        self._iterations = dict(iterations)
        self._bars = {name: _per_thousand_steps(name, rows) for name, rows in iterations.items()}
        self._details = details or dict.fromkeys(iterations, Details(None, {}, {}, {}))
        self._first, self._last = next(iter(iterations)), list(iterations)[-1]

    def _difference(self, other: str) -> Difference:
        before, after = (
            self._details[name].account or _of_phases_alone(self._bars[name])
            for name in (self._first, other)
        )
        return Difference(before, after)

    @property
    def changes(self) -> pd.DataFrame:
        """Each node of the breakdown in the first run and the last, the largest change first."""
        # Of a node and a child that has all of its change, the child tells more.
        paths = sorted(
            self._difference(self._last).root.paths(),
            key=lambda path: (-round(path[-1].size_s, 9), -len(path)),
        )
        rows = []
        for path in paths:
            names = [change.node.label for change in path]
            rows.append((" / ".join(names), names[-1], path[-1].before_s, path[-1].after_s))
        return pd.DataFrame(rows, columns=["node", "name", "before_s", "after_s"])

    @property
    def settings(self) -> pd.DataFrame:
        """The settings, package versions and git commit in which the first and last run differ."""
        rows = list(_differing(self._details[self._first], self._details[self._last]))
        return pd.DataFrame(rows, columns=["name", "before", "after"], dtype=object)

    @property
    def phases(self) -> pd.DataFrame:
        """One row per phase and a total, one column per run."""
        table = pd.DataFrame(self._bars).rename_axis("phase")
        table.loc["total"] = table.sum()
        return table

    @property
    def speedup(self) -> float:
        """Inside `train()`, the last run's env steps per second over the first's."""
        return list(self.speedups.values())[-1]

    @property
    def speedups(self) -> dict[str, float]:
        """Of each run over the first."""
        seconds = {name: sum(bar.values()) for name, bar in self._bars.items()}
        return {name: next(iter(seconds.values())) / own for name, own in seconds.items()}

    def chart(self, kind: str = "phases", x: str = "env_steps") -> alt.Chart:
        """Their "phases", their "changes", or their "return" against "env_steps" or "time"."""
        from .ui.static.charts import phase_bars
        from .ui.static.return_chart import curve, return_chart

        if kind == "phases":
            return phase_bars(self._bars, "Runs, phase by phase")
        if kind == "changes":
            return difference_chart(self._difference(self._last), self._first, self._last)
        if kind != "return":
            raise ValueError(f"There is no chart {kind!r}. Choose from phases, return, changes.")
        curves = [
            curve(rows, f"{name}: {trial}" if iterations.trial.nunique() > 1 else name)
            for name, iterations in self._iterations.items()
            for trial, rows in iterations.groupby("trial")
        ]
        return return_chart(curves, x)

    def _lines(self, difference: Difference, other: str) -> list[str]:
        differing = _differing(self._details[self._first], self._details[other])
        changed = [f"{name} from {was} to {now}" for name, was, now in differing]
        settings = f"Changed: {listing(changed, 8)}." if changed else "No recorded setting differs."
        first, details = headline(difference, self._first, other)
        return [first, one_line(f"{details} {settings}".strip())]

    def _others(self) -> dict[str, Difference]:
        return {name: self._difference(name) for name in list(self._bars)[1:]}

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join([*self._lines(one, name), *tree_lines(one, self._first, name)])
            for name, one in self._others().items()
        )

    def _repr_html_(self) -> str:
        return "".join(
            difference_html(one, (self._first, name), self._lines(one, name))
            for name, one in self._others().items()
        )
