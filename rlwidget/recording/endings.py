"""How a run has ended, and what that makes of its trials."""

import hashlib
import os
import socket
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from ..common.signs import Ending
from ..common.states import ENDED_STATES, RunEnd
from .store import Recording

# Of a writer on another machine, only its silence is known.
_CUT_OFF_AFTER_S = 60.0


def end_run(recording: Recording, ending: Ending) -> None:
    """A run has not finished if one of its trials has failed."""
    states = {trial.state for trial in recording.trials.values()}
    for trial in recording.trials.values():
        goes_on_unwatched = ending.how == "finished" and trial.launch != "build"
        if trial.state not in ENDED_STATES and not goes_on_unwatched:
            has_started = any(change.state != "pending" for change in trial.changes)
            recording.set_state(trial, ending.how if has_started else "never-started")
        trial.is_stopping = False
    worse: tuple[RunEnd, ...] = ("killed", "failed", "interrupted")
    if ending.how != "finished":
        recording.sweeps = {name: replace(s, is_over=True) for name, s in recording.sweeps.items()}
        recording.waits = []
    elif how := next((one for one in worse if one in states), None):
        ending = Ending(how)
    recording.ending, recording.goes_on = ending, False
    recording.version += 1


def _this_machine() -> str:
    """The same only among processes that can see each other."""
    facts = [socket.gethostname()]
    with suppress(OSError):
        facts += [Path("/proc/sys/kernel/random/boot_id").read_text()]
        facts += [os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def this_writer() -> str:
    return f"{_this_machine()}:{os.getpid()}"


def is_writer_alive(recording: Recording) -> bool | None:
    """None if it is on another machine."""
    machine, _, pid = recording.writer.partition(":")
    if machine != _this_machine():
        return None
    try:
        return bool(psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def end_if_cut_off(recording: Recording, path: Path, read: os.stat_result, heard_at: float) -> None:
    """For a growing file, of which `read` is the status from before it was read."""
    is_alive = is_writer_alive(recording)
    if is_alive is None:
        is_alive = time.time() - heard_at < _CUT_OFF_AFTER_S
    recording.goes_on = recording.ending is None
    with suppress(FileNotFoundError):
        now = path.stat()
        if (now.st_ino, now.st_size) != (read.st_ino, read.st_size):
            return  # it may have ended well since
    if recording.goes_on and not is_alive:
        end_run(recording, Ending("cut-off"))
