"""Follow Tune's trials by wrapping its own classes: a callback would be saved with the Tuner."""

import difflib
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, Literal, Protocol, TypeVar

from ..common.signs import UnmetStop
from ..common.states import TrialState
from ..common.sweeps import MarkKind, SweepFacts
from . import configs, creation, hooks, tuners
from .hooks import Hooks
from .ray_types import ActorHandle, Trial

T = TypeVar("T")
_STATES: dict[str, TrialState] = {
    "PENDING": "pending",
    "RUNNING": "running",
    "PAUSED": "paused",
    "TERMINATED": "finished",
    "ERROR": "failed",
}
_LANDMARKS = {
    "env_runners": "episode_return_mean",
    "evaluation": "episode_return_mean",
    "learners": "total_loss",
}
# What the old API stack's results called them.
_NEW_KEYS = {
    "timesteps_total": "num_env_steps_sampled_lifetime",
    "episode_reward_mean": "episode_return_mean",
    "episodes_total": "num_episodes_lifetime",
}

EarlyEnd = Literal["stopped", "interrupted"]


class TrialListener(Protocol):
    """Its methods run on Tune's thread and must not raise."""

    def goal_set(self, metric: object, mode: object) -> None: ...
    def trial_added(self, controller: Any, trial: Trial) -> None: ...
    def trial_reported(self, trial: Trial) -> None: ...
    def trial_marked(self, trial: Trial, kind: MarkKind, other: Trial | None) -> None: ...
    def trial_cut_short(self, controller: Any, trial: Trial) -> None:
        """Its scheduler ends it, and none of its own stops."""

    def trial_changed(self, trial: Trial) -> None: ...
    def trial_got_actor(self, trial: Trial, actor: ActorHandle) -> None: ...
    def trial_raised(self, trial: Trial, error: Exception) -> None: ...
    def rider_for(
        self, class_name: str, arguments: creation.Arguments
    ) -> creation.Rider | None: ...
    def tune_stepped(self, controller: Any) -> None: ...
    def ending_early(self, how: EarlyEnd | None) -> None:
        """The trials that end from now on have not finished; or with None, they have again."""

    def experiment_ended(self, controller: Any) -> None: ...
    def working_for(self, trial: Trial | None, call: Callable[[], T]) -> T:
        """Makes the call, in which Tune runs its loggers, its callbacks and its scheduler."""


def _after(then: Callable[..., None]) -> Callable[..., object]:
    def around(call: Callable[[], T], *values: object) -> T:
        result = call()
        then(*values)
        return result

    return around


def _keep_output(patches: Hooks, call: Callable[[], T], reporter: object) -> T:
    """At low verbosity Tune's notebook reporter clears the cell, and the live view with it."""
    if not (overwrites := patches.read(hooks.OVERWRITES, reporter)):
        return call()
    setattr(reporter, hooks.OVERWRITES.name, False)
    try:
        return call()
    finally:
        setattr(reporter, hooks.OVERWRITES.name, overwrites)


def follow_trials(patches: Hooks, listener: TrialListener) -> None:
    def ending(how: EarlyEnd, call: Callable[[], T]) -> T:
        listener.ending_early(how)
        try:
            return call()
        finally:
            listener.ending_early(None)

    def step(call: Callable[[], T], controller: object) -> T:
        try:
            result = listener.working_for(None, call)
        except KeyboardInterrupt:  # a second one, after which Tune does not clean up
            listener.experiment_ended(controller)
            raise
        listener.tune_stepped(controller)
        return result

    def fail(call: Callable[[], T], trial: Trial, exception: Exception) -> T:
        listener.trial_raised(trial, exception)
        return call()

    def clean_up(call: Callable[[], T], controller: object) -> T:
        """Whatever still runs or waits by now was interrupted."""
        try:
            return ending("interrupted", call)
        finally:
            listener.experiment_ended(controller)

    patches.attach(hooks.ADD_TRIAL, _after(listener.trial_added))
    patches.attach(hooks.TUNE_STEP, step)
    patches.attach(hooks.TRIAL_FAILURE, fail)
    creation.follow_creations(patches, listener.rider_for)
    patches.attach(hooks.STOP_EXPERIMENT, partial(ending, "stopped"))
    patches.attach(hooks.TUNE_CLEANUP, clean_up)
    patches.attach(hooks.SET_STATUS, _after(listener.trial_changed))
    # Tune calls this just before it queues the trial's first `restore` or `train`.
    patches.attach(hooks.SET_ACTOR, _after(listener.trial_got_actor))
    patches.attach(hooks.DISPLAY, partial(_keep_output, patches))
    _follow_results(patches, listener)


def _follow_results(patches: Hooks, listener: TrialListener) -> None:
    would_go_on: set[Trial] = set()  # by their own stops, after their last result

    def take_result(call: Callable[[], T], trial: Trial) -> T:
        would_go_on.discard(trial)
        return listener.working_for(trial, call)

    def should_stop(call: Callable[[], T], trial: Trial) -> T:
        """Tune asks only if its stopper has said no."""
        if not (stops := call()):
            would_go_on.add(trial)
        return stops

    def stop(call: Callable[[], T], controller: object, trial: Trial) -> T:
        if sees_results and trial in would_go_on:
            would_go_on.remove(trial)
            listener.trial_cut_short(controller, trial)
        return call()

    def restore(call: Callable[[], T], trial: Trial) -> T:
        if restores := call():
            listener.trial_marked(trial, "restore", None)
        return restores

    def exploited(trial: Trial, other: Trial) -> None:
        listener.trial_marked(trial, "exploit", other)

    sees_results = patches.attach(hooks.TAKE_RESULT, take_result)
    patches.attach(hooks.SHOULD_STOP, should_stop)
    patches.attach(hooks.STOP_TRIAL, stop)
    patches.attach(hooks.RESTORE_TRIAL, restore)
    patches.attach(hooks.UPDATE_RESULT, _after(listener.trial_reported))
    patches.attach(hooks.EXPLOIT, _after(exploited))
    # The controller is told the metric, but not the mode.
    patches.attach(hooks.SET_GOAL, _after(listener.goal_set))


def trials_in_all(controller: Any) -> int | None:
    made, searcher = len(controller.get_trials()), hooks.SEARCHER.of(controller)
    return None if searcher.total_samples >= sys.maxsize else max(made, searcher.total_samples)


def sweep_of(
    controller: Any, trial: Trial, goal: tuple[object, object]
) -> tuple[SweepFacts, tuners.Ending]:
    """`goal` is the Tuner's metric and mode. A scheduler or a searcher may have its own instead."""
    scheduler, searcher = hooks.SCHEDULER.of(controller), hooks.SEARCHER.of(controller)
    holders = (scheduler, getattr(searcher, "searcher", None))
    goals = [goal, *((getattr(h, "_metric", None), getattr(h, "_mode", None)) for h in holders)]
    whole = (one for one in goals if isinstance(one[0], str) and one[1] in ("min", "max"))
    name, mode = next(whole, ("", "max"))
    ending = tuners.ending_of([trial.stopping_criterion, hooks.STOPPER.of(controller)], scheduler)
    budget_s = tuners.time_budget_s(hooks.STOPPER.of(controller))
    facts = SweepFacts(
        total=trials_in_all(controller),
        metric=str(name),
        mode=str(mode),
        limit=tuners.limit_of(searcher),
        has_fixed_stop=bool(ending.counters),
        may_end_sooner=ending.may_end_sooner,
        scheduler=ending.scheduler,
        pause_share=ending.pause_share,
        ends_by=None if budget_s is None else perf_counter() + budget_s,
    )
    return facts, ending


def has_run_its_length(controller: Any, trial: Trial) -> bool:
    limits = tuners.schedulers_limit(hooks.SCHEDULER.of(controller)).items()
    return any(metric(last_result(trial), name) >= most for name, most in limits)


def last_result(trial: Trial) -> Mapping[str, object]:
    return dict(trial.run_metadata.last_result or {})


def _at(tree: Any, name: str) -> Any:
    """Tune joins the keys of nested dicts and lists with "/", which a key may hold too."""
    if isinstance(tree, list | tuple):
        tree = dict(enumerate(tree))
    for key in tree if isinstance(tree, Mapping) else ():
        if name == str(key):
            return tree[key]
        if name.startswith(f"{key}/"):
            with suppress(KeyError):
                return _at(tree[key], name.removeprefix(f"{key}/"))
    raise KeyError(name)


def metric(result: Mapping[str, object], name: str) -> float:
    try:
        return float(_at(result, name))
    except (KeyError, TypeError, ValueError):
        return math.nan


def _keys(result: Mapping[str, object], before: str = "") -> Iterator[str]:
    for key, value in result.items():
        if not isinstance(value, Mapping):
            yield f"{before}{key}"
        elif key != "config":
            yield from _keys(value, f"{before}{key}/")


def _may_come_later(key: str, reported: Collection[str], trial: Trial) -> bool:
    """RLlib fills these sections once an episode has ended, or an update has run."""
    section = key.partition("/")[0]
    if section == "evaluation" and not trial.config.get("evaluation_interval"):
        return False
    landmark = _LANDMARKS.get(section)
    is_there = (one.startswith(section) and one.endswith(landmark or "") for one in reported)
    return landmark is not None and not any(is_there)


def unmet_stop(controller: Any, trial: Trial, ever_reported: set[str]) -> UnmetStop | None:
    """Adds the last result's keys to `ever_reported`. A function ends when it returns."""
    if not trial_algorithm(trial) or ever_reported.issuperset(keys := trial.stopping_criterion):
        return None
    ever_reported.update(_keys(last_result(trial)))
    lacking = [
        key
        for key in keys
        if not (key in ever_reported or _may_come_later(key, ever_reported, trial))
    ]
    if not lacking:
        return None
    stopper, scheduler = hooks.STOPPER.of(controller), hooks.SCHEDULER.of(controller)
    others = tuners.ending_of([stopper], scheduler)
    has_other = others.counters or others.may_end_sooner or tuners.time_budget_s(stopper)
    meant = {key: _meant_by(key, ever_reported) for key in lacking}
    return UnmetStop(meant, len(lacking) < len(keys) or bool(has_other))


def _meant_by(key: str, reported: Collection[str]) -> str:
    new_name = _NEW_KEYS.get(key.rpartition("/")[2], key)
    inside = sorted((one for one in reported if one.endswith(f"/{new_name}")), key=len)
    candidates = [new_name] if new_name in reported else inside
    return next(iter(candidates or difflib.get_close_matches(new_name, list(reported), 1)), "")


def varied_settings(controller: Any, trial: Trial) -> dict[str, object]:
    mutated = getattr(hooks.SCHEDULER.of(controller), "_hyperparam_mutations", None) or {}
    computed = [
        "/".join(map(str, path))
        for path, resolvers in (hooks.RESOLVERS.of(controller) or {}).items()
        if any(hasattr(resolver, "_fn") for resolver in resolvers)
    ]
    varied = {}
    for name in map(str, [*trial.evaluated_params, *computed, *mutated]):
        with suppress(KeyError):
            varied[name] = _at(trial.config, name)
    return varied


def storage_folder(trial: Trial) -> str:
    """Empty if its results go to a cloud's storage."""
    storage = trial.storage
    return str(storage.storage_fs_path) if storage.storage_filesystem.type_name == "local" else ""


def trial_state(trial: Trial) -> TrialState:
    return _STATES[trial.status]


def trial_request(trial: Trial) -> tuple[list[dict[str, float]], str] | None:
    request = trial.placement_group_factory
    return configs.unpack_request(request) if request else None


def trial_algorithm(trial: Trial) -> type | None:
    trainable = trial.get_trainable_cls()
    is_algorithm = any(base.__name__ == "Algorithm" for base in getattr(trainable, "__mro__", ()))
    return trainable if is_algorithm else None
