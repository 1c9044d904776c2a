"""Stock algorithms on real envs, and a PPO that learns little, so that sampling matters.

The real envs need: pip install mujoco ale-py opencv-python-headless mpe2
"""

import gymnasium as gym
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv


def light_ppo(batch, env="CartPole-v1", **env_config):
    config = PPOConfig().environment(env, env_config=env_config)
    return config.training(
        train_batch_size_per_learner=batch, num_epochs=4, minibatch_size=batch // 8
    )


def register_envs():
    """Its functions are local, so that they reach Ray's workers by value."""

    def pong(_):
        env = gym.make("ale_py:ALE/Pong-v5", frameskip=1)
        return wrap_atari_for_new_api_stack(env, framestack=4)

    def simple_spread(_):
        from mpe2 import simple_spread_v4

        return ParallelPettingZooEnv(simple_spread_v4.parallel_env())

    tune.register_env("pong", pong)
    tune.register_env("spread", simple_spread)


STOCK = {
    "APPO-Pong": APPOConfig().environment("pong"),
    "PPO-HalfCheetah": PPOConfig().environment("HalfCheetah-v5"),
    "SAC-HalfCheetah": SACConfig().environment("HalfCheetah-v5"),
    "PPO-PettingZoo": PPOConfig()
    .environment("spread")
    .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared"),
    "DQN-CartPole": DQNConfig().environment("CartPole-v1"),
}
