"""Fixes for the time that is neither sampling nor learning."""

from collections.abc import Iterator

from ....accounting.node import Node, seconds_of
from ....common.findings import CHANGES_LEARNING, Fix, make_fix
from ....common.settings import settings_fix
from ....common.words import count
from ..recent import RecentIterations


def lighter_evaluation(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    settings = recent.settings
    if not settings["evaluation_interval"]:
        return
    runners = settings["evaluation_num_env_runners"]
    if not settings["evaluation_parallel_to_training"]:
        yield settings_fix(
            "Evaluate in parallel to training",
            "each evaluation uses the weights from before its iteration",
            evaluation_parallel_to_training=True,
            **({} if runners else {"evaluation_num_env_runners": 1}),
        )
    interval = 5 * settings["evaluation_interval"]
    action = f"Evaluate every {interval} iterations"
    yield settings_fix(action, "fewer points on the curve", evaluation_interval=interval)
    more = 2 * (runners or 1)
    action = count(more, "eval runner")
    yield settings_fix(action, "more CPUs are reserved", evaluation_num_env_runners=more)


def no_remote_runners(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    """It pays if the main process can do the other runners' work in the time that sending takes."""
    runners, tree = recent.settings["num_env_runners"], recent.tree
    if not runners or recent.family.is_pipeline or recent.settings["num_learners"]:
        return
    sampling = [path[-1] for path in tree.outermost(lambda node: node.kind == "sample")]
    working = (n for one in sampling for n in one.children if n.kind not in ("sync", "transfer"))
    sending_s = tree.saved_s(lambda node: node.kind in ("sync", "transfer"))
    if (runners - 1) * seconds_of(working) < sending_s:
        envs = runners * recent.settings["num_envs_per_env_runner"]
        action = f"Sample in the main process, with {count(envs, 'env')}, so that nothing is sent"
        yield settings_fix(action, num_env_runners=0, num_envs_per_env_runner=envs)


def smaller_episodes(*_: object) -> Iterator[Fix]:
    yield make_fix(
        "Make episodes smaller: they hold every observation and every info dict",
        python="return observation.astype(np.uint8), reward, terminated, truncated, {}",
    )


def fewer_weights(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    if recent.family.is_pipeline:
        action, python = "Send the weights after every fifth update", "broadcast_interval=5"
        yield make_fix(action, "the policy lags more", python=f"config.training({python})")
    elif recent.family.replays:
        yield make_fix(
            "Sample more steps at a time, so that weights are sent less often",
            "set training_intensity too, or each step is replayed less often",
            python="config.env_runners(rollout_fragment_length=32)",
        )
    elif batch := recent.settings["batch_size"]:
        larger = 2 * batch // (recent.settings["num_learners"] or 1)
        action = f"Batches of {larger:,}, so that weights are sent half as often"
        cost = CHANGES_LEARNING
        yield settings_fix(action, cost, train_batch_size_per_learner=larger)


def fewer_checkpoints(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    saved = recent.trial.workers["main"].spans.get("checkpoint")
    times = saved.column("count").sum() if saved else 1
    every = round(10 * max(1, recent.trial.iterations.column("count").sum() / times))
    python = f"if algo.iteration % {every} == 0:\n    algo.save_to_path(folder)"
    if recent.trial.launch == "tune":
        python = f"tune.CheckpointConfig(checkpoint_frequency={every})"
    action = f"Save a checkpoint every {every:,} iterations"
    yield make_fix(action, "more training is lost in a failure", python=python)


def less_logging(*_: object) -> Iterator[Fix]:
    yield make_fix(
        "Report less, or less often: every logger writes every value of every result",
        "longer iterations give fewer points on the curves",
        python="config.reporting(min_time_s_per_iteration=30)",
    )
    yield make_fix(
        "Turn Tune's own loggers off",
        "no progress.csv, result.json or TensorBoard file is written",
        python='os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"',
    )


def fewer_collections(*_: object) -> Iterator[Fix]:
    yield make_fix(
        "Collect garbage less often; for a runner, put this in the env's constructor",
        "cycles of objects are freed later",
        python="import gc\ngc.freeze()\ngc.set_threshold(50_000)",
    )
