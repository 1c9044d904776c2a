"""Healthy runs that look like dead ones, and RLlib's own examples: every alarm that they raise.

Usage: false_alarms.py [NAME ...]. The examples run under `rlwidget run`, two at a time.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import rlwidget
from rlwidget.recording.model import Rank

EXAMPLES = [
    "algorithms.vpg_custom_algorithm",
    "connectors.flatten_observations_dict_space",
    "connectors.mean_std_filtering",
    "connectors.prev_actions_prev_rewards",
    "envs.agents_act_in_sequence",
    "envs.agents_act_simultaneously",
    "envs.custom_gym_env",
    "learners.ppo_with_custom_loss_fn",
    "learners.ppo_with_torch_lr_schedulers",
    "learners.separate_vf_lr_and_optimizer",
    "multi_agent.custom_heuristic_policy",
    "multi_agent.different_spaces_for_agents",
    "multi_agent.shared_encoder_cartpole",
    "multi_agent.two_step_game_with_grouped_agents",
    "rl_modules.action_masking_rl_module",
]
TWO_AGENTS = ("multi_agent.", "envs.agents_")
PPO = """
import gymnasium as gym, numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
config = PPOConfig().environment("CartPole-v1")
config.env_runners(num_env_runners=0, num_envs_per_env_runner=8)
config.training(train_batch_size_per_learner=4000, num_epochs=6, minibatch_size=256, lr=1e-3)
config.rl_module(model_config={"fcnet_hiddens": [32, 32]})
"""
OWN = {
    "solved": f"""{PPO}
algo, solved = config.training(vf_loss_coeff=0.01).build_algo(), 0
while solved < 10 and algo.iteration < 100:
    solved += algo.train()["env_runners"]["episode_return_mean"] > 475
""",
    "self-play": f"""{PPO}
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent
def against(name):
    return lambda agent, *_, **__: name if agent else "main"
config.environment(make_multi_agent("CartPole-v1"), env_config={{"num_agents": 2}})
config.multi_agent(policies={{"main", "v0"}}, policy_mapping_fn=against("v0"))
config.training(train_batch_size_per_learner=1000).multi_agent(policies_to_train=["main"])
algo = config.build_algo()
for iteration in range(1, 16):
    algo.train()
    if iteration % 4 == 0:
        spec = RLModuleSpec.from_module(algo.get_module("main"))
        name = f"v{{iteration}}"
        algo.add_module(name, spec, new_agent_to_module_mapping_fn=against(name))
""",
    "masks": f"""{PPO}
import torch
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
class ThreeActions(gym.Wrapper):
    def __init__(self, options):
        super().__init__(gym.make("CartPole-v1"))
        self.action_space = gym.spaces.Discrete(3)
def masked(outputs):
    logits = outputs["action_dist_inputs"]
    forbidden = torch.tensor([False, False, True])
    return outputs | {{"action_dist_inputs": logits.masked_fill(forbidden, -np.inf)}}
class Masked(DefaultPPOTorchRLModule):
    def _forward(self, batch, **more):
        return masked(super()._forward(batch, **more))
    def _forward_train(self, batch, **more):
        return masked(super()._forward_train(batch, **more))
config.environment(ThreeActions).rl_module(rl_module_spec=RLModuleSpec(module_class=Masked))
algo = config.training(use_kl_loss=False).build_algo()
for _ in range(6):
    algo.train()
""",
}


def alarms_of(name):
    words = ["-c", OWN[name]] if name in OWN else ["-m", f"ray.rllib.examples.{name}"]
    if name not in OWN:
        words += ["--stop-iters=4", "--num-env-runners=0", "--verbose=0"]
        words += ["--num-agents=2"] * name.startswith(TWO_AGENTS)
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "rlwidget", "run", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        run = rlwidget.load(Path(folder, "job.rlrun"))
    lines = [
        f"\n{name}: {run.ending}, {len(run.iterations)} iterations",
        *repr(run).splitlines()[:2],
    ]
    lines += [done.stderr[-1500:]] * bool(done.returncode)
    lines += [f"  fault: {notice.text}" for notice in run._recording.notices if notice.is_fault]
    alarms = (one for one in run._recording.history() if one.rank == Rank.ALARM)
    print("\n".join([*lines, *(f"  ALARM {one.finding}" for one in alarms)]), flush=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(alarms_of, sys.argv[1:] or [*OWN, *EXAMPLES]))
