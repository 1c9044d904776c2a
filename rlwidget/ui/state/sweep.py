"""What the front end is sent of the run as a whole, and of each trial's row."""

from ...advice.run.sweep_progress import shown_sweep, sweep_line, to_be_made
from ...common.pacing import Pace
from ...recording.model import Trial
from ...recording.store import Recording
from ...recording.trials import best_of, members, varied_names
from ..text.sweep import metric_name, short_names, trial_note, value_text
from . import first_lines
from .schema import FirstLineState, SweepState, TrialNews

_LIVE_CHANGES = 60


class Sweeps:
    """Call `begin` for each snapshot. Only `in_full` has an exception's message."""

    def __init__(self, recording: Recording, *, in_full: bool) -> None:
        self._recording, self._in_full = recording, in_full
        self.sent: dict[str, TrialNews] = {}  # with the snapshot, by trial
        self._names: list[str] = []
        self._is_replay = False
        self._version = -1
        self._state: SweepState | None = None
        self._first_lines: list[FirstLineState] = []
        self._pace = Pace(1.0, 0.01)

    def best(self) -> Trial | None:
        recording = self._recording
        if (sweep := shown_sweep(recording)) is None:
            return None
        return best_of(members(recording, sweep), recording.sweeps[sweep].mode)

    def begin(self, trials: list[Trial], *, is_replay: bool) -> None:
        self._names, self._is_replay = varied_names(trials), is_replay
        self._version = -1
        self.sent = self._news(trials)

    def _news(self, trials: list[Trial]) -> dict[str, TrialNews]:
        recording, waits = self._recording, {wait.trial: wait for wait in self._recording.waits}
        lines = first_lines.of_trials(recording, trials, is_replay=self._is_replay)
        return {
            trial.name: {
                "changes": trial.changes[0 if self._is_replay else -_LIVE_CHANGES :],
                "note": trial_note(trial, waits.get(trial.name), recording, in_full=self._in_full),
                "first_lines": lines[trial.name],
            }
            for trial in trials
        }

    def news(self) -> dict[str, TrialNews]:
        """Of the trials that have changed since the snapshot."""
        trials = [self._recording.trials[name] for name in self.sent]
        now = {} if self._is_replay else self._news(trials)
        return {name: news for name, news in now.items() if news != self.sent[name]}

    def settings_of(self, trial: Trial) -> list[str]:
        config = trial.config
        return [value_text(config[name]) if name in config else "" for name in self._names]

    def _refresh(self) -> None:
        """A sweep's time left is dear to work out."""
        recording = self._recording
        if self._version != recording.version or (self._pace.is_due and not self._is_replay):
            with self._pace.running():
                self._version, sweep = recording.version, shown_sweep(recording)
                self._state = None if sweep is None else self._describe(sweep)
                self._first_lines = first_lines.of_run(recording, is_replay=self._is_replay)

    def state(self) -> SweepState | None:
        self._refresh()
        return self._state

    def first_lines(self) -> list[FirstLineState]:
        self._refresh()
        return self._first_lines

    def _describe(self, sweep: str) -> SweepState:
        recording, facts = self._recording, self._recording.sweeps[sweep]
        return {
            "name": sweep,
            "counts": sweep_line(recording, sweep),
            "to_be_made": to_be_made(recording, sweep),
            "settings": list(short_names(self._names).values()),
            "metric": metric_name(facts.metric),
            "mode": facts.mode,
            "best": best.name if (best := self.best()) else None,
            "is_over": facts.is_over,
        }
