"""The `rlwidget` command, with one module for each of its commands."""

import argparse
from collections.abc import Sequence

from .. import __version__
from . import demo
from .demo import copy_lessons

__all__ = ["copy_lessons", "main"]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="rlwidget")
    parser.add_argument("--version", action="version", version=f"rlwidget {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo.define(commands.add_parser("demo", help="copy the lessons to a folder and open them"))
    options = parser.parse_args(arguments)
    return int(options.run(parser, options))
