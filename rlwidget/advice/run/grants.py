"""After a batch job: it used far less than SLURM granted."""

import math
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from ...common.findings import make_fix
from ...common.words import count, listing, number, size
from ...recording.model import Grant, Trial
from ...recording.store import Recording
from ..diagnosis import Diagnosis

_LEAST_TRAINING_S, _MOMENTS = 5.0, 400
_BESIDE_WORKERS_BYTES = 1.5e9  # Ray's own processes, its object store, and Tune's driver
_GIB = 2**30

Values = NDArray[np.float64]


def _by_node(trials: list[Trial], column: str, times: Values) -> dict[str, Values]:
    """Summed over the processes there. Built algorithms share one main process."""
    by_process: dict[tuple[str, int | None], Values] = {}
    for trial in trials:
        for worker in trial.workers.values():
            rows = worker.usage.rows()
            for position, process in enumerate(worker.processes):
                if len(own := rows[rows["process"] == position]):
                    at = np.minimum(np.searchsorted(own["end_s"], times), len(own) - 1)
                    is_read = (own["start_s"][at] - 2 <= times) & (times <= own["end_s"][at] + 2)
                    values = np.nan_to_num(own[column][at]) * is_read
                    key = process.node or "", process.pid
                    by_process[key] = np.maximum(by_process.get(key, 0), values)
    sums: dict[str, Values] = {}
    for (node, _), values in by_process.items():
        sums[node] = sums.get(node, 0) + values
    return sums


def _training_times(trials: list[Trial]) -> Values:
    """Moments spread evenly over the iterations. Starting takes every core, and is soon over."""
    rows = np.concatenate([trial.iterations.rows() for trial in trials])
    lengths = rows["end_s"] - rows["start_s"]
    places = (np.arange(_MOMENTS) + 0.5) / _MOMENTS * lengths.sum()
    at = np.searchsorted(lengths.cumsum(), places)
    return np.asarray(rows["end_s"][at] - (lengths.cumsum()[at] - places))


def _holds_gpus(trials: list[Trial]) -> bool:
    asked = (
        trial.settings.get(name)
        for trial in trials
        for name in ("num_gpus_per_learner", "num_gpus")
    )
    processes = (one for trial in trials for w in trial.workers.values() for one in w.processes)
    return any(asked) or any(one.gpu_reserved or one.gpu_uuid for one in processes)


def _savings(grant: Grant, trials: list[Trial], now: float) -> Iterator[tuple[str, str]]:
    """What it used of what, each with the line for next time."""
    cores = _by_node(trials, "cpu_cores", _training_times(trials))
    if not cores:
        return
    if len(cores) < grant.nodes:
        yield f"{len(cores)} of {count(grant.nodes, 'node')}", f"#SBATCH --nodes={len(cores)}"
    busiest = max(float(np.quantile(values, 0.95)) for values in cores.values())
    if (cpus := max(1, math.ceil(busiest))) <= grant.cpus / 2:
        lines = "#SBATCH --ntasks-per-node=1\n" * (grant.tasks > grant.nodes)
        used = f"{busiest:.1f} of {count(grant.cpus, 'CPU')} at its busiest"
        yield used, f"{lines}#SBATCH --cpus-per-task={cpus}"
    memory = _by_node(trials, "memory_bytes", np.linspace(0, now, 10 * _MOMENTS))
    fullest = max(float(values.max()) for values in memory.values())
    gibibytes = math.ceil((1.25 * fullest + _BESIDE_WORKERS_BYTES) / _GIB)
    if grant.memory and gibibytes * _GIB <= grant.memory / 2:
        yield (
            f"{size(fullest)} of {size(grant.memory)} for its workers",
            f"#SBATCH --mem={gibibytes}G",
        )
    if grant.gpus and not _holds_gpus(trials):
        yield f"none of {count(grant.gpus, 'GPU')}", "# and no --gres or --gpus"


def over_requested(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    grant, trials = recording.grant, list(recording.trials.values())
    training_s = sum(trial.iterations.column("total_s").sum() for trial in trials)
    if grant is None or not grant.has_finished or training_s < _LEAST_TRAINING_S:
        return None
    if not (savings := dict(_savings(grant, trials, recording.now))):
        return None
    headline = "The job asked SLURM for far more than it used."
    details = f"It used {listing(savings)}. A smaller job may start sooner."
    action, cost = "Next time, ask for this instead", ""
    counted = max((node.total.get("CPU", 0) for node in recording.nodes.values()), default=0)
    if any("--cpus" in line for line in savings.values()) and counted:
        cost = f"keep Ray's num_cpus={number(counted)}, or its workers may stay pending"
    fix = make_fix(action, cost, python="\n".join(savings.values()))
    return Diagnosis("over-requested", "info", headline, [fix], details=details)
