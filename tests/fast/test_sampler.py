"""The real sampler, on work that holds the GIL."""

import math
import sys
import time
from types import SimpleNamespace

import pytest

from rlwidget.remote.profiling import sampler
from rlwidget.remote.profiling.naming import places_of
from rlwidget.remote.tracing.log import EventLog


def frame_of(frame):
    return frame.f_code, frame.f_lasti, frame.f_globals


def test_a_function_that_has_only_begun_is_not_blamed_for_its_callers_time():
    def observe():
        return frame_of(sys._getframe())

    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame_of(frame)))
    try:
        under_way = observe()
    finally:
        sys.setprofile(None)
    caller = frame_of(sys._getframe())
    assert places_of([caller, under_way])[-1].function.name == "observe"
    assert places_of([caller, entered[0]]) == places_of([caller])


def test_what_follows_native_code_gets_its_share(monkeypatch):
    """On a made-up clock, 24 ms that hold the GIL take turns with 6 ms that do not."""
    now, free_s = [time.perf_counter()], 0.0

    def is_held():
        return now[0] % 0.03 < 0.024

    def capture(tracks, due, holding):
        now[0] = max(now[0], due)
        seen.is_free = not is_held()
        if is_held():
            now[0] = math.floor(now[0] / 0.03) * 0.03 + 0.024001
        return {}

    seen, real = SimpleNamespace(), sampler.Sampler(EventLog(profiles=True))
    real.stop()
    real._stopping = SimpleNamespace(wait=lambda _: False)
    real._rate._random.seed(0)
    real._rate.sampled = lambda _: None
    real._rate._stride = 0.35  # as quick as in the user's code
    monkeypatch.setattr(sampler, "capture", capture)
    monkeypatch.setattr(sampler, "perf_counter", lambda: now[0])
    start = real._sampled_at
    for _ in range(5000):
        before = real._sampled_at
        real._sample_when_due()
        free_s += (real._sampled_at - before) * seen.is_free
    assert free_s / (real._sampled_at - start) == pytest.approx(0.2, abs=0.03)
