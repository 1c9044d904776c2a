"""During the run: a shared card whose memory is about to run out."""

from collections.abc import Collection, Iterator

from ....common.findings import Fix, make_fix
from ....common.words import size
from ....recording.model import Card
from ....recording.store import Recording
from ...diagnosis import Diagnosis
from ..gpus import card_name, may_share_cards

_SAFE_SHARE = 0.7  # of a card's memory, for all that share it


def _fixes(recording: Recording, card: Card, sharers: int, full: float) -> Iterator[Fix]:
    if len(card.users) > 1:
        fitting = max(1, int(sharers * _SAFE_SHARE / full)) if may_share_cards(recording) else 1
        share = int(100 / fitting) / 100
        asked = (
            trial.settings.get("num_gpus_per_learner", 0) for trial in recording.trials.values()
        )
        if share > min(filter(None, asked), default=0):
            python = f"config.learners(num_gpus_per_learner={share})"
            yield make_fix("A larger fraction per trial, so that fewer run at once", python=python)
    if sharers > len(card.users):
        yield make_fix("End the other programs on it, such as an idle kernel", python="!nvidia-smi")


def gpu_memory(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    for card in recording.cards.values():
        sharers = max(card.process_count, len(card.users))
        used = card.readings.latest("memory_used_bytes")
        full = used / card.memory_total if card.memory_total else 0
        if card.users and sharers > 1 and full >= (0.65 if "gpu-memory" in held else 0.75):
            headline = f"{sharers} processes share a GPU, and its memory is {full:.0%} full."
            details = (
                f"They use {size(used)} of {card_name(card)}. GPU fractions do not limit memory: "
                "when it runs out, one of them crashes."
            )
            fixes = _fixes(recording, card, sharers, full)
            return Diagnosis("gpu-memory", "warning", headline, fixes, 1.0, details=details)
    return None
