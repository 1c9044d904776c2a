"""Every place where we wrap Ray, or read its internals on the thread that trains.

A new Ray may rename any of them, or change its arguments. That costs only what `lost` says.
"""

import importlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .patching import Patches


@dataclass(frozen=True)
class Hook:
    owners: tuple[str, ...]  # each is "module:Class" or "module"
    name: str
    lost: str
    reads: tuple[str, ...] = ()  # the parameters whose values we need
    is_new: bool = False  # the oldest Ray that we support lacks it
    older_name: str = ""  # and has it under this name

    def owner(self, position: int = 0) -> Any:
        module, _, cls = self.owners[position].partition(":")
        imported = importlib.import_module(module)
        return getattr(imported, cls) if cls else imported

    def is_expected_in(self, holder: object) -> bool:
        """A user's own class, or one of the old API stack, need not have it."""
        classes = {owner.partition(":")[2] for owner in self.owners}
        return any(base.__name__ in classes for base in type(holder).__mro__)

    def of(self, holder: object) -> Any:
        """For code that is guarded as a whole, and tells of the loss itself."""
        return getattr(holder, self.name)


TABLE: list[Hook] = []


def _hook(
    owners: str, name: str, lost: str, reads: str = "", *, is_new: bool = False, was: str = ""
) -> Hook:
    TABLE.append(Hook(tuple(owners.split()), name, lost, tuple(reads.split()), is_new, was))
    return TABLE[-1]


# Ray itself
_STARTS = "The workers' start is unknown"
RAY_INIT = _hook("ray", "init", "The start of Ray cannot be timed")
DISCONNECT = _hook("ray._private.worker", "disconnect", "A shutdown of Ray may be missed")
CREATE_ACTOR = _hook("ray.actor:ActorClass", "_remote", _STARTS, "self kwargs")

# Tune
_CONTROLLER = "ray.tune.execution.tune_controller:TuneController"
_TRIAL = "ray.tune.experiment.trial:Trial"
_REPORTER = "ray.tune.progress_reporter:JupyterNotebookReporter"
_SWEEP, _STOPS = "The sweep cannot be followed", "Trials that a scheduler stops look finished"
_CLEARS = "Tune's progress table may clear the view"
FIT = _hook("ray.tune.tuner:Tuner", "fit", "The Tuner cannot be watched")
ADD_TRIAL = _hook(_CONTROLLER, "add_trial", _SWEEP, "self trial")
TUNE_STEP = _hook(_CONTROLLER, "step", "Tune's own work is not profiled", "self")
TRIAL_FAILURE = _hook(
    _CONTROLLER, "_trial_task_failure", "A trial's exception is unknown", "trial exception"
)
STOP_EXPERIMENT = _hook(
    _CONTROLLER, "_stop_experiment_if_needed", "Trials of a stopped experiment look finished"
)
TUNE_CLEANUP = _hook(_CONTROLLER, "cleanup", "Interrupted trials look finished", "self")
TAKE_RESULT = _hook(_CONTROLLER, "_process_trial_result", _STOPS, "trial")
STOP_TRIAL = _hook(_CONTROLLER, "stop_trial", _STOPS, "self trial")
RESTORE_TRIAL = _hook(_CONTROLLER, "_schedule_trial_restore", "Restores are not marked", "trial")
SEARCHER = _hook(_CONTROLLER, "_search_alg", _SWEEP)
SCHEDULER = _hook(_CONTROLLER, "_scheduler_alg", _SWEEP)
STOPPER = _hook(_CONTROLLER, "_stopper", _SWEEP)
RESOLVERS = _hook(_CONTROLLER, "_placeholder_resolvers", _SWEEP)
SET_STATUS = _hook(_TRIAL, "set_status", "The trials' states are unknown", "self")
SET_ACTOR = _hook(_TRIAL, "set_ray_actor", "Trials cannot be timed", "self ray_actor")
SHOULD_STOP = _hook(_TRIAL, "should_stop", _STOPS, "self")
UPDATE_RESULT = _hook(_TRIAL, "update_last_result", "The trials' results are unknown", "self")
EXPLOIT = _hook(
    "ray.tune.schedulers.pbt:PopulationBasedTraining",
    "_exploit",
    "PBT's exploits are not marked",
    "trial trial_to_clone",
)
SET_GOAL = _hook(
    "ray.tune.tune", "scheduler_set_search_props", "The sweep's metric is unknown", "metric mode"
)
DISPLAY = _hook(_REPORTER, "display", _CLEARS, "self")
OVERWRITES = _hook(_REPORTER, "_overwrite", _CLEARS)

# An algorithm. Tune calls `train`, `stop`, `save` and `restore` on the class, past the instance.
_TRAINABLE = "ray.tune.trainable.trainable:Trainable"
_ALGORITHM = "ray.rllib.algorithms.algorithm:Algorithm"
_ITERATIONS, _PHASES = "Iterations may be missing", "Some phases may count as other work"
_CHECKPOINTS, _WORKERS = "Checkpoints cannot be timed", "Remote workers cannot be timed"
BUILD = _hook(_TRAINABLE, "__init__", "A build cannot be timed", "self config")
ANY_TRAIN = _hook(_TRAINABLE, "train", _ITERATIONS, "self")
TRAIN = _hook(_ALGORITHM, "train", _ITERATIONS)
STEP = _hook(_ALGORITHM, "step", _ITERATIONS)
LOG_RESULT = _hook(_ALGORITHM, "log_result", "The callback on_train_result is not timed")
CLEANUP = _hook(_ALGORITHM, "cleanup", "The algorithm's stop may be missed")
RESTORE_RUNNERS = _hook(_ALGORITHM, "restore_env_runners", "Restarted runners are timed late")
EVALUATE = _hook(_ALGORITHM, "evaluate", _PHASES)
STORAGE = {
    _hook(_ALGORITHM, "save_checkpoint", _CHECKPOINTS): "checkpoint",
    _hook(_ALGORITHM, "save_to_path", _CHECKPOINTS): "checkpoint",
    _hook(_ALGORITHM, "load_checkpoint", _CHECKPOINTS): "restore",
    _hook(_ALGORITHM, "restore_from_path", _CHECKPOINTS): "restore",
}
OLD_STACK_TIMERS = _hook(_ALGORITHM, "_timers", _PHASES)
AGGREGATORS = _hook(_ALGORITHM, "_aggregator_actor_manager", _WORKERS)

# RLlib's timers, on both API stacks. Each of these constants holds a timer's key.
_timer = partial(_hook, "ray.rllib.utils.metrics", lost=_PHASES)
LOG_TIME = _hook("ray.rllib.utils.metrics.metrics_logger:MetricsLogger", "log_time", _PHASES, "key")
TRAINING_TIMER = _timer("TRAINING_ITERATION_TIMER")
OLD_SAMPLE_TIMER, OLD_LEARN_TIMER = _timer("SAMPLE_TIMER"), _timer("LEARN_ON_BATCH_TIMER")
PHASE_OF_TIMER = {
    OLD_SAMPLE_TIMER: "sample",
    _timer("ENV_RUNNER_SAMPLING_TIMER"): "sample",
    _timer("OFFLINE_SAMPLING_TIMER"): "sample",
    OLD_LEARN_TIMER: "learn",
    _timer("LEARNER_UPDATE_TIMER"): "learn",
    _timer("LOAD_BATCH_TIMER"): "learn",
    _timer("TARGET_NET_UPDATE_TIMER"): "learn",
    _timer("SYNCH_WORKER_WEIGHTS_TIMER"): "sync",
    _timer("SYNCH_ENV_CONNECTOR_STATES_TIMER"): "sync",
    _timer("REPLAY_BUFFER_ADD_DATA_TIMER"): "replay",
    _timer("REPLAY_BUFFER_SAMPLE_TIMER"): "replay",
    _timer("REPLAY_BUFFER_UPDATE_PRIOS_TIMER"): "replay",
    _timer("EVALUATION_ITERATION_TIMER"): "evaluate",
    _timer("OFFLINE_EVALUATION_ITERATION_TIMER", is_new=True): "evaluate",
}

# Calls that mark a phase where a custom `training_step` uses no timer.
_RUNNERS = "ray.rllib.env.env_runner_group:EnvRunnerGroup"
_LEARNERS = "ray.rllib.core.learner.learner_group:LearnerGroup"
_BUFFER = "ray.rllib.utils.replay_buffers.episode_replay_buffer:EpisodeReplayBuffer"
EACH_RUNNER = _hook(_RUNNERS, "foreach_env_runner", _PHASES)
SAMPLE_ALL = _hook("ray.rllib.execution.rollout_ops", "synchronous_parallel_sample", _PHASES)
SYNC_WEIGHTS = _hook(_RUNNERS, "sync_weights", _PHASES)
SYNC_STATES = _hook(_RUNNERS, "sync_env_runner_states", _PHASES)
MERGE_STATES = _hook(_RUNNERS, "get_merged_env_runner_state", _PHASES, is_new=True)
UPDATE_ALL = _hook(_LEARNERS, "update", _PHASES)
BUFFER_CALLS = _hook(_BUFFER, "add", _PHASES), _hook(_BUFFER, "sample", _PHASES)
WORKER_MANAGER = _hook(f"{_RUNNERS} {_LEARNERS}", "_worker_manager", _WORKERS)
LOCAL_LEARNER = _hook(_LEARNERS, "_learner", "The local learner cannot be timed")
MAKE_RUNNER = _hook(_RUNNERS, "_make_worker", _STARTS, "self worker_index num_workers")

# An env runner
_RUNNER = (
    "ray.rllib.env.single_agent_env_runner:SingleAgentEnvRunner "
    "ray.rllib.env.multi_agent_env_runner:MultiAgentEnvRunner"
)
_MODULE = "ray.rllib.core.rl_module.rl_module:RLModule"
_CALLBACKS = "The callbacks cannot be timed"
SAMPLE = _hook(_RUNNER, "sample", "A runner's sampling cannot be timed")
STOP_RUNNER = _hook(_RUNNER, "stop", "A runner's last timings may be missing")
MAKE_ENV = _hook(_RUNNER, "make_env", "The start and the restarts of envs are unknown")
ONGOING_EPISODES = _hook(
    _RUNNER,
    "_ongoing_episodes",
    "A NaN before an exception may be missed",
    is_new=True,
    was="_episodes",
)
MAKE_MODULE = _hook(_RUNNER, "make_module", _STARTS)
NEW_EPISODE = _hook(_RUNNER, "_new_episode", "Episodes that never end may be misjudged")
RUNNER_PARTS = {
    _hook(_RUNNER, "_try_env_step", "The env's step cannot be timed"): "env_step",
    _hook(_RUNNER, "_try_env_reset", "The env's reset cannot be timed"): "env_reset",
    _hook(_RUNNER, "_env_to_module", "The connectors cannot be timed"): "connectors",
    _hook(_RUNNER, "_module_to_env", "The connectors cannot be timed"): "connectors",
}
INFERENCE = (
    _hook(_MODULE, "forward_exploration", "Inference cannot be timed"),
    _hook(_MODULE, "forward_inference", "Inference cannot be timed"),
)
CALLBACKS = _hook(_RUNNER, "_callbacks", _CALLBACKS)
EPISODE_CALLBACK = _hook(_RUNNER, "_make_on_episode_callback", _CALLBACKS)
SAMPLE_CALLBACK = _hook("ray.rllib.callbacks.callbacks:RLlibCallback", "on_sample_end", _CALLBACKS)

# A learner
_LEARNER = "ray.rllib.core.learner.torch.torch_learner:TorchLearner"
_IMPALA = "ray.rllib.algorithms.impala.impala_learner"
_LEARNING, _LEARNING_PARTS = "A learner cannot be timed", "A part of learning cannot be timed"
UPDATE = _hook(_LEARNER, "update", _LEARNING)
MAKE_BATCH = _hook(_LEARNER, "_make_batch_if_necessary", _LEARNING_PARTS)
_UPDATES = "Updates cannot be checked, or a part of them cannot be timed"
COMPUTE_LOSSES = _hook(_LEARNER, "compute_losses", _UPDATES)
COMPUTE_GRADIENTS = _hook(_LEARNER, "compute_gradients", _UPDATES)
CLIP_GRADIENTS = _hook(_LEARNER, "postprocess_gradients", _UPDATES)
APPLY_GRADIENTS = _hook(_LEARNER, "apply_gradients", _UPDATES)
LEARNER_PARTS = {
    _hook(_LEARNER, "_update", _LEARNING_PARTS): "forward",  # without the three that it calls
    COMPUTE_GRADIENTS: "backward",
    CLIP_GRADIENTS: "optimiser",
    APPLY_GRADIENTS: "optimiser",
}
DEVICE = _hook(_LEARNER, "_device", "Learning cannot be timed by the GPU")
READ_DATA = _hook(
    "ray.rllib.utils.minibatch_utils:MiniBatchRayDataIterator",
    "__iter__",
    "Reading data counts as learning",
)
LEARNER_THREAD = _hook(f"{_IMPALA}:IMPALALearner", "_learner_thread", _LEARNING)
THREAD_UPDATE = _hook(f"{_IMPALA}:_LearnerThread", "_update_method", _LEARNING, "training_data")
THREAD_STEP = _hook(f"{_IMPALA}:_LearnerThread", "step", "Copying weights counts as waiting")
_LOADING = "Loading batches onto the GPU counts as waiting"
LOADER_THREADS = _hook(f"{_IMPALA}:IMPALALearner", "_gpu_loader_threads", _LOADING)
LOAD_BATCH = _hook(f"{_IMPALA}:_GPULoaderThread", "_to_device_safe", _LOADING, is_new=True)
OLD_LEARNER_THREAD = _hook(
    "ray.rllib.algorithms.impala.impala:IMPALA", "_learner_thread", _LEARNING
)
OLD_GRAD_TIMER = _hook("ray.rllib.execution.learner_thread:LearnerThread", "grad_timer", _LEARNING)

# Other workers
AGGREGATE = _hook(
    "ray.rllib.algorithms.utils:AggregatorActor", "get_batch", "An aggregator cannot be timed"
)
EVALUATE_OFFLINE = _hook(
    "ray.rllib.offline.offline_evaluation_runner:OfflineEvaluationRunner",
    "run",
    "An offline eval runner cannot be timed",
    is_new=True,
)

# Only in the actor in which `speed_up` measures, and never in the user's training.
_MEASURING = "Nothing can be measured"
RAY_REMOTE, RAY_KILL = _hook("ray", "remote", _MEASURING), _hook("ray", "kill", _MEASURING)
WORKER_MODE = _hook("ray._private.worker", "_mode", _MEASURING)
TRAINING_STEP = _hook(_ALGORITHM, "training_step", _MEASURING)
STORAGE_PATH = _hook(
    "ray.tune.trainable.trainable",
    "DEFAULT_STORAGE_PATH",
    "Measurements leave folders in ~/ray_results",
)
RUNNER_APPLY = _hook(_RUNNER, "apply", "A remote runner's exception is unknown")

_NEWEST_TESTED_RAY = (2, 61)
_OWNER: Any = object()


def _is_older_ray() -> bool:
    import ray

    return tuple(int(part) for part in ray.__version__.split(".")[:2]) < _NEWEST_TESTED_RAY


def _raise(lost: str, error: Exception) -> None:
    raise RuntimeError(f"{lost}: {error}.") from error


def ignore(lost: str, error: Exception) -> None:
    """For a reader beside a tracer, which tells of the same loss."""


class Hooks(Patches):
    """Wraps and reads what the table lists. `on_loss` hears of each that this Ray lacks."""

    def __init__(self, on_loss: Callable[[str, Exception], None] = _raise) -> None:
        super().__init__()
        self._on_loss = on_loss

    def _lose(self, hook: Hook, what: str) -> None:
        if not (hook.is_new and _is_older_ray()):
            self._on_loss(hook.lost, LookupError(f"this Ray has {what}"))

    def read(self, hook: Hook, holder: object = _OWNER) -> Any:
        """None if it is not there. Without a holder, of the class or module itself."""
        try:
            return getattr(hook.owner() if holder is _OWNER else holder, hook.name)
        except (AttributeError, ImportError):
            if hook.older_name and hasattr(holder, hook.older_name):
                return getattr(holder, hook.older_name)
            if holder is _OWNER or isinstance(holder, type) or hook.is_expected_in(holder):
                self._lose(hook, f"no {hook.owners[0].rpartition(':')[2]}.{hook.name}")
            return None

    def attach(self, hook: Hook, around: Callable[..., object], holder: object = _OWNER) -> bool:
        """Calls go to `around(call, *the values that it reads)`. `call()` makes the real one."""
        if (target := self.read(hook, holder)) is None:
            return False
        parameters = []
        with suppress(TypeError, ValueError):  # it is no longer a function of Python's
            parameters = list(inspect.signature(target).parameters) if hook.reads else []
        if missing := [name for name in hook.reads if name not in parameters]:
            self._lose(hook, f"no argument {missing[0]} in {hook.name}")
            return False
        places = [(parameters.index(name), name) for name in hook.reads]

        def pass_on(original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
            values = [args[at] if at < len(args) else kwargs.get(name) for at, name in places]
            return around(partial(original, *args, **kwargs), *values)

        self.wrap(hook.owner() if holder is _OWNER else holder, hook.name, pass_on)
        return True
