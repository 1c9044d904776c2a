"""Every rule for runs, on a recording of a real run where it must fire and one where it must not.

`make recordings` makes the files, from the tests that provoke each finding.
"""

import logging
import math
import re
from dataclasses import replace

import pytest
from helpers import RECORDINGS, ROOT

import rlwidget
from rlwidget.advice.run import sampling
from rlwidget.advice.run.findings import RUN_RULES, TRIAL_RULES, WARM_TRIAL_RULES, review
from rlwidget.advice.run.recent import RecentIterations
from rlwidget.common.rows import IterationRow
from rlwidget.recording.model import Memory
from rlwidget.remote.tracing.events import Lane, Pulsed
from rlwidget.watching.profiles import ProfileRecorder
from rlwidget.watching.session import Session
from rlwidget.watching.targets import ClusterTarget
from rlwidget.watching.workers import KnownWorker

# The rule, where it fires, words that it must say there, and where it must not fire.
CASES = [
    ("stuck_pending", "actor-without-room", "64 CPUs, and the cluster has 8", "healthy-PPO"),
    ("leaked_workers", "leaked-workers", "has left 2 workers behind", "healthy-PPO"),
    ("sweep_deadlock", "sweep-deadlock", "2 Simulator actors", "actor-without-room"),
    ("over_requested", "small-slurm-job", "of 2 CPUs at its busiest", "healthy-PPO"),
    ("gpu_idle", "idle-card", "is only 2% busy", "busy-card"),
    ("gpu_memory", "idle-card", "80% full", "busy-card"),
    ("accelerator_label", "idle-card", "accelerator_type:G", "healthy-PPO"),
    ("no_episodes", "endless-episodes", "No episode has ended in 800 steps", "heavy-learner"),
    ("sample_timeout", "sample-timeout", "nothing is learned", "slow-runner"),
    ("worker_restarted", "killed-runner", "Runner 1 died", "healthy-PPO"),
    ("cpu_starved", "shared-core", "The 3 env runners spend", "slow-runner"),
    ("idle_reservation", "slow-runner", "4 CPUs reserved", "healthy-PPO"),
    ("straggler", "slow-runner", "Runner 2 samples for", "shared-core"),
    ("memory_growth", "endless-episodes", "The main process's memory grows", "healthy-APPO"),
    ("sampling_bound", "slow-runner", "mostly blocked", "heavy-learner"),
    ("learner_bound", "heavy-learner", "Learning takes 58%", "slow-runner"),
    ("evaluation_bound", "heavy-evaluation", "Evaluation takes", "heavy-learner"),
    ("slow_code", "slow-reset", "Busy.load_level takes", "healthy-PPO"),
    ("slow_code", "slow-async-envs", "Busy.load_level takes", "heavy-evaluation"),
    ("stalled", "stuck-constructor", "Runner 1 has made no progress", "slow-but-moving"),
    ("stalled", "frozen-and-silent", "it is in Troubled.wait_for", "sample-timeout"),
    ("worker_failed", "evaluation-raises", "raised KeyError in Failing.step", "killed-runner"),
    ("no_episodes", "episodes-stop", "in training since iteration 2", "healthy-DQN"),
    ("no_episodes", "endless-evaluation", "in evaluation for", "heavy-evaluation"),
    ("straggler", "uneven-episodes", "complete_episodes", "healthy-PPO"),
    ("startup_bound", "slow-checkpoints", "Checkpoints take", "healthy-PPO"),
    ("startup_bound", "paused-trial", "includes 1 restart", "slow-reset"),
    ("learner_threads", "one-thread", "while 1 core is idle", "heavy-learner"),
    ("samples_dropped", "slow-async-learner", "never learned from", "healthy-APPO"),
    ("exceeds_memory", "large-buffer", "will outgrow the memory", "healthy-DQN"),
    ("sampling_bound", "waiting-env", "mostly blocked", "one-thread"),
    ("cpu_starved", "starved-learner", "Each of torch's 2 threads", "one-thread"),
    ("not_finite", "nan-reward", "A reward of Market was NaN", "zero-lr"),
    ("not_learning", "zero-lr", "its lr is 0", "stop-never-met"),
    ("stop_never_met", "stop-never-met", "'timesteps_total'", "paused-trial"),
    ("cpu_starved", "starved-main", "The main process spends", "slow-reset"),
]
# `benchmarks/healthy.py` makes these. Each has the warnings that are true of it on two cores.
STOCK = {
    "PPO-HalfCheetah": set(),
    "SAC-HalfCheetah": set(),
    "APPO-Pong": {"cpu-starved"},
    "DQN-CartPole": set(),
    "PPO-PettingZoo": set(),
}


def recording_of(name, folder=RECORDINGS / "rules"):
    """With no memory of what the rules said while it ran."""
    recording = rlwidget.load(folder / f"{name}.rlrun")._recording
    recording.findings = []
    return recording


def begun(recording):
    return [period.finding for period in review(recording).begun]


def findings_in(name):
    recording = recording_of(name)
    found, _, failures = review(recording)
    assert failures == {}
    assert recording.findings == [], "a rule wrote to the recording"
    return {period.finding.code: period.finding for period in found}


def test_every_rule_has_a_case():
    rules = {rule.__name__ for rule in (*RUN_RULES, *TRIAL_RULES, *WARM_TRIAL_RULES)}
    assert rules - {case[0] for case in CASES} == {"speed"}  # whose findings have other codes


@pytest.mark.parametrize(("rule", "fires_in", "words", "silent_in"), CASES, ids=lambda v: v[:20])
def test_a_rule_fires_where_it_must_and_not_elsewhere(rule, fires_in, words, silent_in):
    code = rule.replace("_", "-")
    assert words in findings_in(fires_in)[code].message
    assert code not in findings_in(silent_in)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "APPO"])
def test_a_healthy_run_gets_no_warning(algorithm):
    found = findings_in(f"healthy-{algorithm}")
    assert {finding.severity for finding in found.values()} == {"info"}
    assert any(code.endswith("-bound") for code in found), "its largest phase is not named"


def test_a_rule_that_raises_costs_that_rule_alone(monkeypatch, caplog):
    monkeypatch.setattr(sampling, "_one_is_slow", lambda _: 1 / 0)
    session = Session(ClusterTarget(), review)
    session.recording = recording_of("slow-runner")
    with caplog.at_level(logging.DEBUG, "rlwidget"):
        session._revise_findings(reword=True)
    run = rlwidget.Run(session.recording)
    assert {finding.code for finding in run.findings} == {
        "sampling-bound",
        "idle-reservation",
        "slow-code",
    }
    assert run.notices[-1].startswith("The check for straggler cannot be made (ZeroDivisionError")
    assert "Traceback" in caplog.text


@pytest.mark.parametrize(("sampling_s", "learning_s", "stays"), [(48, 40, True), (44, 47, False)])
def test_a_finding_lingers_only_while_its_phase_is_the_largest(sampling_s, learning_s, stays):
    recording = recording_of("slow-runner")
    recording.revise(review(recording))
    (trial,) = recording.trials.values()
    phases = {"sample_s": sampling_s, "learn_s": learning_s}
    for number in range(5, 10):
        start, recording.now = recording.now, recording.now + 100
        trial.iterations.append(IterationRow(start, recording.now, number, 1, 100, **phases))
    recording.set_state(trial, "running")
    recording.revise(review(recording))
    assert ("sampling-bound" in {p.finding.code for p in recording.active_findings()}) == stays


def test_a_starved_runner_is_not_blamed_for_the_learners_wait():
    recording = recording_of("starved-learner")
    (trial,) = recording.trials.values()
    assert RecentIterations(recording, trial, held=()).is_starved
    (starved,) = [finding for finding in begun(recording) if finding.code == "cpu-starved"]
    assert starved.message.startswith("Learning takes")


def test_sampling_is_not_blamed_for_the_threads_of_a_main_process_that_also_learns():
    recording = recording_of("big-node-before", ROOT / "notebooks" / "recordings")
    (starved,) = [finding for finding in begun(recording) if finding.code == "cpu-starved"]
    assert "Sampling" not in starved.message
    assert "torch's 32 threads" in starved.message
    assert starved.fixes[0].python == "torch.set_num_threads(1)"


def test_a_gain_that_is_less_than_its_share_gives_says_why():
    why = "Parallel work would then set the pace."
    capped = findings_in("slow-async-learner")["slow-code"]
    assert why in capped.message
    assert capped.headline.endswith("× as fast.")
    assert why not in findings_in("slow-reset")["slow-code"].message


def test_the_wait_for_a_core_counts_in_a_part_that_has_no_samples():
    recording = recording_of("starved-main")
    (trial,) = recording.trials.values()
    recent = RecentIterations(recording, trial, held=())
    by_the_process = recent.core_wait(recent.samplers)
    assert recent.tree.split.core_wait / recent.tree.seconds == pytest.approx(
        by_the_process, abs=0.1
    )


def test_one_starved_runner_is_spoken_of_in_the_singular():
    recording = recording_of("shared-core")
    (trial,) = recording.trials.values()
    del trial.workers["runner 2"], trial.workers["runner 3"]
    (starved,) = [finding for finding in begun(recording) if finding.code == "cpu-starved"]
    assert starved.message.startswith("The env runner spends")


@pytest.mark.parametrize(("learners", "code"), [(1, "learner=0.25"), (2, "")])
def test_several_learners_are_not_told_to_take_a_share_of_a_card(learners, code):
    recording = recording_of("idle-card")
    recording.cards["GPU-a"].users = ["learner 1"]
    recording.trials["PPO"].settings["num_learners"] = learners
    fixes = [fix.python for finding in begun(recording) for fix in finding.fixes]
    assert "".join(re.findall(r"learner=0\.\d+", " ".join(fixes))) == code


@pytest.mark.parametrize("has_card", [True, False])
def test_a_gpu_is_advised_only_where_a_card_shows(has_card):
    recording = recording_of("heavy-learner")
    assert recording.nodes["node 1"].total["GPU"]  # as Ray also counts Apple's
    recording.cards = recording_of("busy-card").cards if has_card else {}
    fixes = [fix.settings for finding in begun(recording) for fix in finding.fixes]
    assert ({"num_gpus_per_learner": 1} in fixes) == has_card


def test_the_cause_is_shown_alone_and_first_and_keeps_the_fixes_of_what_it_explains():
    recording = recording_of("waiting-env")
    recording.revise(review(recording))
    cause, explained = rlwidget.Run(recording).findings
    assert (cause.code, explained.code) == ("slow-code", "sampling-bound")
    assert cause.fixes[1] == explained.fixes[0]
    text = repr(rlwidget.Run(recording))
    assert text.startswith("Scripted.step takes")
    assert "sampling-bound" not in text


def test_starved_runners_are_not_called_idle_nor_told_to_multiply():
    recording = recording_of("shared-core")
    for worker in recording.trials["PPO"].workers.values():
        worker.processes = [replace(worker.process, cpu_reserved=4)] * (worker.role != "main")
    found = {finding.code: finding for finding in begun(recording)}
    assert "idle-reservation" not in found
    counts = [
        (fix.settings or {}).get("num_env_runners", 0) for f in found.values() for fix in f.fixes
    ]
    assert max(counts) < 3


def test_a_buffer_is_held_against_the_tightest_limit():
    recording = recording_of("large-buffer")
    recording.memory["node 1"] = Memory(1e12, 1e12, "the machine")
    assert "exceeds-memory" not in {finding.code for finding in begun(recording)}
    recording.memory["node 1"] = Memory(1e12, 8e9, "the SLURM allocation")
    (found,) = [finding for finding in begun(recording) if finding.code == "exceeds-memory"]
    assert "the SLURM allocation leaves" in found.message
    capacity = int(re.search(r"\d+", found.fixes[0].python)[0])
    assert 2e9 < capacity * recording.trials["DQN"].buffer.bytes_per_step < 8e9


def as_of(path, time):
    """A recording without the rows that ended after `time`."""
    recording = rlwidget.load(path)._recording
    recording.now, recording.findings = time, []
    for key, series in recording.all_series():
        if key.table != "calls":
            rows = series.rows()
            series.__init__(series.table)
            series.extend(rows[rows["end_s"] <= time])
    for trial in recording.trials.values():
        for worker in trial.workers.values():
            worker.open_spans = {}
    return recording


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_run_on_a_real_env_raises_no_untrue_warning_at_any_time(name):
    path = RECORDINGS / "stock" / f"{name}.rlrun"
    whole = rlwidget.load(path)
    for time in whole.iterations.end_s:
        revision = review(as_of(path, time + 0.5))
        found = {period.finding.code: period.finding.severity for period in revision.begun}
        assert revision.failures == {}
        assert {code for code in found if found[code] != "info"} <= STOCK[name], time
        assert not {"sampling-bound", "learner-bound"} <= found.keys()
        assert not {"cpu-starved", "idle-reservation"} <= found.keys()
        assert not {"slow-code", "startup-bound"} & found.keys()


def test_a_learner_bound_appo_is_drawn_as_learning():
    rows = rlwidget.load(RECORDINGS / "stock" / "APPO-Pong.rlrun").iterations[2:]
    assert (rows.learn_s > 0.8 * rows.total_s).all()


@pytest.mark.parametrize(
    ("changes", "is_stall"),
    [
        ({}, True),
        ({"is_still": False}, True),  # it polls
        ({"cpu_share": 1}, True),  # it spins
        ({"is_still": False, "cpu_share": 1}, False),  # it computes one thing after another
        ({"longest_before_s": 9}, False),
    ],
)
def test_when_a_long_constructor_is_a_stall(changes, is_stall):
    recording = recording_of("stuck-constructor")
    worker = recording.trials["PPO"].workers["runner 1"]
    worker.stuck = replace(worker.stuck, **changes)
    assert ("stalled" in {finding.code for finding in begun(recording)}) == is_stall


def test_a_call_that_has_returned_is_no_stall_when_the_next_begins():
    recording = recording_of("stuck-constructor")
    trial = recording.trials["PPO"]
    known = KnownWorker(trial, trial.workers["runner 1"], None)
    recorder = ProfileRecorder(recording, lambda _: None)
    for pulse in (None, known.worker.pulse):
        recorder.record(known, Pulsed(Lane("PPO", "runner 1"), pulse), 0)
    assert "stalled" not in {finding.code for finding in begun(recording)}


@pytest.mark.parametrize(("state", "stays"), [("never-started", True), ("running", False)])
def test_why_a_trial_never_started_is_kept_when_its_wait_is_over(state, stays):
    recording = recording_of("actor-without-room")
    recording.waits = [replace(wait, blocked_by="size") for wait in recording.waits]
    recording.revise(review(recording))
    recording.waits = []
    for trial in recording.trials.values():
        recording.set_state(trial, state)
    ended = [period.finding.code for period in review(recording).ended]
    assert ("stuck-pending" not in ended) == stays


def test_who_waits_for_room_is_reworded_at_once():
    recording = recording_of("actor-without-room")
    recording.revise(review(recording))
    recording.waits = [replace(wait, actor_count=3) for wait in recording.waits]
    assert "3 Simulator actors cannot start" in begun(recording)[0].message


def first_line_of(recording):
    recording.revise(review(recording))
    return repr(rlwidget.Run(recording)).splitlines()[0]


def test_a_card_that_is_running_out_of_memory_comes_before_all_advice_on_speed():
    assert "80% full" in first_line_of(recording_of("idle-card"))


def test_a_runner_that_died_makes_no_straggler_of_the_other():
    assert "straggler" not in findings_in("killed-runner")


def test_no_gpu_is_offered_that_torch_does_not_see():
    recording = recording_of("heavy-learner")
    recording.cards, recording.torch_gpus = recording_of("busy-card").cards, 0
    fixes = [fix.settings for finding in begun(recording) for fix in finding.fixes]
    assert {"num_gpus_per_learner": 1} not in fixes


def test_multi_agent_envs_that_wait_are_offered_runners_with_a_share_of_a_cpu():
    recording = recording_of("waiting-env")
    recording.trials["PPO"].settings["multi_agent"] = True
    first = next(fix.settings for fix in begun(recording)[0].fixes if fix.settings)
    assert first == {"num_env_runners": 2, "num_cpus_per_env_runner": 0.5}


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_a_healthy_run_says_so_and_promises_nothing(algorithm):
    recording = recording_of(f"healthy-{algorithm}")
    assert first_line_of(recording).startswith("Nothing stands out. The largest part is")
    assert all(math.isnan(finding.gain) for finding in rlwidget.Run(recording).findings)


def test_a_pipeline_that_has_not_made_a_step_is_not_called_healthy():
    path = RECORDINGS / "rules" / "healthy-APPO.rlrun"
    iterations = rlwidget.load(path).iterations
    before_any_step = iterations[iterations.env_steps.cumsum() == 0]
    assert len(before_any_step) >= 3
    line = first_line_of(as_of(path, before_any_step.end_s.max() + 0.01))
    assert "Nothing stands out" not in line


def test_the_wait_for_cores_is_unknown_while_every_iteration_is_warm_up():
    path = RECORDINGS / "rules" / "healthy-APPO.rlrun"
    recording = as_of(path, rlwidget.load(path).iterations.end_s[0] + 0.01)
    recent = RecentIterations(recording, *recording.trials.values(), held=())
    assert math.isnan(recent.core_wait(recent.samplers))
    assert not recent.is_starved


@pytest.mark.parametrize("path", sorted((RECORDINGS / "rules").iterdir()), ids=lambda p: p.stem)
def test_a_first_line_has_at_most_25_words(path):
    recording = recording_of(path.stem)
    for line in (*(finding.headline for finding in begun(recording)), first_line_of(recording)):
        assert len(line.split()) <= 25, line
