"""During the run: episodes that do not end, in training or in evaluation."""

import math

import numpy as np

from ....common.findings import make_fix
from ....common.settings import settings_fix
from ....common.words import seconds, worker_title
from ...diagnosis import Diagnosis
from ..recent import RecentIterations

_TIME_LIMIT = make_fix(
    "Give episodes a time limit",
    "this changes the task",
    python="env = gymnasium.wrappers.TimeLimit(env, max_episode_steps=1000)",
)
_WHY = "The episodes are longer than that, or the env never sets terminated or truncated."
# A policy that improves makes episodes longer, but seldom by this much at once.
_TIMES_THE_USUAL, _TIMES_THE_LONGEST = 10, 3
_WARM_UP_ITERATIONS, _WARM_UP_STEPS = 6, 2_000  # a first game of Pong may take this long
_LEAST_CALL_S, _LEAST_STEPS, _LEAST_STEPS_UNCOMPARED = 8.0, 1_000, 10_000


def _envs(recent: RecentIterations) -> int:
    settings = recent.settings
    return int(
        (settings.get("num_env_runners") or 1) * (settings.get("num_envs_per_env_runner") or 1)
    )


def _usual_steps(recent: RecentIterations) -> float:
    """Of an episode in training, until one last ended. NaN if none has."""
    rows = recent.trial.iterations.last(200)
    if not len(ending := np.flatnonzero(rows["episodes"] > 0)):
        return math.nan
    rows = rows[ending[-5:][0] : ending[-1] + 1]
    return float(np.nansum(rows["env_steps"]) / np.nansum(rows["episodes"]))


def _never_ended(recent: RecentIterations) -> Diagnosis | None:
    rows = recent.trial.iterations.last(50)
    # Once RLlib has a return to report, long episodes are no trouble.
    silent = np.isnan(rows["episode_return"]) & ~(rows["episodes"] > 0)
    steps, envs = np.nansum(rows["env_steps"]), _envs(recent)
    if not silent.all() or (rows["env_steps"] > 0).sum() < 2:
        return None
    headline = f"No episode has ended in {steps:,.0f} steps, so the return is NaN."
    each = f"That is {steps / envs:,.0f} for each of {envs:,} envs. " if envs > 1 else ""
    details = each + _WHY
    options = [_TIME_LIMIT]
    if recent.settings.get("num_envs_per_env_runner", 1) > 1 and recent.family.splits_batch:
        action, cost = "1 env per runner", "each env takes more steps, but sampling may take longer"
        options.insert(0, settings_fix(action, cost, num_envs_per_env_runner=1))
    if limit := recent.settings.get("episode_limit"):
        is_overdue = steps / envs > limit
    elif recent.family.replays:  # its iterations are short
        is_overdue = steps / envs > _WARM_UP_STEPS
    else:
        is_overdue = (rows["env_steps"] > 0).sum() >= _WARM_UP_ITERATIONS
    if is_overdue:
        return Diagnosis("no-episodes", "warning", headline, options, 1.0, details=details)
    return Diagnosis("no-episodes", "info", headline, options, details=details)


def _stopped_ending(recent: RecentIterations) -> Diagnosis | None:
    rows = recent.trial.iterations.last(2000)
    ending = np.flatnonzero(rows["episodes"] > 0)
    if not len(ending) or (rows["env_steps"][ending[-1] + 1 :] > 0).sum() < 2:
        return None
    so_far = np.nancumsum(rows["env_steps"]) / _envs(recent)  # for each env
    steps, usual = so_far[-1] - so_far[ending[-1]], _usual_steps(recent)
    gaps = so_far[ending[1:] - 1] - so_far[ending[:-1]]
    longest = max(gaps.max(initial=0), so_far[ending[0] - 1] if ending[0] else 0)
    limit = recent.settings.get("episode_limit") or 0
    if steps <= max(_TIMES_THE_USUAL * usual, _TIMES_THE_LONGEST * longest, limit):
        return None
    last = rows[ending[-1]]
    headline = f"No episode has ended in training since iteration {last['iteration']:,.0f}."
    details = (
        f"Each env has taken {steps:,.0f} steps since then, and an episode used to take about "
        f"{usual:,.0f}. RLlib still reports the old return. {_WHY}"
    )
    return Diagnosis("no-episodes", "warning", headline, [_TIME_LIMIT], 1.0, details=details)


def _holds_up_a_call(recent: RecentIterations) -> Diagnosis | None:
    """Evaluation, and sampling with complete_episodes, wait for an episode's end."""
    waits = {"evaluate", *["sample"] * (recent.settings.get("batch_mode") == "complete_episodes")}
    usual = _usual_steps(recent)
    least = _LEAST_STEPS_UNCOMPARED if math.isnan(usual) else max(_LEAST_STEPS, 20 * usual)
    least = max(least, recent.settings.get("episode_limit") or 0)
    for worker in recent.trial.workers.values():
        if not (pulse := worker.pulse) or pulse.phase not in waits:
            continue
        if pulse.call_s < _LEAST_CALL_S:
            continue
        if pulse.episode_steps > max(least, _TIMES_THE_LONGEST * pulse.longest_episode):
            what = "evaluation" if pulse.phase == "evaluate" else "training"
            since = seconds(pulse.time - pulse.call_s)
            headline = (
                f"No episode has ended in {what} for {pulse.episode_steps:,} steps, and "
                f"{worker_title(worker.name).lower()} has waited for one since {since}."
            )
            explains = ("sample-timeout", "evaluation-bound", "slow-code")
            marks = {worker.name: "no episode"}
            return Diagnosis(
                "no-episodes",
                "warning",
                headline,
                [_TIME_LIMIT],
                1.0,
                explains,
                marks,
                details=_WHY,
            )
    return None


def no_episodes(recent: RecentIterations) -> Diagnosis | None:
    return _holds_up_a_call(recent) or _never_ended(recent) or _stopped_ending(recent)
