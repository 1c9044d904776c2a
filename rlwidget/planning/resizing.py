"""Changes that make a config start, each with what it costs."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..adapter.resource_settings import CUSTOM
from ..common.findings import SHARED_GPU, Fix, Step, in_turn
from ..common.settings import EVAL_OVERRIDES, Settings, settings_fix
from ..common.words import count
from .needs import eval_value, learner_cpus, learner_gpus
from .outcome import Outcome

_FRACTIONS = (0.1, 0.125, 0.2, 0.25, 0.3, 0.5, 1)
# Findings offer these too.
NO_RUNNER_GPUS = Step("No GPUs for runners", "they run the model on their CPUs")
LEARN_ON_CPU = Step("Learn on the CPU", "a large model learns more slowly")
CHANGES_BATCH = "this can change the total batch, and so what is learned"


class Lever(NamedTuple):
    """A setting to turn down. `values` go from the largest change to the smallest."""

    values: Sequence[float]
    settings: Callable[[float], Settings]
    step: Callable[[float], Step]


def with_runners(outcome: Outcome, runners: float) -> dict[str, object]:
    """A fixed fragment length seldom divides the batch among another number of runners."""
    settings: dict[str, object] = {"num_env_runners": runners}
    if outcome.family.splits_batch and outcome.needs["rollout_fragment_length"] != "auto":
        settings["rollout_fragment_length"] = "auto"
    return settings


def without_runner_gpus(outcome: Outcome) -> dict[str, float]:
    """Runners that reserved only a GPU get a CPU instead."""
    needs = outcome.needs
    settings: dict[str, float] = {"num_gpus_per_env_runner": 0}
    if needs.get("num_gpus_per_eval_runner"):
        settings["num_gpus_per_eval_runner"] = 0
    cpus = ("num_cpus_per_env_runner", "num_cpus_per_eval_runner")
    return settings | {name: 1 for name in cpus if needs.get(name) == 0}


def _switch(step: Step, settings: Settings) -> Lever:
    return Lever([0], lambda _: settings, lambda _: step)


def _below(current: float, least: float) -> list[float]:
    whole = range(2, min(math.ceil(current), 1024))
    return [value for value in (*_FRACTIONS, *whole) if least <= value < current]


def _levers(outcome: Outcome) -> Iterator[Lever]:
    """From the cheapest change to the dearest."""
    needs = outcome.needs
    runners, evaluators = needs["num_env_runners"], needs["evaluation_num_env_runners"]
    learners, gpus = needs["num_learners"], learner_gpus(needs)
    cpus = needs["num_cpus_per_env_runner"]
    no_evaluators = {"evaluation_num_env_runners": 0}
    if needs["evaluation_parallel_to_training"]:
        no_evaluators |= {"evaluation_parallel_to_training": False}
    if needs["evaluation_duration"] == "auto":
        no_evaluators |= {"evaluation_duration": 10}
    ratio = ", and each step is replayed more often" if outcome.family.replays else ""
    batch = CHANGES_BATCH if learners > 1 else ""
    threads = "" if outcome.cluster.worker_threads else "gets fewer threads"

    def per_runner(resource: str) -> Callable[[float], Settings]:
        names = [f"num_{resource}_per_env_runner"]
        names += [name for name in EVAL_OVERRIDES if resource in name and name in needs]
        return lambda value: {name: min(value, needs[name]) for name in names}

    absent = {
        setting: {name: v for name, v in needs[setting].items() if outcome.cluster.total.get(name)}
        for setting in CUSTOM
        if any(not outcome.cluster.total.get(name) for name in needs[setting])
    }
    eval_gpus = eval_value(needs, "num_gpus_per_eval_runner")
    runner_gpus = max(needs["num_gpus_per_env_runner"], eval_gpus)
    most_cpus = max(cpus, eval_value(needs, "num_cpus_per_eval_runner"))
    if needs["offline"] and runners:
        step = Step("No env runners", "offline training does not use them")
        yield _switch(step, {"num_env_runners": 0})
    if evaluators and not needs["evaluation_interval"]:
        yield _switch(Step("No eval runners", "train() never uses them"), no_evaluators)
    if outcome.strategy not in (None, "PACK"):
        step = Step("Strategy PACK", "bundles share nodes and spill over to others")
        yield _switch(step, {"placement_strategy": "PACK"})
    if outcome.strategy not in (None, "SPREAD"):
        step = Step("Strategy SPREAD", "bundles go to different nodes where they can")
        yield _switch(step, {"placement_strategy": "SPREAD"})
    yield Lever(
        _below(needs["num_cpus_for_main_process"], 1) if outcome.strategy else [],
        lambda n: {"num_cpus_for_main_process": n},
        lambda n: Step(f"{count(n, 'CPU')} for the main process", threads and f"it {threads}"),
    )
    if runner_gpus:
        yield _switch(NO_RUNNER_GPUS, without_runner_gpus(outcome))
    yield Lever(
        _below(most_cpus, 1),
        per_runner("cpus"),
        lambda n: Step(f"{count(n, 'CPU')} per runner", threads and f"each {threads}"),
    )
    yield Lever(
        _below(learner_cpus(needs), 1),
        lambda n: {"num_cpus_per_learner": n},
        lambda n: Step(f"{count(n, 'CPU')} per learner", threads and f"it {threads}"),
    )
    yield Lever(
        range(1, evaluators),
        lambda n: {"evaluation_num_env_runners": n},
        lambda n: Step(
            count(n, "eval runner"), f"evaluation takes up to {evaluators / n:.2g}× as long"
        ),
    )
    yield Lever(
        range(1, runners),
        lambda n: with_runners(outcome, n),
        lambda n: Step(
            count(n, "env runner"), f"sampling takes up to {runners / n:.3g}× as long{ratio}"
        ),
    )
    yield Lever(
        [value for value in _below(most_cpus, 0.1) if value < 1],
        per_runner("cpus"),
        lambda n: Step(f"{count(n, 'CPU')} per runner", "runners that work at once share cores"),
    )
    yield Lever(
        _below(gpus, 1 if learners > 1 and outcome.is_new_stack else 0.1),  # NCCL: a card each
        lambda n: {outcome.learner_gpu_setting: n},
        lambda n: Step(f"{count(n, 'GPU')} per learner", SHARED_GPU if n < 1 else ""),
    )
    yield Lever(
        _below(runner_gpus, 0.1),
        per_runner("gpus"),
        lambda n: Step(f"{count(n, 'GPU')} per runner", SHARED_GPU),
    )
    yield Lever(
        range(needs["num_aggregator_actors_per_learner"]),
        lambda n: {"num_aggregator_actors_per_learner": n},
        lambda n: Step(f"{count(n, 'aggregator')} per learner", "batches are built more slowly"),
    )
    yield Lever(
        range(learners),
        lambda n: {"num_learners": n},
        lambda n: Step(count(n, "learner") if n else "Learn in the main process", batch),
    )
    if gpus:
        yield _switch(LEARN_ON_CPU, {outcome.learner_gpu_setting: 0})
    if evaluators:
        step = Step("Evaluate in the main process", "one episode after another")
        yield _switch(step, no_evaluators)
    if runners:
        step = Step("Sample in the main process", f"nothing runs in parallel{ratio}")
        yield _switch(step, with_runners(outcome, 0))
    if absent:
        step = Step("Stop asking for resources that no node has", "workers run without them")
        yield _switch(step, absent)


def _gentlest(outcome: Outcome, lever: Lever, beside: Settings) -> int | None:
    """The position of the smallest change that fits, if any does."""

    def too_large(value: float) -> bool:
        return not outcome.would_fit({**beside, **lever.settings(value)})

    if not lever.values or too_large(lever.values[0]):
        return None
    return bisect_left(lever.values, True, lo=1, key=too_large) - 1


def ways_to_start(outcome: Outcome) -> Iterator[Fix]:
    """Single changes that suffice; failing that, several together."""
    if outcome.source.overrides_resources:
        return
    levers, found = list(_levers(outcome)), False
    for lever in levers:
        if (position := _gentlest(outcome, lever, {})) is not None:
            found = True
            value = lever.values[position]
            yield settings_fix(*lever.step(value), **lever.settings(value))
    if not found:
        yield from _together(outcome, levers)


def _together(outcome: Outcome, levers: list[Lever]) -> Iterator[Fix]:
    turned: dict[int, float] = {}

    def settings(without: int | None = None) -> Settings:
        parts = (levers[i].settings(value) for i, value in turned.items() if i != without)
        return {name: value for part in parts for name, value in part.items()}

    for index, lever in enumerate(levers):
        if lever.values:
            turned[index] = lever.values[0]
            if outcome.would_fit(settings()):
                break
    else:
        return
    # Give back as much as will fit, the dearest change first.
    for index in reversed(list(turned)):
        if outcome.would_fit(settings(without=index)):
            del turned[index]
        elif (position := _gentlest(outcome, levers[index], settings(without=index))) is not None:
            before, turned[index] = turned[index], levers[index].values[position]
            if not outcome.would_fit(settings()):
                turned[index] = before
    steps = [levers[index].step(value) for index, value in turned.items()]
    yield settings_fix(*in_turn(steps), **settings())


def most_runners(outcome: Outcome, limit: int, beside: Settings) -> int:
    """The largest number of env runners, up to `limit`, that fits beside these changes."""
    lever = Lever(range(limit + 1), lambda n: {"num_env_runners": n}, lambda n: Step(str(n)))
    return _gentlest(outcome, lever, beside) or 0
