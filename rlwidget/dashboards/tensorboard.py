"""Event files for TensorBoard, in a folder for each trial."""

import html
import re
from collections import OrderedDict
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..common.files import FilePath, real_path

PREFIX = "rlwidget/"
_MOST_OPEN_FILES = 64


class Iteration(NamedTuple):
    trial: str
    step: int  # at which Tune logs it
    unix_time: float
    figures: dict[str, float]  # those that are known


class Text(NamedTuple):
    trial: str
    step: int
    unix_time: float
    text: str


def checked_folder(given: FilePath) -> Path:
    """It is made at once, so that a bad path raises before training begins."""
    if "://" in str(given) or not str(given):
        raise ValueError(f"tensorboard must be a folder on this machine, not {given!r:.80}.")
    (folder := real_path(given)).mkdir(parents=True, exist_ok=True)
    return folder


def _as_markdown(text: str) -> str:
    """That shows the text as it is."""
    plain = re.sub(r"([\\`*_\[\]#!])", r"\\\1", html.escape(text, quote=False))
    return "  \n".join(line.strip() for line in plain.splitlines())


class EventFiles:
    """Only one thread uses it. tensorboardX's `SummaryWriter` would start one for each trial."""

    def __init__(self, folder: Path, started_at: float) -> None:
        self._folder = folder
        # A built algorithm has the same name in each run, and TensorBoard would join the curves.
        self._stamp = f"{datetime.fromtimestamp(started_at):%Y-%m-%d_%H-%M-%S}"
        self._writers: OrderedDict[str, Any] = OrderedDict()  # the last one used is the last
        self._opened = 0

    def _writer(self, trial: str) -> Any:
        from tensorboardX.event_file_writer import EventsWriter

        if trial not in self._writers:
            name = re.sub(r"[^\w.=-]+", "_", trial)[:100]
            (folder := self._folder / f"{name}_{self._stamp}").mkdir(parents=True, exist_ok=True)
            self._opened += 1
            self._writers[trial] = EventsWriter(str(folder / "events"), f".{self._opened:06}")
        self._writers.move_to_end(trial)
        if len(self._writers) > _MOST_OPEN_FILES:
            self._writers.popitem(last=False)[1].close()
        return self._writers[trial]

    def write(self, news: Iteration | Text | None) -> None:
        """None closes the files."""
        from tensorboardX import summary
        from tensorboardX.proto.event_pb2 import Event

        if news is None:
            while self._writers:
                self._writers.popitem()[1].close()
            return
        if isinstance(news, Text):
            summaries = [summary.text(f"{PREFIX}findings", _as_markdown(news.text))]
        else:
            summaries = [summary.scalar(name, value) for name, value in news.figures.items()]
        writer = self._writer(news.trial)
        for one in summaries:
            writer.write_event(Event(wall_time=news.unix_time, step=news.step, summary=one))
        writer.flush()
