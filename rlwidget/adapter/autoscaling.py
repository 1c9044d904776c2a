"""Whether the cluster can grow, and by what. Use inside `connection.session()`.

Every cluster runs an autoscaler and publishes its status, but most only mirror their nodes.
"""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..common.nodes import NodeType
from . import connection, daemons

_TIMEOUT_S = 5
_MIRRORED_TYPE = re.compile(r"node_[0-9a-f]{56}")  # made up for each node, from its id
_ANY_NODE = (NodeType(None, math.inf),)


def node_types() -> tuple[NodeType, ...]:
    """What an autoscaler may add; empty if there is none."""
    if published := _published_types():
        return published
    if (monitor := daemons.monitor_options()) is not None:
        path = monitor.get("--autoscaling-config")
        return _configured_types(path) if path else ()
    return _ANY_NODE if _manages_nodes() else ()


def _published_types() -> tuple[NodeType, ...]:
    """Only hosted clusters publish them."""
    from ray._private.state import state

    config = state.get_cluster_config() if hasattr(state, "get_cluster_config") else None
    return tuple(
        NodeType(dict(group.resources) or None, math.inf if most < 0 else most)
        for group in (config.node_group_configs if config else ())
        if (most := group.max_count)
    )


def _configured_types(path: str) -> tuple[NodeType, ...]:
    import yaml

    try:
        config = yaml.safe_load(Path(path).expanduser().read_text())
        return tuple(_types_in(config))
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError):
        return _ANY_NODE


def _types_in(config: Any) -> Iterable[NodeType]:
    in_all = config.get("max_workers", math.inf)
    for name, kind in config["available_node_types"].items():
        default = 0 if name == config.get("head_node_type") else in_all
        if most := min(kind.get("max_workers", default), in_all):
            # A cloud's provider fills in what the file leaves out.
            resources = kind.get("resources") or {}
            yield NodeType(resources if "CPU" in resources else None, most)


def _manages_nodes() -> bool:
    """For an autoscaler that runs elsewhere: on the head, or in a container beside it."""
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    store = connection.driver().gcs_client
    if is_autoscaler_v2(fetch_from_server=True, gcs_client=store):
        reply = GetClusterStatusReply.FromString(store.get_cluster_status(timeout_s=_TIMEOUT_S))
        has_reported = reply.autoscaling_state.autoscaler_state_version > 0
        nodes = reply.cluster_resource_state.node_states
        return has_reported and any(node.instance_id for node in nodes)
    status = json.loads(store.internal_kv_get(b"__autoscaling_status", None, _TIMEOUT_S) or "{}")
    types = status.get("autoscaler_report", {}).get("node_type_mapping", {})
    return not all(map(_MIRRORED_TYPE.fullmatch, types.values()))
