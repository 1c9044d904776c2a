"""What holds for the schedule of any sweep, on seeded random ones."""

import math
import random
from typing import NamedTuple

import pytest

from rlwidget.common.resources import covers, total
from rlwidget.planning.schedule import Schedule, equal_waves

ROOM = {"CPU": 8, "GPU": 2}


class Trial(NamedTuple):
    number: int
    seconds: float
    demand: dict[str, float]


def duration_s(limit, pending, running=()):
    return Schedule(ROOM, limit).duration_s(running, pending, lambda trial: trial.seconds)


@pytest.fixture
def sweeps():
    """Trials that each have room alone, the limit, and how many may be pending."""
    rng = random.Random(0)

    def trial(number):
        demand = {"CPU": rng.choice([0.5, 1, 2, 3, 8]), "GPU": rng.choice([0, 0, 0.25, 1])}
        return Trial(number, rng.randint(1, 50), demand)

    return [
        (
            [trial(number) for number in range(rng.randint(1, 25))],
            rng.choice([1, 2, 5, math.inf]),
            rng.choice([1, 3, 16]),
        )
        for _ in range(100)
    ]


def test_each_trial_is_in_one_wave_and_each_wave_has_room(sweeps):
    for trials, limit, most_pending in sweeps:
        schedule, started = Schedule(ROOM, limit), []
        for wave in schedule.waves(iter(trials), most_pending):
            assert covers(ROOM, total(trial.demand for trial in wave))
            assert len(wave) + len(schedule.pending) <= limit
            assert len(schedule.pending) <= most_pending
            started += wave
        assert sorted(started) == trials


def test_a_sweep_is_no_faster_than_its_work_allows_and_no_slower_than_one_at_a_time(sweeps):
    for trials, limit, _ in sweeps:
        seconds = [trial.seconds for trial in trials]
        cpu_s = sum(trial.seconds * trial.demand["CPU"] for trial in trials)
        least_s = max(*seconds, sum(seconds) / limit, cpu_s / ROOM["CPU"])
        assert least_s <= duration_s(limit, trials) <= sum(seconds)
        assert duration_s(limit, trials[1:], running=trials[:1]) == duration_s(limit, trials)


def test_the_waves_their_shortcut_and_the_duration_agree_on_equal_trials(sweeps):
    for trials, limit, most_pending in sweeps:
        one, equal = trials[0], trials[:1] * len(trials)
        at_once = min(limit, *(int(ROOM[name] / n) for name, n in one.demand.items() if n))
        full, rest = equal_waves(len(equal), at_once)
        sizes = [len(wave) for wave in Schedule(ROOM, limit).waves(iter(equal), most_pending)]
        assert sizes == [at_once] * full + ([rest] if rest else [])
        assert duration_s(limit, equal) == len(sizes) * one.seconds


def test_a_small_trial_passes_a_large_one_that_has_no_room():
    trials = [Trial(number, 10, {"CPU": cpus}) for number, cpus in enumerate([6, 6, 2])]
    first, large, small = trials
    assert list(Schedule(ROOM, math.inf).waves(iter(trials), 16)) == [[first, small], [large]]
