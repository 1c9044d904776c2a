"""What a Tuner will do with its search space: how many trials, how many at once, and until when."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..common.resources import is_quantity
from . import optuna_spaces, search_spaces
from .configs import is_instance
from .ray_types import Tuner

_MOST_PENDING = 200  # or 1.1 per CPU, if that is more
ITERATIONS, TRAINING_TIME = "training_iteration", "time_total_s"
_STEP_COUNTERS = ("num_env_steps_sampled_lifetime", "num_env_steps_sampled", "timesteps_total")
_OTHER_COUNTERS = (
    "_lifetime",
    "timesteps_total",
    "steps_sampled",
    "steps_trained",
    "episodes_total",
)


@dataclass(frozen=True)
class Ending:
    """What ends a trial."""

    counters: Mapping[str, float] = field(default_factory=dict)  # results that grow steadily
    may_end_sooner: bool = False  # by its return, say
    scheduler: str = ""  # the name of one that may stop or pause trials
    pauses: bool = False
    pause_share: float = 0.0  # of a trial, the least that it runs between pauses; 0 if unknown

    @property
    def env_steps(self) -> float:
        counters = self.counters.items()
        return min((at for name, at in counters if name.endswith(_STEP_COUNTERS)), default=math.inf)

    def is_by_time(self, has_fixed_iterations: bool) -> bool:
        """Whether a faster trial would take more steps. Some algorithms' iterations are a time."""
        by_iterations = ITERATIONS in self.counters and not has_fixed_iterations
        return by_iterations or TRAINING_TIME in self.counters


@dataclass(frozen=True)
class Tuning:
    """The defaults are Tune's own, for a config that is in no Tuner yet."""

    samples: int | None = 1  # None if it is open-ended
    presets: tuple[Mapping[str, object], ...] = ()  # each takes the place of one sample
    limit: int = 0  # on the trials that exist and have not ended; 0 for none
    limited_by: str = ""
    most_pending: int = 0  # 0 if it follows the cluster's size
    searcher: str = ""
    own_space: Mapping[str, object] = field(default_factory=dict)  # the searcher's, by "a/b"
    ending: Ending = field(default_factory=Ending)
    max_concurrent_trials: int | None = None  # as it was given
    refusal: tuple[str, ...] = ()  # sentences on why `fit()` would raise at once
    caveats: tuple[str, ...] = ()

    def pending_places(self, cpus: float) -> int:
        return self.most_pending or max(_MOST_PENDING, int(1.1 * cpus))


def _layers(searcher: Any) -> Iterator[Any]:
    """A searcher may lie inside others, such as a ConcurrencyLimiter."""
    while searcher is not None:
        yield searcher
        searcher = getattr(searcher, "searcher", None)


def _is_generator(searcher: object) -> bool:
    return is_instance(searcher, "ray.tune.search.basic_variant", "BasicVariantGenerator")


def _is_limiter(searcher: object) -> bool:
    return is_instance(searcher, "ray.tune.search.concurrency_limiter", "ConcurrencyLimiter")


def limit_of(searcher: Any) -> int:
    """On the trials that it lets exist at once; 0 for none."""
    limiting = (one for one in _layers(searcher) if _is_limiter(one) or _is_generator(one))
    return min((one.max_concurrent for one in limiting if one.max_concurrent), default=0)


def _most_pending(searcher: Any, limit: int) -> int:
    from ray.tune.execution import tune_controller

    if (stated := os.environ.get("TUNE_MAX_PENDING_TRIALS_PG", "")).isdigit():
        return int(stated)
    if searcher is None or _is_generator(searcher):
        return 0
    # Older Tune asks a searcher for one trial at a time, whatever its limit.
    return limit if limit and hasattr(tune_controller, "ConcurrencyLimiter") else 1


def _stop_criteria(stop: Any) -> Iterator[tuple[str, object]]:
    if isinstance(stop, Mapping):
        yield from stop.items()
    elif hasattr(stop, "_stoppers"):
        for inner in stop._stoppers:
            yield from _stop_criteria(inner)
    elif hasattr(stop, "_max_iter"):
        yield ITERATIONS, stop._max_iter
    elif stop is not None and type(stop).__name__ not in ("NoopStopper", "TimeoutStopper"):
        yield "", None


def time_budget_s(stopper: Any) -> float | None:
    """What is left of it."""
    budgets = [time_budget_s(inner) for inner in getattr(stopper, "_stoppers", ())]
    budgets.append(getattr(stopper, "_budget", None))
    return min((float(budget) for budget in budgets if budget is not None), default=None)


def schedulers_limit(scheduler: Any) -> dict[str, float]:
    """A scheduler ends a trial that gets this far, which is no early stop."""
    most = getattr(scheduler, "_max_t", None) or getattr(scheduler, "_max_t_attr", None)
    return {scheduler._time_attr: most} if most and hasattr(scheduler, "_time_attr") else {}


def ending_of(stops: list[Any], scheduler: Any) -> Ending:
    counters: dict[str, float] = {}
    may_end_sooner = False
    criteria = [
        one for stop in [*stops, schedulers_limit(scheduler)] for one in _stop_criteria(stop)
    ]
    for name, value in criteria:
        is_counter = name in (ITERATIONS, TRAINING_TIME) or str(name).endswith(_OTHER_COUNTERS)
        if is_counter and is_quantity(value) and value:
            counters[name] = min(counters.get(name, math.inf), float(value))  # type: ignore[arg-type]
        else:
            may_end_sooner = True
    if scheduler is None or type(scheduler).__name__ == "FIFOScheduler":
        return Ending(counters, may_end_sooner)
    interval = getattr(scheduler, "_perturbation_interval", 0)
    length = counters.get(getattr(scheduler, "_time_attr", ""), math.inf)
    only_stops = is_instance(
        scheduler, "ray.tune.schedulers.async_hyperband", "AsyncHyperBandScheduler"
    )
    name = type(scheduler).__name__.replace("AsyncHyperBandScheduler", "ASHA")
    return Ending(counters, may_end_sooner, name, not only_stops, interval / length)


def _refusal(searcher: Any, asked: int | None, space: Mapping[str, object]) -> tuple[str, ...]:
    if _is_limiter(searcher) and asked and asked != searcher.max_concurrent:
        return (
            f"Tune refuses max_concurrent_trials={asked} together with a ConcurrencyLimiter of "
            f"{searcher.max_concurrent}.",
        )
    inner = [*_layers(searcher)][-1]
    if not type(inner).__module__.startswith("ray."):
        return ()
    name = type(inner).__name__
    searched = [domain for _, domain in search_spaces.searched_in(space)]
    if searched and getattr(inner, "_space", None):
        return (f"{name} has a space of its own, so param_space must not hold one.",)
    if any(map(search_spaces.is_grid, searched)):
        return f"{name} cannot search a grid_search.", "Use tune.choice."
    return ()


def _made(given: object, make: Any) -> Any:
    """Tune also takes the name of a searcher or a scheduler."""
    try:
        return make(given) if isinstance(given, str) else given
    except Exception as error:
        raise ValueError(f"Tune cannot make {given!r:.40}: {error}") from error


def experiments_tuning(experiment: Mapping[object, object]) -> Tuning:
    """From what stands beside an experiment's config."""
    numbers = {}
    for name, usual in (("num_samples", 1), ("max_concurrent_trials", 0)):
        text = str(usual if experiment.get(name) is None else experiment[name]).strip()
        if not (text.isdecimal() or (name, text) == ("num_samples", "-1")):
            raise ValueError(f"{name} must be a whole number, not {text!r:.40}.")
        numbers[name] = int(text)
    samples, limit = numbers.values()
    return Tuning(None if samples < 0 else samples, limit=limit, limited_by="max_concurrent_trials")


def read_tuning(tuner: Tuner) -> Tuning:
    from ray import tune

    internal = tuner._local_tuner
    given = internal._tune_config
    samples, asked = given.num_samples, given.max_concurrent_trials
    if samples != -1 and not (is_quantity(samples) and samples % 1 == 0):
        raise ValueError(f"num_samples must be a whole number or -1, not {samples!r:.40}.")
    if asked is not None and not (is_quantity(asked) and asked % 1 == 0):
        raise ValueError(f"max_concurrent_trials must be a whole number, not {asked!r:.40}.")
    searcher = _made(given.search_alg, tune.create_searcher)
    scheduler = _made(given.scheduler, tune.create_scheduler)
    limit, limited_by, caveats = limit_of(searcher), "max_concurrent", []
    if _is_generator(searcher) and asked and asked != limit:
        caveats.append("Tune ignores max_concurrent_trials if you pass a BasicVariantGenerator.")
    elif asked and asked <= (limit or asked):
        limit, limited_by = int(asked), "max_concurrent_trials"
    if internal._is_restored:
        caveats.append("The Tuner is restored, and trials that have ended count too.")
    presets, name, own_space = [], "", {}
    refusal: tuple[str, ...] = ()
    if _is_generator(searcher):
        presets = searcher._points_to_evaluate
    elif searcher is not None:
        inner = [*_layers(searcher)][-1]
        name, refusal = type(inner).__name__, _refusal(searcher, asked, internal.param_space or {})
        if is_instance(inner, "ray.tune.search.optuna.optuna_search", "OptunaSearch"):
            own_space = optuna_spaces.as_tunes(inner._space)
        elif not any(search_spaces.searched_in(internal.param_space or {})):
            caveats.append(
                f"{name}'s own space is not read: this plan assumes that it changes no resources."
            )
    return Tuning(
        samples=None if samples == -1 else int(samples),
        presets=tuple(presets),
        limit=limit,
        limited_by=limited_by,
        most_pending=_most_pending(searcher, limit),
        searcher=name,
        own_space=own_space,
        ending=ending_of([internal._run_config.stop], scheduler),
        max_concurrent_trials=asked,
        refusal=refusal,
        caveats=tuple(caveats),
    )
