"""py-spy's stacks -> phases, samples and hangs, for processes that have no tracer."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from ...adapter import stacks
from ...common.code import Function, Owner, Place, answerable, is_env_call
from ...common.signs import Stuck
from ..profiling.naming import function_in, is_comprehension, is_ours, waits_for_workers

# Where a file's module begins, if it is installed. Ray may also run from a checkout.
_INSTALLED = re.compile(r".*[/\\](?:(?:site|dist)-packages|lib[/\\]python3[\d.]*)[/\\](.+)\.py")
_RAYS = re.compile(r".*[/\\](ray[/\\](?:rllib|tune|_private|util)[/\\].+)\.py")
_MOST_FRAMES = 80


class Frame(NamedTuple):
    name: str
    path: str
    line: int


@dataclass
class Look:
    """A few seconds of one process."""

    pid: int
    start: float
    end: float
    spans: list[tuple[str, float, float]] = field(default_factory=list)  # phase, start and end
    samples: list[tuple[str, list[Place], float]] = field(default_factory=list)  # with seconds


class _Suspect(NamedTuple):
    """A thread that has been in the same calls throughout the last look."""

    thread: int
    phase: str
    lasting: list[Place]
    is_still: bool
    is_checked: bool = False


def _module(path: str) -> str:
    found = _INSTALLED.fullmatch(path) or _RAYS.fullmatch(path)
    return re.sub(r"[/\\]", ".", found[1]).removesuffix(".__init__") if found else ""


def _lasting(every: Sequence[list[Place]]) -> list[Place]:
    """The calls that all of these stacks are in. The last of them may be at several lines."""
    levels = ({place.function for place in level} for level in zip(*every, strict=False))
    return every[-1][: len(list(takewhile(lambda functions: len(functions) == 1, levels)))]


class StackReader:
    def __init__(self) -> None:
        self._env_packages: set[str] = set()  # each with a dot at its end
        self._suspects: dict[int, _Suspect] = {}  # by pid
        self._unchanged: dict[int, tuple[int, float]] = {}  # a digest, and since when it has held

    def _owner(self, path: str, module: str) -> Owner:
        if f"{module}.".startswith(tuple(self._env_packages)):
            return "user"
        if stacks.is_rllib(module):
            return "rllib"
        return "library" if module or path.startswith("<frozen") else "user"

    def _note_env(self, frames: Iterable[Frame]) -> None:
        """Its classes cannot be seen from outside, but its `step` lies below RLlib's call."""
        is_below = False
        for name, path, _ in frames:
            function = Function(name, path, "library")
            if is_below and is_env_call(function) and (own := stacks.own_package(_module(path))):
                self._env_packages.add(f"{own}.")
            is_below |= stacks.calls_an_env_or_a_callback(function)

    def places(self, frames: Sequence[Frame]) -> list[Place]:
        self._note_env(frames)
        places = []
        for name, path, line in frames:
            module = _module(path)
            if not (is_ours(module) or stacks.is_rays_wrapper(module) or is_comprehension(name)):
                function = function_in(name, path, module, self._owner(path, module))
                places.append(Place(function, line if function.owner == "user" else 0))
        if places and not places[-1].line:
            places[-1] = replace(places[-1], line=frames[-1].line)
        del places[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
        return places

    def _activity(self, stack: list[Place], *, is_main: bool) -> tuple[str, bool]:
        """Its phase, and whether it works: it may wait for workers, or poll them."""
        functions = [place.function for place in stack]
        phase = stacks.phase_of(functions) or ("outside" if is_main else "")
        is_polling = phase in ("other", "outside") and not answerable(functions)
        return phase, bool(phase) and not is_polling and not waits_for_workers(functions)

    def look(self, pid: int, speedscope: Any, start: float, end: float) -> Look:
        """Each thread's samples are evenly spaced, and in the order in which they were taken."""
        shared = [
            Frame(f["name"], f["file"], f["line"] or 0) for f in speedscope["shared"]["frames"]
        ]
        threads, look = speedscope["profiles"], Look(pid, start, end)
        each_s = (end - start) / max((len(one["samples"]) for one in threads), default=1)
        seconds: dict[tuple[str, tuple[Place, ...]], float] = defaultdict(float)
        self._suspects.pop(pid, None)
        for thread in threads:
            keys, is_main = list(map(tuple, thread["samples"])), "MainThread" in thread["name"]
            found = {key: self.places([shared[at] for at in key]) for key in set(keys)}
            doing = {key: self._activity(stack, is_main=is_main) for key, stack in found.items()}
            time = start
            for phase, run in groupby(keys, lambda key: doing[key][0]):  # noqa: B023
                time += (length := each_s * len(list(run)))
                if phase not in ("", "other", "outside"):
                    look.spans.append((phase, time - length, time))
            for key, count in Counter(keys).items():
                if doing[key][1]:
                    seconds[doing[key][0], tuple(found[key])] += count * each_s
            (phase, works), *others = set(doing.values()) or [("", False)]
            if works and not others and phase != "outside":
                number = int(thread["name"].split()[1], 0)
                lasting = _lasting(list(found.values()))
                self._suspects[pid] = _Suspect(number, phase, lasting, len(found) == 1)
        if pid not in self._suspects:
            self._unchanged.pop(pid, None)
        look.samples = [(phase, list(stack), spent) for (phase, stack), spent in seconds.items()]
        return look

    def suspects(self, pid: int) -> bool:
        """Whether a dump is needed: samples cannot tell one long call from many short ones."""
        return pid in self._suspects and not self._suspects[pid].is_checked

    def stuck(self, pid: int, dump: Any, time: float) -> Stuck | None:
        """RLlib's own frames count steps and minibatches, so their variables show any progress."""
        if not (suspect := self._suspects.get(pid)):
            return None
        self._suspects[pid] = suspect._replace(is_checked=True)
        threads = (one for one in dump if suspect.thread in (one["os_thread_id"], one["thread_id"]))
        frames = [frame for thread in threads for frame in thread["frames"]]
        of_rllib = [one for one in frames if stacks.is_rllib(_module(one["filename"]))]
        digest, before = hash(repr(of_rllib)), self._unchanged.get(pid)
        if not (of_rllib and before and before[0] == digest):
            self._unchanged[pid] = digest, time
            return None
        # How much of a core it uses is unknown, so it gets the longer patience of a busy thread.
        signs = suspect.lasting, suspect.is_still, True, 0.0, 1.0
        return Stuck(suspect.phase, before[1], time, *signs)

    def busy_stack(self, dump: Any) -> list[Place]:
        """Of the thread that holds the GIL or, if none does, of the main one."""
        thread = max(dump, key=lambda one: (one["owns_gil"], one["thread_name"] == "MainThread"))
        frames = [Frame(one["name"], one["filename"], one["line"]) for one in thread["frames"]]
        return self.places(frames[::-1])  # a dump has the innermost first

    def keep_only(self, pids: Collection[int]) -> None:
        self._suspects = {pid: one for pid, one in self._suspects.items() if pid in pids}
        self._unchanged = {pid: one for pid, one in self._unchanged.items() if pid in pids}
