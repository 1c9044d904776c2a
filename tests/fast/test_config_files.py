import json
import os
import pickle

import pytest
import yaml
from helpers import codes, finding
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import cloudpickle
from ray.air._internal.json import SafeFallbackEncoder
from ray.rllib.algorithms.registry import ALGORITHMS

import rlwidget
from rlwidget.adapter.configs import algorithm_class
from rlwidget.inputs import documents

CLUSTER = "CPU=8 GPU=1"
FLAT = (
    "algorithm: PPO\nenv: CartPole-v1\nnum_env_runners: 6\nnum_cpus_per_env_runner: 2\nlr: 1e-4\n"
)
SHAPES = {
    "flat": FLAT,
    "experiment": """wide:
  run: PPO
  env: CartPole-v1
  config: {num_workers: 6, num_cpus_per_worker: 2, lr: 1e-4}
""",
    "sections": """defaults: [_self_]
algorithm: PPO
environment: {env: CartPole-v1}
env_runners: {num_env_runners: 6, num_cpus_per_env_runner: 2}
training: {lr: 1e-4}
rl_module: {model_config: {fcnet_hiddens: [8]}}
""",
    "wandb": "wandb_version: 1\n"
    + "".join(f"{line.replace(':', ':' + chr(10) + '  value:')}\n" for line in FLAT.splitlines()),
}


def saved(tmp_path, content, name="config.yaml"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def gist(plan):
    return plan.verdict, plan.bundles.to_dict("list"), codes(plan, "error")


def assert_is_the_flat_one(given):
    plan = rlwidget.plan(given, CLUSTER)
    assert (plan.verdict, list(plan.bundles.CPU), plan.config.lr) == ("never", [1, *[2] * 6], 1e-4)
    return plan


@pytest.mark.oldest
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_as_a_file_and_as_a_dict(tmp_path, shape):
    assert_is_the_flat_one(yaml.safe_load(SHAPES[shape]))
    plan = assert_is_the_flat_one(saved(tmp_path, SHAPES[shape]))
    assert "Read from config.yaml: PPO, and" in repr(plan)
    names = {}
    exec(finding(plan, "exceeds-cluster").fixes[0].python, names)
    assert rlwidget.plan(names["config"], CLUSTER).verdict == "fits"


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_as_omegaconfs(shape):
    from omegaconf import OmegaConf

    assert_is_the_flat_one(OmegaConf.create(SHAPES[shape]))


@pytest.mark.oldest
@pytest.mark.parametrize("name", ALGORITHMS)
def test_tunes_params_json_gives_the_plan_of_its_config(tmp_path, name):
    import gymnasium

    try:
        config = algorithm_class(name).get_default_config().environment("CartPole-v1")
    except ImportError:
        pytest.skip("this Ray's DreamerV3 needs TensorFlow")
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=2)
    config.evaluation(evaluation_config={"num_cpus_per_env_runner": 0.5})
    if name in ("BC", "MARWIL", "CQL", "IQL"):
        box = gymnasium.spaces.Box(0, 1)
        config.offline_data(input_="data", dataset_num_iters_per_learner=1)
        config.environment(observation_space=box, action_space=box)
    text = json.dumps(config.to_dict(), sort_keys=True, cls=SafeFallbackEncoder)
    expected = rlwidget.plan(config, CLUSTER)
    for form in (saved(tmp_path, text, "params.json"), tmp_path, json.loads(text)):
        plan = rlwidget.plan(form, CLUSTER)
        assert (gist(plan), plan.config.algo_class.__name__) == (gist(expected), name)
        assert codes(plan) - {"partly-read"} == codes(expected)


@pytest.mark.parametrize(
    "content",
    [
        FLAT.replace("\n", "\r\n"),
        b"\xef\xbb\xbf" + FLAT.encode(),
        FLAT.encode("utf-16"),
        "# a comment\n\n---\n" + FLAT.replace("\n", "  # why\n\n"),
        FLAT.replace(": ", ":\t"),
        FLAT.replace(": 6", ': "6"').replace(": 2", ": '2.0'").replace("PPO", "ppo"),
        FLAT.replace("6", "${size.wide}") + "size: {wide: 6}\nseed: ${oc.env:SEED}\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert_is_the_flat_one(saved(tmp_path, content))


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(35))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", FLAT.replace("algorithm: PPO", ""), 'Pass algorithm="PPO"'),
        ("a.yaml", FLAT.replace("6", "${oc.env:N}"), "num_env_runners is .* only Hydra"),
        ("a.yaml", FLAT + "learners: ${gpu}", "learners is .* only Hydra"),
        ("a.yaml", SHAPES["experiment"] + "deep: {run: DQN}", "'wide' and 'deep'.*FILE#wide"),
        ("a.yaml", FLAT + "num_env_runners: 1", "line 6 sets 'num_env_runners' again"),
        ("a.yaml", "env_runners:\n\tnum_env_runners: 2", "line 2 is indented with a tab"),
        ("a.yaml", "", "holds no settings"),
        ("a.yaml", BOMB, "expands to too many values"),
        ("a.yaml", "a: &a [*a]", "expands without end"),
        ("a.yaml", "[" * 500_000, "too deep"),
        ("a.json", "[" * 500_000, "too deep"),
        ("a.json", '{"env": 1,}', "line 1 is not valid JSON"),
        ("a.yaml", "#" * (2 << 20), "too large; the limit is 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        rlwidget.plan(saved(tmp_path, content, name), CLUSTER)


def test_one_of_several_experiments_is_a_sweep(tmp_path):
    path = saved(
        tmp_path, SHAPES["experiment"] + "deep: {run: DQN, env: a, num_samples: 9, config: {}}"
    )
    assert rlwidget.plan(f"{path}#deep", CLUSTER).sweep.trials == 9


def test_what_is_not_read_is_named(tmp_path):
    more = "callbacks: \"<class 'mine.Logger'>\"\n"
    found = finding(rlwidget.plan(saved(tmp_path, FLAT + more), CLUSTER), "partly-read")
    assert "callbacks" in found.message


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.oldest
@pytest.mark.parametrize("name", ["PPO", "APPO", "IMPALA", "DQN", "SAC"])
def test_a_checkpoint_of_rllibs_defaults_is_read_whole(tmp_path, name):
    state = algorithm_class(name).get_default_config().environment("CartPole-v1").get_state()
    content = {"class": algorithm_class(name), "ctor_args_and_kwargs": ((state,), {})}
    saved(tmp_path, cloudpickle.dumps(content), "class_and_ctor_args.pkl")
    plan = rlwidget.plan(tmp_path, CLUSTER)
    assert "partly-read" not in codes(plan), plan


def test_nothing_in_a_file_or_a_checkpoint_is_run(tmp_path):
    sprung = str(tmp_path / "sprung")
    state = algorithm_class("PPO").get_default_config().env_runners(num_env_runners=9).get_state()
    state["env_config"] = {"trap": Trap(sprung)}
    content = {"class": algorithm_class("PPO"), "ctor_args_and_kwargs": ((state,), {})}
    saved(tmp_path, pickle.dumps(content), "class_and_ctor_args.pkl")
    assert len(rlwidget.plan(tmp_path, CLUSTER).bundles) == 10
    assert_is_the_flat_one(
        saved(tmp_path, f"{FLAT}seed: !!python/object/apply:os.mkdir [{sprung}]")
    )
    assert not os.path.exists(sprung)
    saved(tmp_path, b"\x80\x04Nr\xff\xff\xff\x7f.", "class_and_ctor_args.pkl")
    with pytest.raises(ValueError, match=r"class_and_ctor_args\.pkl: it is too long"):
        rlwidget.plan(tmp_path, CLUSTER)


@settings(max_examples=300)
@given(st.text("ab1 \n\t:-[]{},&*!?<#\"'|", max_size=30), st.sampled_from(["a.yaml", "a.json"]))
def test_any_text_is_read_or_refused(text, name):
    try:
        assert isinstance(documents.parse(text.encode(), name), list)
    except ValueError as error:
        assert str(error).startswith(f"Cannot read {name}: ")
