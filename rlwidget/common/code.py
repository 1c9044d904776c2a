"""Places in Python code, and what a stack of them is a part of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Owner = Literal["user", "rllib", "library"]
_PIPELINE_CALL = ("Pipeline.__call__", "PipelineV2.__call__")
_PART_OF_METHOD = {
    "_try_env_step": "env_step",
    "_try_env_reset": "env_reset",
    "forward_exploration": "inference",
    "forward_inference": "inference",
    "make_callback": "callbacks",
    "make_env": "make_env",
    "_make_batch_if_necessary": "learner_connectors",
    "_update": "forward",
    "compute_gradients": "backward",
    "postprocess_gradients": "optimiser",
    "apply_gradients": "optimiser",
}


@dataclass(frozen=True)
class Function:
    name: str  # qualified, as "Maze.load_level"
    file: str  # relative to its package; for a notebook's code, the cell
    owner: Owner

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class Place:
    function: Function
    line: int

    def __str__(self) -> str:
        file = self.function.file
        if not self.line:
            return file
        return f"{file}, line {self.line}" if file.startswith("Cell ") else f"{file}:{self.line}"


# What takes a thread's time, and has no frame of its own.
GARBAGE_COLLECTION = Function("garbage collection", "gc", "library")
GPU_WORK = Function("the GPU's work", "GPU", "library")


def is_env_call(function: Function) -> bool:
    return function.method in ("step", "reset")


def answerable(stack: Sequence[Function]) -> list[int]:
    """The positions of the user's functions that the innermost call's time belongs to.

    A function answers for the libraries that it calls. It does not answer for RLlib, nor for a
    library's env that it only wraps.
    """
    positions: list[int] = []
    for position, function in enumerate(stack):
        if function.owner == "user":
            positions.append(position)
        elif function.owner == "rllib" or _is_wrapped_env(stack, position):
            positions.clear()
    return positions


def _is_wrapped_env(stack: Sequence[Function], position: int) -> bool:
    called, caller = stack[position], stack[position - 1]
    is_gyms = called.file.startswith(("gymnasium/", "pettingzoo/", "ale_py/"))
    return is_gyms and is_env_call(called) and caller.owner == "user"


def part_of(stack: Sequence[Function], *, in_child: bool) -> str:
    """The part of sampling or learning that a stack is in; empty if it is in none."""
    part = "env_step" if in_child else ""
    for function in stack:
        if part == "env_step" and function.method == "reset":
            return "env_reset"  # a vector env resets inside its step
        if part == "env_step" and function.method == "step" and "vector" not in function.file:
            return part
        if function.owner != "rllib":
            continue
        if not part and function.name.endswith(_PIPELINE_CALL):
            return "connectors"
        if part in ("", "forward"):
            part = _PART_OF_METHOD.get(function.method, part)
    return part


def connector_in(stack: Sequence[Function]) -> str:
    """The class of the connector that a stack is in; empty if it is in none."""
    is_in_pipeline = False
    for function in stack:
        if function.owner == "rllib" and function.name.endswith(_PIPELINE_CALL):
            is_in_pipeline = True
        elif is_in_pipeline:
            return function.name.removesuffix(".__call__") if function.method == "__call__" else ""
    return ""
