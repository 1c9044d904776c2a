"""Recordings made of generated numbers, for tests of the store, the file and the view."""

import numpy as np

from rlwidget.common.findings import Finding, Fix
from rlwidget.common.nodes import Node
from rlwidget.common.rows import CardRow, IterationRow, SpanRow, UsageRow
from rlwidget.recording.model import Card, FindingPeriod, HeldBundle, Process
from rlwidget.recording.store import Recording

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!--\''


def add_iteration(recording, trial, number, random):
    start, sampling = recording.now, random.uniform(0.5, 1.5)
    recording.now += sampling + 0.5
    end = recording.now
    phases = {"sample_s": sampling, "learn_s": 0.5}
    trial.iterations.append(
        IterationRow(
            start, end, number, 1, sampling + 0.5, **phases, env_steps=100, episode_return=0
        )
    )
    trial.workers["main"].add_span("learn", SpanRow(start + sampling, end, 0.5, 1))
    for worker in trial.workers.values():
        worker.add_span("sample", SpanRow(start, start + sampling, sampling, 1))
        worker.usage.append(UsageRow(start, end, random.random(), np.nan, 4e8))


def generated(name="trial", runners=2, iterations=5, seed=0):
    recording, random = Recording(), np.random.default_rng(seed)
    recording.nodes["node 1"] = Node("node 1", {"CPU": runners + 1, f"resource of {name}": 1}, {})
    trial = recording.trial(name, "tune")
    trial.title, trial.family = f"PPO · {name}", "sync"
    recording.set_state(trial, "running")
    for role, index in [("main", 0), *(("env_runner", n + 1) for n in range(runners))]:
        worker = trial.worker(role, index)
        recording.set_state(worker, "alive")
        recording.set_process(worker, Process("node 1", 100 + index, 1, 0))
        held = {"CPU": 1} if index else {"CPU": 1, f"resource of {name}": 1}
        recording.set_bundles(name, {index: HeldBundle(role, "node 1", "CREATED", held, index)})
    for number in range(iterations):
        add_iteration(recording, trial, number + 1, random)
    recording.cards["GPU-a"] = Card("GPU-a", "node 1", name, None)
    recording.cards["GPU-a"].readings.append(CardRow(0, recording.now, 0, np.nan, np.nan))
    recording.notice(name)
    fixes = (Fix(name, {"num_env_runners": 1}, repr(name)),)
    half = recording.now / 2
    recording.findings += [
        FindingPeriod(Finding("early", "warning", f"Early {name}.", fixes, name), 0, half),
        FindingPeriod(Finding("late", "info", f"Late {name}.", fixes, name), half),
    ]
    return recording
