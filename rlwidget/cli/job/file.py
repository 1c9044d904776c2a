"""The job's file, from outside the script: its beginning, how the job ended, and the last lines."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...common.words import describe_error, printable
from ...recording import reading, writing
from ...recording.growing import GrowingFile
from ...recording.store import Recording

GOT_SIGTERM = "The job got SIGTERM, as at its time limit or from scancel."
AFTER_THE_END = "over-requested"  # the finding that only the last lines give


def say(text: str) -> None:
    """Past `logging` and `sys.stderr`, which are the script's to set up."""
    with suppress(OSError):
        os.write(2, f"{printable(text)}\n".encode(errors="backslashreplace"))


def _how_it_ended(code: int) -> str:
    if code > 0:
        return f"The script exited with code {code}."
    names = {int(one): one.name for one in signal.Signals}
    return f"The script was ended by {names.get(-code, f'signal {-code}')}."


class JobFile:
    """The script writes it in between. The file `sigterm_sign` tells the script of SIGTERM."""

    def __init__(self, path: str, sigterm_sign: Path) -> None:
        self._begun, self._sigterm_sign = Recording(), sigterm_sign
        self._file = GrowingFile(self._begun, path)  # it is ours until this process ends
        self._endings: list[str] = []

    def told(self) -> dict[str, object]:
        return {
            "path": str(self._file.path),
            "started_at": self._begun.started_at,
            "notices": [notice.text for notice in self._begun.notices],
            "sigterm_sign": str(self._sigterm_sign),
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
        self._make_whole()

    def _make_whole(self) -> Recording | None:
        try:
            recording = reading.load(self._file.path)
            if recording.started_at != self._begun.started_at:
                return None  # something else has written there, and the script has made way
            if self._endings and recording.grant:
                recording.grant = replace(recording.grant, has_finished=False)
                kept = (one for one in recording.findings if one.finding.code != AFTER_THE_END)
                recording.findings = list(kept)
            there = {notice.text for notice in recording.notices}
            for text in [*(notice.text for notice in self._begun.notices), *self._endings]:
                if text not in there:
                    recording.notice(text, is_warning=text not in self._endings)
            writing.save(recording, self._file.path)
        except (OSError, ValueError) as error:
            say(f"rlwidget: The run cannot be saved ({describe_error(error)}).")
            return None
        return recording

    def end(self, code: int) -> None:
        """`code` is the script's exit code or, below zero, the signal that ended it."""
        if code and not (self._endings and code == -signal.SIGTERM):
            self._endings.append(_how_it_ended(code))
        recording = self._make_whole()
        self._sigterm_sign.unlink(missing_ok=True)
        self._file.release()
        if recording:
            from ...ui.terminal.report import report_text

            lines = [report_text(recording, with_findings=False)]
            findings = (period.finding for period in recording.active_findings())
            lines += [str(finding) for finding in findings if finding.code == AFTER_THE_END]
            say("\n".join([f"\nrlwidget: the run is in {self._file.path}", *lines]))
