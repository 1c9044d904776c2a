"""Python imports this as it starts, since `rlwidget run` has put its folder on PYTHONPATH."""

import importlib
import os
import sys
from pathlib import Path


def _start() -> None:
    here = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != str(here)]
    sys.path.insert(0, str(here.parents[3]))  # rlwidget may run from a checkout
    try:
        hook = importlib.import_module("rlwidget.cli.job.hook")
    finally:
        del sys.path[0]
    hook.install()
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this one has hidden
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
