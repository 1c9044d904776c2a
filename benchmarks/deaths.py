"""Plants something that kills a run, or its learning, at a drawn place and moment.

`causes.py --dead` runs it. The first line must name the kind, and the place where there is one.
"""

import random
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
import planted
import psutil
from causes import ALGORITHMS, Draw, cluster, config_of, seconds_between_calls
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rlwidget.runs import watching_everything

ITERATIONS_AFTER, LEAK_S, LEAK_FILLS_S = 5, 16, 200
IN_THE_ENV = ("env_step", "wrapper", "env_reset")
IN_RUNNERS = (*IN_THE_ENV, "runner_callback", "connector", "module")
ANYWHERE = (*IN_RUNNERS, "loss", "learner_connector", "main_callback")
# Each kind, with the words that name it and the places where it can be.
KINDS = {
    "observation": ("An observation of", ()),
    "reward": ("A reward of", ()),
    "loss": ("The loss of module", ()),
    "gradient": ("A gradient of module", ()),
    "no updates": ("No update of module", ()),
    "lr": ("Updates change no weight", ()),
    "old weights": ("old weights", ()),
    "no samples": ("reserve is set to train, but gets no samples", ()),
    "collapse": ("has collapsed", ()),
    "stop": ("no result has its stop key", ()),
    "unknown env": ("does not know the env", ()),
    "raising": ("raised ConnectionError", ANYWHERE),
    "swallowed": ("raised ConnectionError", IN_THE_ENV),
    "crashing": ("SIGSEGV", ANYWHERE),
    "aborting": ("SIGABRT", ANYWHERE),
    "leaking": ("grows by", ANYWHERE),
    "leaking_natively": ("native memory", ANYWHERE),
}


@dataclass(frozen=True)
class Death:
    kind: str
    place: str
    iteration: int  # after which it begins
    run: Draw
    learners: int = 0
    value: float = float("nan")

    @property
    def words(self):
        is_named = self.place and self.kind != "leaking_natively"
        return [KINDS[self.kind][0], *[f"planted_{self.place} "] * bool(is_named)]

    @property
    def can_be(self):
        run, is_in_runner = self.run, self.place in IN_RUNNERS
        is_remote = run.runners if is_in_runner else self.learners and self.place != "main_callback"
        return {
            "no samples": run.algorithm == "multi-agent PPO",
            "collapse": run.algorithm == "PPO",
            "stop": run.under_tune,
            "unknown env": run.runners and run.algorithm == "PPO",
            "crashing": run.under_tune or is_remote,  # or it would take this process along
            "aborting": run.under_tune or is_remote,
            # A pipeline's queues fill for a minute, and so nothing is said of its memory.
            "leaking": run.algorithm != "APPO",
            "leaking_natively": run.algorithm != "APPO" and (run.under_tune or is_remote),
        }.get(self.kind, True)


def draw(seed):
    chance = random.Random(f"dead {seed}")
    kind = chance.choice(list(KINDS))
    while True:
        algorithm = chance.choice(ALGORITHMS)
        runners = 1 if algorithm == "APPO" else chance.choice([0, 0, 1, 2])
        run = Draw(algorithm, runners, under_tune=chance.random() < 0.3)
        place, value = chance.choice(KINDS[kind][1] or [""]), chance.choice([np.nan, np.inf])
        death = Death(kind, place, chance.randint(1, 4), run, int(chance.random() < 0.2), value)
        if death.can_be:
            return death


def has_begun():
    """In every process: the place `own_loop` has no other use here."""
    return bool(planted.settings()["seconds"][planted.PLACES.index("own_loop")])


class Spoiled(gym.Wrapper):
    def __init__(self, options):
        super().__init__(planted.Wrapped(options))
        self.spoils, self.steps_left = options["spoils"], 7

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.steps_left -= has_begun()
        if self.steps_left == 0:
            observation = observation + np.float32(self.spoils.get("observation", 0))
            reward += self.spoils.get("reward", 0)
        return observation, reward, *rest


def _spoil_learner(config, death):
    class Learner(config.learner_class):
        def compute_losses(self, **arguments):
            losses = super().compute_losses(**arguments)
            is_due = has_begun() and death.kind == "loss"
            return {name: loss * death.value for name, loss in losses.items()} if is_due else losses

        def compute_gradients(self, losses, **arguments):
            gradients = super().compute_gradients(losses, **arguments)
            if has_begun() and death.kind == "gradient":
                next(one for one in gradients.values() if one is not None).mul_(death.value)
            for optimiser in self._optimizer_parameters if has_begun() else ():
                for group in optimiser.param_groups if death.kind == "lr" else ():
                    group["lr"] = 0.0
            return gradients

    config.learners(learner_class=Learner)


def _keep_old_weights(config):
    class Runner(MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner):
        def set_state(self, state):
            dropped = "rl_module" * has_begun()
            super().set_state({name: part for name, part in state.items() if name != dropped})

    config.env_runners(env_runner_cls=Runner)


def dying_config(death):
    if death.kind == "collapse":
        config = PPOConfig().environment("CartPole-v1")
        config.training(train_batch_size_per_learner=500, lr=0.2, use_kl_loss=False, num_epochs=10)
    else:
        config = config_of(death.run)
    config.env_runners(num_env_runners=death.run.runners).learners(num_learners=death.learners)
    config.fault_tolerance(
        restart_failed_sub_environments=death.kind == "swallowed",
        delay_between_env_runner_restarts_s=1,
    )
    if death.kind in ("observation", "reward"):
        env = make_multi_agent(Spoiled) if config.is_multi_agent else Spoiled
        config.environment(env, env_config={"spoils": {death.kind: death.value}})
    elif death.kind in ("loss", "gradient", "lr"):
        _spoil_learner(config, death)
    elif death.kind == "old weights":
        _keep_old_weights(config)
    elif death.kind == "no samples":
        config.rl_module(rl_module_spec=None)
        names = ["policy_0", "policy_1", "reserve"]
        config.multi_agent(policies=set(names), policies_to_train=names)
    elif death.kind == "no updates" and death.run.algorithm in ("DQN", "SAC"):
        config.training(num_steps_sampled_before_learning_starts=10**7)
    elif death.kind == "no updates" and death.run.algorithm == "APPO":
        config.training(train_batch_size_per_learner=10**7)
    elif death.kind == "no updates":
        config.multi_agent(policies_to_train=[])
    elif death.kind == "unknown env":
        gym.register("Warehouse-v0", entry_point="gymnasium.envs.classic_control:CartPoleEnv")
        config.environment("Warehouse-v0").env_config = {}
    return config


class Course:
    """Its `go_on` is called after each iteration."""

    current = None  # not of the callback, which Tune pickles

    def __init__(self, death):
        self.death, self.iterations, self.until, self.amount = death, 0, 0.0, 0
        if death.kind.startswith("leaking"):
            between_s = seconds_between_calls(death.run.algorithm, death.run.runners)[death.place]
            self.amount = between_s * psutil.virtual_memory().available / LEAK_FILLS_S
        planted.settings()["seconds"] = 0

    def _plant(self, amount):
        harms = [one.__name__ for one in planted.HARMS]
        way = len(planted.WAYS) + harms.index(self.death.kind.replace("swallowed", "raising"))
        planted.settings()[planted.PLACES.index(self.death.place)] = way, amount, 0

    def go_on(self):
        death = self.death
        self.iterations += 1
        if self.iterations == death.iteration:
            planted.settings()["seconds"][planted.PLACES.index("own_loop")] = 1
            is_slow = death.kind.startswith("leaking") or death.run.algorithm == "APPO"
            self.until = time.monotonic() + LEAK_S * is_slow
            if death.place:
                self._plant(self.amount or 1 + death.iteration % 2)
        more = ITERATIONS_AFTER * (2 if death.kind == "collapse" else 1)
        return self.iterations < death.iteration + more or time.monotonic() < self.until


class Ending(tune.Callback):
    """Unlike a stopper, it is nothing by which the trial could be known to end."""

    def __init__(self, folder):
        self.folder = folder

    def on_trial_result(self, **_):
        if not Course.current.go_on():
            Path(self.folder, "done").touch()


def _train(config, death, folder):
    if not death.run.under_tune:
        algo = config.build_algo()
        try:
            while algo.train() and Course.current.go_on():
                pass
        finally:
            algo.stop()
        return

    class Algorithm(config.algo_class):
        def step(self):
            return {**super().step(), "done": Path(folder, "done").exists()}

    Algorithm.__name__ = config.algo_class.__name__
    stop = {"timesteps_total": 1000} if death.kind == "stop" else None
    callbacks = [Ending(folder)]
    ending = tune.RunConfig(stop=stop, callbacks=callbacks, storage_path=folder, verbose=0)
    ending.checkpoint_config = tune.CheckpointConfig(checkpoint_at_end=False)
    tune.Tuner(Algorithm, param_space=config, run_config=ending).fit()


def run_drawn(death):
    Course.current = Course(death)
    config, watching = dying_config(death), watching_everything(lambda *_: None)
    with TemporaryDirectory() as folder, suppress(Exception), watching as run:
        _train(config, death, folder)
    planted.settings()["seconds"] = 0
    planted.KEPT.clear()
    return run


def judge(death, run):
    line = repr(run).splitlines()[0]
    is_named = all(word in f"{line} " for word in death.words)
    is_alarm = any(one.severity != "info" for one in run.findings[:1])
    # The right kind without its place blames nothing else.
    return {"line": line, "named": is_named, "blames": is_alarm and death.words[0] not in line}


def main(first_seed, count, folder=None):
    verdicts = []
    with cluster():
        for seed in range(int(first_seed), int(first_seed) + int(count)):
            run = run_drawn(death := draw(seed))
            verdicts.append(verdict := judge(death, run))
            print(f"\nSeed {seed}: {death}\n  {verdict}", flush=True)
            if folder:
                run.save(Path(folder, f"{seed}.rlrun"))
    named, blamed = (sum(one[key] for one in verdicts) for key in ("named", "blames"))
    print(f"\nOf {len(verdicts)}: {named} named first, {blamed} blamed on something else.")
