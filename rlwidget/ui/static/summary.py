"""Static HTML with no script: what a saved notebook shows where there is no widget."""

from collections.abc import Iterable, Mapping
from html import escape

from ...common import words
from ...recording.store import Recording
from ..finding_state import finding_state
from ..run_text import MOST_TRIALS, phase_seconds, role_lines, trial_line
from ..state import Chip, FindingState, PlanState, Unplaced
from .assets import PHASE_COLOURS, ROLE_COLOURS

_MARKS = {"error": "✕", "warning": "▲", "info": "●"}


def _block(text: str, style: str = "") -> str:
    return f'<div style="margin:3px 0;{style}">{escape(text)}</div>'


def _frame(parts: Iterable[str]) -> str:
    style = "border:1px solid #8886;border-radius:8px;padding:8px 12px;font:13px/1.45 system-ui"
    return f'<div style="{style}">{"".join(parts)}</div>'


def _bar(label: str, segments: Iterable[tuple[float, str, str]]) -> str:
    """Each segment is its share of the width, its colour and its text."""
    cells = "".join(
        f'<span title="{escape(text)}" style="display:inline-block;box-sizing:border-box;'
        f"width:{100 * share:.2f}%;overflow:hidden;white-space:nowrap;vertical-align:top;"
        f"background:{colour}44;border-left:3px solid {colour};text-indent:3px"
        f'">{escape(text)}</span>'
        for share, colour, text in segments
        if share > 0.005
    )
    track = f'<div style="background:#8882;white-space:nowrap;min-height:1.45em">{cells}</div>'
    return _block(label, "font-size:12px") + track if label else track


def _findings(findings: Iterable[FindingState]) -> Iterable[str]:
    for finding in findings:
        yield _block(f"{_MARKS[finding['severity']]} {finding['message']}", "margin-top:8px")
        for fix in finding["fixes"]:
            yield _block(": ".join(filter(None, [fix["action"], fix["cost"]])), "margin-left:18px")
            yield _code(fix["python"])


def _code(text: str) -> str:
    return _block(text, "margin-left:30px;font-family:monospace;white-space:pre-wrap")


def _chip_text(chip: Chip | Unplaced) -> str:
    name = words.ROLE_NAMES[chip["role"]]
    return name if chip["count"] == 1 else words.count(chip["count"], name)


def plan_summary(plan: PlanState, python: str = "") -> str:
    parts = [
        _block(f"{plan['title']}: {plan['headline']}", "font-weight:600"),
        _block(f"Planned for {plan['cluster']}. {plan['left_over']}"),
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
        parts.append(_block(f"No room for: {_chip_text(missing)} ({missing['needs']} each)"))
    parts += [_block("{verdict}: {label} ({needs})".format(**v)) for v in plan["variants"][:20]]
    parts += _findings(plan["findings"])
    return _frame([*parts, _code(python)])


def _phase_bar(label: str, seconds: Mapping[str, float], whole: float) -> str:
    return _bar(label, ((s / whole, PHASE_COLOURS[phase], phase) for phase, s in seconds.items()))


def run_summary(recording: Recording) -> str:
    trials = list(recording.trials.values())[-MOST_TRIALS:]
    parts = [] if trials else [_block("Nothing has been built, trained or fitted yet.")]
    for trial in trials:
        parts.append(_block(trial_line(trial), "font-weight:600"))
        if whole := sum((phases := phase_seconds(trial)).values()):
            parts.append(_phase_bar("", phases, whole))
        parts += map(_block, role_lines(trial) if len(trials) <= 2 else ())
    parts += [_block(notice.text) for notice in recording.notices[-8:]]
    active = recording.active_findings()[-12:]
    return _frame([*parts, *_findings(finding_state(period.finding) for period in active)])


def bars_summary(
    headline: str, bars: Mapping[str, Mapping[str, float]], notes: Iterable[str], python: str = ""
) -> str:
    """Labelled bars of seconds by phase, on one scale."""
    longest = max((sum(seconds.values()) for seconds in bars.values()), default=0) or 1
    drawn = [_phase_bar(label, seconds, longest) for label, seconds in bars.items()]
    return _frame([_block(headline, "font-weight:600"), *drawn, *map(_block, notes), _code(python)])
