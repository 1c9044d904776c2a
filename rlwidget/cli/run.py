"""`rlwidget run`: starts a plain Python that runs the script, and records how that ends."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from .job import process

_SITE = Path(__file__).parent / "job" / "site"
_VARIABLE = "RLWIDGET_JOB"  # which `sitecustomize.py` reads


def define(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rlwidget run [--save-to PATH] [--no-profile] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "--save-to", metavar="PATH", help="job.rlrun by default; under SLURM, job-ID.rlrun"
    )
    parser.add_argument("--no-profile", action="store_true", help="do not sample stacks")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="all that would follow `python`")
    parser.set_defaults(run=_run)


def with_separator(arguments: Sequence[str]) -> list[str]:
    """With `--` after our own options, so that argparse leaves Python's alone."""
    words, at = list(arguments), 1
    while at < len(words) and re.fullmatch("-h|--.+", words[at]):
        at += 2 if words[at] == "--save-to" else 1
    return words if words[at : at + 1] in ([], ["--"]) else [*words[:at], "--", *words[at:]]


def _flag_that_keeps_us_out(words: list[str]) -> str:
    """With one of these, Python reads neither PYTHONPATH nor `sitecustomize.py`."""
    remaining = iter(words)
    for word in remaining:
        if not (flags := re.fullmatch("-([^-cmWX]*)([cmWX]?)(.*)", word)):
            break
        if found := re.search("[IES]", flags[1]):
            return f"-{found[0]}"
        if flags[2] in ("c", "m"):
            break
        if flags[2] and not flags[3]:
            next(remaining, None)  # its value
    return ""


def _environment(told: dict[str, object]) -> dict[str, str]:
    before = os.environ.get("PYTHONPATH")
    path = os.pathsep.join(filter(None, [str(_SITE), before]))
    kept = {} if before is None else {f"{_VARIABLE}_PYTHONPATH": before}
    return os.environ | kept | {_VARIABLE: json.dumps(told), "PYTHONPATH": path}


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    words = options.script[options.script[:1] == ["--"] :]
    if words[:1] in (["python"], ["python3"]) and not os.path.isfile(words[0]):
        del words[0]
    if words in ([], ["-m"]):
        parser.error("name a script, or a module after -m")
    with process.holding_signals() as relay:
        from .job.file import JobFile  # only now: NumPy starts threads, which must hold them too

        job = os.environ.get("SLURM_JOB_ID")
        # Now, so that a bad path is refused before the script has begun.
        file = JobFile(options.save_to or (f"job-{job}.rlrun" if job else "job.rlrun"))
        environment = _environment({**file.told(), "profile": not options.no_profile})
        if flag := _flag_that_keeps_us_out(words):
            file.warn(f"Python's {flag} keeps rlwidget out of the script, so it is not watched.")
            environment = dict(os.environ)
        code = relay.run([sys.executable, *words], environment, file.sign_sigterm, file.cut)
        file.end(code)
        process.end_as(code)
