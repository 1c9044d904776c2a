"""During the run: modules that learn nothing, each for a reason that is a fact."""

import math
from collections.abc import Iterator

import numpy as np

from ....common.findings import Fix, Severity, make_fix
from ....common.words import count, figure, first_line_of, listing, rough_duration
from ....recording.series import Rows, sum_over
from ...diagnosis import Diagnosis
from ..recent import RecentIterations

_LEAST_ITERATIONS = 3
_LATE_NEWS_S = 3.0  # a learner's updates may be told this long after their iteration
_LONG_WAIT_S = 600.0  # for a first update; Atari's usual warm-up takes less
# A pipeline's learner hands its weights out after ten batches, and its queues hold some more.
_PIPELINE_BATCHES = 50
# A policy with less picks one action 99.5% of the time, or has a deviation below 0.01.
_LEAST_ENTROPY, _LEAST_ENTROPY_OF_A_NUMBER = 0.03, -3.2


def _alarm(severity: Severity, headline: str, *fixes: Fix, details: str = "") -> Diagnosis:
    cost = float(severity != "info")
    return Diagnosis("not-learning", severity, headline, fixes, cost, details=details)


def _last_while(rows: Rows, holds: np.ndarray) -> Rows:
    """The rows at the end of which it holds."""
    return rows[len(rows) - int(np.cumprod(holds[::-1]).sum()) :]


def _is_long(recent: RecentIterations, rows: Rows) -> bool:
    if len(rows) < _LEAST_ITERATIONS:
        return False
    is_told_late = "learner" in recent.roles and (
        recent.family.is_pipeline or len(recent.recording.nodes) > 1
    )
    return not is_told_late or rows["end_s"][-1] - rows["start_s"][0] > _LATE_NEWS_S


def _before_first_update(recent: RecentIterations, whose: str, needed: float) -> Diagnosis:
    rows, settings = recent.trial.iterations.rows(), recent.settings
    sampled = np.nansum(rows["env_steps"])
    headline = f"No update of {whose} has run: the first comes after {needed:,.0f} steps"
    # A pipeline reports its first steps late, so its pace may not be known yet.
    if (rows["env_steps"] > 0).sum() < _LEAST_ITERATIONS:
        return _alarm("info", f"{headline}.")
    left = needed - sampled - settings.get("earlier_steps", 0)
    left_s = left / sampled * rows["total_s"].sum()
    headline += f", {'in another' if recent.is_over else 'in about'} {rough_duration(left_s)}."
    name = "num_steps_sampled_before_learning_starts"
    if needed != settings.get("learning_starts"):
        name = "train_batch_size_per_learner"
    fix = make_fix(f"Lower {name}", python=f"config.training({name}=1000)")
    is_long = recent.is_over or left_s > _LONG_WAIT_S
    return _alarm("warning" if is_long else "info", headline, fix)


def _no_updates(recent: RecentIterations, modules: dict[str, Rows]) -> Diagnosis | None:
    trial, settings = recent.trial, recent.settings
    idle = min((_last_while(rows, rows["updates"] == 0) for rows in modules.values()), key=len)
    if not len(idle):
        return None
    whose = f"module{'s' * (len(modules) > 1)} {listing(modules, 2)}"
    batch = (settings.get("batch_size") or 0) * recent.family.is_pipeline
    needed = max(settings.get("learning_starts", 0), batch)
    is_first = not any(rows["updates"].any() for rows in modules.values())
    sampled = np.nansum(trial.iterations.column("env_steps")) + settings.get("earlier_steps", 0)
    if is_first and sampled < needed:
        return _before_first_update(recent, whose, needed)
    start, end = idle["start_s"][0], idle["end_s"][-1]
    steps = sum_over(trial.iterations.after(start), "env_steps", start, end)
    learners = recent.roles.get("learner", []) if recent.family.is_pipeline else []
    is_at_work = any("learn" in one.open_spans for one in learners)
    # A learner that gets no samples is not at fault.
    is_due = steps >= max(1, batch * _PIPELINE_BATCHES) and sampled >= 2 * needed
    if is_at_work or not is_due or not _is_long(recent, idle):
        return None
    when = "" if is_first else f" since iteration {idle['iteration'][0] - 1:,.0f}"
    details = f"Its learner has trained on none of the last {steps:,.0f} env steps."
    if all(rows["is_set_to_train"][-1] == 0 for rows in modules.values()):
        details = "policies_to_train names no module, so none ever will."
    headline, details = first_line_of(f"No update of {whose} has run{when}.", details)
    return _alarm("error", headline, details=details)


def _same_weights(recent: RecentIterations, module: str, rows: Rows) -> Diagnosis | None:
    same = _last_while(rows, rows["weight_changes"] == 0)
    checked = same[same["weight_checks"] > 0]
    if len(checked) < 2:
        return None
    lr, norm = checked["lr"][-1], checked["gradient_norm"][-1]
    why = f"its lr is {lr:g}" if norm else "its gradients are 0"
    headline = f"Updates change no weight of module {module}: {why}."
    details = f"That holds for the last {count(same['updates'].sum(), 'update')}."
    fixes = [make_fix("Raise lr", python="config.training(lr=3e-4)")] if norm else []
    return _alarm("error", headline, *fixes, details=details)


def _old_weights(recent: RecentIterations, module: str, rows: Rows) -> Diagnosis | None:
    stale, since = [], math.inf
    for runner in recent.samplers:
        start, end = runner.same_weights_since.get(module, math.inf), runner.weights_seen
        meanwhile = rows[(rows["start_s"] >= start) & (rows["end_s"] <= end)]
        is_long = (meanwhile["acting_changes"] > 0).sum() >= _LEAST_ITERATIONS - 1
        if is_long and recent.family.is_pipeline:
            spans = [one.spans["learn"] for one in recent.roles["learner"] if "learn" in one.spans]
            batches = (sum_over(one.after(start), "count", start, end) for one in spans)
            is_long = max(batches, default=0) >= _PIPELINE_BATCHES
        if is_long and runner.state != "dead":
            stale.append(runner)
            since = min(since, start)
    if not stale:
        return None
    headline = (
        f"Env runners have acted on old weights of module {module} since iteration "
        f"{recent.iteration_at(since):,}."
    )
    details = f"The learner's updates do not reach {listing(runner.name for runner in stale)}."
    fix = make_fix(
        "Send the weights after each update, if your training_step does not",
        python="self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group)",
    )
    if recent.family.is_pipeline:
        fix = make_fix(
            "Send the weights more often", python="config.training(broadcast_interval=1)"
        )
    return _alarm("error", headline, fix, details=details)


def _collapsed(recent: RecentIterations, module: str, rows: Rows) -> Diagnosis | None:
    rows, trial = rows[~np.isnan(rows["entropy"])], recent.trial
    sizes = rows["continuous_actions"][~np.isnan(rows["continuous_actions"])]
    if not len(sizes):
        return None
    least = _LEAST_ENTROPY_OF_A_NUMBER * sizes[-1] or _LEAST_ENTROPY
    low = _last_while(rows, rows["entropy"] < least)
    series = trial.returns.get(module) if trial.settings.get("multi_agent") else trial.iterations
    returns = series.column("episode_return") if series else np.empty(0)
    returns = returns[np.isfinite(returns)]
    if min(len(low), len(returns) - 1) < _LEAST_ITERATIONS:
        return None
    last, best = returns[-_LEAST_ITERATIONS:], returns.max()
    fall = best - last.mean()
    if fall <= max(abs(best), abs(last.mean())) / 5 or np.ptp(last) > fall / 4:
        return None
    headline = (
        f"The entropy of module {module} has collapsed to {low['entropy'][-1]:.2f}, and its "
        f"return stays at {figure(last[-1])}, below its best of {figure(best)}."
    )
    details = f"It has hardly explored since iteration {low['iteration'][0]:,.0f}."
    lr = np.fmax.reduce(rows["lr"][-_LEAST_ITERATIONS:], initial=0) / 10 or 3e-5
    fix = make_fix(
        "Start again with a lower lr, and reward exploration",
        python=f"config.training(lr={lr:.1g}, entropy_coeff=0.01)",
    )
    return _alarm("error", headline, fix, details=details)


def _never_trained(recent: RecentIterations, module: str, rows: Rows) -> Diagnosis | None:
    if rows["updates"].any() or not _is_long(recent, rows):
        return None
    if np.nansum(rows["steps"]):
        headline = f"Module {module} acts, and is never trained."
        is_left_out = rows["is_set_to_train"][-1] == 0
        return _alarm(
            "info", headline, details="policies_to_train leaves it out." * int(is_left_out)
        )
    if not rows["is_set_to_train"][-1] > 0:
        return None
    headline = f"Module {module} is set to train, but gets no samples: no agent is mapped to it."
    fix = make_fix(
        "Return its id from policy_mapping_fn, or leave it out of policies_to_train",
        python="config.multi_agent(policy_mapping_fn=..., policies_to_train=[...])",
    )
    return _alarm("error" if rows["is_set_to_train"][-1] > 1 else "warning", headline, fix)


def _reasons(recent: RecentIterations) -> Iterator[Diagnosis | None]:
    modules = {module: series.last(2000) for module, series in recent.trial.learning.items()}
    if not (modules and recent.trial.counts_updates):
        return
    yield _no_updates(recent, modules)
    has_trained = any(rows["updates"].any() for rows in modules.values())
    for module, rows in modules.items() if has_trained else ():
        # A collapse comes first, since it leaves no gradient, and so the weights stay too.
        rules = (_never_trained, _collapsed, _same_weights, _old_weights)
        yield next(filter(None, (rule(recent, module, rows) for rule in rules)), None)


def not_learning(recent: RecentIterations) -> Diagnosis | None:
    if not (found := sorted(filter(None, _reasons(recent)), key=lambda one: -one.cost)):
        return None
    first, *others = found
    return first._replace(
        details=" ".join([first.details, *(one.headline for one in others[:3])]).strip()
    )
