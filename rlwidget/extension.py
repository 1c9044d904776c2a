"""`%load_ext rlwidget`. Loading imports nothing heavy; each magic imports what it needs."""

import sys
import time

from IPython.core.interactiveshell import InteractiveShell

from .adapter.ray_types import Algorithm, AlgorithmConfig
from .ui.notebook import hosts, magics


def load(shell: InteractiveShell) -> None:
    def rlplan(line: str) -> object:
        """Open the planner on a config, a dict of settings or a Tuner.

        %rlplan CONFIG [--cluster NODES] [--launch tune|build] [--algorithm NAME]

        NODES is a list such as [{"CPU": 16, "GPU": 1}], text such as 4 x CPU=64 GPU=8, or a
        preset such as gpu-cluster. `planner = %rlplan config` keeps it, for `planner.config`.
        """
        name, config, options = magics.parse_plan_line(line, shell.ev)
        from .inputs.configs import Named
        from .planner import Planner

        planner = Planner(Named(name, config), **options)
        if hosts.shows_widgets():
            hosts.close_on_rerun(planner.close)
            planner._ipython_display_()
        return planner

    def rlwatch(line: str, cell: str) -> object:
        """Watch what this cell builds, trains or fits.

        %%rlwatch [NAME] [--no-profile] [--save-to PATH] [--tensorboard DIR]

        NAME is set to the run. Watching ends with the cell, and the data stays. PATH is written
        as the run goes, for `rlwidget.load`. DIR gets event files for TensorBoard.
        """
        asked = magics.parse_watch_line(line)
        from .runs import watching_everything

        options = asked.save_to, asked.profile, asked.tensorboard
        with watching_everything(_warn_if_it_will_hang, *options) as run:
            if asked.name:
                shell.user_ns[asked.name] = run
            return magics.run_body(shell, cell)

    magics.add_magic(shell, "line", rlplan)
    magics.add_magic(shell, "cell", rlwatch)


def unload(shell: InteractiveShell) -> None:
    magics.remove_magic(shell, "line", "rlplan")
    magics.remove_magic(shell, "cell", "rlwatch")
    if runs := sys.modules.get(f"{__package__}.runs"):
        for run in runs.attached_runs():
            run.detach()
    hosts.close_all_views()


def _warn_if_it_will_hang(algo: Algorithm, config: AlgorithmConfig) -> None:
    from .plans import plan

    # The workers of an algorithm that was just stopped take a moment to go.
    for _ in range(5):
        if (planned := plan(config, launch="build", algorithm=type(algo))).verdict != "waits":
            break
        time.sleep(0.3)
    if planned.verdict in ("never", "waits"):
        fate = "hang" if planned.verdict == "never" else "hang until resources are freed"
        lines = [f"rlwidget: this build will {fate}. Interrupt the kernel to change the config."]
        lines += [str(finding) for finding in planned.findings if finding.severity != "info"]
        print("\n".join(lines), flush=True)
