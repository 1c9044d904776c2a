"""A recording, apart from its series, as JSON values. `docs/format.md` describes them."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

from ..common.findings import SEVERITIES, Finding, Fix
from ..common.nodes import CpuCounts, Node
from ..common.words import ROLES
from .model import (
    SPANS,
    BundleChange,
    Card,
    Change,
    FindingPeriod,
    HeldBundle,
    Notice,
    Process,
    Recording,
    Worker,
)
from .series import Series


def to_document(recording: Recording) -> dict[str, Any]:
    return {
        "started_at": recording.started_at,
        "now": recording.now,
        "versions": recording.versions,
        "nodes": {
            name: {
                "resources": node.total,
                "alive": node.is_alive,
                "cores": node.cpus.allowed,
                "memory_free": node.memory_free,
            }
            for name, node in recording.nodes.items()
        },
        "trials": [
            {
                **_pick(trial, "name launch title family settings changes"),
                "workers": [
                    _pick(worker, "role index changes processes open_spans gpu_note")
                    | {"phases": list(worker.spans)}
                    for worker in trial.workers.values()
                ],
            }
            for trial in recording.trials.values()
        ],
        "cards": [
            _pick(card, "uuid node name memory_total users process_count note")
            for card in recording.cards.values()
        ],
        "bundles": recording.bundle_log,
        "findings": [asdict(period) for period in recording.findings],
        "notices": recording.notices,
    }


def _pick(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is no time or amount")
    return float(value)


def _optional(kind: Any, value: Any) -> Any:
    return None if value is None else kind(value)


def _one_of(choices: tuple[str, ...], value: Any) -> Any:
    return choices[choices.index(value)]


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {name: _number(value) for name, value in values.items()}


def _changes(changes: list[Any]) -> list[Change]:
    return [Change(_number(time), str(state), str(reason)) for time, state, reason in changes]


def _worker(saved: dict[str, Any]) -> Worker:
    return Worker(
        _one_of(ROLES, saved["role"]),
        int(saved["index"]),
        [
            Process(
                _optional(str, node),
                _optional(int, pid),
                _number(cpus),
                _number(gpus),
                _optional(str, uuid),
            )
            for node, pid, cpus, gpus, uuid in saved["processes"]
        ],
        spans={str(phase): Series(SPANS) for phase in saved["phases"]},
        open_spans=_numbers(saved["open_spans"]),
        gpu_note=str(saved["gpu_note"]),
        changes=_changes(saved["changes"]),
    )


def _period(saved: dict[str, Any]) -> FindingPeriod:
    told = saved["finding"]
    fixes = tuple(
        Fix(str(fix["summary"]), _optional(dict, fix["settings"]), str(fix["python"]))
        for fix in told["fixes"]
    )
    severity = _one_of(SEVERITIES, told["severity"])
    trial = _optional(str, told["trial"])
    finding = Finding(str(told["code"]), severity, str(told["message"]), fixes, trial)
    until = _optional(_number, saved["until"])
    return FindingPeriod(finding, _number(saved["since"]), until)


def from_document(document: dict[str, Any]) -> Recording:
    """A file may come from anyone, so every value is given its type here."""
    recording = Recording()
    recording.ended = True
    recording.started_at, recording.now = _number(document["started_at"]), _number(document["now"])
    recording.versions = {name: str(version) for name, version in document["versions"].items()}
    for name, node in document["nodes"].items():
        cores, memory_free = (_optional(_number, node[key]) for key in ("cores", "memory_free"))
        recording.nodes[name] = Node(
            name,
            _numbers(node["resources"]),
            {},
            cpus=CpuCounts(allowed=cores),
            memory_free=memory_free,
            is_alive=bool(node["alive"]),
        )
    for saved in document["trials"]:
        trial = recording.trial(str(saved["name"]), str(saved["launch"]))
        trial.title, trial.family = str(saved["title"]), str(saved["family"])
        trial.settings, trial.changes = dict(saved["settings"]), _changes(saved["changes"])
        trial.workers = {worker.name: worker for worker in map(_worker, saved["workers"])}
    for card in document["cards"]:
        recording.cards[str(card["uuid"])] = Card(
            str(card["uuid"]),
            str(card["node"]),
            str(card["name"]),
            _optional(_number, card["memory_total"]),
            [str(user) for user in card["users"]],
            int(card["process_count"]),
            str(card["note"]),
        )
    for time, name, index, (role, node, state, worker, resources) in document["bundles"]:
        held = HeldBundle(
            _one_of(ROLES, role),
            _optional(str, node),
            str(state),
            _optional(str, worker),
            _numbers(resources),
        )
        recording.bundle_log.append(BundleChange(_number(time), str(name), int(index), held))
    recording.findings = [_period(saved) for saved in document["findings"]]
    recording.notices = [
        Notice(_number(time), str(text), bool(fault)) for time, text, fault in document["notices"]
    ]
    return recording
