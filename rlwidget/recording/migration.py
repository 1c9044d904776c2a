"""Documents of older formats, in the terms of the present one."""

from collections.abc import Sequence
from typing import Any

from ..common.signs import Ending
from ..common.states import ENDED_STATES, RunEnd
from ..common.words import first_sentence, worker_name
from .store import Recording

_PHASES = ("sample_s", "learn_s", "sync_s", "replay_s", "evaluate_s", "other_s")
# Format 1 named no columns. These lists are its own, and never follow the present rows.
_COLUMNS = {
    "iterations": (
        *("iteration", "count", "total_s", *_PHASES),
        *("env_steps", "episodes", "episode_return", "eval_return"),
    ),
    "spans": ("busy_s", "count"),
    "usage": (
        *("cpu_cores", "cpu_wait_cores", "memory_bytes"),
        *("gpu_util", "gpu_memory_bytes", "process"),
    ),
    "cards": ("gpu_reserved", "gpu_util", "memory_used_bytes"),
}

Json = dict[str, Any]


def _named(names: str, rows: Sequence[Sequence[object]]) -> list[Json]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def _worker(old: Json) -> Json:
    return old | {
        "changes": _named("time state reason", old["changes"]),
        "processes": _named("node pid cpu_reserved gpu_reserved gpu_uuid", old["processes"]),
    }


def _trial(old: Json) -> Json:
    workers = {worker_name(one["role"], one["index"]): _worker(one) for one in old["workers"]}
    for worker in workers.values():
        del worker["phases"]
    return old | {"changes": _named("time state reason", old["changes"]), "workers": workers}


def _node(name: str, old: Json) -> Json:
    return {
        "name": name,
        "total": old["resources"],
        "free": {},
        "cpus": {"allowed": old["cores"]},
        "memory_free": old["memory_free"],
        "is_alive": old["alive"],
    }


def _bundle_change(old: Json) -> Json:
    (held,) = _named("role node state worker resources", [old["held"]])
    if worker := held.pop("worker"):
        held["index"] = 0 if worker == "main" else int(worker.rpartition(" ")[2])
    return old | {"held": held}


def _block(key: list[str], rows: int) -> Json:
    table, *owners = key
    if table == "card":
        return {"table": "cards", "labels": {"card": owners[0]}, "rows": rows}
    labels = dict(zip(("trial", "worker", "phase"), owners, strict=False))
    return {"table": table, "labels": labels, "rows": rows}


def from_version_1(old: Json) -> Json:
    changes = _named("time trial bundle held", old.pop("bundles"))
    return old | {
        "nodes": {name: _node(name, node) for name, node in old["nodes"].items()},
        "trials": {trial["name"]: _trial(trial) for trial in old["trials"]},
        "cards": {card["uuid"]: card for card in old["cards"]},
        "bundle_log": [_bundle_change(change) for change in changes],
        "notices": _named("time text is_fault", old["notices"]),
        "series": [_block(key, rows) for key, rows in old["series"]],
        # A known column is summarised by the reader's own rule, so these need none.
        "tables": {
            table: dict.fromkeys(("start_s", "end_s", *names), "")
            for table, names in _COLUMNS.items()
        },
    }


def _finding(old: Json) -> Json:
    fixes = [{"cost": fix["summary"].partition(": ")[2]} | fix for fix in old.get("fixes", ())]
    return {"headline": first_sentence(old["message"])[0]} | old | {"fixes": fixes}


def with_headlines_and_costs(old: Json) -> Json:
    """Earlier releases saved neither, in any format. They cut both out of the text, as here."""
    periods = [one | {"finding": _finding(one["finding"])} for one in old.get("findings", ())]
    return old | {"findings": periods}


_ENDING_BY_NOTICE: dict[str, RunEnd] = {
    "The job got SIGTERM": "killed",
    "The script was ended by": "killed",
    "The script exited with code": "failed",
}


def ending_of_old_file(recording: Recording) -> Ending | None:
    """Earlier releases saved none. A trial that still runs in one leaves it unknown."""
    for start, how in _ENDING_BY_NOTICE.items():
        if any(notice.text.startswith(start) for notice in recording.notices):
            return Ending(how)
    states = {trial.state for trial in recording.trials.values()}
    if not states <= set(ENDED_STATES):
        return None
    if "failed" in states:
        return Ending("failed")
    return Ending("interrupted" if "interrupted" in states else "finished")
