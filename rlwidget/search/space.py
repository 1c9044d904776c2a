"""Which candidates a search may try around a config, each as a change that will start."""

import copy
import math
from collections.abc import Collection, Iterator
from itertools import product

from ..adapter import configs, connection
from ..advice.plan.advised import Advised, fitted
from ..advice.plan.rollouts import BATCH_TOLERANCE, keeps_async_batch, steps_for_an_episode
from ..common.resources import is_quantity
from ..common.settings import EVAL_OVERRIDES, Settings, in_rllib_terms
from ..planning.cluster import Cluster, settled_cluster
from ..planning.outcome import Outcome
from ..planning.source import Source
from .candidates import Knobs
from .model import Workload

_MOST_ENVS, _FEW_CHOICES = 128, 5
_FRACTIONS = (1, 0.5, 0.25, 0.2, 0.125, 0.1)
_LEAST_FRAGMENT = 32  # advantages are cut off at a fragment's end
_RUNNERS_PER_CORE, _PROCESSES_PER_CORE = 4, 32
_PROCESS_BYTES = 500e6
RUNNER_COUNTS = (*range(5), 6, *(2**n for n in range(3, 11)))


def processes_that_fit(cluster: Cluster) -> float:
    """In half of its memory."""
    return 0.5 * sum(node.memory or math.inf for node in cluster.nodes) / _PROCESS_BYTES


def _vectorising(knobs: Knobs) -> Settings:
    mode = configs.vector_mode(knobs.mode)
    return {"num_envs_per_env_runner": knobs.envs, "gym_env_vectorize_mode": mode}


class Space:
    def __init__(self, base: Outcome, keep: Collection[str], max_envs: int | None) -> None:
        self.base, self._keep, self._max_envs = base, set(keep), max_envs
        self._needs, self._config = base.needs, base.source.config
        self.original = Knobs.of(base.needs, base.launch)
        self.fragment = self._config.get_rollout_fragment_length()
        episode = steps_for_an_episode(base) if base.episode_limit else 0
        self.episode_steps: float = episode  # 0 if unknown
        self.least_fragment: float = max(_LEAST_FRAGMENT, episode)
        self.has_native_vector = False
        self._evaluates = bool(self._needs["evaluation_interval"])
        self._settings: dict[Knobs, Settings | None] = {self.original: {}}
        self._env_counts: dict[tuple[int, str], list[int]] = {}

    def learn_episodes(self, steps: float) -> None:
        """From the original's run. NaN if none ended there: then they outlast its fragments."""
        self.episode_steps = self.episode_steps if math.isnan(steps) else steps
        self.least_fragment = math.inf if math.isnan(steps) else max(_LEAST_FRAGMENT, steps)
        self._env_counts = {}

    def relaxed(self) -> "Space":
        """With fragments that may be shorter than an episode."""
        relaxed = copy.copy(self)
        vars(relaxed).update(least_fragment=_LEAST_FRAGMENT, _env_counts={})
        return relaxed

    def workload(self) -> Workload:
        steps = self.fragment * self.original.total_envs
        by_episode = self._config.evaluation_duration_unit == "episodes"
        duration = self._needs["evaluation_duration"]
        episodes = duration if by_episode and isinstance(duration, int) else None
        interval = self._needs["evaluation_interval"] or 1
        family, cores = self.base.family, self.base.cluster.cores
        return Workload(family, cores, steps, episodes, interval, self.original, self.base.launch)

    def envs_at_once(self, knobs: Knobs) -> int:
        envs = knobs.total_envs
        if knobs.runners and self._config.create_env_on_local_worker:
            envs += knobs.envs
        configured = self._needs["evaluation_num_env_runners"]
        if self._evaluates or configured:
            runners = knobs.eval_runners if self._evaluates else configured
            overrides = self._config.evaluation_config or {}
            each = self.original.envs if self._evaluates else knobs.envs
            envs += max(1, runners) * (overrides.get("num_envs_per_env_runner") or each)
        return envs

    def fragment_of(self, knobs: Knobs) -> float:
        """Steps that each env takes in one round of sampling."""
        if self.base.family.is_pipeline:
            return float(self.fragment)
        if self.base.family.splits_batch and self.base.batch_size:
            return self.base.batch_size / knobs.total_envs
        return float(self.fragment * self.original.total_envs / knobs.total_envs)

    def learners(self) -> list[tuple[int, int]]:
        """One learner, local or remote: more would multiply the batch."""
        if self.original.remote_learners > 1 or not self.base.is_new_stack:
            return [self.original.learner]
        most = max(node.cores for node in self.base.cluster.nodes)
        fixed = self.base.cluster.worker_threads
        threads = [n for n in ([fixed] if fixed else (1, 2, 4, 8)) if n <= most]
        local = [(0, n) for n in threads] if self.base.launch == "tune" else [(0, 0)]
        others = [*local, *((1, n) for n in threads)]
        if fixed:  # other CPUs would bring no other threads
            others = [one for one in others if one[0] != self.original.remote_learners]
        return list(dict.fromkeys([self.original.learner, *others]))

    def candidates(self, learner: tuple[int, int]) -> Iterator[Knobs]:
        cores, original = max(1, int(self.base.cluster.cores)), self.original
        most = min(_RUNNERS_PER_CORE * cores, processes_that_fit(self.base.cluster))
        counts = {*RUNNER_COUNTS, cores - 1, cores, original.runners}
        runners = sorted(n for n in counts if n <= most or n == original.runners)
        evaluations = {(original.eval_runners, original.parallel_eval)}
        if self._evaluates and self._needs["evaluation_duration"] != "auto":
            limit = min(most, self.workload().eval_episodes or most)
            evaluations |= {(n, p) for n in runners if 0 < n <= limit for p in (False, True)}
        # Each is whether it is async, and whether it is native. A native env may be nothing else.
        modes = [] if original.is_native else [(False, False), (True, False)]
        modes += [(False, True)] * (original.is_native or self.has_native_vector)
        for n, (is_async, is_native), evaluation in product(runners, modes, sorted(evaluations)):
            if n + evaluation[0] <= most + original.eval_runners:
                knobs = Knobs(n, 1, is_async, *learner, *evaluation)
                yield from self._with_envs(knobs._replace(is_native=is_native))

    def _with_envs(self, knobs: Knobs) -> list[Knobs]:
        """The powers of two that are allowed, the original number, and the most."""
        shape = knobs.runners, knobs.mode
        if shape not in self._env_counts:
            counts = sorted({*range(1, _MOST_ENVS + 1), self.original.envs})
            self._env_counts[shape] = [n for n in counts if self.suits(knobs._replace(envs=n))]
        allowed = [knobs._replace(envs=n) for n in self._env_counts[shape]]
        if self._max_envs is not None:
            allowed = [one for one in allowed if self.envs_at_once(one) <= self._max_envs]
        return [
            one
            for one in allowed
            if len(allowed) <= _FEW_CHOICES
            or one.envs.bit_count() == 1
            or one.envs in (self.original.envs, allowed[-1].envs)
        ]

    def suits(self, knobs: Knobs) -> bool:
        """Whether its runners and envs leave learning alone. It may still not start."""
        original = self.original
        if knobs.sampling == original.sampling:
            return True
        if knobs.is_async and not original.is_async:
            is_possible = self.base.is_new_stack and not self._config.is_multi_agent
            processes = _PROCESSES_PER_CORE * self.base.cluster.cores
            is_useful = knobs.runners > 0 and knobs.envs > 1
            if not (is_possible and is_useful and knobs.total_envs <= processes):
                return False
        fragment = self.fragment_of(knobs)
        if self.base.family.is_pipeline:
            batch = self.base.batch_size or 1
            return knobs.runners > 0 and keeps_async_batch(
                self._needs, batch, self.fragment, knobs.envs
            )
        if self.base.family.replays:
            # A round's steps, and with `training_intensity` the runners, set the replay ratio.
            is_fixed = getattr(self._config, "training_intensity", None) is not None
            return fragment % 1 == 0 and not (is_fixed and knobs.runners != original.runners)
        least = min(self.fragment_of(original), self.least_fragment)
        return fragment >= least and math.ceil(fragment) <= fragment * (1 + BATCH_TOLERANCE)

    def settings(self, knobs: Knobs) -> Settings | None:
        """The change from the original; None if it would not start or touches what is kept."""
        if knobs not in self._settings:
            self._settings[knobs] = self.startable(self.unchecked_settings(knobs))
        return self._settings[knobs]

    def unchecked_settings(self, knobs: Knobs) -> Settings:
        original, needs = self.original, self._needs
        changes: dict[str, object] = {"num_env_runners": knobs.runners, **_vectorising(knobs)}
        if knobs.mode == original.mode:
            del changes["gym_env_vectorize_mode"]  # the config may spell it another way
        if knobs.total_envs != original.total_envs:
            is_auto = self.base.family.splits_batch
            changes["rollout_fragment_length"] = "auto" if is_auto else int(self.fragment_of(knobs))
        if knobs.learner != original.learner:
            changes["num_learners"] = knobs.remote_learners
            if knobs.learner_threads:
                changes["num_cpus_per_learner"] = knobs.learner_threads
            is_local = not knobs.remote_learners
            if is_local and needs["num_cpus_for_main_process"] > knobs.learner_threads > 0:
                changes["num_cpus_for_main_process"] = knobs.learner_threads
        if self._evaluates:
            changes["evaluation_num_env_runners"] = knobs.eval_runners
            changes["evaluation_parallel_to_training"] = knobs.parallel_eval
        changes = {name: value for name, value in changes.items() if needs[name] != value}
        # With more envs, evaluation would count the episodes that end first: the short ones.
        overrides = self._config.evaluation_config or {}
        pinned = {
            name: value
            for name, value in _vectorising(original).items()
            if self._evaluates and name in changes and overrides.get(name) is None
        }
        return changes | ({"evaluation_config": pinned} if pinned else {})

    def startable(self, changes: Settings) -> Settings | None:
        cpus = self._needs["num_cpus_per_env_runner"]
        tries = [changes]
        for share in (share for share in _FRACTIONS if share < cpus):
            smaller = {"num_cpus_per_env_runner": share}
            if self._needs.get("num_cpus_per_eval_runner", 0) > share:
                smaller["num_cpus_per_eval_runner"] = share
            tries.append({**changes, **smaller})
        for settings in tries:
            may_start = not self.touches_kept(settings) and self.base.would_fit(settings)
            if may_start and self.base.changed(settings).verdict == "fits":
                return in_rllib_terms(settings)
        return None

    def touches_kept(self, changes: Collection[str]) -> bool:
        names = {"evaluation_config" if name in EVAL_OVERRIDES else name for name in changes}
        return bool(self._keep & {*changes, *names})


def _kept_names(source: Source, keep: Collection[str]) -> set[str]:
    names = {keep} if isinstance(keep, str) else set(keep)
    known = configs.setting_names(source.base) | EVAL_OVERRIDES.keys()
    if unknown := [name for name in names if name not in known and name not in configs.RENAMED]:
        raise ValueError(f"keep names {unknown[0]!r}, which is not a setting of this config.")
    return {configs.RENAMED.get(name, name) for name in names}


def cluster_to_measure_on() -> Cluster:
    """A cluster that `ray.init()` would join is joined now, since it can be read only then."""
    cluster = settled_cluster()
    if cluster.kind == "connected" or not cluster.init_would_join:
        return cluster
    if "://" in (connection.default_address() or ""):
        raise ValueError(connection.CLIENT_MESSAGE)
    connection.start_ray()
    return settled_cluster()


def starting_point(
    source: Source, launch: str, keep: Collection[str], max_envs: int | None
) -> tuple[Space, Settings]:
    """The space around the config, and the change that it needed in order to start."""
    if max_envs is not None and (not is_quantity(max_envs) or max_envs < 1):
        raise ValueError(f"max_envs must be None or 1 or more, not {max_envs!r}.")
    source.fresh_config()  # raises for a function of which only its resources are known
    kept = _kept_names(source, keep)
    planned = Advised.of(source, cluster_to_measure_on(), launch)
    if planned.is_search_space:
        raise ValueError("The config holds a search space. Give speed_up its Tuner, or one config.")
    if planned.verdict == "invalid":
        errors = [str(f) for f in planned.findings if f.severity == "error"]
        raise ValueError("\n".join(["This config would raise an error:", *errors]))
    if planned.worst.needs["offline"]:
        raise ValueError("An offline algorithm takes no env steps, so there is none to speed up.")
    if not planned.source.config.env:
        raise ValueError("The config has no env. Set one with config.environment(...).")
    space = Space(planned.worst, kept, max_envs)
    fix: Settings = {}
    if planned.verdict != "fits":
        # Smaller CPU shares come first, since they alone change no worker.
        fix = space.startable({}) or fitted(planned)
        if space.touches_kept(fix):
            raise ValueError("The config does not start here, and keep forbids what it needs.")
        space = Space(planned.worst.changed(fix), kept, max_envs)
    if max_envs is not None and (envs := space.envs_at_once(space.original)) > max_envs:
        raise ValueError(f"The config itself runs {envs} envs at once; max_envs is {max_envs}.")
    return space, fix
