"""`rlwidget run`: starts a plain Python that runs the script, and records how that ends."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from .job import process

_SITE = Path(__file__).parent / "job" / "site"
_VARIABLE = "RLWIDGET_JOB"  # which `sitecustomize.py` reads


def define(parser: argparse.ArgumentParser) -> None:
    options = "[--save-to PATH] [--tensorboard DIR] [--no-profile]"
    parser.usage = f"rlwidget run {options} (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument(
        "--save-to", metavar="PATH", help="job.rlrun by default; under SLURM, job-ID.rlrun"
    )
    parser.add_argument("--tensorboard", metavar="DIR", help="also write event files there")
    parser.add_argument("--no-profile", action="store_true", help="do not profile functions")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="all that would follow `python`")


def with_separator(arguments: Sequence[str]) -> list[str]:
    """With `--` after our own options, so that argparse leaves Python's alone."""
    words, at = list(arguments), 1
    while at < len(words) and re.fullmatch("-h|--.+", words[at]):
        at += 2 if words[at] in ("--save-to", "--tensorboard") else 1
    return words if words[at : at + 1] in ([], ["--"]) else [*words[:at], "--", *words[at:]]


def _read_pythons(words: list[str]) -> tuple[str, str, str]:
    """The letters of its flags, "c" or "m" or nothing, and the code, the module or the script."""
    letters, remaining = "", iter(words)
    for word in remaining:
        if word.startswith("--") or word == "-":
            break
        if not (flags := re.fullmatch("-([^-cmWX]*)([cmWX]?)(.*)", word, re.S)):
            return letters, "", word
        letters += flags[1]
        value = flags[2] and (flags[3] or next(remaining, ""))
        if flags[2] in ("c", "m"):
            return letters, flags[2], value
    return letters, "c", ""


def _check_is_there(kind: str, target: str) -> None:
    """Before the last job's file is moved for this one's."""
    if not kind and not os.path.exists(target):
        raise FileNotFoundError(f"There is no script {target!r:.200}.")
    top = target.partition(".")[0]
    if kind == "m" and not (top and (PathFinder.find_spec(top, [os.curdir]) or find_spec(top))):
        raise FileNotFoundError(f"There is no module {target!r:.200}.")


def _environment(told: dict[str, object]) -> dict[str, str]:
    before = os.environ.get("PYTHONPATH")
    path = os.pathsep.join(filter(None, [str(_SITE), before]))
    kept = {} if before is None else {f"{_VARIABLE}_PYTHONPATH": before}
    return os.environ | kept | {_VARIABLE: json.dumps(told), "PYTHONPATH": path}


def execute(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    words = options.script[options.script[:1] == ["--"] :]
    if words[:1] in (["python"], ["python3"]) and not os.path.isfile(words[0]):
        del words[0]
    if words in ([], ["-m"]):
        parser.error("name a script, or a module after -m")
    letters, *target = _read_pythons(words)
    _check_is_there(*target)
    with process.Relay() as relay:
        # Only now: NumPy starts threads, which must hold them too.
        from ..dashboards.tensorboard import checked_folder
        from .job.file import JobFile

        folder = None if options.tensorboard is None else str(checked_folder(options.tensorboard))
        file = JobFile(options.save_to)
        asked = {"profile": not options.no_profile, "tensorboard": folder}
        environment = _environment({**file.told(), **asked})
        if flag := re.search("[IES]", letters):  # then it reads no sitecustomize.py of ours
            file.warn(
                f"Python's -{flag[0]} keeps rlwidget out of the script, so it is not watched."
            )
            environment = dict(os.environ)
        code = relay.run([sys.executable, *words], environment, file.sign_sigterm, file.cut)
        file.end(code)
        process.end_as(code)
