"""The nodes of a RayCluster, a RayJob or a RayService, as KubeRay's operator starts them."""

import json
import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from ...common.resources import covers
from ...common.words import amounts
from .described import INSTEAD, Described, Group, part, whole_number

SPEC_OF_KIND = {
    "RayCluster": (),
    "RayJob": ("rayClusterSpec",),
    "RayService": ("rayClusterConfig",),
}
_UNITS = {
    "": 1.0,
    "m": 0.001,
    **{letter: 1000.0**power for power, letter in enumerate("kMGTP", 1)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)},
}
_QUANTITY = re.compile(r"(\d{0,18}\.?\d{1,18}(?:[eE][+-]?\d{1,2})?)([A-Za-z]{0,2})", re.A)
_GPU = re.compile(r".*gpu|nvidia\.com/mig-\d+g\.\d+gb", re.I)
_PARAMETERS = {"num-cpus": "CPU", "num-gpus": "GPU", "memory": "memory"}
_ACCELERATORS = {"google.com/tpu": "TPU", "aws.amazon.com/neuroncore": "neuron_cores"}


def _quantity(value: object, name: str) -> float:
    found = _QUANTITY.fullmatch(str(value).strip())
    if not found or found[2] not in _UNITS:
        raise ValueError(f"{name} must be a quantity such as 2, 500m or 8Gi, not {value!r:.60}.")
    return round(float(found[1]) * _UNITS[found[2]], 6)


def _as_rays(stated: Mapping[str, object], *, keeps_others: bool) -> dict[str, float]:
    resources: dict[str, float] = {}
    for name, value in sorted(stated.items(), reverse=True):
        rays = {"cpu": "CPU", "memory": "memory"}.get(name.lower())
        if rays := rays or ("GPU" if _GPU.fullmatch(name) else None):
            amount = math.ceil(_quantity(value, name))
            resources |= {rays: float(amount)} if amount or keeps_others else {}
        elif keeps_others or name in _ACCELERATORS:
            resources[_ACCELERATORS.get(name, name)] = _quantity(value, name)
    return resources


def _custom(text: object) -> dict[str, float]:
    """JSON, quoted once more for the shell."""
    try:
        quoted = str(text).strip()
        found = json.loads(quoted if quoted.startswith("{") else shlex.split(quoted)[0])
        return {str(name): float(value) for name, value in found.items()}
    except (ValueError, TypeError, AttributeError, IndexError):
        raise ValueError(
            f"rayStartParams' resources must be JSON with amounts: {text!r:.60}."
        ) from None


def _node(group: Mapping[str, Any], name: str) -> dict[str, float]:
    containers = part(group, "template", "spec").get("containers")
    container = containers[0] if isinstance(containers, list) and containers else {}
    limits, requests = (part(container, "resources", kind) for kind in ("limits", "requests"))
    node = _as_rays({"cpu": requests.get("cpu", 0)}, keeps_others=False)
    node |= _as_rays({str(key): limits[key] for key in limits}, keeps_others=False)
    parameters = part(group, "rayStartParams")
    for parameter, resource in _PARAMETERS.items():
        if parameter in parameters:
            node[resource] = whole_number(parameters[parameter], parameter)
    node |= _custom(parameters["resources"]) if "resources" in parameters else {}
    own = part(group, "resources")
    node |= _as_rays({str(key): own[key] for key in own}, keeps_others=True)
    # KubeRay leaves a container's own `ray start` alone.
    command = f"{container.get('command')} {container.get('args')}".partition("ray start")[2]
    for parameter, value in re.findall(r"--(num-[cg]pus)[= ]([^\s'\";]+)", command):
        node[_PARAMETERS[parameter]] = whole_number(value, f"The container's --{parameter}")
    if "CPU" not in node:
        raise ValueError(f"{name} states no CPUs. Give its first container a cpu limit, {INSTEAD}.")
    if 0 < math.ceil(allowed := _quantity(limits.get("cpu", 0), "cpu")) < node["CPU"]:
        node["allowed_cpus"] = allowed
    return node


def _workers(group: object, *, autoscales: bool) -> Group:
    spec = part({"A worker group": group}, "A worker group")

    def number(key: str, default: int) -> int:
        return default if spec.get(key) is None else whole_number(spec[key], key)

    least, most = number("minReplicas", 0), number("maxReplicas", 2**31 - 1)
    hosts = number("numOfHosts", 1)
    present = min(max(number("replicas", 0), least), most)
    most = most if autoscales else present
    if _is_on(spec.get("suspend")) or not most:
        return Group({}, 0, 0)
    return Group(
        _node(spec, f"The group {spec.get('groupName')!r:.60}"), present * hosts, most * hosts
    )


def _is_on(value: object) -> bool:
    return str(value).lower() == "true"


def read_resource(resource: Mapping[str, Any]) -> Described:
    spec = part(resource, "spec", *SPEC_OF_KIND[resource["kind"]])
    if "headGroupSpec" not in spec:
        raise ValueError(
            f"This {resource['kind']} has no headGroupSpec. Pass the file of the RayCluster that "
            f"it runs on, {INSTEAD}."
        )
    if not isinstance(groups := spec.get("workerGroupSpecs") or [], list):
        raise ValueError("workerGroupSpecs must be a list.")
    autoscales = _is_on(spec.get("enableInTreeAutoscaling"))
    head = Group(_node(part(spec, "headGroupSpec"), "The head group"), 1, 1)
    described = Described([head, *(_workers(group, autoscales=autoscales) for group in groups)])
    return _beside_driver(described, part(resource, "spec"))


def _beside_driver(described: Described, job: Mapping[str, Any]) -> Described:
    """A RayJob's script holds what its `entrypoint…` keys ask for, on the first node with room."""
    keys = {"CPU": "entrypointNumCpus", "GPU": "entrypointNumGpus", "memory": "entrypointMemory"}
    asked = {name: _quantity(job[key], key) for name, key in keys.items() if job.get(key)}
    asked |= _custom(job["entrypointResources"]) if job.get("entrypointResources") else {}
    if not asked:
        return described
    for at, (has, present, most) in enumerate(described.groups):
        if present and covers(has, asked):
            left = {name: value - asked.get(name, 0) for name, value in has.items()}
            left["GPU"] = math.floor(left.get("GPU", 0))
            described.groups[at : at + 1] = Group(left, 1, 1), Group(has, present - 1, most - 1)
            described.notes.append(f"The job's script holds {amounts(asked)}, which is left out.")
            return described
    raise ValueError(f"No node has the {amounts(asked)} that the job's entrypoint asks for.")
