"""The script's process. It gets every signal that this one gets, once, and this one ends as it did.

Nothing of ours handles a signal in there, so the script finds them as Python leaves them.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

# Faults are of this process itself, and a shell stops and resumes both by their group.
_NOT_PASSED_ON = "KILL STOP TSTP TTIN TTOU SEGV BUS FPE ILL PIPE XFSZ"
_SENDING_S = 0.03  # for a sender to get through all of a job's processes


class _Bystander:
    """A signal that it gets too was sent to the whole job, so the script has it already."""

    def __init__(self, script: int, words: list[str]) -> None:
        # With the script's words, so that `pkill -f` picks both or neither.
        command = [sys.executable, "-I", "-S", "bystander.py", str(script), *words]
        self._process = subprocess.Popen(
            command, cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def _ask(self, number: int) -> bytes:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            os.write(self._process.stdin.fileno(), bytes([number]))
        return os.read(self._process.stdout.fileno(), 1)

    def has_got(self, number: int) -> bool:
        time.sleep(_SENDING_S)
        return self._ask(number) == b"y"

    def dismiss(self) -> None:
        self._ask(0)
        self._process.wait()


class Relay:
    def __enter__(self) -> "Relay":
        """From here on no signal is lost: it waits until the script is there to get it."""
        if sys.platform != "win32":
            own = {getattr(signal, f"SIG{name}") for name in _NOT_PASSED_ON.split()}
            self._held = signal.valid_signals() - own
            self._usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._held)
        return self

    def __exit__(self, *_: object) -> None:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_SETMASK, self._usual_mask)

    def run(
        self,
        command: list[str],
        environment: Mapping[str, str],
        before_sigterm: Callable[[], None],
        after_sigterm: Callable[[], None],
    ) -> int:
        """Returns the exit code or, below zero, the signal that ended it."""
        if sys.platform == "win32":  # where Ctrl-C reaches both, and no other signal can be caught
            started = subprocess.Popen(command, env=environment)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            return started.wait()
        script = os.posix_spawn(command[0], command, environment, setsigmask=self._usual_mask)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # or macOS would drop it
        bystander = _Bystander(script, command[1:])
        while not (ended := os.waitpid(script, os.WNOHANG))[0]:
            if (number := signal.sigwait(self._held)) == signal.SIGCHLD:
                continue
            if number == signal.SIGTERM:
                before_sigterm()
            if not bystander.has_got(number):
                os.kill(script, number)
            if number == signal.SIGTERM:
                after_sigterm()
        if signal.SIGTERM in signal.sigpending():  # the script was quicker to end by it
            before_sigterm()
        bystander.dismiss()
        return os.waitstatus_to_exitcode(ended[1])


def end_as(code: int) -> NoReturn:
    if code < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or ours would replace the script's
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)  # the first process of a container survives that
