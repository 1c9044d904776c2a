import pytest
import yaml
from helpers import codes
from hypothesis import given, settings
from hypothesis import strategies as st

import rlwidget
from rlwidget.inputs.clusters import as_text, resolve_cluster

SCRIPT = """#!/bin/bash
# It's a comment
#SBATCH -J "a -c 3 name" --nodes 2
#SBATCH -c 8  # cores

##SBATCH --nodes=4
#SBATCH --mem-per-cpu=2048 --gres=gpu:a100:2,tmp:9
srun python train.py
#SBATCH --nodes=9
"""
KUBERAY = """kind: ConfigMap
---
kind: RayJob
spec:
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template: {spec: {containers: [{resources: {limits: {cpu: 2, memory: 8Gi}}}]}}
    workerGroupSpecs:
      - minReplicas: 1
        maxReplicas: 3
        rayStartParams: {resources: '"{\\"Sim\\": 2}"'}
        template: {spec: {containers: [{resources: {requests: {cpu: 3500m}}}]}}
      - maxReplicas: 1
        template: {spec: {containers: [{resources: {limits: {cpu: "4", nvidia.com/gpu: 1}}}]}}
"""
AUTOSCALER = """max_workers: 2
head_node_type: head
available_node_types:
  head: {resources: {CPU: 4}}
  wide: {resources: {CPU: 16}, min_workers: 1}
  fast: {resources: {CPU: 8, GPU: 1}, node_config: {InstanceType: g5.2xlarge}}
"""


def read(given):
    return as_text(resolve_cluster(given))


def plan(cluster, **values):
    return rlwidget.plan({"env": "CartPole-v1", **values}, cluster, algorithm="PPO")


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [
        ("-c 8", "CPU=8"),
        ("sbatch -N2 --ntasks-per-node=3 -c2 --mem=1500", "2 x CPU=6 memory=1500MiB"),
        ("--nodes=1 -n 4 -c 2 --mem=16GB -p gpu --time 1:00", "CPU=8 memory=16GiB"),
        ("-n 4 --ntasks-per-node=2 --gpus-per-task=1", "2 x CPU=2 GPU=2"),
        ("-N 2 -n 3", "CPU=2; CPU=1"),
        ("-N 2 -G volta:4 --cpus-per-gpu=5 --mem-per-gpu=8G", "2 x CPU=10 GPU=2 memory=16GiB"),
        ("-N 1 -n 8 -c 2 --overcommit --mem=0", "CPU=2"),
        ("--gres=gpu --mincpus=6", "CPU=6 GPU=1"),
        ("--gres=gpu:2080ti --ntasks-per-gpu=3", "CPU=3 GPU=1"),
        ("salloc -c 4 : -N 2 -c 16", "CPU=4; 2 x CPU=16"),
    ],
)
def test_slurms_flags(flags, nodes):
    assert read(flags) == nodes


@pytest.mark.parametrize("encode", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        (SCRIPT, "2 x CPU=8 GPU=2 memory=16GiB accelerator_type:A100=1"),
        (KUBERAY, "CPU=0 memory=8GiB; CPU=4 Sim=2"),
        (AUTOSCALER, "CPU=4; CPU=16"),
    ],
    ids=["sbatch", "kuberay", "autoscaler"],
)
def test_a_file_by_its_path_or_pasted(tmp_path, text, nodes, encode):
    (path := tmp_path / "my cluster").write_bytes(encode(text).encode())
    assert read(path) == read(str(path)) == read(encode(text)) == nodes


def test_flags_before_a_script_win(tmp_path):
    (path := tmp_path / "job.sbatch").write_text(SCRIPT)
    assert read(f"sbatch -N 1 -c 1 {path}").startswith("CPU=1 GPU=2 memory=2GiB")
    assert "'#SBATCH --nodes=9' is left out" in repr(plan(path))


@pytest.mark.parametrize(
    ("given", "asked"),
    [
        ("-N 2 --exclusive", 'whole nodes.*"2 x CPU=64 GPU=4"'),
        ("--nodes=2-4 -c 8", "leaves their number open"),
        ("#SBATCH --cpus-per-tasks=8", "--cpus-per-tasks is not an sbatch option"),
        ("#SBATCH -c $CORES", "--cpus-per-task must be a whole number"),
        ("#SBATCH --mem=1G --mem-per-cpu=1G", "only one of"),
        ("#!/bin/sh\necho\n#SBATCH -c 8", "no #SBATCH line that sbatch would read"),
        ("-N 99999999 -c 1", "the limit is 10,000"),
        (AUTOSCALER.replace("{CPU: 16}", "{}"), "'wide' leaves its CPUs to its instance type"),
        (AUTOSCALER.replace(", GPU: 1", ""), "'fast' leaves its GPUs"),
        (KUBERAY.replace("requests", "other"), "states no CPUs"),
        ("kind: RayJob\nspec: {clusterSelector: {a: b}}", "the file of the RayCluster"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_left_open_is_asked_for(given, asked):
    with pytest.raises(ValueError, match=asked):
        resolve_cluster(given)


def test_what_slurm_may_lay_out_otherwise_is_said():
    assert "cluster-assumed" in codes(plan("-n 8"), "warning")
    assert "cluster-assumed" not in codes(plan("-N 1 -n 8"))


@pytest.mark.parametrize(
    ("cluster", "runners", "present", "largest"),
    [
        (KUBERAY, 3, "fits", "fits"),
        (KUBERAY, 15, "waits", "fits"),
        (KUBERAY, 16, "never", "never"),
        (yaml.safe_load(AUTOSCALER), 35, "waits", "fits"),
        (yaml.safe_load(AUTOSCALER), 36, "never", "never"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_autoscaling_cluster_is_planned_at_both_sizes(cluster, runners, present, largest):
    planned = plan(cluster, num_env_runners=runners)
    assert (planned.verdict, planned.largest.verdict) == (present, largest)


def test_without_its_autoscaler_kuberay_keeps_its_size():
    planned = plan(KUBERAY.replace("true", "false"), num_env_runners=15)
    assert (planned.verdict, planned.largest) == ("never", None)


WORDS = "-N -n -c -G -O -p --mem --gres --ntasks-per-node --gpus-per-task 0 1 3 2-3 gpu:2 1G : x"


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=8))
def test_any_flags_are_read_or_refused(words):
    try:
        assert resolve_cluster(" ".join(["sbatch", *words])).total["CPU"] >= 1
    except ValueError as error:
        assert len(str(error)) > 20
