"""Reading a file runs nothing and ends soon, and no word of a description is lost unsaid."""

import json
import os
import pickle
import random
import sys
import time

import gymnasium as gym
import msgspec
import pytest
import yaml
from helpers import RECORDINGS, codes, finding
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import cloudpickle
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.registry import ALGORITHMS
from test_cluster_files import KUBERAY, SCRIPT, read

import rlwidget
from rlwidget.adapter.configs import algorithm_class
from rlwidget.cli import main
from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.inputs.pickles import read_pickle

PPO = {"algorithm": "PPO", "env": "CartPole-v1"}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, content):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def checkpoint(state):
    content = {"class": algorithm_class("PPO"), "ctor_args_and_kwargs": ((state,), {})}
    return written("class_and_ctor_args.pkl", cloudpickle.dumps(content))


def quickly(read, *arguments):
    """What it gives, or its refusal. The time is of this thread, so a busy machine adds none."""
    start = time.thread_time()
    try:
        return read(*arguments)
    except (ValueError, TypeError, FileNotFoundError) as error:
        return error
    finally:
        assert time.thread_time() - start < 2


@pytest.fixture
def asked_for(monkeypatch):
    class Finder:
        def find_spec(self, name, *_):
            names.extend([name] * name.startswith("planted_"))

    names = []
    monkeypatch.setattr(sys, "meta_path", [Finder(), *sys.meta_path])
    return names


def with_names(value, name):
    """Each way to put the name at one place of a setting."""
    yield name
    yield {"type": name}
    for key, inner in value.items() if isinstance(value, dict) else ():
        if not isinstance(inner, int | float):
            yield {key: name}


@pytest.mark.parametrize(
    "algorithm",
    [pytest.param(one, marks=[pytest.mark.long] * (one != "DQN")) for one in ALGORITHMS],
)
def test_no_setting_makes_a_plan_import_what_it_names(algorithm, asked_for):
    usual = algorithm_class(algorithm).get_default_config().to_dict()
    usual |= {
        "callbacks_class": None,
        "rl_module_spec": None,
        "evaluation_config": {"callbacks": None},
    }
    old_stack = {"enable_rl_module_and_learner": False, "enable_env_runner_and_connector_v2": False}
    for key, value in usual.items():
        ways = () if isinstance(value, int | float) else with_names(value, "planted_module.Own")
        for named in [*ways, *["planted_module:Env-v0"] * (key == "env")]:
            for stack in ({}, old_stack):
                text = json.dumps(
                    {"algorithm": algorithm, "env": "CartPole-v1", **stack, key: named}
                )
                try:
                    repr(rlwidget.plan(written("a.json", text), "CPU=8"))
                except (ValueError, TypeError):
                    continue
                finally:
                    assert asked_for == [], (key, named)


def test_only_the_config_imports_what_a_file_names(monkeypatch):
    monkeypatch.syspath_prepend(os.getcwd())
    code = "from ray.rllib.callbacks.callbacks import RLlibCallback\nclass Own(RLlibCallback): ..."
    written("own_callbacks.py", code)
    plan = rlwidget.plan(
        written("a.json", json.dumps(PPO | {"callbacks": "own_callbacks.Own"})), "CPU=8"
    )
    assert (plan.verdict, "own_callbacks" in sys.modules) == ("fits", False)
    assert "Own" in str(plan.config.callbacks_class)


SHARED = b"N" + b"".join(b"q\x00h\x00\x86" for _ in range(80))
COLLIDING = pickle.dumps([n * (2**61 - 1) for n in range(60_000)])


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x02}N" + pickle.TUPLE1 * 199_000 + b"Ns.",
        b"\x80\x02}" + SHARED + b"Ns.",
        b"\x80\x04}\x8c\x05class(" + SHARED + b"\x91s.",
        b"\x80\x02(" + b"N" * 60_000 + b"tq\x00ca\nb\nq\x01" + b"h\x01h\x00R" * 40_000 + b".",
        b"\x80\x02" + b"ca\nb\n" * 150_000 + b".",
        COLLIDING,
    ],
    ids=["deep", "shared", "in a set", "arguments", "names", "colliding"],
)
def test_a_pickle_that_is_made_to_harm(content):
    refusal = quickly(rlwidget.plan, written("class_and_ctor_args.pkl", content), "CPU=8")
    assert isinstance(refusal, ValueError)


def mutated(content, chance, pieces):
    for _ in range(chance.randint(1, 4)):
        at, repeats = chance.randrange(len(content)), chance.choice([1, 1, 1, 50, 20_000])
        piece = chance.choice([chance.choice(pieces), content[at : at + chance.randint(1, 9)]])
        content = content[:at] + piece * repeats + content[at + chance.randint(0, 5) :]
    return content


def test_fuzzed_pickles(tmp_path):
    whole = (tmp_path / checkpoint(PPOConfig().get_state())).read_bytes()
    steps = [bytes([code]) for code in range(256)]
    for seed in range(150):
        written("a.pkl", mutated(whole, random.Random(seed), steps))
        assert isinstance(
            quickly(read_pickle, tmp_path / "a.pkl", ["ctor_args_and_kwargs"]), dict | ValueError
        )


@pytest.mark.parametrize(
    "text",
    [SCRIPT, "srun -N 2 -c8 --gres=gpu:2 a.py", "2 x CPU=8 mem=4G; 4 cores, 1x A100"],
    ids=["script", "flags", "typed"],
)
def test_fuzzed_clusters(text):
    pieces = [*" \n\t-=:,;#'\"\\x19.([{", "#SBATCH ", "--gres=", "gpu", " -c 1", "ray start "]
    for seed in range(300):
        found = quickly(resolve_cluster, mutated(text, random.Random(seed), pieces))
        assert str(found) if isinstance(found, Exception) else found.nodes


def test_what_is_large_or_no_file_is_refused_quickly():
    os.mkfifo("pipe")
    unknown = yaml.safe_dump(PPO | {f"key_{n}": 1 for n in range(20_000)})
    for read_it, path in [
        (resolve_cluster, written("a.sbatch", "#!/bin/sh\n" + "#SBATCH -c 1\n" * 70_000)),
        (resolve_cluster, written("b.sbatch", "\n" * 900_000)),
        (rlwidget.plan, written("a.yaml", unknown)),
        *((read_it, "pipe") for read_it in (resolve_cluster, rlwidget.plan, rlwidget.load)),
    ]:
        assert isinstance(quickly(read_it, path), ValueError)
    assert main(["top", "pipe"]) == 2


@pytest.mark.parametrize(("length", "said"), [(0, "it is empty"), (200, "it is cut short")])
def test_top_and_watch_say_what_a_cut_file_is(capsys, length, said):
    written("a.rlrun", (RECORDINGS / "version-2.rlrun").read_bytes()[:length])
    assert (main(["top", "a.rlrun"]), said in capsys.readouterr().err) == (2, True)
    with pytest.raises(ValueError, match=said):
        rlwidget.watch("a.rlrun")


def test_a_name_stays_plain_short_and_on_its_line():
    text = repr(rlwidget.plan(PPO | {"env": "\x1b[2Ja\nerror [forged]" + "b" * 3000}, "CPU=8"))
    assert ("\x1b" in text, "\nerror" in text, len(text) < 1500) == (False, False, True)


@pytest.mark.parametrize(
    ("given", "nodes"),
    [
        ("srun -c 2 python train.py -n 100 --num-gpus 4 --n job.yaml", "CPU=2"),
        ("sbatch -p gpu -J -n -c 4 --requeue train.py -c 9", "CPU=4"),
        ("-c 8 --gres=gpu=2", "CPU=8 GPU=2"),
        ("cpu=64,mem=250G,gres/gpu=8", "CPU=64 memory=250GiB GPU=8"),
        ("sbatch -c8 --gpus=a100:1", "CPU=8 GPU=1 accelerator_type:A100=1"),
        ("4 nodes, 16 cores each", "4 x CPU=16"),
        ("16 CPUs, 4x A100", "CPU=16 accelerator_type:A100=1 GPU=4"),
        ({"CPU": 4}, "CPU=4"),
        (
            KUBERAY.replace("spec:\n", "spec:\n  entrypointNumCpus: 3\n", 1),
            "CPU=0 memory=8GiB; CPU=1 Sim=2",
        ),
        (
            KUBERAY.replace(
                "{resources: {requests", "{args: [ray start --num-cpus=2], resources: {requests"
            ),
            "CPU=0 memory=8GiB; CPU=2 Sim=2",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_description_is_read_as_meant(given, nodes):
    assert read(given) == nodes


@pytest.mark.parametrize(
    "given", ["-c 8 --gres=GPU:2", "-c 8 --gres=gpus:2", "sbatch -c 8 2 GPUs", "#SBATCH -c 8 two"]
)
def test_what_may_ask_for_a_gpu_is_never_taken_for_none(given):
    with pytest.raises(ValueError, match=r"--gres=|not a SLURM option"):
        resolve_cluster(given)


@settings(max_examples=200)
@given(
    st.text("abcz", min_size=4, max_size=6),
    st.sampled_from(["{}", "--{}", "--{}=2", "--gres={}:2"]),
    st.booleans(),
)
def test_each_strange_word_among_flags_is_named(word, form, is_script):
    text = f"{'#SBATCH' if is_script else 'srun'} -c 4 {form.format(word)}"
    found = quickly(resolve_cluster, text)
    assert word in (
        str(found) if isinstance(found, Exception) else " ".join(found.notes + found.assumptions)
    )


@pytest.mark.parametrize(
    ("cluster", "verdict", "is_assumed"),
    [
        ("sbatch -N1 -c8 --gpus=a100:1", "fits", False),
        ("sbatch -N1 -c8 --gpus=v100:1", "never", False),
        ("sbatch -N1 -c8 --gpus=1 -C a100", "fits", True),
        (KUBERAY.replace("- maxReplicas: 1", "- replicas: 1"), "fits", True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_card_of_no_stated_type_is_not_called_missing(cluster, verdict, is_assumed):
    card = {
        "num_gpus_per_learner": 1,
        "custom_resources_per_learner": {"accelerator_type:A100": 0.01},
    }
    plan = rlwidget.plan(PPO | {"num_learners": 1, **card}, cluster)
    assert (plan.verdict, "cluster-assumed" in codes(plan)) == (verdict, is_assumed)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("ray start --head --num-cpus=4\nsrun ray start --address=$H", "starts Ray with 4 CPUs"),
        ("ray start --head --num-cpus=$N\npython a.py", "on only one of its 4 nodes"),
        ("ray start --head --num-cpus=16\nsrun ray start --address=$H", None),
    ],
)
def test_a_script_that_gives_ray_less_than_it_is_granted(body, said):
    plan = rlwidget.plan(PPO, f"#SBATCH -N 4 -c 16\n{body}")
    assert (
        said in finding(plan, "cluster-assumed").message
        if said
        else "cluster-assumed" not in codes(plan)
    )


def test_advice_works_where_it_is_given(capsys):
    assert "num_cpus=1 or 36" in repr(rlwidget.plan(PPO, "salloc -c 1 : -c 36 : -c 1"))
    assert "available_node_types" not in str(
        quickly(resolve_cluster, "cluster_name: a\nprovider: {type: local}")
    )
    assert main(["plan", written("a.yaml", "num_env_runners: 2")]) == 2
    assert "--algorithm PPO" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "cpus"),
    [
        ("a.yaml", "algorithm: PPO\nnum_env_runners: 6\nevaluation: {eval_every: 5}", 7),
        ("a.yaml", "algorithm: {env: CartPole-v1, num_env_runners: 6}\nrun_config: {name: a}", 7),
        ("a.yaml#x.y", "n: 6\nx: {y: {num_env_runners: '${n}'}, z: {num_env_runners: 1}}", 7),
        ("a.json", json.dumps(PPO | {"env_config": {"fill": float("nan")}}), 3),
    ],
)
def test_a_projects_file_is_read(name, content, cpus):
    written(name.partition("#")[0], content)
    plan = rlwidget.plan(name, "CPU=8", algorithm="PPO")
    assert (plan.verdict, plan.bundles.CPU.sum(), callable(plan.config.evaluation)) == (
        "fits",
        cpus,
        True,
    )


@pytest.mark.parametrize(
    "content", ["defaults: [algo: ppo]\nlr: 0.1", "algorithm: PPO", "num_cpus: 4"]
)
def test_a_file_whose_settings_were_not_read_gets_no_verdict(content):
    with pytest.raises(ValueError, match=r"Hydra has composed|none of RLlib's settings"):
        rlwidget.plan(written("a.yaml", content), "CPU=8", algorithm="PPO")


def test_a_checkpoint_with_a_large_list_and_one_in_msgpack():
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=5)
    os.mkdir("converted")
    state = {"algorithm_class": "ray.rllib.algorithms.ppo.ppo.PPO", "config": config.serialize()}
    written("converted/algorithm_state.msgpck", msgspec.msgpack.encode(state, enc_hook=str))
    assert len(rlwidget.plan("converted", "CPU=8").bundles) == 6
    config.environment(env_config={"map": [[0.5] * 200 for _ in range(300)]})
    plan = rlwidget.plan(checkpoint(config.get_state()), "CPU=8")
    assert (len(plan.bundles), "env_config" in finding(plan, "partly-read").message) == (6, True)


def test_a_batch_larger_than_the_memory():
    space = gym.spaces.Box(0, 255, (128, 256, 256), "uint8")
    plan = rlwidget.plan(PPOConfig().environment("Own", observation_space=space), "CPU=8 mem=8G")
    assert "a batch of 33.6 GB" in (found := finding(plan, "exceeds-memory")).message
    assert plan.apply(found.fixes[0]).verdict == "fits"
