"""Plants a delay in runs that are drawn from seeds, and scores the first line and its gain.

Usage: causes.py [--dead] FIRST_SEED COUNT [FOLDER]. The folder keeps each run and its truth.
With --dead, it plants what `deaths.py` has instead.

The truth is the same run without the delay: after the watch, the largest delay is switched off
and on again in turns, and a stopwatch times both.
"""

import importlib
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import planted
import ray
import torch
from harness import start_ray
from planted import IN_LEARNING, IN_RUNNERS, ONCE_AN_ITERATION, PLACES, WAYS
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent

import rlwidget

ALGORITHMS = ("PPO", "APPO", "DQN", "SAC", "multi-agent PPO")
WATCHED_ITERATIONS, WATCHED_S = 8, 10
GROWS_BETWEEN = (6, 9)  # iterations
TURNS_S, TURN_S = 12, 0.3
# A delay that costs the run less than this is not on its critical path, and is no cause.
LEAST_GAIN = 1.1
# These have no function of their own. The first line must say one of these words.
WORDS = {"large_infos": ("episodes",), "large_weights": ("weights", "Module.set_state")}
# The places of which a finding is true, though it may not name them.
TRUE_OF = {
    "sampling-bound": IN_RUNNERS,
    "straggler": IN_RUNNERS,
    "learner-bound": IN_LEARNING,
    "samples-dropped": IN_LEARNING,
    "evaluation-bound": ("evaluation",),
    "startup-bound": ("checkpoint",),
}


@dataclass(frozen=True)
class Cause:
    place: str
    way: str
    share: float  # of the wall time, that it aims at


@dataclass(frozen=True)
class Draw:
    algorithm: str
    runners: int
    under_tune: bool = False
    is_busy: bool = False
    grows: bool = False
    causes: tuple[Cause, ...] = ()  # the largest is the first

    def has(self, *places):
        return any(cause.place in places for cause in self.causes)

    def can_hold(self, place):
        return {
            "policy_mapping": self.algorithm == "multi-agent PPO",
            "replay": self.algorithm in ("DQN", "SAC"),
            "own_loop": not self.under_tune,
            "tune_logger": self.under_tune,
            "large_infos": self.runners > 0,
            "large_weights": self.runners > 0,
        }.get(place, True)


def draw(seed):
    chance = random.Random(seed)
    places = chance.sample(PLACES, 2 if chance.random() < 0.25 else 1)
    while {"env_step", "installed_env"} == set(places) or {"own_loop", "tune_logger"} == set(
        places
    ):
        places = chance.sample(PLACES, 2)
    shares = [chance.uniform(0.2, 0.8)]
    if len(places) == 2:
        shares = [chance.uniform(0.4, 0.55), chance.uniform(0.2, 0.25)]
    ways = [chance.choice(WAYS).__name__ for _ in places]
    causes = tuple(map(Cause, places, ways, (round(share, 2) for share in shares)))
    for _ in range(1000):
        algorithm = chance.choice(ALGORITHMS)
        runners = 1 if algorithm == "APPO" else chance.choice([0, 0, 1, 2])
        drawn = Draw(algorithm, runners, *(chance.random() < p for p in (0.3, 0.25, 0.25)), causes)
        if all(map(drawn.can_hold, places)):
            return drawn
    return draw(f"{seed} again")  # no algorithm has both places


def _algorithm_config(name):
    if name == "APPO":
        config = APPOConfig().learners(num_learners=0).reporting(min_time_s_per_iteration=1)
        return config.training(train_batch_size_per_learner=100)
    if name in ("DQN", "SAC"):
        config = DQNConfig() if name == "DQN" else SACConfig()
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
        buffer = {"type": "EpisodeReplayBuffer", "capacity": 100}
        return config.training(
            train_batch_size_per_learner=32,
            num_steps_sampled_before_learning_starts=0,
            replay_buffer_config=buffer,
        )
    return PPOConfig().training(train_batch_size_per_learner=200, minibatch_size=100, num_epochs=4)


def config_of(drawn):
    config = _algorithm_config(drawn.algorithm)
    is_installed = drawn.has("installed_env")
    env = importlib.import_module("installed_env" if is_installed else "planted").Wrapped
    options = {
        "is_continuous": drawn.algorithm == "SAC",
        "step_place": "installed_env" if is_installed else "env_step",
    }
    module = planted.module_like(config.get_default_rl_module_spec().module_class)
    spec = RLModuleSpec(module_class=module)
    if drawn.algorithm == "multi-agent PPO":
        env, options["num_agents"] = make_multi_agent(env), 2
        policies = ["policy_0", "policy_1"]
        config.multi_agent(policies=set(policies), policy_mapping_fn=planted.map_policy)
        spec = MultiRLModuleSpec(
            rl_module_specs={name: RLModuleSpec(module_class=module) for name in policies}
        )
    config.environment(env, env_config=options).callbacks(planted.Callbacks)
    config.rl_module(rl_module_spec=spec)
    config.env_runners(
        num_env_runners=drawn.runners,
        env_to_module_connector=lambda *_, **__: planted.Connector("connector"),
    )
    config.learners(
        learner_class=planted.learner_like(config.get_default_learner_class()),
        learner_connector=lambda *_, **__: planted.Connector("learner_connector"),
    )
    if drawn.has("evaluation"):
        evaluating = {"env_config": {**options, "is_evaluating": True}}
        config.evaluation(
            evaluation_interval=1, evaluation_duration=1, evaluation_config=evaluating
        )
    config.algo_class = planted.algorithm_like(config.algo_class)
    return config


def calls():
    return dict(zip(PLACES, planted.settings()["calls"].tolist(), strict=True))


@cache
def seconds_between_calls(algorithm, runners):
    """Of each place in one process, in a run with no delay."""
    algo = config_of(Draw(algorithm, runners)).build_algo()
    updates = calls()["loss"]
    while calls()["loss"] == updates:  # APPO's first iterations may end before its actors start
        algo.train()
    before, start, iterations = calls(), time.perf_counter(), 0
    while time.perf_counter() < start + 3:
        algo.train()
        iterations += 1
    took_s, made = time.perf_counter() - start, {p: n - before[p] for p, n in calls().items()}
    algo.stop()
    made |= dict.fromkeys(ONCE_AN_ITERATION, iterations) | {"installed_env": made["env_step"]}
    processes = {place: max(1, runners) if place in IN_RUNNERS else 1 for place in PLACES}
    return {place: took_s * processes[place] / max(made[place], 1) for place in PLACES}


@contextmanager
def busy_machine():
    """A shell starts two programs that spin, since a worker's children count as its own work."""
    command = f"{sys.executable} -c 'while True: pass' > /dev/null & echo $!"
    pids = [int(subprocess.check_output(command, shell=True)) for _ in range(2)]
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)


class Experiment:
    """Its `go_on` is called after each iteration: first the watch, and then the turns."""

    def __init__(self, drawn, clean_up, turns_s):
        self.drawn, self.clean_up, self.turns_s, self.run = drawn, clean_up, turns_s, None
        between = seconds_between_calls(drawn.algorithm, drawn.runners)
        rest = 1 - sum(cause.share for cause in drawn.causes)
        self.seconds = {one.place: between[one.place] * one.share / rest for one in drawn.causes}
        for cause in drawn.causes:
            way = [one.__name__ for one in WAYS].index(cause.way)
            planted.settings()["way"][PLACES.index(cause.place)] = way
        clean_up.callback(self.switch, 0)
        self.switch(0 if drawn.grows else 1)
        self.work = {0: np.zeros(3), 1: np.zeros(3)}  # by the delay's level
        self._steps = self._iterations()

    def switch(self, level, most=None):
        for place, seconds in list(self.seconds.items())[:most]:
            planted.settings()["seconds"][PLACES.index(place)] = level * seconds

    def go_on(self):
        return next(self._steps, False)

    def _for(self, iterations, seconds=0):
        end = time.perf_counter() + seconds
        while iterations > 0 or time.perf_counter() < end:
            iterations -= 1
            yield True

    def _iterations(self):
        if self.drawn.is_busy:
            self.clean_up.enter_context(busy_machine())
        updates = calls()["loss"]
        while self.drawn.algorithm == "APPO" and calls()["loss"] == updates:
            yield True  # its actors can take longer to start than the watch lasts
        if self.drawn.grows:
            first, last = GROWS_BETWEEN
            for iteration in range(2, last):
                self.switch(max(0, (iteration - first + 1) / (last - first + 1)))
                yield True
            self.switch(1)
        yield from self._for(WATCHED_ITERATIONS, WATCHED_S)
        self.run.detach()
        # Queues, and weights that are on their way, carry a delay over into the next iteration.
        lingers = self.drawn.algorithm == "APPO" or self.drawn.has("large_weights")
        end = time.perf_counter() + self.turns_s * (1.5 if lingers else 1)
        while time.perf_counter() < end:
            for level in (0, 1):
                self.switch(level, most=1)
                yield from self._for(int(lingers))
                before = self._done()
                yield from self._for(1 + lingers, TURN_S)
                self.work[level] += self._done() - before

    def _done(self):
        return np.array([time.perf_counter(), calls()["wrapper"], calls()["loss"]])

    @property
    def gain(self):
        """Without the largest delay: in steps or in updates, which only in APPO can differ."""
        off, on = self.work[0], self.work[1]
        return float(max(off[1:] / off[0] / (np.maximum(on[1:], 1) / on[0])))


def _fit(config, experiment, folder):
    planted.Until.experiment = experiment
    run_config = tune.RunConfig(
        stop=planted.Until(),
        callbacks=[planted.Logger()],
        storage_path=folder,
        verbose=0,
        checkpoint_config=tune.CheckpointConfig(
            checkpoint_frequency=int(experiment.drawn.has("checkpoint")), checkpoint_at_end=False
        ),
    )
    tuner = tune.Tuner(config.algo_class, param_space=config, run_config=run_config)
    experiment.run = rlwidget.watch(tuner)
    assert not tuner.fit().errors


def _train(config, experiment, folder):
    algo = config.build_algo()
    experiment.clean_up.callback(algo.stop)
    experiment.run = rlwidget.watch(algo)
    algo.train()
    while experiment.go_on():
        if experiment.drawn.has("checkpoint"):
            algo.save_to_path(folder)
        planted.delay("own_loop")
        algo.train()


def run_drawn(drawn, turns_s=TURNS_S):
    with TemporaryDirectory() as folder, ExitStack() as clean_up:
        experiment = Experiment(drawn, clean_up, turns_s)
        (_fit if drawn.under_tune else _train)(config_of(drawn), experiment, folder)
    return experiment


def _positions(drawn, line):
    """Where the line names each cause."""
    line = f"{line.replace(',', ' ,')} "
    every = (WORDS.get(cause.place, (f"planted_{cause.place} ",)) for cause in drawn.causes)
    return [min((line.find(w) for w in words if w in line), default=math.inf) for words in every]


def is_named(drawn, line):
    positions = _positions(drawn, line)
    return positions[0] == min(positions) < math.inf


def judge(drawn, run, measured_gain):
    line, findings = repr(run).splitlines()[0], run.findings
    positions = _positions(drawn, line)
    lead = findings[0] if findings and not line.startswith("Nothing stands out") else None
    gain = getattr(lead, "gain", math.nan)
    if measured_gain < LEAST_GAIN:
        is_right = positions[0] == math.inf
        is_close = is_right or gain <= 1.2 * measured_gain
        blames = not is_close
    else:
        is_right = is_named(drawn, line)
        is_close = is_right and abs(gain / measured_gain - 1) <= 0.2
        is_true = lead is None or drawn.has(*TRUE_OF.get(lead.code, ()))
        is_true = is_true or (lead.code == "cpu-starved" and drawn.is_busy)
        blames = min(positions) == math.inf and not is_true
    return {"line": line, "gain": gain, "named": is_right, "blames": blames, "close": is_close}


@contextmanager
def cluster():
    with TemporaryDirectory() as name, patch.dict(os.environ):
        (installed := Path(name, "site-packages")).mkdir()
        shutil.copy(planted.__file__, installed / "installed_env.py")
        sys.path.append(str(installed))
        np.zeros(len(PLACES), planted.SETTING).tofile(delays := Path(name, "delays"))
        paths = [str(installed), str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
        os.environ.update(PLANTED_DELAYS=str(delays), PYTHONPATH=os.pathsep.join(paths))
        os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - or a busy machine starves them
        start_ray(num_cpus=8)
        # As under Tune. On a busy machine, threads that wait for each other are another cause.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            ray.shutdown()


def main(first_seed, count, folder=None):
    verdicts = []
    with cluster():
        for seed in range(int(first_seed), int(first_seed) + int(count)):
            experiment = run_drawn(drawn := draw(seed))
            run, gain = experiment.run, experiment.gain
            verdicts.append(verdict := judge(drawn, run, gain))
            print(f"\nSeed {seed}: {drawn}\n  measured gain {gain:.2f}: {verdict}", flush=True)
            if folder:
                run.save(Path(folder, f"{seed}.rlrun"))
                Path(folder, f"{seed}.json").write_text(json.dumps(asdict(drawn) | {"gain": gain}))
    named, blamed, close = (sum(v[key] for v in verdicts) for key in ("named", "blames", "close"))
    print(f"\nOf {count}: {named} named, {blamed} blame something innocent, {close} gains in 20%.")


if __name__ == "__main__":
    if sys.argv[1] == "--dead":
        importlib.import_module("deaths").main(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
