"""Every rule for runs, on a recording of a real run where it must fire and one where it must not.

`make recordings` makes the files, from the tests that provoke each finding.
"""

import pytest
from helpers import RECORDINGS

import rlwidget
from rlwidget.advice.run.findings import RUN_RULES, TRIAL_RULES, WARM_TRIAL_RULES, review

# The rule, where it fires, words that it must say there, and where it must not fire.
CASES = [
    ("stuck_pending", "actor-without-room", "1 Simulator actor: it needs 64 CPUs", "healthy-PPO"),
    ("leaked_workers", "leaked-workers", "2 workers of an algorithm", "healthy-PPO"),
    ("gpu_idle", "idle-card", "is 2% busy", "busy-card"),
    ("gpu_memory", "idle-card", "80% full", "busy-card"),
    ("accelerator_label", "idle-card", "accelerator_type:G", "healthy-PPO"),
    ("no_episodes", "endless-episodes", "No episode has ended in 800 steps", "heavy-learner"),
    ("sample_timeout", "sample-timeout", "nothing is learned", "slow-runner"),
    ("worker_restarted", "killed-runner", "Runner 1 died", "healthy-PPO"),
    ("cpu_starved", "shared-core", "The 3 env runners spend", "slow-runner"),
    ("idle_reservation", "slow-runner", "4 CPUs reserved", "healthy-PPO"),
    ("straggler", "slow-runner", "Runner 2 (pid", "shared-core"),
    ("memory_growth", "endless-episodes", "The memory of main grows", "healthy-APPO"),
    ("sampling_bound", "slow-runner", "the env mostly waits", "heavy-learner"),
    ("learner_bound", "heavy-learner", "More runners would not help", "slow-runner"),
    ("evaluation_bound", "heavy-evaluation", "Evaluation takes", "heavy-learner"),
]


def findings_in(name):
    """As the rules see its end, with no memory of what they said while it ran."""
    recording = rlwidget.load(RECORDINGS / "rules" / f"{name}.rlrun")._recording
    recording.findings = []
    found = review(recording).begun
    assert recording.findings == [], "a rule wrote to the recording"
    return {finding.code: finding for finding in found}


def test_every_rule_has_a_case():
    rules = [rule.__name__ for rule in (*RUN_RULES, *TRIAL_RULES, *WARM_TRIAL_RULES)]
    assert sorted(rules) == sorted(case[0] for case in CASES)


@pytest.mark.parametrize(("rule", "fires_in", "words", "silent_in"), CASES, ids=lambda v: v[:20])
def test_a_rule_fires_where_it_must_and_not_elsewhere(rule, fires_in, words, silent_in):
    code = rule.replace("_", "-")
    assert words in findings_in(fires_in)[code].message
    assert code not in findings_in(silent_in)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "APPO"])
def test_a_healthy_run_gets_no_warning(algorithm):
    assert {finding.severity for finding in findings_in(f"healthy-{algorithm}").values()} <= {
        "info"
    }
