"""A probe's report -> usage of workers and of GPUs."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..adapter import hardware
from ..common.nodes import node_name
from ..common.rows import CardRow, SpaceRow
from ..planning.needs import learner_gpus, learner_is_local
from ..recording.model import SPACE, Card, Memory
from ..recording.series import Series
from ..recording.store import Recording
from ..remote.probe.gpus import CardReading, GpuUse
from ..remote.probe.node import GpuReport, Report
from .events import in_run_time
from .workers import KnownWorker

_OTHER_PIDS = (
    "NVML lists processes that match no worker, as it does inside a container, "
    "so only the whole GPU's figures are known."
)
_EMPTY_LIST = (
    "NVML lists no process on it, as before its first use or inside a container, "
    "so only the whole GPU's figures are known."
)
_NO_LIST = "The driver lists no processes here, so only the whole GPU's figures are known."


def _local_learner_gpus(known: KnownWorker) -> float:
    """What the learner of a built algorithm uses in its main process. Ray reserves none of it."""
    settings = known.trial.settings
    if known.trial.launch != "build" or known.worker.role != "main" or not settings:
        return 0.0
    return learner_gpus(settings) if learner_is_local(settings) else 0.0


def _assigned(known: KnownWorker, cards: Sequence[CardReading]) -> list[CardReading]:
    """The cards that a worker was given, from its CUDA_VISIBLE_DEVICES."""
    process = known.worker.process
    names = [name.strip() for name in (known.visible_cards or "").split(",") if name.strip()]
    if _local_learner_gpus(known):
        names = names or [str(card.index) for card in cards]
        index = known.trial.settings.get("local_gpu_idx", 0)
        names = names[index : index + 1]
    elif not process or not process.gpu_reserved:
        return []
    # CUDA numbers cards by speed, so its indices are NVML's only among equal cards.
    same_order = len({card.name for card in cards}) == 1
    return [
        card
        for card in cards
        for name in names
        if (name == str(card.index) and same_order)
        or (name.startswith("GPU-") and card.uuid.startswith(name))
    ] or (list(cards) if len(cards) == 1 else [])


class UsageRecorder:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        # GPUs are read less often than CPUs, so the last reading stands in between.
        self._gpu_use: dict[str, dict[KnownWorker, GpuUse]] = {}

    def record(
        self, node: str, workers: Sequence[KnownWorker], report: Report, origin: float
    ) -> None:
        nodes = self._recording.nodes
        if report.memory_free is not None and node in nodes:
            nodes[node] = replace(nodes[node], memory_free=report.memory_free)
        if report.memory_free is not None and (limit := report.memory_limit):
            self._recording.memory[node] = Memory(report.memory_free, limit.bytes, limit.set_by)
        if report.idle_cores is not None:
            before = self._recording.idle_cores.get(node, report.idle_cores)
            self._recording.idle_cores[node] = round(0.85 * before + 0.15 * report.idle_cores, 3)
        for folder, space in report.disks.items():
            self.record_space(node, f"the disk of {folder}", *space)
        if report.gpus:
            self._record_gpus(node, workers, report.gpus, report.time - origin)
        for known in workers:
            worker = known.worker
            if worker.process and (reading := report.usage.get(worker.process.pid or 0)):
                row = in_run_time(reading, origin)
                row.process = len(worker.processes) - 1
                if gpu := self._gpu_use.get(node, {}).get(known):
                    row.gpu_util, row.gpu_memory_bytes = gpu.util, gpu.memory_bytes
                worker.usage.append(row)

    def record_space(self, node: str, store: str, used: float, total: float) -> None:
        series = self._recording.space.setdefault((node, store), Series(SPACE))
        now = self._recording.now
        series.append(SpaceRow(series.latest("end_s") if series else now, now, used, total))

    def _record_gpus(
        self, node: str, workers: Sequence[KnownWorker], gpus: GpuReport, now: float
    ) -> None:
        cards, watched = gpus.cards, set[int]().union(*gpus.families.values())
        if cards and node == node_name(0) and self._recording.torch_gpus is None:
            self._recording.torch_gpus = hardware.torch_gpus()
        notes = {card.uuid: self._note(card, watched) for card in cards}
        users: dict[str, list[tuple[KnownWorker, float]]] = {card.uuid: [] for card in cards}
        gpu_use = self._gpu_use[node] = {}
        for known in workers:
            worker, process = known.worker, known.worker.process
            wants_gpu = process and (process.gpu_reserved or _local_learner_gpus(known))
            if process is None or not (cards or wants_gpu):
                continue
            family = gpus.families.get(process.pid or 0, set())
            mine = [card for card in cards if family & set(card.processes or ())]
            mine = mine or _assigned(known, cards)
            note = next(filter(None, (notes[card.uuid] for card in mine)), "")
            if not mine and wants_gpu:
                note = gpus.why_none or "It is not known which GPU it has."
            if note != worker.gpu_note:
                worker.gpu_note = note
                self._recording.version += 1
            uuids = ",".join(card.uuid for card in mine) or None
            self._recording.set_process(worker, replace(process, gpu_uuid=uuids))
            for card in mine:
                users[card.uuid].append((known, process.gpu_reserved / len(mine)))
            if mine and not note:
                listed = (card.processes or {} for card in mine)
                used = [by_pid[pid] for by_pid in listed for pid in family & by_pid.keys()]
                gpu_use[known] = GpuUse(
                    sum(use.util for use in used), sum(use.memory_bytes for use in used)
                )
        for card in cards:
            self._record_card(node, card, watched, users[card.uuid], now)

    def _note(self, card: CardReading, watched: set[int]) -> str:
        if card.processes is None:
            return _NO_LIST
        if not card.processes:
            return _EMPTY_LIST
        return "" if watched & card.processes.keys() else _OTHER_PIDS

    def _record_card(
        self,
        node: str,
        reading: CardReading,
        watched: set[int],
        users: list[tuple[KnownWorker, float]],
        now: float,
    ) -> None:
        total = None if math.isnan(reading.memory_total_bytes) else reading.memory_total_bytes
        card = self._recording.cards.setdefault(
            reading.uuid, Card(reading.uuid, node, reading.name, total)
        )
        names = [known.worker.name for known, _ in users]
        if len(self._recording.trials) > 1:
            names = [f"{known.trial.name}: {known.worker.name}" for known, _ in users]
        note = self._note(reading, watched) if users or reading.processes != {} else ""
        sharers = [
            pid in watched or not use.draws for pid, use in (reading.processes or {}).items()
        ]
        about = (names or card.users, sum(sharers), note)
        if about != (card.users, card.process_count, card.note) or not len(card.readings):
            card.users, card.process_count, card.note = about
            self._recording.version += 1
        if users:
            card.unreserved_share = sum(_local_learner_gpus(known) for known, _ in users)
        previous = card.readings.latest("end_s")
        start = previous if now - previous < 5 else now - 1
        reserved = round(sum(share for _, share in users), 4)
        card.readings.append(
            CardRow(start, now, reserved, reading.whole.util, reading.whole.memory_bytes)
        )
