"""One screen of `rlwidget top`. It fits 80 × 24, and lists more workers where there is room."""

import math
import textwrap

from rich.console import Group
from rich.table import Table
from rich.text import Text

from ...common import words
from ...recording.model import Trial, Worker
from ...recording.store import Recording
from ..static.assets import PHASE_COLOURS, ROLE_COLOURS
from ..text.breakdown import row_text, titled_rows
from ..text.run import first_line, shown_trial, sweep_lines, trial_line

_STALE_S, _BAR_WIDTH = 10.0, 10


def _lines(text: str, width: int, most: int, style: str = "") -> list[Text]:
    wrapped = textwrap.wrap(words.printable(text), width, max_lines=most, placeholder=" …")
    return [Text(line, style, no_wrap=True) for line in wrapped]


def _doing(worker: Worker, marks: dict[str, str]) -> str:
    if worker.name in marks:
        return marks[worker.name]
    if phases := sorted(worker.open_spans, key=worker.open_spans.__getitem__):
        return words.SPAN_NAMES.get(phases[-1], phases[-1])
    return "idle" if worker.state == "alive" else worker.state


def _workers(recording: Recording, trial: Trial, room: int, *, is_over: bool) -> Table:
    marks = {
        name: word
        for period in recording.shown_findings()
        if period.finding.trial == trial.name
        for name, word in period.marks.items()
    }
    roles = trial.by_role()
    every = [worker for workers in roles.values() for worker in workers]
    # Those in trouble, and then some of each role.
    wanted = sorted(every, key=lambda one: (one.name not in marks, one.index))
    shown = {one.name for one in wanted[: room if len(every) <= room else room - 1]}
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in ("worker", "state" if is_over else "now", "CPUs used", "reserved", "memory", "GPU"):
        is_text = len(table.columns) < 2
        table.add_column(name, justify="left" if is_text else "right", no_wrap=True, max_width=24)
    for worker in (one for one in every if one.name in shown):
        rows = worker.usage.last(200 if is_over else 3)
        is_read = len(rows) > 0 and (is_over or rows["end_s"][-1] > recording.now - _STALE_S)
        cores, memory, gpu = (
            rows[name].mean() if is_read else math.nan
            for name in ("cpu_cores", "memory_bytes", "gpu_util")
        )
        process = worker.process
        has_gpu = process and (process.gpu_reserved or process.gpu_uuid)
        table.add_row(
            Text(words.printable(worker.name), ROLE_COLOURS[worker.role]),
            Text(
                words.printable(
                    marks.get(worker.name, worker.state) if is_over else _doing(worker, marks)
                )
            ),
            "unknown" if math.isnan(cores) else f"{cores:.1f}",
            words.number(process.cpu_reserved) if process else "unknown",
            "unknown" if math.isnan(memory) else words.size(memory),
            f"{gpu:.0%}" if not math.isnan(gpu) else "unknown" if has_gpu else "",
        )
    if len(shown) < len(every):
        table.add_row(Text(f"and {len(every) - len(shown):,} more", "dim"))
    return table


def _breakdown(recording: Recording, trial: Trial, most: int) -> list[Text]:
    title, rows = titled_rows(recording, trial, most)
    lines = [Text(), Text(title, "dim", no_wrap=True)] if rows else []
    for row in rows:
        bar = ("█" * round(row.share * _BAR_WIDTH)).rjust(_BAR_WIDTH), PHASE_COLOURS[row.phase]
        text = words.printable(row_text(row))
        lines.append(Text.assemble(bar, text, no_wrap=True, overflow="ellipsis"))
    return lines


def screen(recording: Recording, status: str, width: int, height: int, *, is_over: bool) -> Group:
    """`status` says what has become of the job."""
    trial = shown_trial(recording)
    top = _lines(first_line(recording) if trial or not status else "", width, 3, "bold")
    top += _lines(" ".join(sweep_lines(recording)), width, 2)
    top += _lines(trial_line(trial) if trial else "", width, 2)
    faults = [notice.text for notice in recording.notices if notice.is_fault or notice.is_warning]
    state = status or f"Live, {words.rough_duration(recording.now)} after its start."
    bottom = [*_lines("".join(faults[-1:]), width, 2, "yellow"), *_lines(state, width, 2, "dim")]
    if trial is None:
        return Group(*top, *bottom)
    middle = _breakdown(recording, trial, max(4, height // 3))
    room = height - len(top) - len(middle) - len(bottom) - 3
    table: list[Text | Table] = (
        [Text(), _workers(recording, trial, max(2, room), is_over=is_over)] if trial.workers else []
    )
    return Group(*top, *table, *middle, *bottom)
