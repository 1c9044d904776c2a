"""The `rlwidget` command, with one module for each of its commands. Each imports late."""

import argparse
import io
import sys
from collections.abc import Sequence

from .. import __version__
from ..common.words import printable
from . import compare, demo, plan, report, run, top
from .demo import copy_lessons

__all__ = ["copy_lessons", "main"]

_COMMANDS = {
    "plan": (plan, "say whether a config file will start on a cluster"),
    "run": (run, "run a script as it is, and record it"),
    "top": (top, "follow a recording in the terminal"),
    "report": (report, "summarise a recording"),
    "compare": (compare, "say what has changed between two recordings"),
    "demo": (demo, "copy the lessons to a folder and open them"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="rlwidget")
    parser.add_argument("--version", action="version", version=f"rlwidget {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, purpose) in _COMMANDS.items():
        module.define(commands.add_parser(name, help=purpose, allow_abbrev=name != "run"))
    words = list(sys.argv[1:] if arguments is None else arguments)
    options = parser.parse_args(run.with_separator(words) if words[:1] == ["run"] else words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may lack "×"
        sys.stdout.reconfigure(errors="replace")
    module, _ = _COMMANDS[options.command]
    try:
        return int(module.execute(parser, options))
    except (OSError, TypeError, ValueError) as error:
        print(f"rlwidget {options.command}: {printable(str(error))}", file=sys.stderr)
        return 2
