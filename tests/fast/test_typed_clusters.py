"""A typed cluster is read as it was meant, or refused with the cause."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlwidget
from rlwidget.inputs.clusters import as_text, resolve_cluster

READ = {
    "nodes=4, cpus=16": "4 x CPU=16",
    "cpus=16 num_nodes=4": "4 x CPU=16",
    "4 nodes, 16 vCPUs each": "4 x CPU=16",
    "4 nodes × 16 CPUs": "4 x CPU=16",
    "4 x (CPU=16, GPU=1)": "4 x CPU=16 GPU=1",
    "vCPU=64": "CPU=64",
    "--num-cpus=64 --num-gpus 2": "CPU=64 GPU=2",
    "\u2013num-cpus=64": "CPU=64",
    "CPU=64 memory=64GB": "CPU=64 memory=64GB",
    "CPU=64 mem=64G": "CPU=64 memory=64GiB",
    "8 CPUs, 1 GPU and 1.5 tb of RAM": "CPU=8 GPU=1 memory=1500GB",
    "CPU=8 memory=64e9 cores=4 allowed_cpus=2": "CPU=8 memory=64GB cores=4 allowed_cpus=2",
    "cpu=64 gpu:a100:2": "CPU=64 accelerator_type:A100=1 GPU=2",
    "--nodes=2 --cpus-per-node=8 --gres=gpu:2": "2 x CPU=8 GPU=2",
    "\ufeff“CPU=8\u00a0GPU=1”  # Ann's; CPU=2": "CPU=8 GPU=1",
    "[{“CPU”: 8, “memory”: “2 GiB”}] # mine": "CPU=8 memory=2GiB",
    "Laptop # mine": "CPU=8",
    "CPU=8; GPU=1; CPU=0": "CPU=8; GPU=1; CPU=0",
    "CPU=8\n2 x GPU=1": "CPU=8; 2 x GPU=1",
    "CPU=8 b=1 g = 2": "CPU=8 b=1 g=2",
}
CUSTOM = """TPU NPU HPU neuron_cores accelerator_type:T4 node:10.0.0.1 node:__internal_head__
TPU-v4-8-head licence worker head gpu_memory cpu_node worker_node node1 gpu_a vram
sim disk env""".split()  # noqa: SIM905


@pytest.mark.parametrize(("text", "meant"), READ.items())
def test_it_is_read_as_meant_and_reads_back(text, meant):
    assert as_text(resolve_cluster(text)) == meant
    assert resolve_cluster(meant) == resolve_cluster(text)


@pytest.mark.parametrize("name", CUSTOM)
def test_a_real_custom_resource_stays_one(name):
    for cluster in (f"CPU=8 {name}=2", [{"CPU": 8, name: 2}]):
        assert resolve_cluster(cluster).total == {"CPU": 8, name: 2}


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ("CPU=8 mem=64", "mem=64 is ambiguous"),
        ([{"CPU": 8, "memory": 64}], "memory=64 is ambiguous"),
        ("CPU=8 GUP=1", "Did you mean GPU"),
        ("CPUU=8", "Did you mean CPU"),
        ("CPU=8 memroy=64e9", "Did you mean memory"),
        ("CPU=8 ram_gb=64", "Did you mean memory"),
        ("CPU=8 ndoes=4", "Did you mean nodes"),
        ("nodes=4 total_cpus=64", "Figures are per node"),
        ("--nodes=2 --cpus=8 --gpus=4", "over all nodes"),
        ("CPU=8 --time=60", "not a resource"),
        ([{"cores": 16}], "not CPU"),
        ("slots=16", "states no CPUs"),
        ("nodes=4; cpus=16", "node of its own"),
        ("CPU: 16\nGPU: 2", "lines are ambiguous"),
        ("#SBATCH --nodes=2\nCPU=8", "Leave out #SBATCH"),
        ("CPU=8 Accelerator_Type:T4=1", "Did you mean accelerator_type:T4"),
        ("nodes=2.5 CPU=8", "whole number"),
        ("2 x nodes=2 CPU=8", "nodes twice"),
        ("cpu=500m", "only memory has a unit"),
        ("CPU=1e9", "the limit is 100,000"),
        ("nodes=1e999 CPU=1", "the limit is 10,000"),
        ([{"vCPU": 8}], "Ray calls it 'CPU'"),
        ([{"CPU": 8, "nodes": 4}], "A dict is one node"),
        ([{"CPU": 8, "GUP": 1}], "Did you mean 'GPU'"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause(cluster, cause):
    with pytest.raises(ValueError, match=cause):
        resolve_cluster(cluster)


def test_a_plan_shows_back_all_that_it_read():
    text = "nodes=2 cpus=8 mem=64G licence=3 cores=4"
    planner = rlwidget.Planner({"env": "CartPole-v1"}, text, algorithm="PPO")
    for shown in (repr(planner), planner._state, planner.plan._repr_html_()):
        assert "2 x CPU=8 memory=64GiB licence=3 cores=4; custom resources: licence" in shown
    planner.close()


one_of = st.sampled_from
CASES = one_of([str.lower, str.upper, str.title])


@st.composite
def typed_nodes(draw):
    nodes, cpus, gpus, memory = (draw(st.integers(1, most)) for most in (9, 256, 8, 999))
    unit, factor = draw(one_of([("GB", 10**9), (" GiB", 2**30), ("G", 2**30), ("e9", 10**9)]))
    figures = [
        (["nodes", "num_nodes", "--nodes", "nnodes"], nodes),
        (["cpu", "cpus", "vcpu", "num_cpus", "--num-cpus", "ncpus", "cpus_per_node"], cpus),
        (["gpu", "gpus", "num_gpus", "--num-gpus", "--gpus-per-node"], gpus),
        (["memory", "mem", "ram", "--mem"], f"{memory}{unit}"),
    ]
    sign = draw(one_of(["=", " = ", ":", ": ", " ", "\u00a0=\u00a0"]))
    parts = [draw(CASES)(f"{draw(one_of(names))}{sign}{value}") for names, value in figures]
    between = draw(one_of([" ", ", ", ",", "\t", "\u00a0", " and ", " | "]))
    frame = draw(one_of(["{}", "\ufeff{}\r\n", "“{}”", " {};", "{}  # CPU=1; it's mine"]))
    text = frame.format(between.join(draw(st.permutations(parts))))
    return text, [{"CPU": cpus, "GPU": gpus, "memory": memory * factor}] * nodes


@settings(max_examples=200)
@given(typed_nodes())
def test_any_case_order_separator_and_unit(typed):
    text, nodes = typed
    assert resolve_cluster(text) == resolve_cluster(nodes)


@given(one_of(["cpus", "gpus", "memory", "nodes", "allowed_cpus"]), st.data(), CASES)
def test_a_slip_in_a_built_in_name_is_never_a_custom_resource(name, data, case):
    at = data.draw(st.integers(1, len(name) - 2))
    head, letter, tail = name[:at], name[at], name[at + 1 :]
    slips = ["", letter * 2, "z"]
    typed = data.draw(
        one_of([*(head + slip + tail for slip in slips), head + tail[0] + letter + tail[1:]])
    )
    try:
        cluster = resolve_cluster(f"CPU=8 {case(typed)}=2")
    except ValueError:
        return
    assert cluster.total.keys() <= {"CPU", "GPU"}
