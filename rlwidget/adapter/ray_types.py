"""Ray's classes, for annotations. They are `Any` when running, so that Ray need not be imported."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray import ObjectRef as ObjectRef
    from ray.actor import ActorHandle as ActorHandle
    from ray.rllib.algorithms import Algorithm as Algorithm
    from ray.rllib.algorithms import AlgorithmConfig as AlgorithmConfig
    from ray.rllib.env.env_runner import EnvRunner as EnvRunner
    from ray.tune import Trainable as Trainable
    from ray.tune import Tuner as Tuner
    from ray.tune.experiment import Trial as Trial
else:
    ActorHandle = Algorithm = AlgorithmConfig = EnvRunner = Any
    ObjectRef = Trainable = Trial = Tuner = Any
