"""The job's file, from outside the script: its path and beginning, its end, and the last lines."""

import json
import os
import re
import shutil
import signal
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...common.files import real_path, unused_name
from ...common.signs import CRASH, Ending, Error
from ...common.words import describe_error, printable
from ...recording import reading, writing
from ...recording.endings import end_run
from ...recording.growing import GrowingFile, PathTaken, is_recording
from ...recording.store import Recording

GOT_SIGTERM = "The job got SIGTERM, perhaps at its time limit or from scancel."
BY_SIGTERM = Ending("killed", Error("SIGTERM", None))
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")
_SHOWS_LIFE_EVERY_S = 3.0
AFTER_THE_END = "over-requested"  # the finding that only the last lines give


def say(text: str) -> None:
    """Past `logging` and `sys.stderr`, which are the script's to set up."""
    with suppress(OSError):
        os.write(2, f"{printable(text)}\n".encode(errors="backslashreplace"))


def _signal_name(number: int) -> str:
    return {int(one): one.name for one in signal.Signals}.get(number, f"signal {number}")


def _how_it_ended(code: int) -> str:
    if code > 0:
        return f"The script exited with code {code}."
    return f"The script was ended by {_signal_name(-code)}."


def _ending_by(code: int, crash_log: str) -> Ending:
    from ...remote.profiling.errors import crash_in

    if code >= 0:
        return Ending("failed", exit_code=code) if code else Ending("finished")
    if (name := _signal_name(-code)) in _CRASHES:
        return Ending("failed", crash_in(crash_log) or Error(name, None, CRASH))
    return Ending("interrupted") if name == "SIGINT" else Ending("killed", Error(name, None))


def _usual_name() -> str:
    rays = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}").get("metadata", {})
    job = rays.get("job_submission_id") or os.environ.get("SLURM_JOB_ID")
    return f"job-{re.sub(r'[^A-Za-z0-9_.-]', '-', job)}.rlrun" if job else "job.rlrun"


def _job_path(save_to: str | None) -> Path:
    given = Path(save_to or _usual_name()).expanduser()
    # Ray's jobs run in a copy of their working directory, which it deletes afterwards.
    if "runtime_resources" in Path.cwd().parts and not given.is_absolute():
        given = Path.home() / "ray_results" / given
        given.parent.mkdir(parents=True, exist_ok=True)
    path = real_path(given)
    if (
        path.suffix != ".rlrun"
        and path.is_file()
        and path.stat().st_size
        and not is_recording(path)
    ):
        raise ValueError(
            f"{save_to} is not a recording, so it is not overwritten. Give --save-to another path."
        )
    return path


class JobFile:
    """The script writes it in between. The two share a folder of `signs`."""

    def __init__(self, save_to: str | None) -> None:
        path, self._begun = _job_path(save_to), Recording()
        try:
            self._file = GrowingFile(self._begun, path)  # it is ours until this process ends
        except PathTaken:
            self._file = GrowingFile(self._begun, unused_name(path))
            self.warn(f"Another job writes {path.name}, so this one writes {self._file.path.name}.")
        self._signs = Path(tempfile.mkdtemp(prefix="rlwidget-"))
        self._sigterm_sign, self._crash_log = self._signs / "sigterm", self._signs / "crash"
        self._crash_log.touch()
        self._endings: list[str] = []
        threading.Thread(target=self._show_life, daemon=True).start()

    def _show_life(self) -> None:
        """A script may work for long before it imports RLlib."""
        while True:
            time.sleep(_SHOWS_LIFE_EVERY_S)
            self._file.show_life()

    def told(self) -> dict[str, object]:
        return {
            "path": str(self._file.path),
            "started_at": self._begun.started_at,
            "notices": [notice.text for notice in self._begun.notices],
            "sigterm_sign": str(self._sigterm_sign),
            "crash_log": str(self._crash_log),
            "moved_to": str(self._signs / "moved"),
            "writer": self._begun.writer,
        }

    def warn(self, text: str) -> None:
        self._begun.notice(text, is_warning=True)
        say(f"rlwidget: {text}")

    def sign_sigterm(self) -> None:
        self._endings = [GOT_SIGTERM]
        with suppress(OSError):
            self._sigterm_sign.touch()

    def cut(self) -> None:
        """At once: SLURM kills what is left as soon as the batch script itself has ended."""
        self._make_whole(BY_SIGTERM)

    def _make_whole(self, ending: Ending) -> Recording | None:
        with suppress(OSError):  # something else has written there, and the script has made way
            self._file.path = (self._signs / "moved").readlink()
        try:
            recording = reading.load(self._file.path)
            if recording.started_at != self._begun.started_at:
                return None
            if self._endings and recording.grant:
                recording.grant = replace(recording.grant, has_finished=False)
                kept = (one for one in recording.findings if one.finding.code != AFTER_THE_END)
                recording.findings = list(kept)
            there = {notice.text for notice in recording.notices}
            for text in [*(notice.text for notice in self._begun.notices), *self._endings]:
                if text not in there:
                    recording.notice(text, is_warning=text not in self._endings)
            if not recording.ending:
                # Ray turns a SIGTERM that only the script has got into an exit code.
                is_rays_exit = ending.exit_code == signal.SIGTERM and recording.nodes
                end_run(recording, BY_SIGTERM if is_rays_exit else ending)
            writing.save(recording, self._file.path)
        except (OSError, ValueError) as error:
            say(f"rlwidget: The run cannot be saved ({describe_error(error)}).")
            return None
        return recording

    def end(self, code: int) -> None:
        """`code` is the script's exit code or, below zero, the signal that ended it."""
        crash_log = ""
        with suppress(OSError):
            crash_log = self._crash_log.read_text(errors="replace")
        if crash_log:
            say(crash_log)
        ending = BY_SIGTERM if self._endings else _ending_by(code, crash_log)
        if code and not (self._endings and code == -signal.SIGTERM):
            self._endings.append(_how_it_ended(code))
        recording = self._make_whole(ending)
        shutil.rmtree(self._signs, ignore_errors=True)
        self._file.release()
        if recording:
            from ...ui.terminal.report import report_text

            lines = [report_text(recording, with_findings=False)]
            findings = (period.finding for period in recording.active_findings())
            lines += [str(finding) for finding in findings if finding.code == AFTER_THE_END]
            say("\n".join([f"\nrlwidget: the run is in {self._file.path}", *lines]))
