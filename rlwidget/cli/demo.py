"""`rlwidget demo`: copy the lessons to a folder, and open them."""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path


def copy_lessons(folder: Path) -> tuple[int, int]:
    """Returns how many files were copied, and how many were there already."""
    from .. import lessons

    source = lessons.folder()
    copied = kept = 0
    for path in sorted(source.rglob("*")):
        relative = path.relative_to(source)
        if not path.is_file() or any(part.startswith((".", "__")) for part in relative.parts):
            continue
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / relative).open("xb") as copy, path.open("rb") as original:
                shutil.copyfileobj(original, copy)
            copied += 1
        except FileExistsError:
            kept += 1
    return copied, kept


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("rlwidget-lessons"))
    parser.add_argument("--no-open", action="store_true", help="only copy; do not start JupyterLab")


def execute(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    try:
        copied, kept = copy_lessons(options.folder)
    except OSError as error:
        parser.exit(1, f"Cannot copy the lessons to {options.folder}: {error}\n")
    print(f"Copied {copied} files to {options.folder}; left {kept} that were there.", flush=True)
    if options.no_open:
        return 0
    if not importlib.util.find_spec("jupyterlab"):
        parser.exit(
            1, f"To open them, install JupyterLab: {sys.executable} -m pip install jupyterlab\n"
        )
    try:
        command = [sys.executable, "-m", "jupyterlab", "quickstart.ipynb"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
            command.append("--allow-root")
        return subprocess.call(command, cwd=options.folder)
    except KeyboardInterrupt:
        return 130
