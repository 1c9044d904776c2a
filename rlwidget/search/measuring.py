"""Real runs of candidates, in an actor, within a deadline."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from time import perf_counter, sleep
from typing import Any

from ..adapter import actors, connection, priority, tables
from ..common.words import seconds
from ..planning.needs import learner_gpus
from ..planning.outcome import Outcome
from ..remote.shipping import start_actor
from .knobs import Knobs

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
        self._actor: Any = None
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
        return max(0, knobs.runners + knobs.eval_runners - self.runners_ready * self.can_reuse)

    def start_s(self, knobs: Knobs) -> float:
        """How long its processes would take to start. They import RLlib side by side."""
        fresh = self.needs_runners(knobs)
        rounds = max(fresh / self._base.cluster.cores, bool(fresh))
        rounds += 1.3 * bool(knobs.remote_learners) + (not (self.is_warm and self.can_reuse))
        return rounds * self.process_start_s

    def _for_measuring(self, settings: dict[str, Any]) -> Any:
        config = self._base.source.changed(settings).config.copy(copy_frozen=False)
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

    def run(
        self, task: str, knobs: Knobs, settings: dict[str, Any], allowed_s: float, *args: Any
    ) -> dict[str, Any]:
        deadline, was_warm = perf_counter() + allowed_s, self.is_warm
        threads = knobs.learner_threads if self._base.launch == "tune" else 0
        threads = threads or sys.modules["torch"].get_num_threads()
        gpus = 0.0 if knobs.remote_learners else learner_gpus(self._base.needs)
        if task == "profile":
            settings = settings | _RUNNER_ALONE
        call = (task, self._for_measuring(settings), threads, *args)
        result = self._call(call, gpus, deadline)
        if "error" in result and was_warm and (knobs.envs == 1 or knobs.is_async):
            # The env may be one that a process can make only once.
            self.close()
            result = self._call(call, gpus, deadline)
            self.can_reuse = self.can_reuse and "error" in result
        if "error" in result:
            raise Failed(result["error"])
        return result

    def _call(self, call: tuple[Any, ...], gpus: float, deadline: float) -> dict[str, Any]:
        import ray

        if not self.can_reuse or gpus != self._actor_gpus:
            self.close()
        started, was_warm = perf_counter(), self.is_warm
        with connection.session() as session:
            self._check_session(session)
            if not was_warm:
                self._start(gpus)
            reply = self._actor.call.remote("run", *call)
        while perf_counter() < deadline:
            with connection.session() as session:
                self._check_session(session)
                if ray.wait([reply], timeout=0.02)[0]:
                    try:
                        result: dict[str, Any] = ray.get(reply)
                    except ray.exceptions.RayError as error:
                        self.close()
                        raise Failed(
                            f"Its process ended: {str(error).splitlines()[-1][:200]}"
                        ) from error
                    self.runners_ready = result["runners"]
                    if not was_warm:
                        self.process_start_s = perf_counter() - started - result["busy_s"]
                    return result
            self._tick()
            self._cancelled.wait(_TICK_S)
        self.close()
        raise OutOfTime(
            f"It hung, or is too slow: no result in {seconds(perf_counter() - started)}."
        )

    def _start(self, gpus: float) -> None:
        base, options = self._base, dict[str, Any](num_gpus=gpus)
        if base.launch == "build":
            options |= priority.as_a_driver()
        reserve_cpus = len(base.cluster.nodes) > 1
        self._actor = start_actor(self._home(gpus), "bench.bench", "Bench", reserve_cpus, **options)
        self._actor_gpus = gpus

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
        import ray

        actor, self._actor, self.runners_ready = self._actor, None, 0
        with connection.session() as session:
            if actor is None or session != self._session:
                return
            row = tables.actor(actors.actor_id(actor))
            ray.kill(actor)
            table, patience = tables.ActorTable(), perf_counter() + 3
            while row and perf_counter() < patience:
                living = table.living().values()
                if not any(a.id == row.id or (row.pid and a.owner == row.worker) for a in living):
                    break
                sleep(0.05)
            tables.remove_groups_of(actors.actor_id(actor))
