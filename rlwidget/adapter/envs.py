"""A runner's vector env, and the envs inside it."""

import inspect
from typing import Any

from .ray_types import EnvRunner

HARMLESS_ATTRIBUTE = "render_mode"  # every env has it, and reading it does nothing


def _vector_env(runner: EnvRunner) -> Any:
    return getattr(getattr(runner, "env", None), "unwrapped", None)


def sub_envs(runner: EnvRunner) -> list[object]:
    """Those that run in the runner's own process."""
    envs = getattr(_vector_env(runner), "envs", None)
    return envs if isinstance(envs, list) else []


def async_env(runner: EnvRunner) -> Any:
    """The vector env if its envs run in processes of their own, and those are waiting."""
    env = _vector_env(runner)
    is_gyms = type(env).__module__ == "gymnasium.vector.async_vector_env"
    return env if is_gyms and not env.closed and env._state.name == "DEFAULT" else None


def spaces(runner: EnvRunner) -> str:
    names = ("single_observation_space", "single_action_space")
    return repr([getattr(_vector_env(runner), name, None) for name in names])


def has_native_vector(runner: EnvRunner) -> bool:
    """Only for an env that the config names by its gym id: a creator's wrappers would be lost."""
    specs = (getattr(env, "spec", None) for env in sub_envs(runner)[:1])
    name = str(runner.config.env).rpartition(":")[2]
    own = (spec for spec in specs if spec and name in (spec.id, spec.name))
    return any(getattr(spec, "vector_entry_point", None) for spec in own)


def is_registered_only_here(name: object) -> bool:
    """By `gym.register`, and neither by gymnasium itself nor with Tune."""
    import gymnasium
    from ray.tune.registry import ENV_CREATOR, _global_registry

    if not isinstance(name, str) or name not in gymnasium.registry:
        return False
    is_gyms_own = f'"{name}"' in inspect.getsource(gymnasium.envs)
    return not is_gyms_own and not _global_registry.contains(ENV_CREATOR, name)


def send_to_children(env: Any, attribute: object) -> None:
    """Each unpickles the attribute's name, and answers with its env's value of it."""
    env.call(attribute)
