"""Where a built algorithm keeps its workers, timers and results."""

import math
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import Any

from . import buffers, configs, hooks
from .hooks import Hook, Hooks
from .modules import ONLY_MODULE
from .ray_types import ActorHandle, Algorithm, EnvRunner

_EPISODE_HOOKS = tuple(f"on_episode_{when}" for when in ("created", "start", "step", "end"))
_GROUPS = {
    "env_runner": "env_runner_group",
    "eval_runner": "eval_env_runner_group",
    "offline_eval_runner": "offline_eval_runner_group",
    "learner": "learner_group",
}
_LEARNING_KEYS = {
    "loss": "total_loss",
    "entropy": "entropy",
    "kl": "mean_kl_loss",
    "explained_variance": "vf_explained_var",
}
_OLD_LEARNING_KEYS = _LEARNING_KEYS | {"kl": "kl", "gradient_norm": "grad_gnorm", "lr": "cur_lr"}


def is_algorithm(value: object) -> bool:
    return configs.is_instance(value, "ray.rllib.algorithms.algorithm", "Algorithm")


def attribute(holder: object, *path: str) -> Any:
    for name in path:
        holder = getattr(holder, name, None)
    return holder


def remote_workers(
    algo: Algorithm, reader: Hooks | None = None
) -> Iterator[tuple[str, int, ActorHandle]]:
    """Role, index from 1, and raw actor handle of each remote worker."""
    read = (reader or Hooks(hooks.ignore)).read
    managers = {
        role: read(hooks.WORKER_MANAGER, attribute(algo, group)) for role, group in _GROUPS.items()
    }
    for role, manager in (managers | {"aggregator": read(hooks.AGGREGATORS, algo)}).items():
        first = 1 if role.endswith("runner") else 0
        for key, handle in manager.actors().items() if manager is not None else ():
            yield role, key - first + 1, handle


def variables_by_actor() -> dict[str, str]:
    """For each worker's id, the variable of the notebook or script that holds its algorithm."""
    kind = getattr(sys.modules.get("ray.rllib.algorithms.algorithm"), "Algorithm", ())
    return {
        handle._actor_id.hex(): name
        for name, value in list(vars(sys.modules["__main__"]).items())
        # `isinstance` would run the code of a proxy, and IPython keeps results in `_7`.
        if issubclass(type(value), kind) and not name.startswith("_")
        for _, _, handle in remote_workers(value)
    }


def local_runner(algo: Algorithm) -> EnvRunner | None:
    """The runner that samples in the main process, if there are no remote ones."""
    if algo.config.num_env_runners:
        return None
    return attribute(algo, "env_runner_group", "local_env_runner")


def local_eval_runner(algo: Algorithm) -> EnvRunner | None:
    if algo.config.evaluation_num_env_runners:
        return None
    return attribute(algo, "eval_env_runner_group", "local_env_runner")


def old_stack_learner_thread(algo: Algorithm, reader: Hooks) -> Any:
    return None if on_new_stack(algo) else reader.read(hooks.OLD_LEARNER_THREAD, algo)


def loader_threads(learner: Any, reader: Hooks) -> list[object]:
    """IMPALA's and APPO's, which move batches onto the GPU."""
    has_some = learner.config.num_gpus_per_learner > 0
    return list(reader.read(hooks.LOADER_THREADS, learner) or ()) if has_some else []


def is_compiled(learner: object) -> bool:
    return bool(attribute(learner, "config", "torch_compile_learner"))


def reads_data(learner: object) -> bool:
    return bool(attribute(learner, "config", "is_offline"))


def phase_calls(algo: Algorithm, is_pipeline: bool) -> Iterator[tuple[Hook, object, str]]:
    """Hook, holder and phase of each call that marks a phase of the main process."""
    yield hooks.EVALUATE, algo, "evaluate"
    yield hooks.UPDATE_ALL, attribute(algo, "learner_group"), "learn"
    syncing = (hooks.SYNC_STATES, hooks.MERGE_STATES) if is_pipeline else ()
    for hook in (hooks.SYNC_WEIGHTS, *syncing):
        yield hook, attribute(algo, "env_runner_group"), "sync"
    for hook in hooks.BUFFER_CALLS:
        yield hook, buffers.buffer_of(algo), "replay"
    yield hooks.SAMPLE, local_runner(algo), "sample"


def phase_of_timer(algo: Algorithm, reader: Hooks) -> dict[str, str]:
    """By the timers' keys."""
    # DreamerV3 uses its buffer inside these two, so there the calls mark the phases.
    too_wide = (hooks.OLD_SAMPLE_TIMER, hooks.OLD_LEARN_TIMER) * buffers.has_its_own(algo)
    timers = (one for one in hooks.PHASE_OF_TIMER.items() if one[0] not in too_wide)
    return {key: phase for hook, phase in timers if (key := reader.read(hook))}


def sampling_parts(runner: EnvRunner, reader: Hooks) -> Iterator[tuple[object, str, str]]:
    """Holder, attribute and part of each call inside a runner's `sample`."""
    calls = [(hook, runner, part) for hook, part in hooks.RUNNER_PARTS.items()]
    calls += [(hook, attribute(runner, "module"), "inference") for hook in hooks.INFERENCE]
    callbacks = reader.read(hooks.CALLBACKS, runner) or ()
    if any(
        _callbacks_with(callbacks, name) or attribute(runner, "config", f"callbacks_{name}")
        for name in _EPISODE_HOOKS
    ):
        calls.append((hooks.EPISODE_CALLBACK, runner, "callbacks"))
    for callback in _callbacks_with(callbacks, hooks.SAMPLE_CALLBACK.name):
        calls.append((hooks.SAMPLE_CALLBACK, callback, "callbacks"))
    for hook, holder, part in calls:
        if reader.read(hook, holder) is not None:
            yield holder, hook.name, part


def _callbacks_with(callbacks: Iterable[object], name: str) -> list[object]:
    """Those that do something in this method."""
    default = "ray.rllib.callbacks.callbacks"
    return [one for one in callbacks if attribute(type(one), name, "__module__") != default]


def steps_in(training_data: Any) -> float:
    """Of the batch that a learner's thread is about to train on."""
    return float(training_data.batch.env_steps())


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
    return _caller().f_code.co_name == hooks.SAMPLE_ALL.name


def is_called_by_train() -> bool:
    """If so, `log_result` follows, which runs the callback `on_train_result`."""
    caller = _caller()
    is_tunes = caller.f_globals.get("__name__") == "ray.tune.trainable.trainable"
    return is_tunes and caller.f_code.co_name == "train"


def on_new_stack(algo: Algorithm) -> bool:
    return bool(algo.config.enable_env_runner_and_connector_v2)


def is_stopped(algo: Algorithm) -> bool:
    if attribute(algo, "learner_group", "_is_shut_down"):
        return True
    manager = attribute(algo, "env_runner_group", hooks.WORKER_MANAGER.name)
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


def _is_set_to_train(config: Any, module: str) -> float:
    if (chosen := config.policies_to_train) is None:
        return 1
    return math.nan if callable(chosen) else 2 * (module in chosen)


def learning_figures(algo: Algorithm, result: object) -> dict[str, dict[str, float]]:
    """By module, and by the columns of a `LearningRow`."""
    is_new, config = on_new_stack(algo), algo.config
    keys = _LEARNING_KEYS if is_new else _OLD_LEARNING_KEYS
    figures = {}
    for module in map(str, config.policies or [ONLY_MODULE]):
        path = ("learners", module) if is_new else ("info", "learner", module, "learner_stats")
        figures[module] = {column: _number(result, *path, key) for column, key in keys.items()}
        figures[module] |= {
            "steps": _number(result, "env_runners", "num_module_steps_sampled", module),
            "is_set_to_train": _is_set_to_train(config, module),
        }
    return figures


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
