"""A config's speed as the model has it: here, or on a cluster that was not measured."""

import math

from ..common.settings import Settings
from ..common.words import count, seconds
from ..planning.cluster import Cluster
from ..planning.needs import learner_gpus
from ..planning.outcome import Outcome
from ..planning.resizing import most_runners
from .candidates import Knobs
from .model import Estimate, Model
from .space import Space
from .trade_offs import shorter_fragments

# Much can make a cluster slower than it is on paper, and little can make it faster.
_LEAST_DOUBT, _FASTER, _SLOWER = 0.19, 1.2, 2.2  # the last two in standard deviations
_WORTH_MORE_RUNNERS = 1.05
_MOST_RUNNERS = 1024
_OF_LEARNING = ("num_epochs", "minibatch_size")


class Prediction(Estimate):
    """It unpacks as its three fields. Where there is no figure, all are NaN: see `beyond`."""

    low = high = math.nan  # env steps per second
    iteration_s = math.nan  # unless an iteration lasts a fixed time
    iteration_range_s = (math.nan, math.nan)
    enough_runners: int | None = None  # more would gain under 5% on that cluster
    assumptions: tuple[str, ...] = ()

    @classmethod
    def around(cls, rate: float, doubt: float, is_measured: bool, beyond: str) -> "Prediction":
        found, doubt = cls(rate, is_measured, beyond), max(_LEAST_DOUBT, doubt)
        found.low, found.high = rate * math.exp(-_SLOWER * doubt), rate * math.exp(_FASTER * doubt)
        return found

    def __repr__(self) -> str:
        return f"{self.headline}\n{' '.join(self.details)}".strip()

    @property
    def headline(self) -> str:
        if math.isnan(self.env_steps_per_s):
            return f"No prediction: {self.beyond}."
        if self.is_measured:
            return f"Measured: {self.env_steps_per_s:,.0f} env steps/s."
        rate, low, high = map(_rounded, (self.env_steps_per_s, self.low, self.high))
        text = f"{rate} env steps/s ({low} to {high})"
        if not math.isnan(self.iteration_s):
            least, most = map(seconds, self.iteration_range_s)
            text = f"{seconds(self.iteration_s)} per iteration ({least} to {most}), or {text}"
        return f"Predicted: about {text}."

    @property
    def details(self) -> list[str]:
        if self.enough_runners is None:
            return list(self.assumptions)
        more = f"More than {count(self.enough_runners, 'runner')}"
        more = more if self.enough_runners else "Remote runners"
        return [f"{more} would not help on this cluster.", *self.assumptions]


def _rounded(rate: float) -> str:
    return f"{float(f'{rate:.2g}'):,g}" if rate < 1e5 else f"{rate:,.0f}"


def _gpus(needs: Settings) -> tuple[bool, bool]:
    return bool(learner_gpus(needs)), bool(needs["num_gpus_per_env_runner"])


def _why_none(
    base: Outcome, outcome: Outcome, model: Model, knobs: Knobs, is_elsewhere: bool
) -> str:
    if _gpus(outcome.needs) != _gpus(base.needs):
        return (
            "it was not measured with these GPUs"
            if any(_gpus(outcome.needs))
            else "it was measured on a GPU"
        )
    if is_elsewhere and any(_gpus(outcome.needs)):
        return "that cluster's GPUs were not measured"
    learns_otherwise = any(outcome.needs[name] != base.needs[name] for name in _OF_LEARNING)
    if learns_otherwise or outcome.batch_size != base.batch_size:
        return "it was measured with another batch, or other epochs"
    if not is_elsewhere:
        return ""
    if outcome.verdict in ("never", "invalid"):
        return "it would not start there"
    if base.family.is_pipeline and knobs.total_envs > 2 * model.most_envs_measured:
        return "it is not known how many samples its learner can keep up with"
    return ""


def _cores(cluster: Cluster) -> float:
    return sum(min(node.cores, node.cpus.physical or math.inf) for node in cluster.nodes)


def _enough_runners(base: Outcome, outcome: Outcome, model: Model, knobs: Knobs) -> int | None:
    if not base.family.splits_batch:  # there the runners decide what is learned
        return None
    limit = min(_MOST_RUNNERS, (base.batch_size or 1) // knobs.envs)
    most = max(most_runners(outcome, limit, {}), knobs.runners)
    counts = sorted({*range(min(most, 32) + 1), *(round(most * step / 32) for step in range(33))})
    times = {n: model.forecast(knobs._replace(runners=n)).seconds for n in counts}
    return next(n for n in counts if times[n] < _WORTH_MORE_RUNNERS * min(times.values()))


def _assumptions(space: Space, cluster: Cluster, knobs: Knobs) -> tuple[str, ...]:
    said = [
        f"It assumes {count(_cores(cluster), 'core')} as fast as those measured and free of other "
        "work, envs that do not slow each other, and a learner as fast as here."
    ]
    if len(cluster.nodes) > 1:
        said.append("It leaves out the time on the network between the nodes.")
    if cluster.total.get("GPU"):
        said.append("This config uses none of its GPUs.")
    if space.base.family.splits_batch and space.fragment_of(knobs) < min(
        space.least_fragment, space.fragment_of(space.original)
    ):
        said.append(shorter_fragments(space, knobs))
    return tuple(said)


def predict(space: Space, model: Model, outcome: Outcome, *, is_elsewhere: bool) -> Prediction:
    knobs = Knobs.of(outcome.needs, outcome.launch)
    if why := _why_none(space.base, outcome, model, knobs, is_elsewhere):
        return Prediction(math.nan, False, why)
    rate, is_measured, beyond = model.estimate(knobs)
    if is_elsewhere:
        model = model.with_cores(_cores(outcome.cluster))
        rate, is_measured = 1 / model.forecast(knobs).seconds, False
    found = Prediction.around(rate, model.forecast(knobs).doubt, is_measured, beyond)
    if space.base.family.splits_batch and (steps := outcome.batch_size):
        found.iteration_s = steps / rate
        found.iteration_range_s = steps / found.high, steps / found.low
    if is_elsewhere:
        found.enough_runners = _enough_runners(space.base, outcome, model, knobs)
        found.assumptions = _assumptions(space, outcome.cluster, knobs)
    return found
