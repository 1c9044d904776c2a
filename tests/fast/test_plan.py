import copy

import pytest
import ray
from helpers import codes, finding, python
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.registry import ALGORITHMS

import rlwidget
from rlwidget.common import limits as machine
from rlwidget.inputs.clusters import PRESETS, as_text, resolve_cluster

EIGHT = [{"CPU": 8}]


def ppo(**settings):
    return PPOConfig().environment("CartPole-v1").update_from_dict(settings)


def offline(**settings):
    config = BCConfig().environment("CartPole-v1").evaluation(evaluation_interval=1)
    return config.offline_data(input_="data", **settings)


def test_planning_starts_no_ray_and_changes_no_config():
    config = ppo(num_env_runners=64).evaluation(evaluation_config={"explore": False})
    before = copy.deepcopy(config.to_dict())
    plan = rlwidget.plan(config)
    plan.apply(finding(plan, "exceeds-cluster").fixes[0]).config.training(lr=1.0)
    assert not ray.is_initialized()
    assert config.to_dict() == before
    assert "this machine" in repr(plan)


@pytest.mark.oldest
def test_every_role_is_named():
    config = APPOConfig().environment("CartPole-v1").env_runners(num_env_runners=1)
    config.evaluation(evaluation_num_env_runners=1, evaluation_interval=1)
    config.learners(num_learners=1, num_aggregator_actors_per_learner=2)
    tuned = rlwidget.plan(config, EIGHT).bundles
    assert list(tuned.role) == ["main", "env_runner", "eval_runner", "learner"]
    assert list(tuned.CPU) == [1, 1, 1, 3]
    built = rlwidget.plan(config, EIGHT, "build").bundles
    assert list(built.role) == ["env_runner", "eval_runner", "learner", "aggregator", "aggregator"]


@pytest.mark.oldest
def test_learners_are_named_whether_or_not_they_share_a_bundle():
    plan = rlwidget.plan(ppo(num_learners=3), EIGHT)
    assert plan.bundles.groupby("role").CPU.sum().to_dict() == {
        "main": 1,
        "env_runner": 2,
        "learner": 3,
    }
    assert plan.verdict == "fits"


def test_an_empty_main_shifts_no_role():
    config = ppo(num_env_runners=1, num_cpus_for_main_process=0, num_learners=1)
    assert list(rlwidget.plan(config, EIGHT).bundles.role) == ["env_runner", "learner"]


def test_a_runner_pinned_to_a_gpu_only_bundle_will_not_start():
    config = ppo(num_cpus_for_main_process=0, num_learners=1, num_gpus_per_learner=1)
    plan = rlwidget.plan(config, [{"CPU": 8, "GPU": 1}])
    assert plan.verdict == "never"
    assert plan.apply(finding(plan, "invalid-config").fixes[0]).verdict == "fits"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_that_rllib_ships(name):
    settings = {"env": "Pendulum-v1"}
    if name in ("BC", "CQL", "IQL", "MARWIL"):
        settings |= {"input": "data", "dataset_num_iters_per_learner": 1, "evaluation_interval": 1}
        settings |= {"lr": None} if name == "CQL" else {}
    plan = rlwidget.plan(settings, [{"CPU": 16}], algorithm=name)
    asked = ALGORITHMS[name]()[0].default_resource_request(settings).bundles
    assert list(plan.bundles.CPU) == [bundle["CPU"] for bundle in asked]
    assert (plan.verdict, codes(plan, "error", "warning")) == ("fits", set())


def test_a_subclass_bundle_is_other():
    class WithSimulator(PPO):
        @classmethod
        def default_resource_request(cls, config):
            head, *rest = super().default_resource_request(config).bundles
            return tune.PlacementGroupFactory([head, *rest, {"CPU": 2, "licence": 1}])

    plan = rlwidget.plan(ppo(), [{"CPU": 8, "licence": 1}], algorithm=WithSimulator)
    assert list(plan.bundles.role) == ["main", "env_runner", "env_runner", "other"]
    assert list(plan.bundles.licence) == [0, 0, 0, 1]
    assert plan.config.algo_class is WithSimulator


def test_the_old_stack_puts_its_gpu_in_main():
    config = ppo(num_gpus=1).api_stack(False, False)
    plan = rlwidget.plan(config, [{"CPU": 8, "GPU": 1}])
    assert list(plan.bundles.GPU) == [1, 0, 0]
    assert "ignored-gpu-setting" not in codes(plan)


def test_evaluation_overrides_count():
    config = ppo(evaluation_num_env_runners=2, evaluation_interval=1)
    config.evaluation(evaluation_config={"num_cpus_per_env_runner": 2})
    for launch in ("tune", "build"):
        bundles = rlwidget.plan(config, EIGHT, launch).bundles
        assert list(bundles[bundles.role == "eval_runner"].CPU) == [2, 2]


def test_the_first_line_gives_both_ways_where_they_differ():
    line = repr(rlwidget.plan(ppo(), [{"CPU": 2}])).splitlines()[0]
    assert "Won't start under Tune: it needs 3 CPUs, and the cluster has 2" in line
    assert "with build_algo() it starts" in line


def test_check_raises_with_the_findings():
    rlwidget.plan(ppo(), EIGHT).check()
    with pytest.raises(rlwidget.PlanError, match="exceeds-cluster") as raised:
        rlwidget.plan(ppo(num_env_runners=8), EIGHT).check()
    assert raised.value.findings[0].fixes[0].settings == {"num_env_runners": 7}


def test_a_search_space_has_one_variant_per_request():
    config = ppo(num_env_runners=tune.grid_search([2, 4, 16]), lr=tune.loguniform(1e-5, 1e-3))
    config.training(gamma=tune.grid_search([0.9, 0.99]))
    plan = rlwidget.plan(config, EIGHT)
    assert [variant.verdict for variant in plan.variants] == ["fits", "fits", "never"]
    assert plan.verdict == "never"
    narrowed = plan.apply(finding(plan, "exceeds-cluster").fixes[0])
    assert narrowed.config.num_env_runners == {"grid_search": [2, 4]}
    assert narrowed.config.gamma == {"grid_search": [0.9, 0.99]}
    assert narrowed.trials_that_fit == 1
    assert rlwidget.plan(config, EIGHT, "build").verdict == "invalid"


@pytest.mark.parametrize(
    ("domain", "runners"),
    [
        (tune.choice([1, 9]), [1, 9]),
        (tune.randint(6, 9), [6, 7, 8]),
        (tune.qrandint(4, 8, 4), [4, 8]),
        (tune.sample_from(lambda _: 3), [3]),
    ],
)
def test_sampled_domains(domain, runners):
    plan = rlwidget.plan({"num_workers": domain}, EIGHT, algorithm="PPO")
    assert [variant.config.num_env_runners for variant in plan.variants] == runners


@pytest.mark.oldest
def test_a_tuner_and_its_overridden_resources(tmp_path):
    def tuner(trainable):
        storage = tune.RunConfig(storage_path=str(tmp_path))
        return tune.Tuner(trainable, param_space=ppo(), run_config=storage)

    assert codes(rlwidget.plan(tuner("PPO"), EIGHT)) == set()
    cramped = rlwidget.plan(tuner(tune.with_resources(PPO, {"cpu": 4})), EIGHT)
    assert cramped.verdict == "invalid"
    assert finding(cramped, "resources-overridden").severity == "error"
    roomy = tune.with_resources(PPO, tune.PlacementGroupFactory([{"CPU": 2}] * 3))
    plan = rlwidget.plan(tuner(roomy), EIGHT)
    assert (plan.verdict, list(plan.bundles.CPU)) == ("fits", [2, 2, 2])
    assert list(rlwidget.plan(tuner(lambda config: None), EIGHT).bundles.CPU) == [1]


def test_the_slurm_job_is_mended_step_by_step():
    given = {"env": "CartPole-v1", "num_workers": 48, "num_cpus_per_worker": 0, "framework": "tf2"}
    plan = rlwidget.plan(given, [{"CPU": 48, "allowed_cpus": 8}], "build", "PPO")
    wrong = {"invalid-config", "zero-cpu-workers", "cpus-miscounted", "too-many-threads"}
    assert codes(plan) == wrong | {"renamed-setting"}
    assert finding(plan, "cpus-miscounted").fixes[0].python == "ray.init(num_cpus=8)"
    for code in ("invalid-config", "zero-cpu-workers"):
        plan = plan.apply(finding(plan, code).fixes[0])
    assert (plan.verdict, codes(plan)) == ("fits", {"cpus-miscounted"})
    assert (plan.config.num_env_runners, plan.config.num_cpus_per_env_runner) == (8, 1)

    one_each = {**given, "num_cpus_per_worker": 1, "framework": "torch"}
    still = rlwidget.plan(one_each, [{"CPU": 48, "allowed_cpus": 8}], "build", "PPO")
    assert "too-many-threads" in codes(still)


@pytest.mark.parametrize(
    ("code", "config", "nodes", "launch"),
    [
        ("gpu-unused", ppo(), [{"CPU": 8, "GPU": 1}], "tune"),
        ("gpu-invisible", ppo(num_gpus_per_learner=1), [{"CPU": 8}, {"GPU": 1}], "build"),
        ("idle-eval-runners", ppo(evaluation_num_env_runners=1), EIGHT, "tune"),
        ("exceeds-memory", ppo(num_env_runners=7), [{"CPU": 8, "memory": 2e9}], "tune"),
        ("invalid-config", ppo(placement_strategy="spread"), EIGHT, "tune"),
        ("invalid-config", offline(), EIGHT, "tune"),
        ("short-fragments", ppo(num_envs_per_env_runner=128), EIGHT, "tune"),
        ("unknown-setting", ppo(num_learner=1), EIGHT, "tune"),
        ("no-node-fits", ppo(placement_strategy="STRICT_SPREAD"), EIGHT, "tune"),
        (
            "unreserved-data-workers",
            offline(dataset_num_iters_per_learner=1).learners(num_learners=1),
            [{"CPU": 4}],
            "tune",
        ),
    ],
)
def test_a_finding_and_its_first_fix(code, config, nodes, launch):
    plan = rlwidget.plan(config, nodes, launch)
    mended = plan.apply(finding(plan, code).fixes[0])
    assert code not in codes(mended)
    assert mended.verdict == "fits"


def test_offline_training_needs_three_spare_cpus_as_in_real_runs():
    config = offline(dataset_num_iters_per_learner=1)
    assert [rlwidget.plan(config, f"CPU={n}", "build").verdict for n in (2, 3)] == ["never", "fits"]


def test_a_full_replay_buffer_counts_toward_memory():
    import gymnasium

    frames = gymnasium.spaces.Box(0, 255, (84, 84, 4), "uint8")
    config = DQNConfig().environment("Atari", observation_space=frames)
    config.training(replay_buffer_config={"capacity": 1_000_000})
    plan = rlwidget.plan(config, [{"CPU": 8, "memory": 16e9}])
    assert "replay buffer of 28.2 GB" in finding(plan, "exceeds-memory").message


def test_a_tie_between_nodes_is_named():
    config = ppo(num_env_runners=0, num_learners=1, num_gpus_per_learner=1)
    config.resources(num_cpus_for_main_process=4).learners(num_cpus_per_learner=0)
    nodes = [{"CPU": 4, "GPU": 1}, {"CPU": 1, "GPU": 1}]
    plan = rlwidget.plan(config.resources(placement_strategy="STRICT_SPREAD"), nodes)
    assert plan.verdict == "fits"
    assert "placement-tie" in codes(plan)


def test_an_autoscaler_is_named():
    from dataclasses import replace

    growing = replace(resolve_cluster([{"CPU": 1}]), can_autoscale=True)
    assert "autoscaler-may-help" in codes(rlwidget.plan(ppo(), growing))


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/cpu.max": "50000 100000"}, 0.5),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, None),
        (
            {
                "proc/self/cgroup": "5:memory:/a\n4:cpu,cpuacct:/docker/a",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            3,
        ),
        ({}, None),
    ],
)
def test_cgroup_quotas(tmp_path, files, cpus):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine._cgroup_cpus(tmp_path) == cpus


def test_slurm_and_affinity_limit_this_machine(monkeypatch):
    if (machine.cpu_counts().allowed or 0) < 2:
        pytest.skip("needs two cores")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "1(x2)")
    assert (
        "the SLURM allocation allows 1" in finding(rlwidget.plan(ppo()), "cpus-miscounted").message
    )
    monkeypatch.undo()
    if hasattr(machine.psutil.Process, "cpu_affinity"):
        code = """import psutil
from rlwidget.common.limits import cpu_counts
me = psutil.Process(); me.cpu_affinity(me.cpu_affinity()[:1])
print(cpu_counts().allowed, cpu_counts().limited_by)"""
        assert python(code).strip() == "1.0 CPU affinity"


@pytest.mark.parametrize(
    "text",
    [
        "2 x CPU=64 GPU=8; CPU=16",
        "2×cpu: 64, gpu: 8\r\n16 CPUs\r\n",
        "2 nodes with 64 CPUs and 8 GPUs; CPU = 16;",
        '[{"CPU": 64, "GPU": 8}, {"CPU": 64, "GPU": 8}, {"CPU": 16}]',
    ],
)
def test_typed_clusters(text):
    assert as_text(resolve_cluster(text)) == "2 x CPU=64 GPU=8; CPU=16"


def test_presets_and_labels_read_back():
    assert [as_text(resolve_cluster(name)) for name in PRESETS] == list(PRESETS.values())
    assert resolve_cluster("CPU=1 accelerator_type:T4=1").total["accelerator_type:T4"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"config": 42}, "not an AlgorithmConfig"),
        ({"config": PPOConfig}, "Make an instance"),
        ({"config": {}}, "Pass algorithm="),
        ({"config": {}, "algorithm": "ppo"}, "Did you mean 'PPO'"),
        ({"config": {}, "algorithm": "IMPALLA"}, "Did you mean 'IMPALA'"),
        ({"config": ppo(num_env_runners=-1)}, "num_env_runners must be a whole number"),
        ({"config": {"num_rollout_workers": -1}, "algorithm": "PPO"}, "must be a whole number"),
        ({"config": ppo(num_env_runners="4")}, "not '4'"),
        ({"config": ppo(num_gpus_per_learner=float("nan"))}, "num_gpus_per_learner must be"),
        ({"config": ppo(num_env_runners=10**9)}, "the limit is 100,000"),
        ({"config": ppo(num_env_runners=tune.grid_search(range(2000)))}, "the limit is 1,024"),
        ({"launch": "fit"}, "launch must be"),
        ({"cluster": []}, "no nodes"),
        ({"cluster": 4}, "one dict per node"),
        ({"cluster": [{"CPU": -1}]}, "CPU=-1"),
        ({"cluster": [{"cpu": 4}]}, "Ray calls it 'CPU'"),
        ({"cluster": [{"GPU": 0.5}]}, "whole number"),
        ({"cluster": [4]}, "not a dict"),
        ({"cluster": "CPU=1,5"}, "Cannot read '5'"),
        ({"cluster": [{"CPU": 1}] * 10_001}, "the limit is 10,000"),
        ({"cluster": "999999999 x CPU=1"}, "the limit is 10,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        rlwidget.plan(**{"config": ppo(), "cluster": EIGHT, **arguments})


def test_what_rllib_rejects_is_a_verdict_with_its_reason():
    plan = rlwidget.plan(ppo(minibatch_size=9000), EIGHT)
    assert plan.verdict == "invalid"
    assert "`minibatch_size` (9000)" in finding(plan, "invalid-config").message
    misspelt = rlwidget.plan({"evaluation_intervall": 2}, EIGHT, algorithm="PPO")
    assert misspelt.verdict == "invalid"
    mended = misspelt.apply(finding(misspelt, "invalid-config").fixes[0])
    assert (mended.verdict, mended.config.evaluation_interval) == ("fits", 2)
