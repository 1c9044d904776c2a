"""The space that an OptunaSearch holds itself, in Tune's terms."""

from collections.abc import Callable
from typing import Any

_DRAWS = 64


def _domain(distribution: Any) -> object:
    from ray import tune

    if hasattr(distribution, "choices"):
        return tune.choice(list(distribution.choices))
    if not hasattr(distribution, "low"):
        return distribution
    low, high, step = distribution.low, distribution.high, distribution.step
    if type(distribution).__name__.startswith("Int") and step == 1:  # Optuna includes `high`
        return (tune.lograndint if distribution.log else tune.randint)(low, high + 1)
    if not step:
        return (tune.loguniform if distribution.log else tune.uniform)(low, high)
    steps = round((high - low) / step)
    if steps > 1000:
        return tune.quniform(low - low % step, high - high % step, step)
    return tune.choice([round(low + at * step, 10) for at in range(steps + 1)])


def _drawn(define: Callable[[Any], dict[str, object] | None]) -> dict[str, object]:
    """A space that is a function shows itself only when it is called, here on a study of ours."""
    import optuna
    from ray import tune

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    finally:
        optuna.logging.set_verbosity(verbosity)
    space: dict[str, object] = {}
    returned: dict[str, list[object]] = {}
    for _ in range(_DRAWS):
        trial = study.ask()
        for name, value in (define(trial) or {}).items():
            returned.setdefault(name, []).append(value)
        space |= {name: _domain(one) for name, one in trial.distributions.items()}
    return space | {name: tune.choice(values) for name, values in returned.items()}


def as_tunes(space: Any) -> dict[str, object]:
    """A nested setting is named as "a/b"."""
    if callable(space):
        return _drawn(space)
    return {name: _domain(distribution) for name, distribution in (space or {}).items()}
