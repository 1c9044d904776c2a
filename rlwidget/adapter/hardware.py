"""This machine's CPUs and GPUs as Ray counts them, and the cards that a process may use."""

import os
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from . import hooks
from .hooks import Hooks


def _gpu_manager() -> Any:
    """Ray has one for each maker, and picks it by the cards that it finds."""
    from ray._private.accelerators import get_accelerator_manager_for_resource

    return get_accelerator_manager_for_resource("GPU")


def gpu_maker() -> str:
    """As Ray names it: "Nvidia", also where there is no card, "AMD", "Apple", "Intel"..."""
    if sys.platform == "darwin":  # older Rays count no GPU there
        return "Apple"
    return str(_gpu_manager().__name__.removesuffix("GPUAcceleratorManager"))


@cache
def _apple_gpus(manager: Any) -> int:
    """Ray runs a slow program to find out, and each edit of a plan asks."""
    return int(manager.get_current_node_num_accelerators())


def detected_resources() -> dict[str, float]:
    """This machine as `ray.init()` would count it."""
    from ray._private import utils

    manager, is_apple = _gpu_manager(), gpu_maker() == "Apple"
    gpus = _apple_gpus(manager) if is_apple else manager.get_current_node_num_accelerators()
    visible = manager.get_current_process_visible_accelerator_ids()
    cpus = utils.get_num_cpus(override_docker_cpu_warning=True)
    return {"CPU": cpus, "GPU": gpus if visible is None else min(gpus, len(visible))}


def torch_gpus() -> int | None:
    """None until torch is imported. It asks NVML, so CUDA stays as it is for a later fork."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return int(cuda.device_count()) if hasattr(cuda, "device_count") and cuda else None


def visible_cards() -> dict[str, str | None]:
    """The variables that hide cards from this process; None for one that is not set."""
    names = {"CUDA_VISIBLE_DEVICES", _gpu_manager().get_visible_accelerator_ids_env_var()}
    return {name: os.environ.get(name) for name in names if name}


def use_cards_as_a_driver(visible: Mapping[str, str | None]) -> None:
    """For an actor of rlwidget's own that reserves no GPU, and stands in for the notebook."""
    from ray._private import worker

    for name, value in visible.items():  # older Rays hide every card from it
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # In a worker, RLlib takes the cards that Ray assigned, and without one learns on the CPU.
    Hooks().attach(hooks.WORKER_MODE, lambda _: worker.SCRIPT_MODE)
