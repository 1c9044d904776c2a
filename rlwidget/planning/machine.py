"""The CPUs and GPUs that this process may really use. Ray's count ignores affinity and SLURM."""

import os
import re
import sys
from pathlib import Path

import psutil

from ..common.nodes import CpuCounts

_SLURM_VARIABLES = ("SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_PER_TASK")


def cpu_counts(root: Path = Path("/")) -> CpuCounts:
    logical = os.cpu_count()
    limits = {
        "the machine": logical,
        "the SLURM allocation": _slurm_cpus(),
        "the cgroup": _cgroup_cpus(root),
        "CPU affinity": _affinity(),
    }
    known = {source: float(limit) for source, limit in limits.items() if limit}
    tightest = min(known, key=known.__getitem__, default="the machine")
    return CpuCounts(psutil.cpu_count(logical=False), logical, known.get(tightest), tightest)


def visible_gpus() -> int:
    import torch

    return int(torch.cuda.device_count())


def torch_threads() -> int:
    """0 if this process has not imported torch."""
    return int(sys.modules["torch"].get_num_threads()) if "torch" in sys.modules else 0


def _affinity() -> int | None:
    try:
        return len(psutil.Process().cpu_affinity())
    except (AttributeError, psutil.Error):  # macOS has no affinity
        return None


def _slurm_cpus() -> int | None:
    for variable in _SLURM_VARIABLES:
        if digits := re.match(r"\d+", os.environ.get(variable, "")):  # may read "8(x2),4"
            return int(digits[0])
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cgroup_cpus(root: Path) -> float | None:
    """The tightest quota of this process's cgroup and its parents, in version 1 or 2."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for level in (own, *own.parents):
            for mount in {controllers, "cpu"} if controllers else {""}:
                folder = root / "sys/fs/cgroup" / mount / level
                quota, _, period = _read(folder / "cpu.max").partition(" ")
                quota = quota or _read(folder / "cpu.cfs_quota_us")
                period = period or _read(folder / "cpu.cfs_period_us")
                if quota.isdigit() and period.isdigit() and int(period):
                    quotas.append(int(quota) / int(period))
    return min(quotas, default=None)
