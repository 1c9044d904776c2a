"""Use Ray only while it runs: most of its functions would start it otherwise."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .patching import Patches

CLIENT_MESSAGE = (
    "rlwidget cannot see a cluster through Ray Client (ray://...). "
    "Run the notebook on a node of the cluster and call ray.init(address='auto')."
)
_own_lock = threading.RLock()


def _worker_module() -> Any:
    module = sys.modules.get("ray._private.worker")
    return module if hasattr(module, "global_worker") else None


def _shutdown_lock() -> Any:
    return getattr(_worker_module(), "_connect_or_shutdown_lock", _own_lock)


def guard_shutdown(patches: Patches) -> None:
    """Make `ray.shutdown()` wait for `session()` in the versions that have no lock for it."""
    from ray._private import worker

    def disconnect(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with _own_lock:
            return original(*args, **kwargs)

    if _shutdown_lock() is _own_lock:
        patches.wrap(worker, "disconnect", disconnect)


def session_name() -> str | None:
    """For the user's own thread, which must never wait for the poller."""
    worker = getattr(_worker_module(), "global_worker", None)
    if worker is None or not worker.connected:
        return None
    return f"{worker.node.session_name}/{worker.current_job_id.hex()}"


@contextmanager
def session() -> Iterator[str | None]:
    """Yield a name for the current connection, or None. Ray stays up inside the block."""
    with _shutdown_lock():
        yield session_name()


def is_client() -> bool:
    client = sys.modules.get("ray.util.client")
    return bool(client and client.ray.is_connected())


def own_node() -> str:
    return str(_worker_module().global_worker.current_node_id.hex())


def own_job() -> str:
    return str(_worker_module().global_worker.current_job_id.hex())


def own_worker() -> str:
    return str(_worker_module().global_worker.worker_id.hex())


def session_folder() -> str:
    """Ray's folder on this node, which every Ray process on the node shares."""
    return str(_worker_module().global_worker.node.get_session_dir_path())


def actor_id(handle: Any) -> str:
    return str(handle._actor_id.hex())


def free_actor(cls: type, node: str, **options: Any) -> Any:
    """An actor class for `node` that takes no CPU and no bundle."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(cls)
