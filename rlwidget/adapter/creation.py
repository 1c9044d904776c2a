"""The creation of actors: where a tracer can go in before the constructor."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from . import connection, hooks
from .hooks import Hooks
from .ray_types import ActorHandle

Arguments = dict[str, Any]
LEARNER_CLASS = "_WrappedExecutable"


class Rider(NamedTuple):
    """`carry(value)` must unpickle as the value. `created` gets the new actor."""

    carry: Callable[[object], object]
    created: Callable[[ActorHandle], None]


def follow_creations(patches: Hooks, rider_for: Callable[[str, Arguments], Rider | None]) -> None:
    """`rider_for` gets the class's name and its arguments. Nothing that it gives may raise."""

    def create(call: partial[ActorHandle], cls: object, arguments: object) -> ActorHandle:
        if "kwargs" not in call.keywords or not isinstance(arguments, dict):
            return call()
        name = getattr(getattr(cls, "__ray_metadata__", None), "class_name", "")
        if "config" not in arguments or (rider := rider_for(name, arguments)) is None:
            return call()
        actor = call(kwargs={**arguments, "config": rider.carry(arguments["config"])})
        rider.created(actor)
        return actor

    patches.attach(hooks.CREATE_ACTOR, create)


def follow_runners(patches: Hooks, rider_for: Callable[[str, int, int], Rider | None]) -> None:
    """`rider_for` gets a remote runner's role, its index, and how many there are of it."""

    def make(call: partial[ActorHandle], group: object, index: int, peers: int) -> ActorHandle:
        config = getattr(group, "_remote_config", None)
        role = "eval_runner" if getattr(config, "in_evaluation", False) else "env_runner"
        is_remote = index and call.keywords.get("num_workers")
        if not is_remote or (rider := rider_for(role, index, peers)) is None:
            return call()
        # Beside a small value, since Ray cannot restart an actor whose large argument is gone.
        actor = call(num_workers=rider.carry(peers))
        rider.created(actor)
        return actor

    patches.attach(hooks.MAKE_RUNNER, make)


def trial_id_among(arguments: Arguments) -> str | None:
    config = arguments["config"]
    about = config.get("__trial_info__") if isinstance(config, dict) else None
    return getattr(about, "trial_id", None)


def instance_being_created() -> object:
    """In an actor, while its constructor's arguments are unpickled. None after a restart."""
    import ray

    with warnings.catch_warnings():  # it calls what Ray itself has deprecated
        warnings.simplefilter("ignore")
        if ray.get_runtime_context().was_current_actor_reconstructed:
            return None
    worker = connection.driver()
    return worker.actors.get(worker.actor_id)
