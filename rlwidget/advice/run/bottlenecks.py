"""During the run: which phase holds the iteration up, and the most that mending it can gain."""

import math
from collections.abc import Callable, Iterator

from ...adapter.configs import vector_mode
from ...common.findings import Fix
from ...common.nodes import node_name
from ...common.settings import Settings, settings_fix
from ...common.words import LEARNING_PARTS, PHASE_NAMES, PHASES, SAMPLING_PARTS, count, seconds
from ...planning.needs import learner_gpus, learner_is_local
from ..diagnosis import Diagnosis
from ..plan.rollouts import keeps_async_batch
from .recent import USUAL_ITERATIONS, RecentIterations

_MOST = 0.55
_SATURATED, _SLACK = 0.8, 0.4
_LEAST_STEPS_PER_ENV = 32
MEASURE = Fix("Measure which settings are faster here", None, "rlwidget.speed_up(config)")


def _share(recent: RecentIterations, phase: str) -> float:
    return recent.spent(f"{phase}_s") / recent.training_s


def _dominates(recent: RecentIterations, code: str, phase: str) -> bool:
    """A finding lingers below its threshold, but never against the figures on screen."""
    shown = recent.rows[-USUAL_ITERATIONS:]
    leaders = {max(PHASES, key=lambda one: rows[f"{one}_s"].sum()) for rows in (recent.rows, shown)}
    return leaders == {phase} and recent.passes(code, _share(recent, phase), _MOST)


def _gain(share: float) -> str:
    most = 1 / max(1 - share, 0.01)
    return f"at most {most:.1f}× faster" if most < 100 else "many times faster"


def _takes(recent: RecentIterations, phase: str) -> str:
    share, name = _share(recent, phase), PHASE_NAMES[phase]
    if phase == "sample" and recent.settings.get("offline"):
        name = LEARNING_PARTS["read_data"]
    return (
        f"{name.capitalize()} takes {share:.0%} of each "
        f"{seconds(recent.per_iteration(recent.training_s))} iteration, "
        f"so mending it makes training {_gain(share)}."
    )


def _busy_shares(recent: RecentIterations) -> tuple[float, float]:
    runners = "env_runner" if "env_runner" in recent.roles else "main"
    return recent.busy_share(runners, "sample"), recent.busy_share("learner", "learn")


def is_saturated(recent: RecentIterations) -> bool:
    """Whether a pipeline's learner hardly ever waits."""
    return recent.passes("learner-bound", _busy_shares(recent)[1], _SATURATED)


def _env_share(recent: RecentIterations) -> float:
    return sum(recent.sampling_parts.get(part, 0) for part in ("env_step", "env_reset"))


def _env_waits(recent: RecentIterations) -> bool:
    """Whether the runners are off the CPU, and not queueing for it, for most of the env's step."""
    workers = [worker for worker in recent.samplers[:32] if "sample" in worker.spans]
    sampling = sum(recent.busy(worker, "sample") for worker in workers) / recent.training_s

    def cores(column: str) -> float:
        if "env_runner" in recent.roles or not workers:
            return recent.cores(workers, column)
        (main,) = workers  # it learns too, so only its readings during sampling count
        return sampling * recent.cores_during(main, main.spans["sample"], column)

    queueing = cores("cpu_wait_cores")
    active = cores("cpu_cores") + (0 if math.isnan(queueing) else queueing)
    in_env = sampling * _env_share(recent)
    return bool(workers) and sampling - active > max(0.5 * in_env, 0.25 * sampling)


def _most_envs_for_the_same_batch(settings: Settings, most: int) -> int:
    batch, fragment = settings["batch_size"], settings["rollout_fragment_length"]
    if not batch or fragment == "auto":
        return most
    return next(
        (n for n in range(most, 0, -1) if keeps_async_batch(settings, batch, fragment, n)), 0
    )


def _faster_sampling(recent: RecentIterations) -> Iterator[Fix]:
    settings = recent.settings
    if settings.get("offline"):
        return  # `speed_up` knows only runners
    if recent.family.replays or not settings:
        yield MEASURE  # more envs would change how often a step is replayed
        return
    runners, envs = settings["num_env_runners"], settings["num_envs_per_env_runner"]
    is_sync = recent.family.splits_batch
    cost = "each env's fragment gets shorter" if is_sync else "the policy lags more"
    sized = {"rollout_fragment_length": "auto"} if is_sync else {}
    sized = {name: value for name, value in sized.items() if settings[name] != value}
    most_envs = (settings["batch_size"] or 0) // _LEAST_STEPS_PER_ENV if is_sync else 1024
    more = min(8 * envs, most_envs // (runners or 1))
    if not is_sync:
        more = _most_envs_for_the_same_batch(settings, more)
    if more > envs and _env_waits(recent) and not settings["multi_agent"]:
        yield settings_fix(
            f"{more} envs per runner, each in a process of its own, so that they wait at the "
            f"same time: {cost}",
            num_envs_per_env_runner=more,
            gym_env_vectorize_mode=vector_mode("async"),
            **sized,
        )
    elif more > envs and _env_share(recent) < 0.5:
        yield settings_fix(
            f"{more} envs per runner, so that one pass through the model serves them all: {cost}",
            num_envs_per_env_runner=more,
            **sized,
        )
    cores = 0 if recent.is_starved else sum(n.cores for n in recent.recording.nodes.values())
    for wanted in dict.fromkeys(min(n, int(cores)) for n in (2 * runners or 2, runners + 1)):
        if wanted > max(runners, 1) and wanted * envs <= most_envs:
            summary = f"{count(wanted, 'env runner')}: more CPUs are reserved, and {cost}"
            yield settings_fix(summary, num_env_runners=wanted, **sized)
    yield MEASURE


def sampling_bound(recent: RecentIterations) -> Diagnosis | None:
    if recent.family.is_pipeline:
        sampling, learning = _busy_shares(recent)
        if not (
            recent.passes("sampling-bound", sampling, _SATURATED)
            and recent.passes("sampling-bound", 1 - learning, _SLACK)
        ):
            return None
        message = (
            f"The runners sample {sampling:.0%} of the time while the learner works "
            f"{learning:.0%} of it, so faster sampling makes training {_gain(1 - learning)}."
        )
    elif _dominates(recent, "sampling-bound", "sample"):
        message = _takes(recent, "sample")
    else:
        return None
    if parts := recent.sampling_parts:
        largest = max(parts, key=parts.__getitem__)
        message += f" Its largest part is {SAMPLING_PARTS[largest]}, at {parts[largest]:.0%}"
        message += ", and the env mostly waits." if _env_waits(recent) else "."
    return Diagnosis(
        "sampling-bound", "info", message, _faster_sampling(recent), _share(recent, "sample")
    )


def _could_learn_on_a_gpu(recent: RecentIterations) -> bool:
    """On the notebook's node only a card that NVML shows counts: Ray counts Apple's too."""
    recording, own = recent.recording, node_name(0)
    if any(card.node == own for card in recording.cards.values()):
        return True
    others = (node for name, node in recording.nodes.items() if name != own)
    stays_here = recent.trial.launch == "build" and learner_is_local(recent.settings)
    return not stays_here and any("GPU" in node.total for node in others)


def _faster_learning(recent: RecentIterations) -> Iterator[Fix]:
    settings = recent.settings
    if not settings or not settings["enable_rl_module_and_learner"]:
        return
    if _could_learn_on_a_gpu(recent) and not learner_gpus(settings):
        yield settings_fix(
            "1 GPU for the learner: it pays for large models and batches", num_gpus_per_learner=1
        )
    minibatch, batch = settings["minibatch_size"], settings["batch_size"]
    if recent.family.splits_batch and minibatch and batch:
        per_learner = batch // (settings["num_learners"] or 1)
        if (larger := min(4 * minibatch, per_learner)) > minibatch:
            summary = f"Minibatches of {larger:,}: fewer updates, which changes what is learned"
            yield settings_fix(summary, minibatch_size=larger)
    if (epochs := settings["num_epochs"] or 1) > 1:
        saved = _share(recent, "learn") * (1 - (epochs // 2) / epochs)
        summary = f"{count(epochs // 2, 'epoch')}: {_gain(saved)}, but it changes what is learned"
        yield settings_fix(summary, num_epochs=epochs // 2)
    if not settings.get("offline"):
        yield MEASURE


def _largest_part(recent: RecentIterations) -> str:
    learners = recent.roles.get("learner") or recent.roles.get("main", [])
    parts = recent.parts_of(learners, "learn")
    parts.pop("read_data", None)  # an iteration does not count it as learning
    if not parts:
        return ""
    largest = max(parts, key=parts.__getitem__)
    return f" Its largest part is {LEARNING_PARTS[largest]}, at {parts[largest]:.0%}."


def learner_bound(recent: RecentIterations) -> Diagnosis | None:
    if recent.family.is_pipeline:
        sampling, learning = _busy_shares(recent)
        if not is_saturated(recent):
            return None
        message = (
            f"The learner works {learning:.0%} of the time, and so sets the pace. The runners "
            f"sample {sampling:.0%} of it; more would only add samples that wait or are dropped."
        )
    elif _dominates(recent, "learner-bound", "learn"):
        message = f"{_takes(recent, 'learn')} More runners would not help."
    else:
        return None
    return Diagnosis(
        "learner-bound",
        "info",
        message + _largest_part(recent),
        _faster_learning(recent),
        _share(recent, "learn"),
    )


def _faster_evaluation(recent: RecentIterations) -> Iterator[Fix]:
    settings = recent.settings
    if not settings or not settings["evaluation_interval"]:
        return
    runners = settings["evaluation_num_env_runners"]
    if not settings["evaluation_parallel_to_training"]:
        yield settings_fix(
            "Evaluate beside training: each evaluation is of the weights before that iteration",
            evaluation_parallel_to_training=True,
            **({} if runners else {"evaluation_num_env_runners": 1}),
        )
    more = 2 * (runners or 1)
    summary = f"{count(more, 'evaluation runner')}: more CPUs are reserved"
    yield settings_fix(summary, evaluation_num_env_runners=more)
    interval = 5 * settings["evaluation_interval"]
    summary = f"Evaluate every {interval} iterations: fewer points on the curve"
    yield settings_fix(summary, evaluation_interval=interval)


def evaluation_bound(recent: RecentIterations) -> Diagnosis | None:
    recent = recent.over_whole_evaluations()
    is_parallel = recent.settings.get("evaluation_parallel_to_training")
    if not recent.is_enough or not recent.passes(
        "evaluation-bound", _share(recent, "evaluate"), 0.25 if is_parallel else 0.45
    ):
        return None
    message = _takes(recent, "evaluate")
    if is_parallel:
        message = f"Training waits for the evaluation that runs beside it. {message}"
    return Diagnosis(
        "evaluation-bound", "info", message, _faster_evaluation(recent), _share(recent, "evaluate")
    )


RULES = (sampling_bound, learner_bound, evaluation_bound)
# The finding for each phase, and the settings that shorten it.
OF_PHASE: dict[str, tuple[str, Callable[[RecentIterations], Iterator[Fix]]]] = {
    "sample": ("sampling-bound", _faster_sampling),
    "learn": ("learner-bound", _faster_learning),
    "evaluate": ("evaluation-bound", _faster_evaluation),
}
