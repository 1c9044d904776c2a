"""Use Ray only while it runs: most of its functions would start it otherwise."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from . import hooks
from .hooks import Hooks

T = TypeVar("T")
CLIENT_MESSAGE = (
    "rlwidget cannot see a cluster through Ray Client (ray://...). "
    "Run the notebook on a node of the cluster and call ray.init(address='auto')."
)
_SHUTDOWN_PATIENCE_S = 10.0

# `_changed` guards the three below, and is never held across a call to Ray.
_changed = threading.Condition()
_callers: list[int] = []  # the threads that are inside `session()`
_closing = threading.Event()
_before_shutdown: list[Callable[[], None]] = []
_patches = Hooks()


def _worker_module() -> Any:
    module = sys.modules.get("ray._private.worker")
    return module if hasattr(module, "global_worker") else None


def _disconnect(call: Callable[[], T]) -> T:
    for last_look in list(_before_shutdown):
        last_look()
    try:
        with _changed:
            _closing.set()
            own = {threading.get_ident()}
            _changed.wait_for(lambda: own.issuperset(_callers), _SHUTDOWN_PATIENCE_S)
        return call()
    finally:
        _closing.clear()


@contextmanager
def guarding_shutdown(last_look: Callable[[], None] = lambda: None) -> Iterator[None]:
    """For whoever calls Ray from a thread of their own.

    `ray.shutdown()` then calls `last_look`, which must not raise, turns new `session()` blocks
    away, and gives the open ones a few seconds to end.
    """
    with _changed:
        if not _before_shutdown:
            _patches.attach(hooks.DISCONNECT, _disconnect)
        _before_shutdown.append(last_look)
    try:
        yield
    finally:
        with _changed:
            _before_shutdown.remove(last_look)
            if not _before_shutdown:
                _patches.undo()


def session_name() -> str | None:
    """A name for the current connection, or None."""
    worker = getattr(_worker_module(), "global_worker", None)
    if worker is None or not worker.connected:
        return None
    return f"{worker.node.session_name}/{worker.current_job_id.hex()}"


@contextmanager
def session() -> Iterator[str | None]:
    """Yield a name for the current connection, or None if Ray must not be called."""
    with _changed:
        name = None if _closing.is_set() else session_name()
        _callers.append(threading.get_ident())
    try:
        yield name
    finally:
        with _changed:
            _callers.remove(threading.get_ident())
            _changed.notify_all()


def start_ray() -> None:
    """As a user's own first call to it would."""
    import ray

    if threading.current_thread() is threading.main_thread():
        ray.init()
        return
    started: Future[object] = Future()

    def start_and_stay() -> None:
        try:
            started.set_result(ray.init())
        except BaseException as error:
            started.set_exception(error)
        else:
            # Linux kills Ray's processes when the thread that started them ends.
            threading.Event().wait()

    threading.Thread(target=start_and_stay, name="parent-of-ray", daemon=True).start()
    started.result()


def default_address() -> str | None:
    """Of the cluster that a plain `ray.init()` would join; None if it would start one."""
    from ray._private.utils import read_ray_address

    address = os.environ.get("RAY_ADDRESS") or read_ray_address()  # which `ray start` leaves
    return None if address == "local" else address or None


def driver() -> Any:
    """Ray's own state for this process."""
    return _worker_module().global_worker


def has_joined() -> bool:
    """Whether the cluster was there before this process called `ray.init`."""
    return not driver().node.head


def is_client() -> bool:
    client = sys.modules.get("ray.util.client")
    return bool(client and client.ray.is_connected())


def own_node() -> str:
    return str(driver().current_node_id.hex())


def own_job_and_worker() -> tuple[str, str]:
    worker = driver()
    return worker.current_job_id.hex(), worker.worker_id.hex()


def session_folder() -> str:
    """Ray's folder on this node, which every Ray process on the node shares."""
    return str(driver().node.get_session_dir_path())


def is_rays_own_program(path: str) -> bool:
    folders = getattr(sys.modules.get("ray"), "__path__", ())
    return any(path.startswith(os.path.abspath(folder) + os.sep) for folder in folders)


def _after_fork() -> None:
    """The threads that a shutdown would wait for are not in the child."""
    global _changed
    _changed = threading.Condition()
    _callers.clear()
    _before_shutdown.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
