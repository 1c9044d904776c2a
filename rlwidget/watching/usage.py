"""A probe's report -> usage of workers and of GPUs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..recording.model import Card, Recording
from .workers import Member

CardReading = dict[str, Any]
_OTHER_PIDS = (
    "NVML lists processes that match no worker, as it does inside a container, "
    "so only the whole card's figures are known."
)
_NO_LIST = "The driver lists no processes here, so only the whole card's figures are known."
_UNKNOWN = (math.nan, math.nan)


def _assigned(member: Member, cards: Sequence[CardReading]) -> list[CardReading]:
    """The cards that Ray gave a worker, from its CUDA_VISIBLE_DEVICES."""
    process = member.worker.process
    if not process or not process.gpu_reserved:
        return []
    names = [name.strip() for name in (member.visible_cards or "").split(",") if name.strip()]
    # CUDA numbers cards by speed, so its indices are NVML's only among equal cards.
    same_order = len({card["name"] for card in cards}) == 1
    return [
        card
        for card in cards
        for name in names
        if (name == str(card["index"]) and same_order)
        or (name.startswith("GPU-") and card["uuid"].startswith(name))
    ] or (list(cards) if len(cards) == 1 else [])


class Readings:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        # GPUs are read less often than CPUs, so the last reading stands in between.
        self._gpu_use: dict[str, dict[Member, tuple[float, float]]] = {}

    def take(
        self, node: str, members: Sequence[Member], report: dict[str, Any], origin: float
    ) -> None:
        now = report["time"] - origin
        if "memory_free" in report and node in self._recording.nodes:
            nodes = self._recording.nodes
            nodes[node] = replace(nodes[node], memory_free=report["memory_free"])
        if "cards" in report:
            self._take_cards(node, members, report, now)
        gpu_use = self._gpu_use.get(node, {})
        for member in members:
            worker = member.worker
            if worker.process and (usage := report.get("usage", {}).get(worker.process.pid)):
                start, *load = usage
                gpu = gpu_use.get(member, _UNKNOWN)
                worker.usage.append((start - origin, now, *load, *gpu, len(worker.processes) - 1))

    def _take_cards(
        self, node: str, members: Sequence[Member], report: dict[str, Any], now: float
    ) -> None:
        cards, families = report["cards"], report["families"]
        watched = set().union(*families.values())
        notes = {card["uuid"]: self._note(card, watched) for card in cards}
        users: dict[str, list[tuple[Member, float]]] = {card["uuid"]: [] for card in cards}
        gpu_use = self._gpu_use[node] = {}
        for member in members:
            worker, process = member.worker, member.worker.process
            if process is None or not (cards or process.gpu_reserved):
                continue
            family = families.get(process.pid, set())
            mine = [card for card in cards if family & set(card["processes"] or ())]
            mine = mine or _assigned(member, cards)
            note = next(filter(None, (notes[card["uuid"]] for card in mine)), "")
            if not mine and process.gpu_reserved:
                note = report["no_cards"] or "It is not known which card it has."
            if note != worker.gpu_note:
                worker.gpu_note = note
                self._recording.version += 1
            uuids = ",".join(card["uuid"] for card in mine) or None
            self._recording.set_process(worker, process._replace(gpu_uuid=uuids))
            for card in mine:
                users[card["uuid"]].append((member, process.gpu_reserved / len(mine)))
            if mine and not note:
                used = [use for c in mine for pid, use in c["processes"].items() if pid in family]
                gpu_use[member] = sum(use[0] for use in used), sum(use[1] for use in used)
        for card in cards:
            self._record_card(node, card, notes[card["uuid"]], users[card["uuid"]], now)

    def _note(self, card: CardReading, watched: set[int]) -> str:
        if card["processes"] is None:
            return _NO_LIST
        return _OTHER_PIDS if card["processes"] and not watched & set(card["processes"]) else ""

    def _record_card(
        self,
        node: str,
        reading: CardReading,
        note: str,
        users: list[tuple[Member, float]],
        now: float,
    ) -> None:
        total = None if math.isnan(reading["total"]) else reading["total"]
        card = self._recording.cards.setdefault(
            reading["uuid"], Card(reading["uuid"], node, reading["name"], total)
        )
        prefix = len(self._recording.trials) > 1
        names = [f"{m.trial.name}: " * prefix + m.worker.name for m, _ in users]
        about = (names or card.users, len(reading["processes"] or ()), note)
        if about != (card.users, card.process_count, card.note) or not len(card.readings):
            card.users, card.process_count, card.note = about
            self._recording.version += 1
        previous = card.readings.latest("end_s")
        start = previous if now - previous < 5 else now - 1
        reserved = round(sum(share for _, share in users), 4)
        card.readings.append((start, now, reserved, reading["util"], reading["used"]))
