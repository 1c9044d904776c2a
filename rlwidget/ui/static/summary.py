"""Static HTML with no script: what a saved notebook shows where there is no widget."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from html import escape

from ...common import words
from ...recording.store import Recording
from ..state.findings import finding_state
from ..state.schema import Chip, FindingState, PlanState, SearchState, Unplaced
from ..text.run import (
    first_line,
    phase_seconds,
    role_lines,
    shown_trials,
    sweep_lines,
    trial_line,
)
from ..text.search import bars_of, notes_of
from .assets import PHASE_COLOURS, ROLE_COLOURS

_MARKS = {"error": "✕", "warning": "▲", "info": "●"}
_LETTERS_IN_A_BAR = 30  # on a phone


def block(text: str, style: str = "") -> str:
    return f'<div style="margin:3px 0;{style}">{escape(text)}</div>'


def frame(parts: Iterable[str]) -> str:
    style = "border:1px solid #8886;border-radius:8px;padding:8px 12px;font:13px/1.45 system-ui"
    return f'<div style="{style};overflow-wrap:anywhere">{"".join(parts)}</div>'


def _time_of_day(unix_time: float) -> str:
    try:
        moment = datetime.fromtimestamp(unix_time, timezone.utc).astimezone()
    except (OverflowError, OSError, ValueError):  # a file may hold any number
        return "an unknown time"
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def dated(html: str, text: str, unix_time: float) -> tuple[str, str]:
    """A summary under a line that says how old it is."""
    line = f"As of {_time_of_day(unix_time)}. This is a snapshot, not the live view."
    return block(line, "font:12px/1.45 system-ui") + html, f"{line}\n{text}"


def _bar(label: str, segments: Iterable[tuple[float, str, str]]) -> str:
    """Each segment is its share of the width, its colour and its text."""
    cells: list[str] = []
    too_narrow: list[str] = []  # for their text, which goes below the bar
    for share, colour, text in segments:
        if share > 0.005:
            paint = f"background:{colour}44;border-left:3px solid {colour}"
            fits = len(text) <= share * _LETTERS_IN_A_BAR
            cells.append(
                f'<span title="{escape(text)}" style="display:inline-block;box-sizing:border-box;'
                f"width:{100 * share:.2f}%;height:1.45em;overflow:hidden;vertical-align:top;"
                f'{paint};text-indent:3px">{escape(text) if fits else ""}</span>'
            )
            key = f'<span style="{paint};padding:0 3px;white-space:nowrap">{escape(text)}</span>'
            too_narrow += [] if fits or key in too_narrow else [key]
    style = "background:#8882;white-space:nowrap;min-height:1.45em"
    track = f'<div style="{style}">{"".join(cells)}</div>'
    if too_narrow:
        track += f'<div style="margin:3px 0;font-size:11px">{" ".join(too_narrow)}</div>'
    return block(label, "font-size:12px") + track if label else track


def _findings(findings: Iterable[FindingState]) -> Iterable[str]:
    for finding in findings:
        yield block(f"{_MARKS[finding['severity']]} {finding['message']}", "margin-top:8px")
        for fix in finding["fixes"]:
            yield block(": ".join(filter(None, [fix["action"], fix["cost"]])), "margin-left:18px")
            yield _code(fix["python"])


def _code(text: str) -> str:
    return block(text, "margin-left:30px;font-family:monospace;white-space:pre-wrap")


def _chip_text(chip: Chip | Unplaced) -> str:
    name = words.ROLE_NAMES[chip["role"]]
    return name if chip["count"] == 1 else words.count(chip["count"], name)


def plan_summary(plan: PlanState, python: str = "") -> str:
    parts = [
        block(f"{plan['title']}: {plan['headline']}", "font-weight:600"),
        block(plan["details"]),
        block(f"Planned for {plan['cluster']}. {plan['left_over']}"),
        *map(block, plan["read"]),
    ]
    for node in plan["map"]["nodes"]:
        name = f"{node['name']} and {node['alike']:,} like it" if node["alike"] else node["name"]
        for row in node["rows"]:
            has = row["total"]
            segments = [(row["busy"] / has, PHASE_COLOURS["other"], "in use")] + [
                (chip["each"] * chip["count"] / has, ROLE_COLOURS[chip["role"]], _chip_text(chip))
                for chip in row["chips"]
            ]
            label = f"{name}: {words.number(row['used'])} of {words.amount(row['resource'], has)}"
            parts.append(_bar(label, segments))
    for missing in plan["map"]["unplaced"]:
        parts.append(block(f"Pending: {_chip_text(missing)} ({missing['needs']} each)"))
    parts += [block("{verdict}: {label} ({needs})".format(**v)) for v in plan["variants"][:20]]
    parts += [block(f"Invalid: {line}") for line in plan["invalid"]]
    parts += _findings(plan["findings"])
    return frame([*parts, _code(python)])


def _phase_bar(label: str, seconds: Mapping[str, float], whole: float) -> str:
    return _bar(label, ((s / whole, PHASE_COLOURS[phase], phase) for phase, s in seconds.items()))


def run_summary(recording: Recording) -> str:
    trials = shown_trials(recording)
    parts = [block(first_line(recording), "font-weight:600;font-size:15px")]
    parts += [block(line, "font-weight:600") for line in sweep_lines(recording)]
    for trial in trials:
        parts.append(block(trial_line(trial), "font-weight:600"))
        if whole := sum((phases := phase_seconds(trial)).values()):
            parts.append(_phase_bar("", phases, whole))
        parts += map(block, role_lines(trial) if len(trials) <= 2 else ())
    parts += [block(notice.text) for notice in recording.notices[-8:]]
    told = recording.findings_told_once(in_full=False)[:12]
    return frame([*parts, *_findings(map(finding_state, told))])


def dated_run_summary(recording: Recording) -> str:
    return dated(run_summary(recording), "", recording.started_at + recording.now)[0]


def search_summary(search: SearchState) -> str:
    bars, headline = bars_of(search), block(search["headline"], "font-weight:600")
    longest = max((sum(seconds.values()) for seconds in bars.values()), default=0) or 1
    drawn = [_phase_bar(label, seconds, longest) for label, seconds in bars.items()]
    return frame([headline, *drawn, *map(block, notes_of(search)), _code(search["python"])])
