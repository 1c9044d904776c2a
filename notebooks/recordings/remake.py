"""Runs the lessons for real, and keeps their runs for machines that have too little memory."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).parent

with TemporaryDirectory() as fresh:
    os.environ["RLWIDGET_RECORD_TO"] = fresh
    os.environ.pop("MEM_LIMIT", None)
    for lesson in sorted(HERE.parent.glob("[0-9]-*.ipynb")):
        print(lesson.name, flush=True)
        NotebookClient(nbformat.read(lesson, as_version=4), timeout=600).execute()
    shutil.copytree(fresh, HERE, dirs_exist_ok=True)
