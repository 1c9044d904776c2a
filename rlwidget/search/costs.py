"""What a step of a runner's envs costs, alone and when runners share the cores."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..remote.bench.timing import Profile

Profiles = Mapping[tuple[int, bool], Profile]  # by the number of envs, and whether they are async
# Each doubling of busy runners beyond the cores makes their work this much dearer.
_SWITCHING = 1.18
_TINY = 1e-9


@dataclass(frozen=True)
class StepCosts:
    """Seconds for one step of a runner's envs."""

    per_pass: float  # CPU for inference and connectors, however many envs there are
    per_env: float  # CPU for each env, its own step included
    env_cpu: float
    env_wait: float
    inference: float
    pipe: float  # more CPU in the runner for each env that is a process of its own
    child: float  # more CPU in that process

    @classmethod
    def fit(cls, profiles: Profiles) -> StepCosts:
        """From profiles of one runner alone."""
        plain = sorted((envs, p) for (envs, is_async), p in profiles.items() if not is_async)
        piped = sorted((envs, p) for (envs, is_async), p in profiles.items() if is_async)
        known = plain or piped
        (few, low), (many, high) = known[0], known[-1]
        wait = max(0.0, high["wall"] - high["cpu"])
        if plain:  # its envs wait one after another, and compute in the runner
            wait /= many
            env_cpu = max(0.0, high["env_step"] / many - wait)
            runner_cpu = low["cpu"] - env_cpu * few
        else:
            env_cpu, runner_cpu = high["children"] / many, low["cpu"]
        per_env = env_cpu + 0.15 * runner_cpu / few
        if many > few:
            per_env = max(env_cpu, (high["cpu"] - low["cpu"]) / (many - few))
        per_pass = max(_TINY, low["cpu"] - per_env * few)
        pipe = child = 100e-6
        if piped and plain:
            envs, profile = piped[-1]
            pipe = max(0.0, (profile["cpu"] - per_pass) / envs - per_env + env_cpu)
            child = max(0.0, profile["children"] / envs - env_cpu)
        return cls(per_pass, per_env, env_cpu, wait, low["inference"], pipe, child)

    @classmethod
    def of_native(cls, profiles: Mapping[int, Profile], envs: int) -> StepCosts:
        """A native vector env may wait once for all of its envs, or once for each."""
        costs = cls.fit({(count, False): profile for count, profile in profiles.items()})
        few, many = min(profiles), max(profiles)
        low, high = (max(0.0, profiles[n]["wall"] - profiles[n]["cpu"]) for n in (few, many))
        wait = low + max(0.0, high - low) * (envs - few) / max(1, many - few)
        return replace(costs, env_wait=max(0.0, wait) / envs)

    def cpu(self, envs: int, is_async: bool) -> float:
        for_process = self.pipe + self.child if is_async else 0
        return self.per_pass + envs * (self.per_env + for_process)

    def cycle(self, runners: int, envs: int, is_async: bool, cores: float) -> float:
        """Seconds per step of each runner, when all of them share the cores."""
        cpu, wait, spread = self.cpu(envs, is_async), self.env_wait * envs, 1.0
        if is_async:
            in_children = envs * (self.env_cpu + self.child)
            spread = cpu / (cpu - in_children + in_children / min(envs, cores))
            # The envs start one after another, so the others compute while one waits.
            hidden = (envs - 1) * (self.env_cpu + self.child) / min(envs, cores)
            wait = max(0.0, self.env_wait - hidden)
        cpu *= math.pow(_SWITCHING, math.log2(max(1.0, runners * cpu / (cpu + wait) / cores)))
        if wait < 0.02 * cpu:
            return runners * cpu / min(runners * spread, cores) + wait
        # A closed queue: each runner is either waiting for its env, or wants a core.
        logs, rates = [0.0], [0.0]
        for active in range(1, runners + 1):
            rates.append(min(active * spread, cores) / cpu)
            logs.append(logs[-1] + math.log((runners - active + 1) / wait / rates[-1]))
        largest = max(logs)
        weights = [math.exp(log - largest) for log in logs]
        return (
            runners * sum(weights) / sum(w * rate for w, rate in zip(weights, rates, strict=True))
        )
