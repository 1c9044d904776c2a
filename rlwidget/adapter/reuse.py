"""Hand RLlib env runners that exist already: starting a process takes seconds, a runner does not.

Only for a process of rlwidget's own, since it wraps `ray.remote` and `ray.kill`.
"""

import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from . import connection, hooks
from .patching import Patches
from .ray_types import ActorHandle, EnvRunner, ObjectRef

_STATE_SERVER = "EnvRunnerStateServer"  # of IMPALA and APPO; it is as slow to start


def keep_logs_with_rays() -> None:
    """Each algorithm that is built makes a folder, by default in the user's ~/ray_results."""
    from ray.rllib.algorithms import algorithm  # an older Ray has a copy there

    for module in (hooks.STORAGE_PATH.owner(), algorithm):
        vars(module)[hooks.STORAGE_PATH.name] = os.path.join(connection.session_folder(), "bench")


def _passing_errors_on(runner_class: type) -> type:
    """RLlib's own `apply` ends the process on an exception, and the caller learns only of that."""

    def apply(
        runner: object, func: Callable[..., object], *args: object, **kwargs: object
    ) -> object:
        return func(runner, *args, **kwargs)

    return type(runner_class.__name__, (runner_class,), {hooks.RUNNER_APPLY.name: apply})


class RunnerPool:
    """`reserve_cpus` keeps Ray's bookkeeping, which only matters for spreading over nodes."""

    def __init__(self, *, reserve_cpus: bool) -> None:
        import ray

        self._reserve_cpus = reserve_cpus
        self._kinds: dict[ActorHandle, str] = {}
        self.idle: list[ActorHandle] = []
        self.constructors: list[ObjectRef] = []  # those that RLlib does not wait for
        self._state_server: ActorHandle | None = None
        self._kill, patches = ray.kill, Patches()
        patches.wrap(ray, hooks.RAY_REMOTE.name, self._remote)
        patches.wrap(ray, hooks.RAY_KILL.name, self._release)

    def __len__(self) -> int:
        return len(self._kinds)

    def _release(self, kill: Callable[..., None], actor: ActorHandle, **options: object) -> None:
        if actor not in self._kinds:
            kill(actor, **options)
        elif actor not in self.idle:
            self.idle.append(actor)

    def _remote(self, remote: Callable[..., Any], *args: object, **options: object) -> object:
        caller = sys._getframe(2)
        if _STATE_SERVER in caller.f_code.co_names and "max_concurrency" in options:
            return lambda cls: SimpleNamespace(remote=lambda: self._serve(remote(**options)(cls)))
        if caller.f_code.co_name != hooks.MAKE_RUNNER.name:
            return remote(*args, **options)
        if not self._reserve_cpus:
            options["num_cpus"] = 0

        def actor_class(cls: type) -> SimpleNamespace:
            def make(**arguments: object) -> ActorHandle:
                kind = repr((cls.__qualname__, options))
                actor = self._take(kind, arguments)
                if actor is None:
                    actor = remote(**options)(_passing_errors_on(cls)).remote(**arguments)
                    self._kinds[actor] = kind
                return actor

            return SimpleNamespace(options=lambda **_: SimpleNamespace(remote=make))

        return actor_class

    def _serve(self, actor_class: Any) -> ActorHandle:
        if self._state_server is None:
            self._state_server = actor_class.remote()
            # RLlib does not wait for it, and its imports would take a core from the first run.
            self.constructors.append(self._state_server.__ray_ready__.remote())
        else:
            self.constructors.append(self._state_server.__ray_call__.remote(lambda s: s.__init__()))
        return self._state_server

    def _take(self, kind: str, arguments: dict[str, object]) -> ActorHandle | None:
        def construct_again(runner: EnvRunner, **arguments: object) -> None:
            vars(runner).clear()
            runner.__init__(**arguments)

        actor = next((actor for actor in self.idle if self._kinds[actor] == kind), None)
        if actor is not None:
            self.idle.remove(actor)
            self.constructors.append(actor.__ray_call__.remote(construct_again, **arguments))
        else:
            self._discard(list(self.idle))  # they hold what the new one needs
        return actor

    def _discard(self, actors: list[ActorHandle]) -> None:
        for actor in actors:
            del self._kinds[actor]
            self._kill(actor)
        self.idle = []

    def clear(self) -> None:
        self._discard(list(self._kinds))
