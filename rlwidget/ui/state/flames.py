"""Stacks as the boxes of a flame graph: in full, or with all but the user's code folded."""

from collections.abc import Mapping
from typing import NamedTuple

from ...common.code import GARBAGE_COLLECTION, GPU_WORK, Function, Place, answerable
from ...common.words import PARTS, STARTING_PHASES
from ...recording.calls import CallTree
from ...recording.profiles import Stack, time_by_function

_PART_NAMES = PARTS | STARTING_PHASES
_OF_ENVS = ("step", "reset")


class Box(NamedTuple):
    name: str
    where: str
    owner: str  # an `Owner`, or "part" for what folded frames have in common


class Boxes:
    """A function is one box whatever its line, and names the line that most of its time is in."""

    def __init__(self, calls: CallTree, stacks: Mapping[Stack, float]) -> None:
        self._calls, self._times = calls, time_by_function(calls, stacks)
        self._boxes: dict[Function, Box] = {}

    def _box(self, function: Function) -> Box:
        if function not in self._boxes:
            place = Place(function, self._times[function].line)
            self._boxes[function] = Box(function.name, str(place), function.owner)
        return self._boxes[function]

    def full(self, stack: Stack) -> list[Box]:
        return [self._box(function) for function in self._calls.functions(stack.call)]

    def folded(self, stack: Stack) -> list[Box]:
        """Its part, its connector, the user's functions, and what the last of those calls."""
        functions = self._calls.functions(stack.call)
        part, connector = self._calls.part(stack.call, stack.in_child)
        shown = answerable(functions)
        if shown and shown[-1] + 1 < len(functions):
            shown.append(shown[-1] + 1)
        elif not shown and part.startswith("env_"):  # a library's env is as good as one's own
            of_envs = [at for at, function in enumerate(functions) if function.method in _OF_ENVS]
            shown = of_envs[-1:]
        boxes = [self._box(functions[at]) for at in shown]
        if connector and not (boxes and boxes[0].name.startswith(connector)):
            boxes.insert(0, Box(connector, "", "rllib"))
        if functions[-1] in (GARBAGE_COLLECTION, GPU_WORK) and len(functions) - 1 not in shown:
            boxes.append(self._box(functions[-1]))
        if part:
            return [Box(_PART_NAMES[part], "", "part"), *boxes]
        return boxes or [Box("the rest", "", "part")]
