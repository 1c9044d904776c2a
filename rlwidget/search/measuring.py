"""Real runs of candidates, in an actor, within a deadline."""

import threading
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter, sleep
from typing import cast

import psutil

from ..adapter import actors, connection, failures, hardware, priority, tables
from ..adapter.ray_types import ActorHandle, AlgorithmConfig, ObjectRef
from ..common.settings import Settings
from ..common.words import seconds
from ..planning.needs import learner_gpus
from ..planning.outcome import Outcome
from ..remote.bench.samples import PlainSample
from ..remote.bench.side_by_side import WaveTiming
from ..remote.bench.timing import EnvProfile, Reply, Timing
from ..remote.shipping import start_actor
from .candidates import Knobs
from .hottest import Hottest, hottest_in

_TICK_S = 0.05
# A profile is of one runner, so nothing else needs a process.
_RUNNER_ALONE = {
    "num_learners": 0,
    "num_gpus_per_learner": 0,
    "num_aggregator_actors_per_learner": 0,
    "evaluation_interval": None,
    "evaluation_num_env_runners": 0,
    "evaluation_parallel_to_training": False,
    "evaluation_duration": 1,
}


class Failed(Exception):
    """This candidate cannot be measured."""


class OutOfTime(Failed):
    pass


class Cancelled(Exception):
    pass


class Measurer:
    def __init__(self, base: Outcome, cancelled: threading.Event, tick: Callable[[], None]) -> None:
        self._base, self._cancelled, self._tick = base, cancelled, tick
        self._actor: ActorHandle | None = None
        self._actor_gpus = 0.0
        self._session: str | None = None
        self.can_reuse = True
        self.runners_ready = 0
        self.process_start_s = 0.0  # until it has imported RLlib

    @property
    def is_warm(self) -> bool:
        return self._actor is not None

    def needs_runners(self, knobs: Knobs) -> int:
        """How many runners' processes would have to be started for it."""
        ready = self.runners_ready if self.can_reuse else 0
        return max(0, knobs.runners + knobs.eval_runners - ready)

    def start_s(self, knobs: Knobs) -> float:
        """How long its processes would take to start. They import RLlib side by side."""
        fresh = self.needs_runners(knobs)
        runners = max(1, fresh / self._base.cluster.cores) if fresh else 0
        learner = 1.3 if knobs.remote_learners else 0
        bench = 0 if self.is_warm and self.can_reuse else 1
        return (runners + learner + bench) * self.process_start_s

    def _for_measuring(self, settings: Settings) -> AlgorithmConfig:
        config = self._base.source.changed(settings).fresh_config()
        # An env's error must end the run at once, not be retried.
        config.restart_failed_env_runners = config.ignore_env_runner_failures = False
        config.log_level = "ERROR"
        if config.evaluation_interval:
            config.evaluation_interval = 1
        elif not self._base.family.splits_batch:
            config.min_time_s_per_iteration, config.min_sample_timesteps_per_iteration = 1, 0
        if self._base.family.replays:
            starts = getattr(config, "num_steps_sampled_before_learning_starts", 0)
            config.num_steps_sampled_before_learning_starts = min(starts, 200)
        return config

    def train(self, knobs: Knobs, settings: Settings, allowed_s: float) -> Timing:
        least_s = self._base.family.least_timed_s
        return cast(Timing, self._run("train", knobs, settings, allowed_s, least_s))

    def profile(self, knobs: Knobs, settings: Settings, allowed_s: float) -> EnvProfile:
        return cast(
            EnvProfile, self._run("profile", knobs, {**settings, **_RUNNER_ALONE}, allowed_s)
        )

    def hottest(self, knobs: Knobs, phase: str, allowed_s: float) -> Hottest:
        """Of the original. Sampling is profiled in the bench's own process."""
        settings: dict[str, object] = {}
        if phase == "sample":
            settings = {**_RUNNER_ALONE, "num_env_runners": 0}
            if knobs.is_async:
                settings["gym_env_vectorize_mode"] = self._base.sync_vector_mode
        samples = self._run("samples", knobs, settings, allowed_s, phase)
        return hottest_in(cast(list[PlainSample], samples), phase)

    def wave(self, settings: Settings, trials: int, allowed_s: float) -> WaveTiming:
        base, config = self._base, self._for_measuring(settings)
        interval = base.needs["evaluation_interval"] or 1
        if base.needs["evaluation_parallel_to_training"]:  # its time cannot be taken out again
            config.evaluation_interval, interval = base.needs["evaluation_interval"], 1
        checkpoints = len(base.cluster.nodes) == 1  # other nodes would need a shared folder
        call = ("wave", base.source.algorithm, config, trials, 1 / interval, checkpoints)
        reply = self._call(call, 0.0, perf_counter() + allowed_s)
        if reply["measured"] is None:
            self.close()  # and its trials with it
            raise Failed(reply["error"])
        return cast(WaveTiming, reply["measured"])

    def _run(
        self, method: str, knobs: Knobs, settings: Settings, allowed_s: float, *args: object
    ) -> object:
        deadline, was_warm = perf_counter() + allowed_s, self.is_warm
        base = self._base
        if base.launch == "tune":
            threads = base.cluster.threads_with(knobs.learner_threads)
            gpus = 0.0 if knobs.remote_learners else learner_gpus(base.needs)
        else:  # the notebook's own process reserves nothing
            threads, gpus = base.notebook_threads, 0.0
        call = (method, self._for_measuring(settings), threads, *args)
        reply = self._call(call, gpus, deadline)
        if reply["measured"] is None and was_warm and (knobs.envs == 1 or knobs.is_async):
            # The env may be one that a process can make only once.
            self.close()
            reply = self._call(call, gpus, deadline)
            if reply["measured"] is not None:
                self.can_reuse = False
        if reply["measured"] is None:
            raise Failed(reply["error"])
        return reply["measured"]

    def _call(self, call: tuple[object, ...], gpus: float, deadline: float) -> Reply:
        if not self.can_reuse or gpus != self._actor_gpus:
            self.close()
        started, was_warm = perf_counter(), self.is_warm
        with connection.session() as session:
            self._check_session(session)
            if self._actor is None:
                self._actor, self._actor_gpus = self._start(gpus), gpus
            pending = self._actor.call.remote(*call)
        while perf_counter() < deadline:
            if reply := self._reply(pending):
                self.runners_ready = reply["runners"]
                if not was_warm:
                    self.process_start_s = perf_counter() - started - reply["busy_s"]
                return reply
            self._tick()
            self._cancelled.wait(_TICK_S)
        self.close()
        waited = seconds(perf_counter() - started)
        raise OutOfTime(f"It hung, or is too slow: no result in {waited}.")

    def _reply(self, pending: ObjectRef) -> Reply | None:
        with connection.session() as session:
            self._check_session(session)
            if not actors.finished([pending], timeout_s=0.02):
                return None
            try:
                return cast(Reply, actors.result(pending))
            except Exception as error:
                self.close()
                raise Failed(f"Its process ended: {failures.last_line(error)}") from error

    def _start(self, gpus: float) -> ActorHandle:
        base, options = self._base, dict[str, object](num_gpus=gpus)
        cards = None
        if base.launch == "build":
            options |= priority.as_a_driver()
            cards = hardware.visible_cards()
        arguments = len(base.cluster.nodes) > 1, base.cluster.worker_threads, cards
        return start_actor(self._home(gpus), "bench.bench", "Bench", *arguments, **options)

    def _check_session(self, session: str | None) -> None:
        self._session = self._session or session
        if self._cancelled.is_set() or session is None or session != self._session:
            raise Cancelled

    def _home(self, gpus: float) -> str:
        """The notebook's node or, if the learner needs a GPU that it lacks, one that has it."""
        own = connection.own_node()
        fitting = [
            node_id
            for node_id, node in tables.nodes().items()
            if node.is_alive and node.free.get("GPU", 0) >= gpus
        ]
        return own if own in fitting or not fitting else fitting[0]

    def close(self) -> None:
        """Its workers die with the actor that owns them."""
        actor, self._actor, self.runners_ready = self._actor, None, 0
        with connection.session() as session:
            if actor is None or session != self._session:
                return
            row = tables.actor(actors.actor_id(actor))
            table, patience = tables.ActorTable(), perf_counter() + 3
            processes = _processes_here(row, table) if row else []
            actors.kill(actor)
            while row and perf_counter() < patience:
                living = table.living().values()
                if not any(a.id == row.id or (row.pid and a.owner == row.worker) for a in living):
                    break
                sleep(0.05)
            tables.remove_groups_of(actors.actor_id(actor))
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        while any(map(_runs, processes)) and perf_counter() < patience:
            sleep(0.02)


def _processes_here(bench: tables.ActorRow, table: tables.ActorTable) -> list[psutil.Process]:
    """What the bench and its workers have started on this node: envs, which may outlive them."""
    found, own_node = [], connection.own_node()
    for actor in table.living().values():
        is_ours = actor.id == bench.id or (bench.pid and actor.owner == bench.worker)
        if is_ours and actor.pid and actor.node == own_node:
            with suppress(psutil.Error):
                found += psutil.Process(actor.pid).children(recursive=True)
    return found


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
