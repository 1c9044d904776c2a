"""What a rule returns."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..common.findings import Finding, Fix, Severity, make_fix
from ..common.words import count, one_line

END_ALL_WORKERS = make_fix(
    "If you no longer have the algorithm's variable, shut Ray down",
    python="import ray\nray.shutdown()",
)
REGISTER_ENV = make_fix(
    "Register the env with Tune, so that every runner knows it, or pass its class to environment()",
    python='tune.register_env("my-env", MyEnv)\nconfig.environment("my-env")',
)
STOP_ALGORITHM = make_fix("Stop each algorithm that you no longer need", python="algo.stop()")


def fewer_trials_at_once(most: int) -> Fix:
    action, cost = f"{count(most, 'trial')} at a time", "the sweep takes longer"
    return make_fix(action, cost, python=f"tune.TuneConfig(max_concurrent_trials={most})")


class Diagnosis(NamedTuple):
    """A finding whose fixes are not checked yet. They may come from a generator, to cost less."""

    code: str
    severity: Severity
    headline: str  # one sentence
    options: Iterable[Fix] = ()
    cost: float = 0.0  # the share of the run's time that it loses; 1 if it loses the run
    explains: tuple[str, ...] = ()  # the codes of findings that follow from this one
    marks: Mapping[str, str] = {}  # a word for each worker that it is about
    unsaved: str = ""  # the end of the message, which no file may hold
    has_moving_numbers: bool = True  # if not, a new message is shown at once
    details: str = ""  # the sentences that follow the headline
    rank: int = 0  # a `Rank`, unless its severity and its cost tell it
    saves: float | None = None  # the largest share of the run's time that a fix can save
    subject: str = ""  # the function or the work that it names
    stretch: tuple[float, float] | None = None  # of the breakdown that it is read from

    @property
    def message(self) -> str:
        return f"{self.headline} {self.details}".rstrip()

    def finding(self, fixes: Iterable[Fix], trial: str | None = None) -> Finding:
        saves = None if self.saves is None else round(float(self.saves), 4)
        about = self.code, self.severity, one_line(self.message)
        return Finding(*about, tuple(fixes), trial, one_line(self.headline), saves)
