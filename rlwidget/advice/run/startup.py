"""During the run: the time that trials take to start, over a whole sweep."""

from collections.abc import Collection

from ...common.findings import make_fix
from ...common.words import count, seconds
from ...recording.model import Rank
from ...recording.store import Recording
from ...recording.trials import main_total, seconds_by_state
from ..diagnosis import Diagnosis

_LARGE_SHARE, _LEAST_S = 0.3, 3.0
_DONE = ("finished", "stopped")
_FEWER_STARTS = make_fix(
    "Let a trial run longer between pauses",
    "that changes the search; reuse_actors needs a reset_config, which RLlib's algorithms lack",
    python="PopulationBasedTraining(perturbation_interval=...)  # larger than now",
)
_FEWER_PROCESSES = make_fix(
    "No remote runners, so that a trial starts one process",
    "sampling may take longer",
    python="config.env_runners(num_env_runners=0)",
)


def startup_bound(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    """What happens once is left out: every run must start, and its share only falls."""
    trials = [one for one in recording.trials.values() if one.iterations and "main" in one.workers]
    is_sweep = sum(trial.launch == "tune" and trial.state in _DONE for trial in trials) > 1
    lost_s = running_s = restarts = 0.0
    for trial in trials:
        restore_s, builds = main_total(trial, "restore"), main_total(trial, "build", "count")
        running_s += seconds_by_state(trial, recording.now)["running"] - restore_s
        restarts += max(0, builds - 1)
        if builds > 1 or (is_sweep and trial.state in _DONE):
            lost_s += main_total(trial, "build") + main_total(trial, "import") + restore_s
    share = lost_s / max(lost_s + running_s, 1e-9)
    if lost_s < _LEAST_S or share < _LARGE_SHARE * (0.8 if "startup-bound" in held else 1):
        return None
    headline = f"Starting trials takes {share:.0%} of their time."
    details = f"That is {seconds(lost_s)}, against {seconds(running_s)} of running."
    if restarts:
        details += f" That includes {count(restarts, 'restart')}."
    options = [_FEWER_STARTS] if restarts else []
    options += [_FEWER_PROCESSES] * any(t.settings.get("num_env_runners") for t in trials)
    return Diagnosis(
        "startup-bound",
        "info",
        headline,
        options,
        share,
        details=details,
        rank=Rank.CAUSE,
        saves=share,
        subject="starting trials",
    )
