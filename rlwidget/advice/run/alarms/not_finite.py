"""During the run: the first value that was NaN or infinite, and what came of it."""

from ....common.findings import Severity, make_fix
from ....common.words import count, worker_title
from ....recording.model import BadValue, Failure
from ....recording.trials import first_failure
from ...diagnosis import Diagnosis
from ..recent import RecentIterations

_OF_THE_ENV = ("observation", "reward")
_CHECK_THE_ENV = make_fix(
    "Check for it in the env's step, to get a traceback",
    python="assert np.isfinite(observation).all() and np.isfinite(reward), (observation, reward)",
)
_FIND_THE_OPERATION = make_fix(
    "Have torch name the operation, with num_learners=0",
    "training is slower meanwhile",
    python="torch.autograd.set_detect_anomaly(True)",
)


def _kind(bad: BadValue) -> str:
    return "NaN" if bad.value.is_nan else "infinite"


def _headline(recent: RecentIterations, first: BadValue) -> str:
    what, module = first.value.what, first.value.module
    env = recent.trial.title.partition(" · ")[2] or "the env"
    if what in _OF_THE_ENV:
        subject = f"{'An' if what == 'observation' else 'A'} {what} of {env}"
        whose = f", for module {module}"
    else:
        article = {"loss": "The", "action": "An"}.get(what, "A")
        subject, whose = f"{article} {what} of module {module}", ""
    worker = worker_title(first.worker).lower()
    iteration = recent.iteration_at(first.time)
    return f"{subject} was {_kind(first)} in iteration {iteration:,}, in {worker}{whose}."


def _failure_after(recent: RecentIterations, bad: list[BadValue]) -> Failure | None:
    """One that came by the next iteration, as when a runner gets the weights."""
    if not (failure := first_failure(recent.trial)) or failure.last_time < bad[0].time - 1:
        return None
    last = recent.iteration_at(max(one.last_time for one in bad))
    return failure if recent.iteration_at(failure.time) <= last + 1 else None


def not_finite(recent: RecentIterations) -> Diagnosis | None:
    # A runner tells of its samples before a learner gets them.
    if not (bad := sorted(recent.trial.bad_values, key=lambda one: one.time)):
        return None
    first, last_time = bad[0], max(one.last_time for one in bad)
    failure, said = _failure_after(recent, bad), []
    harm = [one.value for one in bad if one.value.what in ("gradient", "weight")]
    if any(one.is_replaced for one in harm):
        said.append("RLlib set the gradients that were NaN to zero, and went on.")
    if any(one.what == "weight" for one in harm):
        said.append("The weights are no longer finite: restore an earlier checkpoint.")
    if failure:
        said.append(f"{worker_title(failure.worker)} then raised {failure.error}.")
    if not said:
        skipped = "RLlib skips updates whose gradients are not finite, and went on."
        said.append(skipped if harm else "RLlib does not check that, and went on.")
    if later := recent.iteration_at(last_time) - recent.iteration_at(first.time):
        said.append(f"It last happened {count(later, 'iteration')} later.")
    severity: Severity = "error" if harm or failure else "warning"
    cost = float(recent.is_news(last_time))
    # A module may well expect such observations, and clean them.
    has_learned_since = recent.trial.iterations.latest("end_s") > first.time
    is_only_seen = all(one.value.what == "observation" for one in bad) and not failure
    if is_only_seen and has_learned_since and not recent.family.replays:
        severity, cost = "info", 0.0
    elif not cost:
        severity = "warning"
    fix = _CHECK_THE_ENV if first.value.what in _OF_THE_ENV else _FIND_THE_OPERATION
    follow = ("worker-failed", "worker-restarted", "sample-timeout") * bool(failure)
    explains = (*follow, *("not-learning",) * bool(harm and cost))
    headline = _headline(recent, first)
    return Diagnosis(
        "not-finite", severity, headline, [fix], cost, explains, details=" ".join(said)
    )
