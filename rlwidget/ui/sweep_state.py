"""What the front end is sent of a sweep, and of each trial's row."""

from ..common.pacing import Pace
from ..recording.model import Trial, Wait
from ..recording.store import Recording
from ..recording.trials import best_of, members, varied_names
from .state import SweepState, TrialNews
from .sweep_text import short_names, shown_sweep, sweep_line, to_be_made, trial_note, value_text

_LIVE_CHANGES = 60


class Sweeps:
    """Call `begin` for each snapshot. Only `in_full` has an exception's message."""

    def __init__(self, recording: Recording, *, in_full: bool) -> None:
        self._recording, self._in_full = recording, in_full
        self._sent: dict[str, TrialNews] = {}
        self._names: list[str] = []
        self._is_replay = False
        self._state: tuple[int, SweepState | None] = -1, None
        self._pace = Pace(1.0, 0.01)

    def best(self) -> Trial | None:
        recording = self._recording
        if (sweep := shown_sweep(recording)) is None:
            return None
        return best_of(members(recording, sweep), recording.sweeps[sweep].mode)

    def begin(self, trials: list[Trial], *, is_replay: bool) -> None:
        self._names, self._is_replay = varied_names(trials), is_replay
        self._state = -1, None
        waits = self._waits()
        self._sent = {trial.name: self._news(trial, waits) for trial in trials}

    def _waits(self) -> dict[str | None, Wait]:
        return {wait.trial: wait for wait in self._recording.waits}

    def _news(self, trial: Trial, waits: dict[str | None, Wait]) -> TrialNews:
        note = trial_note(trial, waits.get(trial.name), self._recording, in_full=self._in_full)
        changes = trial.changes[0 if self._is_replay else -_LIVE_CHANGES :]
        return {"changes": changes, "note": note}

    def news_of(self, trial: Trial) -> TrialNews:
        return self._sent[trial.name]

    def news(self) -> dict[str, TrialNews]:
        """Of the trials that have changed since the snapshot."""
        waits, trials = self._waits(), self._recording.trials
        now = {name: self._news(trials[name], waits) for name in self._sent}
        return {name: news for name, news in now.items() if news != self._sent[name]}

    def settings_of(self, trial: Trial) -> list[str]:
        config = trial.config
        return [value_text(config[name]) if name in config else "" for name in self._names]

    def state(self) -> SweepState | None:
        recording = self._recording
        if (sweep := shown_sweep(recording)) is None:
            return None
        if self._state[0] != recording.version or self._pace.is_due:
            with self._pace.running():
                self._state = recording.version, self._describe(sweep)
        return self._state[1]

    def _describe(self, sweep: str) -> SweepState:
        recording, facts = self._recording, self._recording.sweeps[sweep]
        return {
            "name": sweep,
            "headline": sweep_line(recording, sweep),
            "to_be_made": to_be_made(recording, sweep),
            "settings": list(short_names(self._names).values()),
            "metric": facts.metric.rpartition("/")[2],
            "mode": facts.mode,
            "best": best.name if (best := self.best()) else None,
            "is_over": facts.is_over,
        }
