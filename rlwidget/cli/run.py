"""`rlwidget run`: this process becomes a plain Python that runs the script, with a hook in it."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from .job.hook import VARIABLE

_SITE = Path(__file__).parent / "job" / "site"


def define(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rlwidget run [--save-to PATH] [--no-profile] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "--save-to", metavar="PATH", help="job.rlrun by default; under SLURM, job-ID.rlrun"
    )
    parser.add_argument("--no-profile", action="store_true", help="do not sample stacks")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="as for python")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="with its own arguments")
    parser.set_defaults(run=_run)


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from ..recording.growing import GrowingFile
    from ..recording.store import Recording

    words = options.script[options.script[:1] == ["--"] :]
    if options.module is not None:
        words = ["-m", *options.module, *options.script]
    elif words[:1] in (["python"], ["python3"]) and not os.path.isfile(words[0]):
        del words[0]
    if words in ([], ["-m"]):
        parser.error("name a script, or a module after -m")
    job = os.environ.get("SLURM_JOB_ID")
    recording = Recording()
    # Now, so that a bad path is refused before the script has begun.
    file = GrowingFile(recording, options.save_to or (f"job-{job}.rlrun" if job else "job.rlrun"))
    file.release()
    before = os.environ.get("PYTHONPATH")
    told = {
        "path": str(file.path),
        "profile": not options.no_profile,
        "started_at": recording.started_at,
        "notices": [notice.text for notice in recording.notices],
        "python_path": before,
    }
    path = os.pathsep.join(filter(None, [str(_SITE), before]))
    environment = os.environ | {VARIABLE: json.dumps(told), "PYTHONPATH": path}
    command = [sys.executable, *words]
    if os.name == "nt":  # which cannot replace a process
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)
