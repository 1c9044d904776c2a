"""A recording as DataFrames."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.bundle_table import bundle_table
from ..common.words import LEARNING_FIGURES, PHASES
from . import trials as outcomes
from .model import Process, Trial
from .series import Rows
from .store import Recording

_TEXT = {"trial", "worker", "role", "phase", "node", "gpu_uuid", "name", "module"}
_ONLY_MODULE = "default_policy"  # as RLlib names it
_WHOLE = {"iteration": "Int64", "count": "int64", "pid": "Int64"}


def _frame(parts: Iterable[dict[str, Any]], columns: str, order: str) -> pd.DataFrame:
    """Each part has arrays of one length, and single values that stand for a whole column."""
    names, blocks = columns.split(), list(parts)
    data = {}
    for name in names:
        kind = object if name in _TEXT else float
        arrays = [np.broadcast_to(np.asarray(b[name], kind), len(b[order])) for b in blocks]
        values = np.concatenate([np.empty(0, kind), *arrays])
        data[name] = pd.Series(values, dtype=kind).astype(_WHOLE.get(name, kind))  # type: ignore[arg-type]
    return pd.DataFrame(data).sort_values(order, kind="stable", ignore_index=True)


def _columns(rows: Rows) -> dict[str, Any]:
    return {"time_s": rows["end_s"], **{name: rows[name] for name in rows.dtype.names or ()}}


def iterations(recording: Recording) -> pd.DataFrame:
    parts = []
    for trial in recording.trials.values():
        part = _columns(trial.iterations.rows())
        rate = part["env_steps"] / np.maximum(part["total_s"], 1e-9)
        parts.append({**part, "trial": trial.name, "env_steps_per_s": rate})
    phases = " ".join(f"{phase}_s" for phase in PHASES)
    columns = (
        f"trial iteration start_s end_s total_s {phases} "
        "env_steps env_steps_per_s episodes episode_return eval_return count"
    )
    return _frame(parts, columns, "start_s").astype({"iteration": "int64"})


def returns(recording: Recording) -> pd.DataFrame:
    parts = []
    for trial in recording.trials.values():
        is_single = not trial.settings.get("multi_agent")
        by_module = {_ONLY_MODULE: trial.iterations} if is_single else trial.returns
        for module, series in by_module.items():
            parts.append({**_columns(series.rows()), "trial": trial.name, "module": module})
    frame = _frame(parts, "trial iteration module episode_return eval_return end_s", "end_s")
    return frame.drop(columns="end_s").astype({"iteration": "int64"})


def learning(recording: Recording) -> pd.DataFrame:
    parts = (
        {**_columns(series.rows()), "trial": trial.name, "module": module}
        for trial in recording.trials.values()
        for module, series in trial.learning.items()
    )
    frame = _frame(parts, f"trial iteration module {' '.join(LEARNING_FIGURES)} end_s", "end_s")
    return frame.drop(columns="end_s").astype({"iteration": "int64"})


def history(recording: Recording) -> pd.DataFrame:
    texts, periods = ["trial", "code", "severity", "message"], recording.history()
    columns = {
        name: pd.Series([getattr(one.finding, name) for one in periods], dtype=object)
        for name in texts
    }
    columns["start_s"] = pd.Series([one.since for one in periods], dtype=float)
    columns["end_s"] = pd.Series([one.until for one in periods], dtype=float)
    return pd.DataFrame(columns)


def trials(recording: Recording) -> pd.DataFrame:
    reserved, every = outcomes.reservations(recording), list(recording.trials.values())
    hints = get_type_hints(outcomes.Outcome)
    kinds = {name: hint if hint in (int, float) else object for name, hint in hints.items()}
    rows = [outcomes.outcome(trial, reserved.get(trial.name), recording.now) for trial in every]
    frame = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
    for name in outcomes.varied_names(every):
        frame[f"config/{name}"] = [trial.config.get(name, np.nan) for trial in every]
    return frame


def _iteration_at(trial: Trial, done: Rows, spans: Rows) -> NDArray[np.float64]:
    """The iteration that each span began in; NaN between iterations and in unfinished ones."""
    if not len(done):
        return np.full(len(spans), np.nan)
    starts = spans["start_s"]
    if not trial.traits.is_pipeline:
        # The middle is safe against a small error in another node's clock.
        starts = (starts + np.minimum(spans["end_s"], starts + 0.05)) / 2
    position = np.searchsorted(done["start_s"], starts, side="right") - 1
    inside = (position >= 0) & (starts <= done["end_s"][position])
    return np.where(inside, done["iteration"][position], np.nan)


def spans(recording: Recording) -> pd.DataFrame:
    parts = []
    for trial in recording.trials.values():
        done = trial.iterations.rows()
        for name, worker in trial.workers.items():
            for phase, series in worker.spans.items():
                rows = series.rows()
                labels = {"trial": trial.name, "worker": name, "role": worker.role, "phase": phase}
                iteration = _iteration_at(trial, done, rows)
                parts.append({**_columns(rows), **labels, "iteration": iteration})
    return _frame(parts, "trial iteration worker role phase start_s end_s busy_s count", "start_s")


def usage(recording: Recording) -> pd.DataFrame:
    parts = []
    for trial in recording.trials.values():
        for name, worker in trial.workers.items():
            if len(worker.usage):
                part = _columns(worker.usage.rows())
                positions = part["process"].astype(int)
                for column in fields(Process):
                    values = [getattr(process, column.name) for process in worker.processes]
                    part[column.name] = np.array(values, dtype=object)[positions]
                parts.append({**part, "trial": trial.name, "worker": name, "role": worker.role})
    columns = (
        "time_s trial worker role node pid cpu_cores cpu_reserved cpu_wait_cores memory_bytes "
        "gpu_uuid gpu_reserved gpu_util gpu_memory_bytes"
    )
    return _frame(parts, columns, "time_s")


def gpus(recording: Recording) -> pd.DataFrame:
    parts = (
        _columns(card.readings.rows())
        | {"node": card.node, "gpu_uuid": card.uuid, "name": card.name}
        | {"memory_total_bytes": card.memory_total}
        for card in recording.cards.values()
    )
    columns = "time_s node gpu_uuid name gpu_reserved gpu_util memory_used_bytes memory_total_bytes"
    return _frame(parts, columns, "time_s")


def bundles(recording: Recording) -> pd.DataFrame:
    log = recording.bundle_log
    columns: dict[str, list[object]] = {
        "time_s": [change.time for change in log],
        "trial": [change.trial for change in log],
        "bundle": [change.bundle for change in log],
    }
    for name in ("role", "node", "state", "worker"):
        columns[name] = [getattr(change.held, name) for change in log]
    return bundle_table(columns, [change.held.resources for change in log])
