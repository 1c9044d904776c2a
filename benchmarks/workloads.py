"""Five workloads on RLlib's default resource settings, each with a grid of other settings."""

from itertools import product

import harness  # noqa: F401  (finds the tests' envs)
from envs import Scripted
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig


def light_ppo(batch, env="CartPole-v1", **env_config):
    config = PPOConfig().environment(env, env_config=env_config)
    return config.training(train_batch_size_per_learner=batch, num_epochs=4, minibatch_size=500)


def grid(runners, envs, modes=("sync",), **more):
    axes = {
        "num_env_runners": runners,
        "num_envs_per_env_runner": envs,
        "gym_env_vectorize_mode": modes,
        **more,
    }
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def sampling_grid(batch):
    """No fragment is shorter than 31 steps: `speed_up` keeps to such a floor too."""
    points = grid((0, 1, 2, 4, 8), (1, 4, 16, 64)) + grid((1, 2, 4), (4, 16), ("async",))
    return [
        point
        for point in points
        if batch / max(1, point["num_env_runners"]) / point["num_envs_per_env_runner"] >= 31
    ]


def heavy_evaluation():
    config = light_ppo(1000, Scripted, length=20, wait_s=0.001)
    config.evaluation(evaluation_interval=1, evaluation_num_env_runners=1, evaluation_duration=40)
    points = grid(
        (1, 2),
        (1, 8),
        evaluation_num_env_runners=(1, 2, 4),
        evaluation_parallel_to_training=(False, True),
        evaluation_config=[{"num_envs_per_env_runner": 1}],
    )
    return config, points


WORKLOADS = {
    "cheap": (light_ppo(4000), sampling_grid(4000)),
    "waits": (light_ppo(1000, Scripted, length=20, wait_s=0.004), sampling_grid(1000)),
    "learner-bound": (
        light_ppo(1000).training(num_epochs=30, minibatch_size=128),
        sampling_grid(1000),
    ),
    "evaluation": heavy_evaluation(),
    "cpu-heavy (APPO)": (
        APPOConfig()
        .environment(Scripted, env_config={"length": 20, "spin_s": 0.0005})
        .reporting(min_time_s_per_iteration=2),
        # Other numbers of envs would change the batch: APPO learns from whole samples.
        grid((1, 2, 4), (1, 2, 5, 10), num_learners=(0, 1)),
    ),
}
