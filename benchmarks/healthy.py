"""Five minutes each of stock algorithms on real envs: every finding that they raise on the way.

Usage: healthy.py [NAME ...], with the packages that workloads.py names.
With RLWIDGET_KEEP_RUNS=1, the first two minutes of each replace those in `tests/recordings/stock`.
"""

import os
import sys
import time

from harness import ROOT, start_ray
from workloads import STOCK, register_envs

from rlwidget.runs import watching_everything

LENGTH_S, KEPT_S = 300, 120

start_ray(num_cpus=4)
register_envs()
for name in sys.argv[1:] or STOCK:
    is_kept = not os.environ.get("RLWIDGET_KEEP_RUNS")
    with watching_everything(lambda *_: None) as run:
        start, algo = time.monotonic(), STOCK[name].build_algo()
        while time.monotonic() < start + LENGTH_S:
            algo.train()
            if not is_kept and time.monotonic() > start + KEPT_S:
                run.save(ROOT / "tests" / "recordings" / "stock" / f"{name}.rlrun")
                is_kept = True
    algo.stop()
    print(f"\n{name}\n{run!r}\nOn the way:")
    for period in run._recording.findings:
        finding = period.finding
        print(
            f"{period.since:.0f} s: {finding.severity} [{finding.code}] {finding.message}",
            flush=True,
        )
