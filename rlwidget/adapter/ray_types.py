"""Ray's classes, for annotations. They are `Any` when running, so that Ray need not be imported."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig
    from ray.rllib.env.env_runner import EnvRunner
    from ray.tune import Trainable, Tuner
    from ray.tune.experiment import Trial
else:
    ActorHandle = Algorithm = AlgorithmConfig = EnvRunner = Any
    ObjectRef = Trainable = Trial = Tuner = Any

__all__ = [
    "ActorHandle",
    "Algorithm",
    "AlgorithmConfig",
    "EnvRunner",
    "ObjectRef",
    "Trainable",
    "Trial",
    "Tuner",
]
