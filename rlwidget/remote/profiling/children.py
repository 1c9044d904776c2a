"""Samples the processes of an async vector env, which were forked before any watch began."""

import sys
import uuid
from pathlib import Path

from ...adapter import envs
from ...adapter.ray_types import EnvRunner
from ..shipping import carrying
from ..tracing.events import Lane
from ..tracing.log import EventLog
from ..tracing.spool import Pusher, spool_folder
from ..tracing.tracks import Activity
from .capture import own_stack
from .naming import module_of
from .sampler import Sampler


class EnvChildren:
    """They sample while a file of ours is there. Only the runner's own thread may talk to them."""

    def __init__(self, log: EventLog, lane: Lane, phase: str, peers: int) -> None:
        self._log, self._lane, self._phase, self._peers = log, lane, phase, peers
        self._env_id = 0
        self._lease: Path | None = None

    def start(self, runner: EnvRunner) -> None:
        """Call it before each `sample`, since a runner may make its envs anew."""
        env = envs.async_env(runner)
        if env is None or (id(env) == self._env_id and self._lease and self._lease.exists()):
            return
        self.stop()
        folder = spool_folder(self._log.watch_id)
        folder.mkdir(parents=True, exist_ok=True)
        self._env_id = id(env)
        self._lease = folder / f"lease-{uuid.uuid4().hex}"
        self._lease.touch()
        peers = max(self._peers, 4) * env.num_envs
        about = (self._lane.trial, self._lane.worker, self._phase, self._log.profiles, peers)
        message = carrying(
            envs.HARMLESS_ATTRIBUTE, "profiling.children", "sample_child", str(self._lease), *about
        )
        envs.send_to_children(env, message)

    def stop(self) -> None:
        if self._lease:
            self._lease.unlink(missing_ok=True)


def sample_child(
    lease: str, trial: str, worker: str, phase: str, profiles: bool, peers: int
) -> None:
    log = EventLog(profiles=profiles)
    pusher = Pusher(log, Path(lease).parent)
    log.tracks.enter(Activity(Lane(trial, worker), phase))
    frame = sys._getframe()  # noqa: SLF001
    while frame.f_back and not module_of(frame.f_globals).startswith("gymnasium."):
        frame = frame.f_back
    log.tracks.own().depth = len(own_stack(frame))  # the loop that takes the runner's commands

    def goes_on() -> bool:
        if not (is_wanted := Path(lease).exists()):
            pusher.stop()
        return is_wanted

    Sampler(log, peers=peers, child_goes_on=goes_on)
