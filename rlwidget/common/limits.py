"""The cores and memory that this process may really use. Ray's counts ignore most limits."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from .nodes import CpuCounts

_SLURM_VARIABLES = ("SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_PER_TASK")


@dataclass(frozen=True)
class MemoryLimit:
    bytes: float
    set_by: str


def cpu_counts() -> CpuCounts:
    logical = os.cpu_count()
    limits = {
        "the machine": logical,
        "the SLURM allocation": _slurm_cpus(),
        "the cgroup": _cgroup_cpus(Path("/")),
        "CPU affinity": _affinity(),
    }
    known = {source: float(limit) for source, limit in limits.items() if limit}
    tightest = min(known, key=known.__getitem__, default="the machine")
    return CpuCounts(psutil.cpu_count(logical=False), logical, known.get(tightest), tightest)


def memory_limit() -> MemoryLimit:
    limits = {
        "the machine": psutil.virtual_memory().total,
        "the SLURM allocation": _slurm_memory(),
        "the cgroup": _cgroup_memory(Path("/")),
        "JupyterHub": leading_number(os.environ.get("MEM_LIMIT")),
    }
    known = [MemoryLimit(float(limit), source) for source, limit in limits.items() if limit]
    return min(known, key=lambda limit: limit.bytes)


def slurm_grant() -> tuple[int, int, int, int, int] | None:
    """CPUs, GPUs and bytes on this node, then the job's nodes and tasks. None outside SLURM."""
    if not (cpus := _slurm_cpus()):
        return None
    names = ("SLURM_GPUS_ON_NODE", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS")
    gpus, nodes, tasks = (leading_number(os.environ.get(name)) for name in names)
    return cpus, gpus, _slurm_memory(), nodes or 1, tasks or 1


def leading_number(text: str | None) -> int:
    """0 if there is none. SLURM may write "8(x2),4", and OpenMP takes "4,2"."""
    digits = re.match(r"\s*([0-9]{1,20})", text or "")
    return int(digits[1]) if digits else 0


def _affinity() -> int | None:
    try:
        return len(psutil.Process().cpu_affinity())
    except (AttributeError, psutil.Error):  # macOS has no affinity
        return None


def _slurm_cpus() -> int:
    return next(filter(None, map(leading_number, map(os.environ.get, _SLURM_VARIABLES))), 0)


def _slurm_memory() -> int:
    """SLURM states it in MiB, in one of three ways. 0 is all of the node's."""
    holders = {
        "SLURM_MEM_PER_NODE": 1,
        "SLURM_MEM_PER_CPU": _slurm_cpus(),
        "SLURM_MEM_PER_GPU": leading_number(os.environ.get("SLURM_GPUS_ON_NODE")),
    }
    limits = (leading_number(os.environ.get(name)) * times for name, times in holders.items())
    return next(filter(None, limits), 0) << 20


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """Of this process's cgroup and its parents, in version 1 or 2."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for level in (own, *own.parents):
            for mount in {controllers, controller} if controllers else {""}:
                yield root / "sys/fs/cgroup" / mount / level


def _cgroup_cpus(root: Path) -> float | None:
    quotas = []
    for folder in _cgroup_folders(root, "cpu"):
        quota, _, period = _read(folder / "cpu.max").partition(" ")
        quota = quota or _read(folder / "cpu.cfs_quota_us")
        period = period or _read(folder / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit() and int(period):
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def _cgroup_memory(root: Path) -> int | None:
    limits = [
        _read(folder / name)
        for folder in _cgroup_folders(root, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    ]
    return min((int(limit) for limit in limits if limit.isdigit()), default=None)


def shared_memory_bytes(pid: int) -> float:
    """What it has touched of Ray's object store, and of other shared memory. Linux only."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        if found := re.search(rb"RssShmem:\s*(\d+)", status.read()):
            return 1024.0 * int(found[1])
    return math.nan
