"""Each finding, provoked in a real run."""

import os
import subprocess
import sys
import time

import causes
import psutil
import pytest
import ray
from envs import Scripted, small_ppo
from helpers import built, codes, eventually, finding, first_line, keep, watched
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

import rlwidget
from rlwidget.runs import watching_everything

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("ray_8")]


def test_one_slow_runner_whose_env_waits():
    config = small_ppo(runners=2, batch=280, wait_s=0.012, slow_runner=2)
    run = watched(config.env_runners(num_cpus_per_env_runner=2), 4)
    keep(run, "slow-runner")
    assert finding(run, "straggler").message.startswith("Runner 2 samples for")
    assert "4 CPUs reserved" in finding(run, "idle-reservation").message
    bound = finding(run, "sampling-bound")
    assert "on runner 2" in first_line(run)
    assert "mostly blocked" in bound.message
    assert bound.fixes[0].settings["gym_env_vectorize_mode"] == "async"


def test_a_heavy_learner_but_not_during_warm_up_and_not_flickering(tmp_path):
    class Slow(PPOTorchLearner):
        def before_gradient_based_update(self, **arguments):
            time.sleep(1)
            super().before_gradient_based_update(**arguments)

    def train_at(share):
        """One iteration in which learning takes this share. Returns whether the finding holds."""
        last = run.iterations.iloc[-1]
        rest_s = last.total_s - last.learn_s - 20 * float(wait_s.read_text())
        wait_s.write_text(str(max(0, last.learn_s / share - last.learn_s - rest_s) / 20))
        algo.train()
        return "learner-bound" in codes(run)

    def share():
        return run.iterations.learn_s[1:].sum() / run.iterations.total_s[1:].sum()

    wait_s = tmp_path / "wait_s"
    wait_s.write_text("0")
    config = small_ppo(batch=20, control=str(wait_s)).training(num_epochs=2)
    with built(config.learners(learner_class=Slow)) as algo, rlwidget.watch(algo) as run:
        algo.train()
        assert [train_at(0.6), train_at(0.6)] == [False, True]
        keep(run, "heavy-learner")
        fixes = finding(run, "learner-bound").fixes
        for _ in range(3):
            assert train_at(0.48), "it flickered"
        assert 0.5 < share() < 0.55, "the share must end just below the threshold"
    (fewer_epochs,) = [fix for fix in fixes if "num_epochs" in fix.python]
    assert "changes what is learned" in fewer_epochs.summary


@pytest.mark.long
def test_heavy_evaluation():
    run = watched(small_ppo().evaluation(evaluation_interval=1, evaluation_duration=50), 4)
    keep(run, "heavy-evaluation")
    assert finding(run, "evaluation-bound").fixes[0].settings["evaluation_parallel_to_training"]


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux")
@pytest.mark.long
def test_runners_that_share_one_core():
    with built(small_ppo(runners=3, batch=300, spin_s=0.002)) as algo:
        core = psutil.Process().cpu_affinity()[:1]
        algo.env_runner_group.foreach_env_runner(
            lambda _: os.sched_setaffinity(0, core), local_env_runner=False
        )
        with rlwidget.watch(algo) as run:
            for _ in range(4):
                algo.train()
    keep(run, "shared-core")
    assert finding(run, "cpu-starved").fixes[0].settings["num_env_runners"] == 1


def test_an_envs_child_processes_count_to_its_runner():
    config = small_ppo(runners=1, spin_s=0.02)
    config.env_runners(num_envs_per_env_runner=2, gym_env_vectorize_mode="async")
    usage = watched(config, 3).usage.query("worker == 'runner 1'")
    assert usage.cpu_cores.median() > 0.7


@pytest.mark.long
def test_endless_episodes_and_a_leak():
    run = watched(small_ppo(length=10**9, wait_s=0.01, leak_bytes=600_000), 8)
    keep(run, "endless-episodes")
    assert "No episode has ended in 800 steps" in finding(run, "no-episodes").message
    assert "The main process's memory grows" in finding(run, "memory-growth").message


@pytest.mark.long
def test_sampling_that_times_out():
    run = watched(small_ppo(runners=1, wait_s=0.012).env_runners(sample_timeout_s=0.5), 2)
    keep(run, "sample-timeout")
    late = finding(run, "sample-timeout")
    assert "nothing is learned" in late.message
    assert late.fixes[0].settings["sample_timeout_s"] >= 2


@pytest.mark.long
def test_an_envs_own_actor_that_finds_no_room():
    class WithSimulator(Scripted):
        def __init__(self, options):
            super().__init__(options)
            self.simulator = ray.remote(num_cpus=64)(type("Simulator", (), {})).remote()

    with watching_everything(lambda *_: None) as run, built(small_ppo().environment(WithSimulator)):
        eventually(lambda: "stuck-pending" in codes(run))
        keep(run, "actor-without-room")
        stuck = finding(run, "stuck-pending")
    assert "1 Simulator actor cannot start: it needs 64 CPUs" in stuck.message
    assert stuck.severity == "error"


@pytest.mark.parametrize(
    "config",
    [
        PPOConfig().training(train_batch_size_per_learner=1000, num_epochs=4),
        DQNConfig()
        .training(num_steps_sampled_before_learning_starts=50)
        .reporting(min_sample_timesteps_per_iteration=100),
        APPOConfig().reporting(min_time_s_per_iteration=2),
    ],
    ids=["PPO", "DQN", "APPO"],
)
@pytest.mark.long
def test_a_healthy_run_raises_no_warning(config):
    run = watched(config.environment("CartPole-v1"), 7, after_first_samples=True)
    keep(run, f"healthy-{config.algo_class.__name__}")
    assert set(run.history.severity) == {"info"}, run.history  # so the rules have run
    assert any(one.code.endswith("-bound") for one in run.findings)


@pytest.mark.long
def test_an_env_that_waits_in_the_main_process():
    run = watched(small_ppo(batch=100, wait_s=0.012), 3)
    keep(run, "waiting-env")
    assert "mostly blocked" in finding(run, "sampling-bound").message


@pytest.mark.long
@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux")
def test_a_main_process_that_shares_its_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(3)]
    try:
        run = watched(small_ppo(), 4)
    finally:
        os.sched_setaffinity(0, cores)
        for other in others:
            other.kill()
    keep(run, "starved-main")
    assert finding(run, "cpu-starved").message.startswith("The main process spends")


@pytest.mark.long
@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux")
def test_a_learner_whose_threads_wait_for_a_core():
    class Crowded(PPOTorchLearner):
        def update(self, *args, **kwargs):
            from causes import busy_machine  # here, since the runner unpickles this class too

            with busy_machine():
                return super().update(*args, **kwargs)

    config = small_ppo(runners=1).training(num_epochs=40).learners(learner_class=Crowded)
    run = watched(config.rl_module(model_config={"fcnet_hiddens": [256, 256]}), 4)
    keep(run, "starved-learner")
    assert "waiting for a core" in first_line(run)
    assert finding(run, "cpu-starved").fixes[0].python == "torch.set_num_threads(1)"


@pytest.mark.long
def test_a_runner_that_gets_next_to_no_core():
    """Ray gives its workers a lower priority than other programs have."""
    with built(small_ppo(runners=1)) as algo, causes.busy_machine(), rlwidget.watch(algo) as run:
        for _ in range(3):
            algo.train()
    assert finding(run, "cpu-starved").message.startswith("The env runner spends")
    fixes = [fix.settings or {} for one in run.findings for fix in one.fixes]
    assert not any(settings.get("num_env_runners", 0) > 1 for settings in fixes)


@pytest.mark.long
def test_runners_that_each_wait_for_their_episode():
    class Uneven(Scripted):
        def reset(self, **options):
            self.episodes = vars(self).get("episodes", self.runner) + 1
            self.options["length"] = 200 if self.episodes % 2 else 20
            return super().reset(**options)

    config = small_ppo(runners=2, batch=40, wait_s=0.005).environment(Uneven)
    run = watched(config.env_runners(batch_mode="complete_episodes"), 7)
    keep(run, "uneven-episodes")
    assert finding(run, "straggler").fixes[0].settings == {"batch_mode": "truncate_episodes"}


@pytest.mark.long
def test_a_large_model_that_learns_on_one_thread():
    config = small_ppo().training(
        train_batch_size_per_learner=256, minibatch_size=256, num_epochs=20
    )
    config.rl_module(model_config={"fcnet_hiddens": [1024, 1024]}).learners(num_learners=1)
    run = watched(config, 4)
    keep(run, "one-thread")
    assert "the learner has one thread" in first_line(run)
    exec(finding(run, "learner-threads").fixes[0].python, {"config": config})
    mended = watched(config, 4)
    assert "learner-threads" not in codes(mended)
    assert mended._recording.trials["PPO"].workers["learner 1"].torch_threads > 1


@pytest.mark.long
def test_appo_that_samples_more_than_its_learner_takes():
    class Slow(APPOTorchLearner):
        def before_gradient_based_update(self, **arguments):
            time.sleep(0.8)
            super().before_gradient_based_update(**arguments)

    config = APPOConfig().environment(Scripted).env_runners(rollout_fragment_length=10)
    config.learners(learner_class=Slow).training(train_batch_size_per_learner=20)
    run = watched(config.reporting(min_time_s_per_iteration=3), 3, after_first_samples=True)
    keep(run, "slow-async-learner")
    assert "the learner trains on 2" in finding(run, "samples-dropped").message
    assert (run.iterations.learn_s[-3:] > run.iterations.sample_s[-3:]).all()
