"""Copies and pickles of what is traced, made from every callback, are what they are unwatched."""

import copy
import io
import pickle
import re
import sys

import pytest
import ray
import torch
from envs import TwoAgents, small_ppo
from helpers import built, faults
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import EnvToModulePipeline

import rlwidget
from rlwidget.runs import watching_everything

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
pytestmark = pytest.mark.usefixtures("ray_8")

HOOKS = [name for name in vars(RLlibCallback) if name.startswith("on_")]
OURS = re.compile(rb"rlwidget(_[0-9a-f]{12})?\.(adapter|remote|watching)")


def saved_by_torch(subject):
    torch.save(subject, file := io.BytesIO())
    return file.getvalue()


def marks_on(subject):
    """The attributes that stand in for a method, or are of a class of ours."""
    return {
        name: "ours" if "rlwidget" in type(value).__module__ else "method"
        for name, value in getattr(subject, "__dict__", {}).items()
        if "rlwidget" in type(value).__module__ or callable(getattr(type(subject), name, None))
    }


def outcomes(subject):
    ways = {"copy": copy.copy, "deepcopy": copy.deepcopy, "torch": saved_by_torch}
    ways |= {"pickle": pickle.dumps, "cloudpickle": ray.cloudpickle.dumps}
    found = {}
    for name, way in ways.items():
        try:
            made = way(subject)
        except Exception as error:
            found[name] = type(error).__name__
            continue
        if isinstance(made, bytes):
            found[name] = "needs rlwidget" if OURS.search(made) else "plain"
        else:
            found[name] = type(made).__name__, made is subject, marks_on(made)
    return found


def subjects_of(arguments):
    algo, runner = arguments.get("algorithm"), arguments.get("env_runner")
    subjects = {"algorithm": algo, "env": arguments.get("env")}
    subjects["metrics"] = arguments.get("metrics_logger")
    if algo is not None:
        runner = algo.env_runner
        subjects |= {"runners": algo.env_runner_group, "learners": algo.learner_group}
    for name in ("module", "_env_to_module", "_module_to_env"):
        subjects[name] = getattr(runner, name, None)
    return {name: one for name, one in (subjects | {"runner": runner}).items() if one is not None}


def copying_callbacks():
    """Each hook copies all that it can reach, once in each process."""

    def hook(name):
        def called(self, **arguments):
            seen = vars(sys).setdefault("copies", {})
            if name not in seen:
                seen[name] = {key: outcomes(one) for key, one in subjects_of(arguments).items()}

        return called

    return type("Copying", (RLlibCallback,), {name: hook(name) for name in HOOKS})


def copies_while_training(algo):
    def taken(_):
        return vars(sys).pop("copies", {})

    def everywhere():
        return [
            taken(None),
            *algo.env_runner_group.foreach_env_runner(taken, local_env_runner=False),
        ]

    everywhere()
    algo.train()
    return everywhere()


def multi_agent():
    config = small_ppo(batch=20).environment(TwoAgents)
    return config.multi_agent(policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent)


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(small_ppo(batch=20), marks=pytest.mark.oldest),
        small_ppo(runners=1, batch=20),
        multi_agent(),
    ],
    ids=["local", "remote", "multi-agent"],
)
def test_every_copy_from_every_callback_is_as_it_is_unwatched(config):
    config.evaluation(evaluation_interval=1, evaluation_duration=1).callbacks(copying_callbacks())
    with built(config) as algo:
        algo.train()
        unwatched = copies_while_training(algo)
        with rlwidget.watch(algo) as run, watching_everything(lambda *_: None) as second:
            watched = copies_while_training(algo)
    assert watched == unwatched
    hooks = {hook for process in watched for hook in process}
    assert {"on_episode_step", "on_sample_end", "on_evaluate_end", "on_train_result"} <= hooks
    assert watched[-1]["on_episode_step"]["module"]["torch"] == "plain"
    for one in (run, second):
        assert (len(one.iterations), faults(one)) == (1, [])
        assert "inference" in set(one.spans.phase)


def test_a_frozen_opponent_stays_frozen_and_is_saved_as_it_is_unwatched():
    taken = {}

    def snapshot(*, env_runner, **_):
        if not taken:
            taken.update(frozen=copy.deepcopy(env_runner.module), live=env_runner.module)
            taken["connectors"] = isinstance(env_runner._env_to_module, EnvToModulePipeline)

    def action_logits(module):
        return module.forward_exploration({"obs": torch.ones(1, 2)})["action_dist_inputs"]

    with built(small_ppo().callbacks(on_episode_step=snapshot)) as algo, rlwidget.watch(algo):
        algo.train()
        before = action_logits(taken["frozen"])
        algo.train()
    assert not torch.equal(before, action_logits(taken["live"]))
    assert torch.equal(before, action_logits(taken["frozen"]))
    assert vars(taken["frozen"]).keys() == vars(taken["live"]).keys()
    assert taken["connectors"]


def test_a_class_that_changes_while_watched_takes_effect(monkeypatch):
    with built(small_ppo()) as algo, rlwidget.watch(algo):
        monkeypatch.setattr(type(algo), "evaluate", lambda self: "reloaded", raising=False)
        assert algo.evaluate() == "reloaded"
        assert algo.train.__self__ is algo
