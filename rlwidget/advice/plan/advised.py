"""A plan with its findings and its headline, and the settings that their fixes lead to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from ...common import words
from ...common.findings import Finding, Fix, make_fix, worst_first
from ...common.resources import shortfall
from ...common.settings import Launch, Settings, merged
from ...planning.axes import searched_settings
from ...planning.outcome import Outcome
from ...planning.planned import Planned
from ...planning.resizing import most_runners, ways_to_start, with_runners
from ...planning.sweep import trial_count
from .findings import CAPACITY_CODES, RULES, findings_of
from .rollouts import steps_for_an_episode
from .sweeps import sweep_deadlock, sweep_sentences

_FEW_VARIANTS = 32  # planning more again, for each fix, would hold up an edit
_LAUNCH_NAMES = {"tune": "under Tune", "build": "with build_algo()"}
_OTHER_WAY = {
    "fits": "it starts",
    "waits": "it waits",
    "never": "it hangs",
    "invalid": "it raises an error",
}


class Advised(Planned):
    """`Plan` is its public face."""

    @cached_property
    def findings(self) -> list[Finding]:
        found = findings_of(self.source, self.every_variant)
        if self.is_sweep:
            found = [replace(one, fixes=tuple(map(self._with_loss, one.fixes))) for one in found]
        return worst_first([*found, sweep_deadlock(self.deadlock)] if self.deadlock else found)

    def loss_to_sweep(self, settings: Settings) -> str:
        """How this change would make its sweep smaller or slower. Empty if it would not."""
        if not (self.waves and settings):
            return ""
        before, changed = self.waves.sweep, self.source.changed(settings)
        ended = searched_settings(self.source).keys() - searched_settings(changed).keys()
        said = [f"{words.listing(sorted(ended))} is no longer searched"] if ended else []
        if before.trials and (trials := trial_count(changed) or 0) < before.trials:
            said.append(f"{before.trials:,} trials become {trials:,}")
        elif self.verdict == "fits" and before.waves and len(self.every_variant) <= _FEW_VARIANTS:
            after = self.changed(settings).waves
            if after and (after.sweep.waves or 0) > before.waves:
                said.append(f"it takes {after.sweep.waves:,} waves instead of {before.waves:,}")
        return ", and ".join(said)

    def _with_loss(self, fix: Fix) -> Fix:
        if not (loss := self.loss_to_sweep(fix.settings or {})):
            return fix
        cost = "; ".join(filter(None, [fix.cost, loss]))
        return make_fix(fix.action, cost, python=fix.python, settings=fix.settings)

    @cached_property
    def sentences(self) -> list[str]:
        """The verdict, and then what follows from it."""
        if (largest := self.largest) is None:
            return self._at_present()
        at = "At its largest" if self.cluster.has_one_largest else "At one of its largest sizes"
        if largest.waves:
            fate = f"{words.count(largest.waves.sweep.at_once, 'trial')} can run at a time"
        else:
            fate = _OTHER_WAY[largest.verdict]
        return [*self._at_present(), f"{at} ({largest.cluster.size}), {fate}."]

    @property
    def headline(self) -> str:
        return " ".join(self.sentences)

    def _at_present(self) -> list[str]:
        verdict, why = _verdict_in_words(self.worst)
        if self.waves:
            said = sweep_sentences(self.waves, self.every_variant, f"{verdict}: {why}.")
            if self.verdict != self.worst.verdict:
                said.insert(1, "But together they leave no CPU to read the data.")
            return said
        if self.source.is_opaque:
            return [f"{verdict}: {why}."]
        other_way: Launch = "build" if self.launch == "tune" else "tune"
        other = Outcome(self.worst.source, self.cluster, other_way).verdict
        if other == self.verdict or self.is_search_space:
            return [f"{verdict}: {why}."]
        return [
            f"{verdict} {_LAUNCH_NAMES[self.launch]}: {why}.",
            f"But {_LAUNCH_NAMES[other_way]} {_OTHER_WAY[other]}.",
        ]


def _verdict_in_words(outcome: Outcome) -> tuple[str, str]:
    needs, total = words.amounts(outcome.demand), outcome.cluster.total
    if outcome.verdict == "fits":
        return "Starts", f"it reserves {needs}"
    if outcome.verdict == "waits" and outcome.awaits_autoscaler:
        return "Waits", f"it needs {needs}, so the autoscaler must add nodes"
    if outcome.verdict == "waits":
        holders = outcome.cluster.holders
        is_own = holders and all(holder.is_own_trial for holder in holders)
        why = "your own running trials hold too much" if is_own else "too much is in use"
        return "Waits", f"it needs {needs}, and {why}"
    if outcome.verdict == "invalid":
        return "Won't start", "it would raise an error"
    if short := shortfall(outcome.demand, total):
        has = words.listing(words.number(total.get(name, 0)) for name in short)
        needs = words.amounts({name: outcome.demand[name] for name in short})
        return "Won't start", f"it needs {needs}, and the cluster has {has}"
    if outcome.starves_data_workers:
        return "Won't train", "too few CPUs are left to read the data"
    return "Won't start", f"its {needs} do not fit on these nodes"


def fitted(planned: Advised) -> Settings:
    """The settings that shrink it until it starts, or that fill the idle cores."""
    if planned.verdict == "fits":
        return _grown(planned.worst) if len(planned.outcomes) == 1 else {}
    if planned.worst.verdict == "fits":
        raise ValueError("Each trial fits alone. Lower max_concurrent_trials in your TuneConfig.")
    changes: Settings = {}
    for _ in RULES:  # each round fixes one finding
        settings = next((fix.settings for fix in _fixes(planned) if fix.settings), None)
        if settings is None:
            break
        changes, planned = merged(changes, settings), planned.changed(settings)
        if planned.worst.verdict == "fits":
            return changes
    raise ValueError("No change of settings makes this config start on this cluster.")


def _fixes(planned: Advised) -> Iterator[Fix]:
    for finding in planned.findings:
        if finding.severity == "error" or finding.code in CAPACITY_CODES:
            yield from finding.fixes
    yield from islice(ways_to_start(planned.worst), 1)


def _grown(outcome: Outcome) -> Settings:
    needs = outcome.needs
    # With a replay buffer, the number of runners sets how often a step is replayed.
    if outcome.family.replays or needs["offline"] or outcome.source.overrides_resources:
        return {}
    limit = int(outcome.cluster.cores)
    if outcome.family.splits_batch and outcome.batch_size:
        steps = steps_for_an_episode(outcome) * needs["num_envs_per_env_runner"]
        limit = min(limit, outcome.batch_size // steps)
    runners = most_runners(outcome, limit, {})
    return with_runners(outcome, runners) if runners > needs["num_env_runners"] else {}
