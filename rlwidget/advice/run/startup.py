"""During the run: time that goes into starting again, restoring and checkpoints."""

from collections.abc import Collection, Iterator

from ...common.findings import Fix
from ...common.words import count, listing, seconds
from ...recording.model import Trial, Worker
from ...recording.store import Recording
from ..diagnosis import Diagnosis

_LARGE_SHARE, _LEAST_S = 0.3, 3.0
_DONE = ("finished", "stopped")
_FEWER_CHECKPOINTS = (
    "Checkpoint less often: a failure then loses more",
    "tune.CheckpointConfig(checkpoint_frequency={every})  # or save every {every} iterations",
)
_FEWER_STARTS = Fix(
    "Let a trial run longer between pauses, which changes the search: reuse_actors=True would "
    "need a reset_config, which RLlib's algorithms lack",
    None,
    "PopulationBasedTraining(perturbation_interval=...)  # larger than now",
)
_FEWER_PROCESSES = Fix(
    "No remote runners, so that a trial starts one process: sampling may take longer",
    None,
    "config.env_runners(num_env_runners=0)",
)


def _spent(main: Worker, phase: str) -> tuple[float, float]:
    """Seconds, and how many times."""
    spans = main.spans.get(phase)
    return (spans.column("busy_s").sum(), spans.column("count").sum()) if spans else (0.0, 0.0)


def _trained(recording: Recording) -> Iterator[tuple[Trial, Worker]]:
    for trial in recording.trials.values():
        if len(trial.iterations) and "main" in trial.workers:
            yield trial, trial.workers["main"]


def startup_bound(recording: Recording, held: Collection[str]) -> Diagnosis | None:
    """What happens once is left out: every run must start, and its share only falls."""
    trials = list(_trained(recording))
    is_sweep = sum(trial.launch == "tune" and trial.state in _DONE for trial, _ in trials) > 1
    lost = dict.fromkeys(("starting", "restoring", "checkpointing"), 0.0)
    training_s = iterations = restarts = checkpoints = 0.0
    for trial, main in trials:
        training_s += trial.iterations.column("total_s").sum()
        iterations += trial.iterations.column("count").sum()
        build_s, builds = _spent(main, "build")
        restarts += max(0, builds - 1)
        if builds > 1 or (is_sweep and trial.state in _DONE):
            lost["starting"] += build_s + _spent(main, "import")[0]
            lost["restoring"] += _spent(main, "restore")[0]
        checkpoint_s, times = _spent(main, "checkpoint")
        lost["checkpointing"] += checkpoint_s if times > 1 else 0
        checkpoints += times
    lost_s = sum(lost.values())
    share = lost_s / max(lost_s + training_s, 1e-9)
    if lost_s < _LEAST_S or share < _LARGE_SHARE * (0.8 if "startup-bound" in held else 1):
        return None
    named = {what: spent for what, spent in lost.items() if spent > 0.1 * lost_s}
    message = (
        f"{listing(named).capitalize()} {'take' if len(named) > 1 else 'takes'} {share:.0%} of the "
        f"time: {seconds(lost_s)}, against {seconds(training_s)} of training."
    )
    if restarts:
        message += f" Trials have started again {count(restarts, 'time')}."
    if max(lost, key=lost.__getitem__) == "checkpointing":
        every = round(10 * max(1, iterations / checkpoints))
        options = [Fix(_FEWER_CHECKPOINTS[0], None, _FEWER_CHECKPOINTS[1].format(every=every))]
    else:
        options = [_FEWER_STARTS] if restarts else []
        options += [_FEWER_PROCESSES] * any(t.settings.get("num_env_runners") for t, _ in trials)
    return Diagnosis("startup-bound", "info", message, options, float(share))
