"""Reads other processes' stacks with py-spy, which neither pauses nor changes them."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import psutil

from ...common.code import Place
from ...common.signs import Stuck
from .stack_reading import Look, StackReader

# Each reader costs a few hundredths of a core, so only a few run at once, in turns.
_RATE, _LOOK_S, _AT_ONCE = 12, 3, 2 * (os.cpu_count() or 1)
_RETRY_S, _PATIENCE_S = 10.0, 20.0
MISSING = "Phases and hotspots need py-spy. Run `pip install py-spy` there, and watch again."
DENIED = (
    "Phases and hotspots are unknown, since py-spy may not read other processes. Add SYS_PTRACE to "
    "the container's capabilities, or set kernel.yama.ptrace_scope to 0. macOS needs root."
)
NOT_OURS = "Another user's workers are not read, so only their CPU and memory are shown."


@dataclass
class Wanted:
    """Whose stacks the watch asks for. Only processes of this `user` are read."""

    user: str = ""
    sampled: list[int] = field(default_factory=list)
    silent: list[int] = field(default_factory=list)


@dataclass
class Spied:
    looks: list[Look] = field(default_factory=list)
    stuck: dict[int, Stuck] = field(default_factory=dict)  # by pid
    silent_in: dict[int, list[Place]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # why some are not read


class _Call:
    """One run of py-spy. It writes to files that have no name, so nothing can be left behind."""

    def __init__(self, program: str, pid: int, *, is_dump: bool) -> None:
        self.is_dump, self.start = is_dump, perf_counter()
        self._result, self._said = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        file = self._result.fileno()
        record = f"record --idle -f speedscope -r {_RATE} -d {_LOOK_S} -o /dev/fd/{file}"
        words = ("dump --json --locals" if is_dump else record).split()
        self._process = subprocess.Popen(
            [program, *words, "--nonblocking", "--full-filenames", "--pid", str(pid)],
            stdin=subprocess.DEVNULL,
            stdout=self._result if is_dump else self._said,
            stderr=self._said,
            pass_fds=[file],
            start_new_session=True,  # an interrupt of the kernel is not for it
        )

    @property
    def is_over(self) -> bool:
        return self._process.poll() is not None or perf_counter() > self.start + _PATIENCE_S

    def end(self) -> tuple[Any, bool]:
        """Its JSON or None, and whether it was denied."""
        self._process.kill()
        with self._result as result, self._said as said:
            has_worked = self._process.wait() == 0
            result.seek(0)
            said.seek(0)
            is_denied = bool(re.search(rb"(?i)permission|not permitted|requires root", said.read()))
            return json.load(result) if has_worked else None, is_denied


class Spy:
    def __init__(self) -> None:
        beside_python = os.path.dirname(sys.executable)
        self._program = shutil.which("py-spy") or shutil.which("py-spy", path=beside_python)
        self._calls: dict[int, _Call] = {}
        self._due_at: dict[int, float] = {}
        self._reader = StackReader()

    def _collect(self, wanted: Wanted, spied: Spied) -> None:
        for pid, call in [pair for pair in self._calls.items() if pair[1].is_over]:
            del self._calls[pid]
            result, is_denied = call.end()
            self._due_at[pid] = perf_counter() + _RETRY_S * (not result or pid in wanted.silent)
            if is_denied and pid in wanted.sampled:
                spied.notes.append(DENIED)
            if not result:
                continue
            if pid in wanted.silent:
                spied.silent_in[pid] = self._reader.busy_stack(result) if call.is_dump else []
            elif not call.is_dump:
                end = min(perf_counter(), call.start + _LOOK_S)
                spied.looks.append(self._reader.look(pid, result, call.start, end))
            elif stuck := self._reader.stuck(pid, result, call.start):
                spied.stuck[pid] = stuck

    def _may_read(self, pids: Collection[int], user: str, spied: Spied) -> list[int]:
        own = []
        for pid in pids:
            try:
                is_own = psutil.Process(pid).username() == user
            except psutil.Error:
                continue
            own += [pid] if is_own else []
            spied.notes += [] if is_own else [NOT_OURS]
        return own

    def read(self, wanted: Wanted) -> Spied:
        """Returns what has come in since the last time, and waits for nothing."""
        spied = Spied()
        self._collect(wanted, spied)
        if not self._program:
            return Spied(notes=[MISSING] if wanted.sampled else [])
        now, every = perf_counter(), [*wanted.silent, *wanted.sampled]
        self._due_at = {pid: self._due_at.get(pid, -math.inf) for pid in every}
        self._reader.keep_only(every)
        due = (pid for pid, at in self._due_at.items() if at <= now and pid not in self._calls)
        # A suspect's dump goes first, and then those that have waited the longest.
        in_turn = sorted(due, key=lambda pid: (not self._reader.suspects(pid), self._due_at[pid]))
        for pid in self._may_read(in_turn, wanted.user, spied)[: _AT_ONCE - len(self._calls)]:
            is_dump = pid in wanted.silent or self._reader.suspects(pid)
            self._calls[pid] = _Call(self._program, pid, is_dump=is_dump)
        return spied

    def close(self) -> None:
        while self._calls:
            self._calls.popitem()[1].end()
