"""During the run: what the GPUs do."""

from collections.abc import Collection

from ...common.findings import SHARED_GPU, make_fix
from ...common.resources import total
from ...common.words import count, listing
from ...recording.model import Card
from ...recording.series import mean_over
from ...recording.store import Recording
from ..diagnosis import Diagnosis

_GPU_WINDOW_S, _LEAST_GPU_WINDOW_S = 60.0, 3.0


def _recent(recording: Recording, card: Card, column: str) -> float:
    """The card's mean while training ran, after warm-up; NaN until that is long enough."""
    warm = [t.iterations.earliest("end_s") for t in recording.trials.values() if len(t.iterations)]
    found = [t.changes[0].time + 30 for t in recording.trials.values() if t.launch == "unknown"]
    trained = [t.iterations.latest("end_s") for t in recording.trials.values() if len(t.iterations)]
    end = max(trained, default=recording.now)
    start = max(min(warm + found, default=end), end - _GPU_WINDOW_S)
    rows = card.readings.after(start)
    if end - start < _LEAST_GPU_WINDOW_S or not len(rows) or rows["start_s"][0] > end:
        return float("nan")
    return mean_over(rows, column, start, end)


def card_name(card: Card) -> str:
    return f"{card.name} ({card.uuid[:12]}) on {card.node}"


def may_share_cards(recording: Recording) -> bool:
    """Two learners of one algorithm might land on one card, which NCCL refuses."""
    return all(trial.settings.get("num_learners", 0) < 2 for trial in recording.trials.values())


def gpu_idle(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    below = 0.15 if "gpu-idle" in held else 0.1
    idle = []
    for card in recording.cards.values():
        reserved = _recent(recording, card, "gpu_reserved") + card.unreserved_share
        util = _recent(recording, card, "gpu_util")
        if card.users and util < below * min(reserved, 1):
            idle.append((util, reserved, card))
    if not idle:
        return None
    util, reserved, card = idle[0]
    users = listing(card.users, most=3)
    headline = f"The learner's GPU is only {util:.0%} busy."
    details = f"That is {card_name(card)}, used by {users}."
    if not card.unreserved_share:
        headline = f"A GPU is only {util:.0%} busy, but {reserved:.0%} reserved."
        details += " Ray counts a GPU as in use once it is reserved, even if it is idle."
    if len(idle) > 1:
        details += f" The same holds for {count(len(idle) - 1, 'more GPU')}."
    share = f"config.learners(num_gpus_per_learner={min(reserved, 1) / 4:.2g})"
    fixes = [
        make_fix("See what takes the time while it waits", python='run.chart("breakdown")'),
        make_fix("Share it among trials", SHARED_GPU, python=share),
    ]
    is_own = len(card.users) == 1 and not card.unreserved_share and may_share_cards(recording)
    return Diagnosis("gpu-idle", "warning", headline, fixes[: 1 + is_own], details=details)


def accelerator_label(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    labels = {
        name
        for node in recording.nodes.values()
        for name in node.total
        if name.startswith("accelerator_type:")
    }
    if not labels:
        return None
    asked = total(change.held.resources for change in recording.bundle_log[-1000:])
    if not asked.get("GPU") or not (unasked := sorted(labels - asked.keys())):
        return None
    headline = f"Ray's status line shows 0.0/1.0 {listing(unasked)}."
    details = (
        "That is a label for choosing nodes, which nothing here asks for. It says nothing about "
        "whether the GPU is used."
    )
    return Diagnosis("accelerator-label", "info", headline, details=details)


RULES = (gpu_idle, accelerator_label)
