"""What differs between Jupyter, Colab, marimo and a plain script."""

import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

# For each cell: which of its executions made views, and how to close them.
_cells: dict[object, tuple[Hashable, list[Callable[[], None]]]] = {}


def shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def marimo() -> Any:
    module = sys.modules.get("marimo")
    return module if module and module.running_in_notebook() else None


def shows_widgets() -> bool:
    return hasattr(shell(), "kernel") or marimo() is not None


def thread_class() -> type[threading.Thread]:
    """marimo passes on messages only from its own kind of thread."""
    kind: type[threading.Thread] = marimo().Thread if marimo() else threading.Thread
    return kind


def needs_pushes_from_the_cell() -> bool:
    """Colab may not deliver what a background thread sends while a cell runs."""
    return "google.colab" in sys.modules


def after_each_cell(action: Callable[..., None]) -> None:
    if shell():
        shell().events.register("post_run_cell", action)


def not_after_each_cell(action: Callable[..., None]) -> None:
    if shell() and action in shell().events.callbacks["post_run_cell"]:
        shell().events.unregister("post_run_cell", action)


def execution() -> Hashable:
    """Changes each time that a cell runs."""
    request = getattr(shell(), "parent_header", None) or {}
    return request.get("header", {}).get("msg_id") or getattr(shell(), "execution_count", None)


def _cell() -> object:
    request = getattr(shell(), "parent_header", None) or {}
    about = request.get("metadata") or {}
    colab_id = about.get("colab", {}).get("cell_id")
    return about.get("cellId") or colab_id or request.get("content", {}).get("code")


def cell_name(file: str) -> str | None:
    """As IPython's tracebacks call the cell whose code runs under this file's name."""
    counts = getattr(getattr(shell(), "compile", None), "_filename_map", {})
    found = (count for path, count in list(counts.items()) if os.path.basename(path) == file)
    return next((f"Cell In[{count}]" for count in found), None)


def close_on_rerun(close: Callable[[], None]) -> None:
    """A cell that runs again would otherwise leave its old widgets and threads behind."""
    if (cell := _cell()) is None:
        return
    made_in, closers = _cells.get(cell, (None, []))
    if made_in != execution():
        _close(closers)
    _cells[cell] = execution(), [*closers, close]


def close_earlier_views() -> None:
    close_on_rerun(lambda: None)


def close_all_views() -> None:
    while _cells:
        _close(_cells.popitem()[1][1])


def _close(closers: list[Callable[[], None]]) -> None:
    while closers:
        closers.pop()()


def display_static(html: str, text: str) -> None:
    from IPython.display import display

    display({"text/html": html, "text/plain": text}, raw=True)
