"""A breakdown's causes in words: each function gives a headline, and the details that follow it."""

import math

from ...accounting.causes import Cause, parts_of
from ...accounting.node import Node, seconds_of
from ...accounting.stretches import Growth, Present
from ...common.families import Family
from ...common.words import first_line_of, listing, seconds
from ...recording.model import Trial

_MOST_NAMED = 3
_SURE_SHARE = 0.95  # of the time, for a function's share to be right to within five points
_UNNAMED = ("rest", "unknown")
_PLURAL = ("connectors", "learner_connectors", "callbacks", "checkpoint", "loggers", "itself")
_HOW = {
    "computing": "That time is mostly computing.",
    "blocked": "That time is mostly blocked: on a sleep, a socket, a GPU, a thread or a process.",
    "core_wait": "That time is mostly waiting for a core.",
}


def _subject(cause: Cause) -> str:
    """A name from the user's code keeps its case."""
    name = cause.name
    return name if cause.node.kind in ("function", "class") else name[0].upper() + name[1:]


def _takes(cause: Cause) -> str:
    return f"{_subject(cause)} {'take' if cause.node.kind in _PLURAL else 'takes'}"


def _shares(causes: list[Cause], tree: Node) -> str:
    return listing(f"{one.name} with {one.seconds / tree.seconds:.0%}" for one in causes)


def _faster(saves: float) -> str:
    return f"up to {1 / (1 - saves):.1f}× as fast" if saves < 0.95 else "many times as fast"


def _where(cause: Cause, runner: str) -> str:
    above = (node for node in reversed(cause.paths[0][:-1]) if not node.place)
    part = next(above, None)
    words = []
    if cause.node.place and part and part.kind not in ("other", "iterations", "wall"):
        is_evaluating = cause.lies_in("evaluate")
        name = "evaluation" if is_evaluating else part.name
        words.append(
            {"between": "between iterations", "tune": "in Tune"}.get(part.kind, f"in {name}")
        )
    if runner:
        words.append(f"on {runner}")
    if cause.split.mostly == "core_wait":
        words.append("mostly waiting for a core")
    return "".join(f", {one}" for one in words)


def _is_rough(cause: Cause, tree: Node) -> bool:
    return sum(node.guessed_s for node in cause.nodes) > (1 - _SURE_SHARE) * tree.seconds


def _whole(present: Present) -> str:
    if present.is_steady:
        return "the time"
    return f"the last {seconds(present.tree.seconds)}"


def of_causes(causes: list[Cause], present: Present, trial: Trial, runner: str) -> tuple[str, str]:
    """The first one leads. `runner` is the one that the others wait for, if there is one."""
    (cause, *others), tree = causes[:_MOST_NAMED], present.tree
    is_rough, place = _is_rough(cause, tree), cause.node.place
    share = f"{'at least ' * is_rough}{cause.seconds / tree.seconds:.0%} of {_whole(present)}"
    said = [f"{_takes(cause)} {share}{_where(cause, runner)}{f' ({place})' if place else ''}."]
    if trial.launch == "unknown":
        said[0] = f"Inferred from stacks: {said[0]}"
    values = trial.results.latest("values")
    if cause.lies_in("tune") and not place and not math.isnan(values):
        said.append(f"Each result has {values:,.0f} values.")
    if others:
        said.append(f"Next: {_shares(others, tree)}.")
    elif parts := parts_of(cause, tree):
        said.append(f"That includes {_shares(parts, tree)}.")
    lines_s = seconds_of(cause.callers_lines)
    # It is named where it moves the gain by a twentieth.
    if is_more := lines_s > 0.05 * (tree.seconds - cause.seconds):
        whole = (cause.seconds + lines_s) / tree.seconds
        said.append(f"With the lines around it, {cause.name} has {whole:.0%}.")
    if is_rough:
        said.append("It may be more, since that thread can only be sampled roughly.")
    elif present.is_steady:
        gone = "these" if is_more else cause.name if others else "that"
        saves, own = cause.saves(tree), cause.seconds / tree.seconds
        said.append(f"Without {gone}, training is {_faster(saves)}.")
        if saves < own and _faster(saves) != _faster(own):
            said.append("Parallel work would then set the pace.")
    if others and present.is_steady and not any(_is_rough(one, tree) for one in causes):
        saved_s = tree.saved_s(lambda node: any(one.holds(node) for one in (cause, *others)))
        said.append(f"Without all of them, it is {_faster(saved_s / tree.seconds)}.")
    if cause.split.mostly in ("computing", "blocked"):
        said.append(_HOW[cause.split.mostly])
    if place and len(cause.paths) > 1:
        said.append(f"The tree splits {cause.name} among the functions that call it.")
    headline, rest = first_line_of(*said[:2])
    return headline, " ".join(filter(None, [rest, *said[2:]]))


def _made_of(phase: Cause, tree: Node) -> str:
    parts = [Cause([(node,)]) for node in phase.node.children if node.kind not in _UNNAMED]
    if not parts:
        return ""
    how = _HOW["blocked"] if parts[0].split.mostly == "blocked" else ""
    return f"That includes {_shares(parts[:1], tree)}. {how}".rstrip()


def of_phase(phase: Cause, tree: Node) -> tuple[str, str]:
    return f"{_takes(phase)} {phase.seconds / tree.seconds:.0%} of the time.", _made_of(phase, tree)


def of_health(phase: Cause, tree: Node) -> tuple[str, str]:
    largest = f"{phase.name}, with {phase.seconds / tree.seconds:.0%} of the time"
    details = _made_of(phase, tree)
    if phase.node.kind == "learn":
        details = f"{details} More runners would not make it faster.".lstrip()
    return f"Nothing stands out. The largest part is {largest}.", details


def of_growth(growth: Growth, tree: Node, family: Family) -> tuple[str, str]:
    cause, place = growth.cause, growth.cause.node.place
    # Only where an iteration is one batch does its length tell the speed.
    what = "Iterations" if family.splits_batch else "Env steps"
    accounts = "account" if cause.node.kind in _PLURAL else "accounts"
    headline = (
        f"{what} have taken {growth.ratio:.1f}× as long since iteration "
        f"{growth.since_iteration:,}; {cause.name} {accounts} for {growth.share:.0%} of that"
        f"{f' ({place})' if place else ''}."
    )
    now = f"{'at least ' * _is_rough(cause, tree)}{cause.seconds / tree.seconds:.0%}"
    return headline, f"That is now {now} of the time. {_HOW.get(cause.split.mostly, '')}".rstrip()
