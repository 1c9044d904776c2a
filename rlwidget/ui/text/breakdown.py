"""A trial's breakdown as lines of text."""

from ...accounting.outline import Row, outline
from ...accounting.stretches import as_last_read, working_tree
from ...common.words import seconds
from ...recording.model import Trial
from ...recording.store import Recording

_MOSTLY = {"blocked": ", blocked", "core_wait": ", waiting for a core"}


def title(trial: Trial, start: float, end: float) -> str:
    if trial.launch == "unknown":
        return f"Where the time goes, inferred from {seconds(end - start)} of stacks"
    rows = trial.iterations.after(start)
    rows = rows[(start < rows["end_s"]) & (rows["end_s"] <= end)]
    if not len(rows):
        return f"Where the time goes, in {seconds(end - start)} of an unfinished iteration"
    first, last = rows["iteration"][0] - rows["count"][0] + 1, rows["iteration"][-1]
    which = f"iteration {last:,.0f}" if first == last else f"iterations {first:,.0f} to {last:,.0f}"
    return f"Where the time goes, in {which}"


def row_text(row: Row) -> str:
    node = row.node
    how = "" if node.children else _MOSTLY.get(node.split.mostly, "")
    return f"{row.share:4.0%} {'  ' * row.depth}{node.label}{how}"


def titled_rows(recording: Recording, trial: Trial, most: int) -> tuple[str, list[Row]]:
    if (bounds := as_last_read(recording, trial)) is None:
        return "", []
    return title(trial, *bounds), list(outline(working_tree(recording, trial, *bounds), most))
