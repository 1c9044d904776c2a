"""Start, call and stop Ray's actors. Use these inside `connection.session()`."""

from collections.abc import Callable, Sequence
from typing import Any

from .ray_types import ActorHandle, ObjectRef


class ActorDied(Exception):
    """The process that was to answer a call is gone."""


def actor_id(actor: ActorHandle) -> str:
    return str(actor._actor_id.hex())


def start(cls: type, node: str, *args: object, **options: object) -> ActorHandle:
    """An actor on `node` that takes no CPU and no bundle."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(cls).remote(*args)


def call(actor: ActorHandle, function: Callable[..., object], *args: object) -> ObjectRef:
    """Queue `function(the actor's instance, *args)`."""
    # Not through RLlib's `foreach_env_runner`: an exception there ends the runner.
    return actor.__ray_call__.remote(function, *args)


def pickled(value: object) -> bytes:
    """With its local functions, which plain `pickle` refuses."""
    from ray import cloudpickle

    return bytes(cloudpickle.dumps(value))


def finished(
    calls: Sequence[ObjectRef], timeout_s: float, count: int | None = None
) -> list[ObjectRef]:
    """The calls that have ended, once `count` of them (by default all) have or time is up."""
    import ray

    if not calls:
        return []
    done, _ = ray.wait(list(calls), num_returns=count or len(calls), timeout=timeout_s)
    return list(done)


def result(call: ObjectRef, timeout_s: float | None = None) -> Any:
    """Raises what the call raised, or `ActorDied`."""
    import ray

    try:
        return ray.get(call, timeout=timeout_s)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise ActorDied(str(error)) from error


def kill(actor: ActorHandle) -> None:
    import ray

    ray.kill(actor)
