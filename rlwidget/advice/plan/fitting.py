"""Fit a config to its cluster: shrink it until it starts, or fill the idle cores."""

from collections.abc import Iterator
from itertools import islice

from ...common.findings import Fix
from ...common.settings import Settings, merged
from ...planning.outcome import Outcome
from .findings import CAPACITY_CODES, RULES
from .planned import Planned
from .resizing import most_runners, ways_to_start, with_runners
from .rollouts import steps_for_an_episode


def fitted(planned: Planned) -> Settings:
    """The settings to change."""
    if planned.verdict == "fits":
        return _grown(planned.worst) if len(planned.outcomes) == 1 else {}
    changes: Settings = {}
    for _ in RULES:  # each round mends one finding
        settings = next((fix.settings for fix in _fixes(planned) if fix.settings), None)
        if settings is None:
            break
        changes, planned = merged(changes, settings), planned.changed(settings)
        if planned.verdict == "fits":
            return changes
    raise ValueError("No change of settings makes this config start on this cluster.")


def _fixes(planned: Planned) -> Iterator[Fix]:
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
