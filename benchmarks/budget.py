"""How much of its budget `speed_up` takes, when the budget is tight or the env hangs."""

from time import perf_counter

from harness import start_ray
from workloads import Scripted, light_ppo

import rlwidget

CASES = {
    "CartPole": (light_ppo(4000), (3, 10, 20, 30, 45)),
    "hangs with two envs": (light_ppo(1000, Scripted, hang_with=2), (20, 40)),
    "always hangs": (light_ppo(1000, Scripted, hang_with=1), (15,)),
}

start_ray()
for name, (config, budgets) in CASES.items():
    for budget_s in budgets:
        start = perf_counter()
        result = rlwidget.speed_up(config, budget_s, launch="build")
        share = (perf_counter() - start) / budget_s
        print(f"RESULT {name}: {share:.0%} of {budget_s} s. {result.notes[0]}", flush=True)
