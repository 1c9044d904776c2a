"""Follow Tune's trials by wrapping its own classes: a callback would be saved with the Tuner."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Protocol, TypeVar

from ..common.states import TrialState
from . import configs, creation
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

    def trial_changed(self, trial: Trial) -> None: ...
    def trial_got_actor(self, trial: Trial, actor: ActorHandle) -> None: ...
    def trial_raised(self, trial: Trial, error: Exception) -> None: ...
    def rider_for(
        self, class_name: str, arguments: creation.Arguments
    ) -> creation.Rider | None: ...
    def tune_stepped(self) -> None: ...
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
        listener.tune_stepped()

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

    patches.wrap(TuneController, "add_trial", _after(lambda _, t: listener.trial_changed(t)))
    patches.wrap(TuneController, "step", step)
    patches.wrap(TuneController, "_trial_task_failure", fail)
    creation.follow_creations(patches, listener.rider_for)
    patches.wrap(TuneController, "_stop_experiment_if_needed", partial(ending, "stopped"))
    patches.wrap(TuneController, "cleanup", clean_up)
    patches.wrap(Trial, "set_status", _after(lambda trial, _: listener.trial_changed(trial)))
    # Tune calls this just before it queues the trial's first `restore` or `train`.
    patches.wrap(Trial, "set_ray_actor", _after(listener.trial_got_actor))
    patches.wrap(JupyterNotebookReporter, "display", _keep_output)


def trial_state(trial: Trial) -> TrialState:
    return _STATES[trial.status]


def trial_request(trial: Trial) -> tuple[list[dict[str, float]], str] | None:
    request = trial.placement_group_factory
    return configs.unpack_request(request) if request else None


def trial_algorithm(trial: Trial) -> type | None:
    trainable = trial.get_trainable_cls()
    is_algorithm = any(base.__name__ == "Algorithm" for base in getattr(trainable, "__mro__", ()))
    return trainable if is_algorithm else None
