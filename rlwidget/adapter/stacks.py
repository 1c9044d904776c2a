"""What the frames of Ray and RLlib in a stack mean."""

from ..common.code import Function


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
