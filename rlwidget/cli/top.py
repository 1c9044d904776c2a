"""`rlwidget top`: a run's file, live in a terminal."""

import argparse
import time

_POLL_S = 0.5


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="an .rlrun file; it need not be there yet")
    parser.add_argument("--once", action="store_true", help="print one screen and exit")


def execute(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from rich.console import Console, Group
    from rich.live import Live

    from ..recording.following import FollowedFile
    from ..ui.terminal.screen import screen

    console, file = Console(), FollowedFile(options.file)
    file.begin()

    def drawn() -> Group:
        file.update()
        file.recording.ended = file.is_over
        return screen(file.recording, file.status, *console.size, is_over=file.is_over)

    last = drawn()
    if console.is_terminal and not options.once and not file.is_over:
        try:
            with Live(last, console=console, screen=True, auto_refresh=False) as live:
                while not file.is_over:
                    live.update(last, refresh=True)
                    time.sleep(_POLL_S)
                    last = drawn()
        except KeyboardInterrupt:
            pass  # the way to leave it
    console.print(last)
    return 0 if file.path.exists() else 2
