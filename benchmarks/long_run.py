"""GENERATED LOAD: 1,000 workers on 50 nodes for 24 hours, through the real store and view.

No Ray runs. Each worker has a reading and one of 3,000 stacks a second, and six spans every five
seconds. Between the marks, a minute's rows are added at once; at each mark, they go tick by tick.
"""

import statistics
from time import thread_time
from unittest.mock import patch

import numpy as np
import psutil
from harness import browser_page

from rlwidget.advice.run.findings import review
from rlwidget.common.code import Function, Place
from rlwidget.common.nodes import Node
from rlwidget.common.rows import IterationRow
from rlwidget.common.words import SAMPLING_PARTS
from rlwidget.recording.calls import NO_CALL
from rlwidget.recording.model import SPANS, USAGE, HeldBundle, Process
from rlwidget.recording.profiles import PROFILE
from rlwidget.recording.series import Series
from rlwidget.recording.store import Recording
from rlwidget.recording.writing import Frame
from rlwidget.ui.notebook.run_view import RunView
from rlwidget.ui.static.assets import bundle

WORKERS, NODES, ITERATION_S, WINDOW_S, STACKS = 1000, 50, 5, 60, 3000
FRAMES = """async ([code, updates]) => {
  const source = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  const widget = (await import(source)).default;
  const [traits, listeners, times] = [{ _kind: "run", ...updates[0] }, [], []];
  const on = (_, listener) => listeners.push(listener);
  const model = { get: (name) => traits[name], on, off() {}, send() {} };
  const stop = widget.render({ model, el: document.body });
  document.querySelector(".rlwidget-host").shadowRoot.querySelector(".fold").click();
  for (const update of updates) {
    await new Promise((resolve) => setTimeout(resolve, 50));
    const start = performance.now();
    Object.assign(traits, update);
    listeners[0]();
    await Promise.resolve();
    document.body.offsetHeight;  // layout counts too
    times.push(performance.now() - start);
  }
  stop();
  return times;
}"""

random, recording = np.random.default_rng(0), Recording()
trial = recording.trial("generated", "tune")
trial.title, trial.family = "generated load", "sync"
recording.set_state(trial, "running")
for index in range(WORKERS):
    worker = trial.worker("env_runner" if index else "main", index)
    node = f"node {index % NODES + 1}"
    recording.nodes[node] = Node(node, {"CPU": 32}, {})
    recording.set_state(worker, "alive")
    recording.set_process(worker, Process(node, index, 1, 0))
    held = HeldBundle(worker.role, node, "CREATED", {"CPU": 1}, index)
    recording.set_bundles(trial.name, {index: held})
    worker.spans = {phase: Series(SPANS) for phase in ("sample", *SAMPLING_PARTS)}
    worker.profile = {"sample": Series(PROFILE)}
for call in range(STACKS):
    function = Function(f"Generated.method_{call % 500}", "ray/rllib/generated/load.py", "rllib")
    recording.calls.add((call - 1) // 2 if call else NO_CALL, Place(function, call), 0)


def rows_of(table, starts, length_s, **columns):
    """A column that is not given is 0."""
    rows = np.zeros(len(starts), table.dtype)
    for name, values in {"start_s": starts, "end_s": starts + length_s, **columns}.items():
        rows[name] = values
    return rows


def advance(seconds):
    ticks = recording.now + np.arange(seconds)
    starts = ticks[(ticks + 1) % ITERATION_S == 0] + 1 - ITERATION_S
    usage, samples = rows_of(USAGE, ticks, 1), rows_of(PROFILE, ticks, 1, seconds=1)
    spans = rows_of(SPANS, starts, 4, busy_s=4, count=1, steps=np.nan)
    for worker in trial.workers.values():
        for name, most in (("cpu_cores", 1), ("cpu_wait_cores", 0.1), ("memory_bytes", 4e8)):
            usage[name] = most * random.random(seconds)
        worker.usage.extend(usage)
        samples["call"] = random.integers(STACKS, size=seconds)
        worker.profile["sample"].extend(samples)
        for series in worker.spans.values():
            series.extend(spans)
    for start in starts:
        number, end = trial.iterations.appended + 1, start + ITERATION_S
        row = IterationRow(start, end, number, 1, ITERATION_S, sample_s=4, learn_s=1, env_steps=1e5)
        trial.iterations.append(row)
    recording.now += seconds


view, baseline = RunView(recording), psutil.Process().memory_info().rss
updates = []
view.observe(lambda change: updates.append({change["name"]: change["new"]}), ["_state", "_tail"])
with (
    browser_page() as page,
    patch("rlwidget.ui.notebook.run_view.perf_counter", lambda: recording.now + 1e9),
    patch("rlwidget.common.pacing.perf_counter", lambda: recording.now + 1e9),
):
    for hours in (0.1, 1, 6, 24):
        while recording.now < hours * 3600:
            advance(60)
            recording.trim()
        recording.revise(review(recording))
        for _ in range(WINDOW_S // 2):  # what the view has saved up is spent first
            advance(1)
            view.push()
        updates.clear()
        shown = {"_state": view._state}
        cost = 0
        for _ in range(WINDOW_S):
            advance(1)
            started = thread_time()
            view.push()
            cost += thread_time() - started
        sent = sum(len(text) for update in updates for text in update.values()) / WINDOW_S
        frames = page.evaluate(FRAMES, [bundle(), [shown, *updates]])
        memory = psutil.Process().memory_info().rss - baseline
        print(
            f"{hours:>4} h: {memory / 1e6:.0f} MB, {sent / 1e3:.0f} KB/s, "
            f"file {Frame(recording).size / 1e6:.0f} MB unpacked, "
            f"{100 * cost / WINDOW_S:.1f}% of a core for the view; frame, ms: median "
            f"{statistics.median(frames):.1f}, 95th percentile {np.percentile(frames, 95):.1f}",
            flush=True,
        )
total = trial.workers["runner 1"].spans["sample"].rows()["busy_s"].sum()
assert total == 4 * trial.iterations.appended, "a total was lost"
