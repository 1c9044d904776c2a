"""Where a built algorithm keeps its workers, timers and results."""

import math
import sys
import threading
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from . import configs
from .ray_types import ActorHandle, Algorithm, EnvRunner

# RLlib's timers, on both API stacks, by the phase that they belong to.
PHASE_OF_TIMER = {
    "env_runner_sampling_timer": "sample",
    "offline_sampling_timer": "sample",
    "sample": "sample",
    "learner_update_timer": "learn",
    "learn": "learn",
    "load": "learn",
    "target_net_update": "learn",
    "synch_weights": "sync",
    "synch_env_connectors": "sync",
    "replay_buffer_add_data_timer": "replay",
    "replay_buffer_sampling_timer": "replay",
    "replay_buffer_update_prios_timer": "replay",
    "evaluation_iteration": "evaluate",
    "offline_evaluation_iteration_timer": "evaluate",
}
OLD_STACK_TIMERS = "_timers"
TRAINING_TIMER = "training_iteration"
LEARNER_THREAD_UPDATE = "_update_method"
MAKE_BATCH = "_make_batch_if_necessary"
NEW_EPISODE = "_new_episode"

# Calls that mark a phase where a custom `training_step` uses no timer.
_PHASE_OF_CALL = (
    ("learner_group", "update", "learn"),
    ("learner_group", "update_from_episodes", "learn"),
    ("learner_group", "update_from_batch", "learn"),
    ("env_runner_group", "sync_weights", "sync"),
    ("local_replay_buffer", "add", "replay"),
    ("local_replay_buffer", "sample", "replay"),
)
_PIPELINE_SYNC_CALLS = ("sync_env_runner_states", "get_merged_env_runner_state")
_SAMPLING_FUNCTION = "synchronous_parallel_sample"

# The parts of a runner's sampling: (attribute of the runner that holds it, name, part).
_SAMPLING_PARTS = (
    (None, "_try_env_step", "env_step"),
    (None, "_try_env_reset", "env_reset"),
    (None, "_env_to_module", "connectors"),
    (None, "_module_to_env", "connectors"),
    ("module", "forward_exploration", "inference"),
    ("module", "forward_inference", "inference"),
)
_LEARNING_PARTS = {
    MAKE_BATCH: "learner_connectors",
    "_update": "forward",  # without the next three, which it calls
    "compute_gradients": "backward",
    "postprocess_gradients": "optimiser",
    "apply_gradients": "optimiser",
}
_EPISODE_HOOKS = tuple(f"on_episode_{when}" for when in ("created", "start", "step", "end"))
# Tune calls `save` and `restore` on the class, past the instance; these call the others.
STORAGE_CALLS = {
    "save_checkpoint": "checkpoint",
    "save_to_path": "checkpoint",
    "load_checkpoint": "restore",
    "restore_from_path": "restore",
}
WORK_OF_ROLE = {
    "env_runner": ("sample", "sample"),
    "eval_runner": ("sample", "evaluate"),
    "offline_eval_runner": ("run", "evaluate"),
    "learner": ("update", "learn"),
    "aggregator": ("get_batch", "aggregate"),
}
_MANAGERS = {
    "env_runner": ("env_runner_group", "_worker_manager"),
    "eval_runner": ("eval_env_runner_group", "_worker_manager"),
    "offline_eval_runner": ("offline_eval_runner_group", "_worker_manager"),
    "learner": ("learner_group", "_worker_manager"),
    "aggregator": ("_aggregator_actor_manager",),
}


def is_algorithm(value: object) -> bool:
    return configs.is_instance(value, "ray.rllib.algorithms.algorithm", "Algorithm")


def trainable_class() -> object:
    """The base of every algorithm. It defines `train`, and needs neither RLlib nor torch."""
    from ray.tune.trainable.trainable import Trainable

    return Trainable


def attribute(holder: object, *path: str) -> Any:
    for name in path:
        holder = getattr(holder, name, None)
    return holder


def remote_workers(algo: Algorithm) -> Iterator[tuple[str, int, ActorHandle]]:
    """Role, index from 1, and raw actor handle of each remote worker."""
    for role, path in _MANAGERS.items():
        if (manager := attribute(algo, *path)) is not None:
            first = 1 if role.endswith("runner") else 0
            for key, handle in manager.actors().items():
                yield role, key - first + 1, handle


def local_runner(algo: Algorithm) -> EnvRunner | None:
    """The runner that samples in the main process, if there are no remote ones."""
    if algo.config.num_env_runners:
        return None
    return attribute(algo, "env_runner_group", "local_env_runner")


def local_eval_runner(algo: Algorithm) -> EnvRunner | None:
    if algo.config.evaluation_num_env_runners:
        return None
    return attribute(algo, "eval_env_runner_group", "local_env_runner")


def local_learner(algo: Algorithm) -> object:
    return attribute(algo, "learner_group", "_learner")


def old_stack_learner_thread(algo: Algorithm) -> Any:
    return getattr(algo, "_learner_thread", None)


def learner_thread(learner: object) -> threading.Thread | None:
    """IMPALA's and APPO's learner works in a thread of its own."""
    thread: threading.Thread | None = getattr(learner, "_learner_thread", None)
    return thread if hasattr(thread, LEARNER_THREAD_UPDATE) else None


def phase_calls(algo: Algorithm, is_pipeline: bool) -> Iterator[tuple[object, str, str]]:
    """Holder, method and phase of each call that marks a phase of the main process."""
    yield algo, "evaluate", "evaluate"
    calls = list(_PHASE_OF_CALL)
    if is_pipeline:
        calls += [("env_runner_group", method, "sync") for method in _PIPELINE_SYNC_CALLS]
    for holder_name, method, phase in calls:
        if hasattr(holder := getattr(algo, holder_name, None), method):
            yield holder, method, phase
    if (runner := local_runner(algo)) is not None:
        yield runner, "sample", "sample"


def sampling_parts(runner: EnvRunner) -> Iterator[tuple[object, str, str]]:
    """Holder, attribute and part of each call inside a runner's `sample`."""
    for holder_name, name, part in _SAMPLING_PARTS:
        holder = getattr(runner, holder_name, None) if holder_name else runner
        if getattr(holder, name, None) is not None:
            yield holder, name, part


def callback_calls(runner: EnvRunner) -> Iterator[tuple[object, str, str]]:
    """The same for the user's callbacks, if there are any."""
    has_callbacks = any(
        _callbacks_with(runner, hook) or attribute(runner, "config", f"callbacks_{hook}")
        for hook in _EPISODE_HOOKS
    )
    if has_callbacks and hasattr(runner, "_make_on_episode_callback"):
        yield runner, "_make_on_episode_callback", "callbacks"
    for callback in _callbacks_with(runner, "on_sample_end"):
        yield callback, "on_sample_end", "callbacks"


def _callbacks_with(runner: EnvRunner, hook: str) -> list[object]:
    """The runner's callbacks that do something in this hook."""
    callbacks = getattr(runner, "_callbacks", None) or ()
    default = "ray.rllib.callbacks.callbacks"
    return [one for one in callbacks if attribute(type(one), hook, "__module__") != default]


def learning_parts(learner: object) -> Iterator[tuple[str, str]]:
    """Method and part of each call inside a learner's update."""
    if attribute(learner, "config", "torch_compile_learner"):
        return  # torch would compile a wrapper too
    for method, part in _LEARNING_PARTS.items():
        is_on_another_thread = method == MAKE_BATCH and learner_thread(learner) is not None
        if hasattr(learner, method) and not is_on_another_thread:
            yield method, part


def steps_in_update(arguments: Mapping[str, Any]) -> float:
    """Of the batch that a learner's thread is about to train on."""
    return float(arguments["training_data"].batch.env_steps())


def torch_threads() -> int:
    torch = sys.modules.get("torch")
    return int(torch.get_num_threads()) if torch else 0


def _caller() -> FrameType:
    """The nearest one outside rlwidget."""
    frame = sys._getframe()
    while frame.f_back and "rlwidget" in frame.f_globals.get("__name__", "").partition(".")[0]:
        frame = frame.f_back
    return frame


def is_called_to_sample() -> bool:
    return _caller().f_code.co_name == _SAMPLING_FUNCTION


def is_called_by_train() -> bool:
    """If so, `log_result` follows, which runs the callback `on_train_result`."""
    caller = _caller()
    is_tunes = caller.f_globals.get("__name__") == "ray.tune.trainable.trainable"
    return is_tunes and caller.f_code.co_name == "train"


def timer_key(args: tuple[object, ...], kwargs: Mapping[str, object]) -> tuple[object, ...]:
    """The key in a call of `log_time`, which may be a name or a path."""
    key = args[0] if args else kwargs.get("key")
    return key if isinstance(key, tuple) else (key,)


def on_new_stack(algo: Algorithm) -> bool:
    return bool(algo.config.enable_env_runner_and_connector_v2)


def is_stopped(algo: Algorithm) -> bool:
    if attribute(algo, "learner_group", "_is_shut_down"):
        return True
    manager = attribute(algo, *_MANAGERS["env_runner"])
    return bool(manager is not None and algo.config.num_env_runners and not manager.actors())


def lifetime_steps(algo: Algorithm) -> float:
    if not on_new_stack(algo):
        return float(algo._counters.get("num_env_steps_sampled", 0))
    return float(algo.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"), default=0))


def _number(result: Any, *path: str) -> float:
    for key in path:
        result = result.get(key) if isinstance(result, Mapping) else None
    try:
        return float(result)
    except (TypeError, ValueError):
        return math.nan


def read_result(result: object) -> dict[str, float]:
    """RLlib repeats `eval_return` in iterations that did not evaluate."""
    return {
        "episodes": _number(result, "env_runners", "num_episodes"),
        "episode_return": _number(result, "env_runners", "episode_return_mean"),
        "eval_return": _number(result, "evaluation", "env_runners", "episode_return_mean"),
    }


def episode_steps(result: object) -> float:
    return _number(result, "env_runners", "episode_len_mean")


def steps_and_evaluation_s(result: object) -> tuple[float, float]:
    """Env steps so far, and about how long an evaluation takes; 0 for what it does not tell."""
    steps = _number(result, "num_env_steps_sampled_lifetime")
    evaluation_s = _number(result, "timers", "evaluation_iteration")
    return 0.0 if math.isnan(steps) else steps, 0.0 if math.isnan(evaluation_s) else evaluation_s


def _by_module(result: Any) -> dict[str, float]:
    runners = result.get("env_runners") or {}
    means = runners.get("module_episode_returns_mean") or runners.get("policy_reward_mean") or {}
    return {str(module): _number(means, module) for module in means}


def module_returns(result: Any, *, evaluated: bool) -> dict[str, tuple[float, float]]:
    """Each module's, in training and in evaluation."""
    if not isinstance(result, Mapping):
        return {}
    training = _by_module(result)
    evaluation = _by_module(result.get("evaluation") or {}) if evaluated else {}
    return {
        module: (training.get(module, math.nan), evaluation.get(module, math.nan))
        for module in training | evaluation
    }


def versions() -> dict[str, str]:
    found = {name: attribute(sys.modules.get(name), "__version__") for name in ("ray", "torch")}
    python = ".".join(map(str, sys.version_info[:3]))
    return {"python": python, **{name: str(v) for name, v in found.items() if v}}


def updates_since_first_asked(algo: Algorithm) -> float:
    """In any unit. An async learner's own metrics arrive only with every tenth batch."""
    if not on_new_stack(algo):
        return float(algo._counters.get("num_env_steps_trained", 0))

    def updates(learner: Any, **_: object) -> int:
        def apply_gradients(*args: object, **kwargs: object) -> object:
            learner.rlwidget_updates += 1
            return type(learner).apply_gradients(learner, *args, **kwargs)

        if not hasattr(learner, "rlwidget_updates"):
            learner.rlwidget_updates, learner.apply_gradients = 0, apply_gradients
        return int(learner.rlwidget_updates)

    return float(next(iter(algo.learner_group.foreach_learner(updates))).get())


def stop_learner_threads() -> None:
    """Older Rays, and the old API stack, leave them polling after `algo.stop()`."""
    for thread in threading.enumerate():
        if "LearnerThread" in type(thread).__name__ and "stopped" in vars(thread):
            vars(thread)["stopped"] = True
