"""Ray's own start, and the creation of actors: where a tracer can go in before the constructor."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from . import connection
from .patching import Patches
from .ray_types import ActorHandle

Arguments = dict[str, Any]
LEARNER_CLASS = "_WrappedExecutable"


class Rider(NamedTuple):
    """`carry(value)` must unpickle as the value. `created` gets the new actor."""

    carry: Callable[[object], object]
    created: Callable[[ActorHandle], None]


def follow_creations(patches: Patches, rider_for: Callable[[str, Arguments], Rider | None]) -> None:
    """`rider_for` gets the class's name and its arguments. Nothing that it gives may raise."""
    from ray.actor import ActorClass

    def create(
        original: Callable[..., ActorHandle], cls: object, /, *args: object, **options: Any
    ) -> ActorHandle:
        arguments = options.get("kwargs") or {}
        name = getattr(getattr(cls, "__ray_metadata__", None), "class_name", "")
        if "config" not in arguments or (rider := rider_for(name, arguments)) is None:
            return original(cls, *args, **options)
        options["kwargs"] = {**arguments, "config": rider.carry(arguments["config"])}
        actor = original(cls, *args, **options)
        rider.created(actor)
        return actor

    patches.wrap(ActorClass, "_remote", create)


def follow_runners(patches: Patches, rider_for: Callable[[str, int, int], Rider | None]) -> None:
    """`rider_for` gets a remote runner's role, its index, and how many there are of it."""
    from ray.rllib.env.env_runner_group import EnvRunnerGroup

    def make(original: Callable[..., ActorHandle], group: Any, /, **arguments: Any) -> ActorHandle:
        index, peers = arguments.get("worker_index"), arguments.get("num_workers")
        config = getattr(group, "_remote_config", None)
        role = "eval_runner" if getattr(config, "in_evaluation", False) else "env_runner"
        if not (index and peers) or (rider := rider_for(role, index, peers)) is None:
            return original(group, **arguments)
        # Beside a small value, since Ray cannot restart an actor whose large argument is gone.
        actor = original(group, **{**arguments, "num_workers": rider.carry(peers)})
        rider.created(actor)
        return actor

    patches.wrap(EnvRunnerGroup, "_make_worker", make)


def follow_rays_start(patches: Patches, around: Callable[..., object]) -> None:
    import ray

    patches.wrap(ray, "init", around)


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


def runner_classes() -> list[type]:
    """RLlib's own, which each define `make_env`."""
    from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    return [SingleAgentEnvRunner, MultiAgentEnvRunner]
