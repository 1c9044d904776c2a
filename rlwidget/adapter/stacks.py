"""What the frames of Ray and RLlib in a stack mean."""

import sys
from collections.abc import Sequence

from ..common.code import Function

# What a user writes or chooses for a run derives from one of these.
_USERS_BASES = (
    ("gymnasium.core", "Env"),
    ("gymnasium.vector.vector_env", "VectorEnv"),
    ("gym.core", "Env"),
    ("pettingzoo.utils.env", "AECEnv"),
    ("pettingzoo.utils.env", "ParallelEnv"),
    ("ray.rllib.core.rl_module.rl_module", "RLModule"),
    ("ray.rllib.core.learner.learner", "Learner"),
    ("ray.rllib.models.modelv2", "ModelV2"),
    ("ray.rllib.connectors.connector_v2", "ConnectorV2"),
    ("ray.rllib.callbacks.callbacks", "RLlibCallback"),
    ("ray.tune.callback", "Callback"),
)
# A part of the file's name, the methods, and the phase that a call of one of them is in.
_PHASE_CALLS = (
    ("algorithms/", ("evaluate", "_run_one_evaluation"), "evaluate"),
    ("", ("save_checkpoint", "save_to_path"), "checkpoint"),
    ("env_runner_group", ("sync_weights", "sync_env_runner_states"), "sync"),
    ("replay_buffer", ("add", "sample", "update_priorities"), "replay"),
    ("rollout_ops", ("synchronous_parallel_sample",), "sample"),
    ("env_runner.py", ("sample",), "sample"),
    ("rollout_worker", ("sample",), "sample"),
    ("learner", ("update", "_update", "update_from_batch", "update_from_episodes"), "learn"),
    ("", ("learn_on_batch", "train_one_step", "multi_gpu_train_one_step"), "learn"),
    ("algorithms/utils", ("get_batch",), "aggregate"),
)


def users_bases() -> list[type]:
    """Those that have been imported."""
    found = (getattr(sys.modules.get(module), name, None) for module, name in _USERS_BASES)
    return [cls for cls in found if isinstance(cls, type)]


def own_package(module: str) -> str:
    """Of an env or the like that this module defines. Empty for a framework's own machinery."""
    top, _, inner = module.partition(".")
    if top == "ray":
        return "ray.rllib.examples" if inner.startswith("rllib.examples.") else ""
    if top in ("gymnasium", "gym"):
        return f"{top}.envs" if inner.startswith("envs.") else ""
    if top == "pettingzoo":
        return "" if inner.startswith("utils.") else f"{top}.{inner.partition('.')[0]}"
    # A class that is made at run time may name `abc` or `types` as its module.
    return "" if top in sys.stdlib_module_names else top


def is_rllib(module: str) -> bool:
    return module.startswith("ray.rllib.")


def is_rays_wrapper(module: str) -> bool:
    return module in (
        "ray.util.tracing.tracing_helper",
        "ray._private.auto_init_hook",
        "ray._private.client_mode_hook",
        "ray._private.function_manager",
    )


def is_rays_wait(function: Function) -> bool:
    is_workers = function.file == "ray/_private/worker.py"
    return is_workers and function.method in ("get", "get_objects", "wait", "main_loop")


def waits_only_for_workers(function: Function) -> bool:
    """Whether this function, where it waits on a lock, a queue or a pipe, waits for a worker."""
    return function.owner == "rllib" or function.file.startswith("gymnasium/vector/")


def calls_an_env_or_a_callback(function: Function) -> bool:
    return function.method in ("_try_env_step", "_try_env_reset", "make_env", "make_callback")


def phase_of(stack: Sequence[Function]) -> str:
    """For a process that has no tracer. "other" elsewhere in an iteration; empty outside one."""
    phase = ""
    for function in (one for one in stack if one.owner == "rllib"):
        for file, methods, its_phase in _PHASE_CALLS:
            if function.method in methods and file in function.file:
                return its_phase
        if function.file.endswith("algorithms/algorithm.py") and function.method != "__init__":
            phase = "other"
    return phase
