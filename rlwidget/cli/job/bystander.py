"""A program of its own, which runs beside the script with all signals blocked.

Asked about a signal, it says whether it has got one. It kills the script if `rlwidget run` dies.
"""

import os
import signal
import sys
from contextlib import suppress


def _answer_until_dismissed(script: int) -> None:
    while asked := os.read(0, 1):
        if not (number := asked[0]):
            return
        if has_got := number in signal.sigpending():
            signal.sigwait([number])
        os.write(1, b"y" if has_got else b"n")
    with suppress(ProcessLookupError):
        os.kill(script, signal.SIGKILL)


if __name__ == "__main__":
    _answer_until_dismissed(int(sys.argv[1]))
