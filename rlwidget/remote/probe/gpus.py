"""NVML readings. Each call is guarded by itself: MIG, WSL and containers each lack some."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ...adapter.tables import nvml_binding

_NOT_FOUND = 6  # NVML_ERROR_NOT_FOUND: no process was busy since the timestamp


@dataclass
class GpuUse:
    util: float  # a share of the card, from 0 to 1
    memory_bytes: float
    draws: bool = False  # it uses the card for graphics too, as a desktop's programs do


@dataclass
class CardReading:
    index: int  # NVML's, which may not be CUDA's
    uuid: str
    name: str
    whole: GpuUse
    memory_total_bytes: float
    processes: dict[int, GpuUse] | None  # by pid; None if the driver lists none


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class GpuMeter:
    def __init__(self) -> None:
        self._nvml = nvml_binding()
        self._seen_until: dict[str, int] = {}
        self._handles: list[object] = []
        self.absent = ""
        try:
            self._nvml.nvmlInit()
        except self._nvml.NVMLError as error:
            self.absent = f"NVML: {error}"
            return
        count = self._ask("nvmlDeviceGetCount") or 0
        self._handles = [self._ask("nvmlDeviceGetHandleByIndex", index) for index in range(count)]

    def close(self) -> None:
        if not self.absent:
            self.absent, self._handles = "closed", []
            self._ask("nvmlShutdown")

    def _ask(self, function: str, *args: object) -> Any:
        try:
            return getattr(self._nvml, function)(*args)
        except Exception:  # not only NVML's own: a driver too old, a name that WSL garbles
            return None

    def read(self) -> list[CardReading]:
        cards = []
        for index, handle in enumerate(self._handles):
            uuid = handle and self._ask("nvmlDeviceGetUUID", handle)
            if not uuid:
                continue
            rates = self._ask("nvmlDeviceGetUtilizationRates", handle)
            memory = self._ask("nvmlDeviceGetMemoryInfo", handle)
            uuid, name = _text(uuid), _text(self._ask("nvmlDeviceGetName", handle) or "GPU")
            used, total = (memory.used, memory.total) if memory else (math.nan, math.nan)
            whole = GpuUse(rates.gpu / 100 if rates else math.nan, used)
            processes = self._processes(handle, uuid)
            cards.append(CardReading(index, uuid, name, whole, total, processes))
        return cards

    def _processes(self, handle: object, uuid: str) -> dict[int, GpuUse] | None:
        running = self._ask("nvmlDeviceGetComputeRunningProcesses", handle)
        if running is None:
            return None
        busy = self._busy(handle, uuid)
        drawing = self._ask("nvmlDeviceGetGraphicsRunningProcesses", handle) or ()
        return {
            process.pid: GpuUse(
                math.nan if busy is None else busy.get(process.pid, 0.0),  # idle ones are left out
                math.nan if process.usedGpuMemory is None else process.usedGpuMemory,
                draws=any(other.pid == process.pid for other in drawing),
            )
            for process in running
        }

    def _busy(self, handle: object, uuid: str) -> dict[int, float] | None:
        try:
            since = self._seen_until.get(uuid, 0)  # microseconds, on the driver's clock
            samples = self._nvml.nvmlDeviceGetProcessUtilization(handle, since)
        except self._nvml.NVMLError as error:
            return {} if error.value == _NOT_FOUND else None
        shares: dict[int, list[float]] = {}
        for sample in samples:
            valid = shares.setdefault(sample.pid, [])
            if sample.pid and sample.smUtil <= 100:  # drivers pad the list with rubbish
                valid.append(sample.smUtil / 100)
                self._seen_until[uuid] = max(sample.timeStamp, self._seen_until.get(uuid, 0))
        return {pid: fmean(valid) if valid else math.nan for pid, valid in shares.items()}
