"""What has changed between two runs, in words."""

import math

from ...accounting.differences import Change, Difference, Explanation
from ...common.words import one_line

PER = "per 1,000 env steps"
MOST_ROWS = 12
_GROUPS = ("iterations", "rest", "unknown")


def amount(seconds: float) -> str:
    return f"{seconds:.3f} s" if 0 < seconds < 0.1 else f"{seconds:,.2f} s"


def _name(explanation: Explanation) -> str:
    cause, place = explanation.cause, explanation.cause.node.place
    return f"{cause.name} ({place})" if place else cause.name


def _times(explanation: Explanation) -> str:
    return f"It went from {amount(explanation.before_s)} to {amount(explanation.after_s)} {PER}."


def _why(difference: Difference) -> tuple[str, str]:
    if not (explanation := difference.explanation):
        said = "No single part explains that."
        if own := difference.changed_function:
            return f"{said} In your code, {_name(own)} changed most.", _times(own)
        return said, "Several have changed, or the machine's speed has."
    cause = explanation.cause
    phase = next((node for node in cause.paths[0] if node.kind not in _GROUPS), cause.node)
    where = phase.name if phase.kind == "between" else f"in {phase.name}"
    if phase is not cause.node:
        where += f", in {_name(explanation)}"
    return f"The largest change is {where}.", _times(explanation)


def headline(difference: Difference, before: str, after: str) -> tuple[str, str]:
    """And the details that follow it."""
    root = difference.root
    if difference.is_noise:
        both = f"{before} takes {amount(root.before_s)} {PER}, and {after} {amount(root.after_s)}"
        said, details = f"No difference beyond the noise: {both}.", ""
        if own := difference.changed_function:
            said = f"The total is within the noise, but {_name(own)} has changed."
            details = f"{_times(own)} In total, {both}."
    else:
        where, details = _why(difference)
        times = format(difference.speedup, ".2f" if difference.speedup >= 0.01 else ".1g")
        said = f"{after} is {times}× as fast as {before}. {where}"
    if math.isnan(difference.error):
        details += " With a single iteration, the noise is unknown."
    return one_line(said), details.strip()


def _line(depth: int, change: Change, name: str) -> str:
    figures = (
        f"{change.before_s:9.3f} {change.after_s:9.3f} {change.after_s - change.before_s:+9.3f}"
    )
    return one_line(f"{figures}  {'  ' * depth}{name}")


def tree_lines(difference: Difference, before: str, after: str) -> list[str]:
    rows = difference.outline(MOST_ROWS)
    return [
        one_line(f"{before:>9.9} {after:>9.9} {'change':>9}  seconds {PER}"),
        _line(0, difference.root, "wall time"),
        *(_line(depth + 1, change, change.node.label) for depth, change in rows),
    ]
