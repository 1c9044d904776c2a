"""Generated recordings of what a view might get wrong."""

from generated import generated

from rlwidget.common.rows import IterationRow, SpanRow

ENDINGS = {
    "interrupted": "It was interrupted before any iteration ended.",
    "never-started": "It never started.",
    "stopped": "It was stopped before any iteration ended.",
    "failed": "It failed before any iteration ended.",
    "paused": "It was paused before any iteration ended.",
    "from-the-future": "No iteration was recorded (from the future).",
}


def with_endings():
    recording = generated()
    for state in ENDINGS:
        recording.set_state(recording.trial(f"trial {state}", "tune"), state, f"why {state}")
    return recording


def with_returns(*returns):
    recording = generated(iterations=0)
    for number, value in enumerate(returns):
        row = IterationRow(number, number + 1, number + 1, 1, 1, 1, episode_return=value)
        recording.trials["trial"].iterations.append(row)
        recording.now = row.end_s
    return recording


def with_changing_parts():
    """The env's step takes 80% of sampling in the first half, and 10% in the second."""
    recording = generated(iterations=200)
    for worker in recording.trials["trial"].by_role()["env_runner"]:
        for start, end, busy, *_ in worker.spans["sample"].rows().tolist():
            share = 0.8 if end < recording.now / 2 else 0.1
            worker.add_span("env_step", SpanRow(start, end, share * busy, 1))
    return recording
