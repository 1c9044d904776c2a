"""Follow Tune's trials by wrapping its own classes: a callback would be saved with the Tuner."""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, Literal, Protocol, TypeVar

from ..common.states import TrialState
from ..common.sweeps import MarkKind, SweepFacts
from . import configs, creation, tuners
from .patching import Patches
from .ray_types import ActorHandle, Trial

T = TypeVar("T")
_STATES: dict[str, TrialState] = {
    "PENDING": "pending",
    "RUNNING": "running",
    "PAUSED": "paused",
    "TERMINATED": "finished",
    "ERROR": "failed",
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

    def experiment_ended(self, trials: list[Trial]) -> None: ...


def _after(then: Callable[..., None]) -> Callable[..., object]:
    def around(original: Callable[..., T], *args: object, **kwargs: object) -> T:
        result = original(*args, **kwargs)
        then(*args, *kwargs.values())
        return result

    return around


def _keep_output(original: Callable[..., T], reporter: Any, *args: object) -> T:
    """At low verbosity Tune's notebook reporter clears the cell, and the live view with it."""
    overwrite, reporter._overwrite = reporter._overwrite, False
    try:
        return original(reporter, *args)
    finally:
        reporter._overwrite = overwrite


def follow_trials(patches: Patches, listener: TrialListener) -> None:
    from ray.tune.execution.tune_controller import TuneController
    from ray.tune.experiment.trial import Trial
    from ray.tune.progress_reporter import JupyterNotebookReporter

    def ending(how: EarlyEnd, original: Callable[..., T], controller: TuneController) -> T:
        listener.ending_early(how)
        try:
            return original(controller)
        finally:
            listener.ending_early(None)

    def step(original: Callable[..., None], controller: TuneController) -> None:
        try:
            original(controller)
        except KeyboardInterrupt:  # a second one, after which Tune does not clean up
            listener.experiment_ended(controller.get_trials())
            raise
        listener.tune_stepped(controller)

    def fail(
        original: Callable[..., None],
        controller: TuneController,
        trial: Trial,
        exception: Exception,
    ) -> None:
        listener.trial_raised(trial, exception)
        original(controller, trial, exception)

    def clean_up(original: Callable[..., None], controller: TuneController) -> None:
        """Whatever still runs or waits by now was interrupted."""
        try:
            ending("interrupted", original, controller)
        finally:
            listener.experiment_ended(controller.get_trials())

    patches.wrap(TuneController, "add_trial", _after(listener.trial_added))
    patches.wrap(TuneController, "step", step)
    patches.wrap(TuneController, "_trial_task_failure", fail)
    creation.follow_creations(patches, listener.rider_for)
    patches.wrap(TuneController, "_stop_experiment_if_needed", partial(ending, "stopped"))
    patches.wrap(TuneController, "cleanup", clean_up)
    patches.wrap(Trial, "set_status", _after(lambda trial, _: listener.trial_changed(trial)))
    # Tune calls this just before it queues the trial's first `restore` or `train`.
    patches.wrap(Trial, "set_ray_actor", _after(listener.trial_got_actor))
    patches.wrap(JupyterNotebookReporter, "display", _keep_output)
    _follow_results(patches, listener)


def _follow_results(patches: Patches, listener: TrialListener) -> None:
    from ray.tune.execution.tune_controller import TuneController
    from ray.tune.experiment.trial import Trial
    from ray.tune.schedulers.pbt import PopulationBasedTraining

    would_go_on: set[Trial] = set()  # by their own stops, after their last result

    def take_result(
        original: Callable[..., T], controller: object, trial: Trial, result: object
    ) -> T:
        would_go_on.discard(trial)
        return original(controller, trial, result)

    def should_stop(original: Callable[..., bool], trial: Trial, result: object) -> bool:
        """Tune asks only if its stopper has said no."""
        if not (stops := original(trial, result)):
            would_go_on.add(trial)
        return stops

    def stop(original: Callable[..., None], controller: object, trial: Trial) -> None:
        if trial in would_go_on:
            would_go_on.remove(trial)
            listener.trial_cut_short(controller, trial)
        original(controller, trial)

    def restore(original: Callable[..., T], controller: object, trial: Trial) -> T:
        if restores := original(controller, trial):
            listener.trial_marked(trial, "restore", None)
        return restores

    def exploited(_: object, __: object, trial: Trial, other: Trial) -> None:
        listener.trial_marked(trial, "exploit", other)

    def goal_set(_: object, metric: object, mode: object, *__: object) -> None:
        listener.goal_set(metric, mode)

    patches.wrap(TuneController, "_process_trial_result", take_result)
    patches.wrap(Trial, "should_stop", should_stop)
    patches.wrap(TuneController, "stop_trial", stop)
    patches.wrap(TuneController, "_schedule_trial_restore", restore)
    patches.wrap(Trial, "update_last_result", _after(lambda t, _: listener.trial_reported(t)))
    patches.wrap(PopulationBasedTraining, "_exploit", _after(exploited))
    # The controller is told the metric, but not the mode.
    patches.wrap(sys.modules["ray.tune.tune"], "scheduler_set_search_props", _after(goal_set))


def trials_in_all(controller: Any) -> int | None:
    made, searcher = len(controller.get_trials()), controller._search_alg
    return None if searcher.total_samples >= sys.maxsize else max(made, searcher.total_samples)


def sweep_of(
    controller: Any, trial: Trial, goal: tuple[object, object]
) -> tuple[SweepFacts, tuners.Ending]:
    """`goal` is the Tuner's metric and mode. A scheduler or a searcher may have its own instead."""
    scheduler, searcher = controller._scheduler_alg, controller._search_alg
    holders = (scheduler, getattr(searcher, "searcher", None))
    goals = [goal, *((getattr(h, "_metric", None), getattr(h, "_mode", None)) for h in holders)]
    whole = (one for one in goals if isinstance(one[0], str) and one[1] in ("min", "max"))
    name, mode = next(whole, ("", "max"))
    ending = tuners.ending_of([trial.stopping_criterion, controller._stopper], scheduler)
    budget_s = tuners.time_budget_s(controller._stopper)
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
    limits = tuners.schedulers_limit(controller._scheduler_alg).items()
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


def varied_settings(controller: Any, trial: Trial) -> dict[str, object]:
    mutated = getattr(controller._scheduler_alg, "_hyperparam_mutations", None) or {}
    computed = [
        "/".join(map(str, path))
        for path, resolvers in (controller._placeholder_resolvers or {}).items()
        if any(hasattr(resolver, "_fn") for resolver in resolvers)
    ]
    varied = {}
    for name in map(str, [*trial.evaluated_params, *computed, *mutated]):
        with suppress(KeyError):
            varied[name] = _at(trial.config, name)
    return varied


def trial_state(trial: Trial) -> TrialState:
    return _STATES[trial.status]


def trial_request(trial: Trial) -> tuple[list[dict[str, float]], str] | None:
    request = trial.placement_group_factory
    return configs.unpack_request(request) if request else None


def trial_algorithm(trial: Trial) -> type | None:
    trainable = trial.get_trainable_cls()
    is_algorithm = any(base.__name__ == "Algorithm" for base in getattr(trainable, "__mro__", ()))
    return trainable if is_algorithm else None
