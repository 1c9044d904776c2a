"""Settings that make sampling faster, and keep the batch that is learned from."""

from collections.abc import Iterator

from ....accounting.node import Node
from ....adapter.configs import vector_mode
from ....common.findings import Fix, make_fix
from ....common.settings import settings_fix
from ....common.words import count
from ...plan.rollouts import keeps_async_batch
from ..recent import RecentIterations

MEASURE = make_fix("Measure which settings are faster here", python="rlwidget.speed_up(config)")
_LEAST_STEPS_PER_ENV = 32  # shorter fragments make advantages much rougher
_MOST_TIMES_THE_ENVS = 8  # one step, whose effect can be checked before the next


def _most_envs(recent: RecentIterations) -> int:
    """Of all runners together."""
    if recent.family.replays or recent.settings.get("offline"):
        return 0  # more envs would change how often a step is replayed
    if recent.family.splits_batch:
        return int(recent.settings["batch_size"] or 0) // _LEAST_STEPS_PER_ENV
    return 1024


def _fix(recent: RecentIterations, action: str, cost: str = "", **settings: object) -> Fix:
    effect = "the policy lags more"
    if recent.family.splits_batch:
        effect = "each env's fragment gets shorter"
        if recent.settings["rollout_fragment_length"] != "auto":
            settings["rollout_fragment_length"] = "auto"
    return settings_fix(action, f"{cost}, and {effect}" if cost else effect, **settings)


def _more_envs_each(recent: RecentIterations) -> int:
    """0 if there is no room for more."""
    settings = recent.settings
    envs, runners = settings["num_envs_per_env_runner"], settings["num_env_runners"] or 1
    batch, fragment = settings["batch_size"], settings["rollout_fragment_length"]
    sends_whole_samples = recent.family.is_pipeline and batch and fragment != "auto"
    for more in range(min(_MOST_TIMES_THE_ENVS * envs, _most_envs(recent) // runners), envs, -1):
        if not sends_whole_samples or keeps_async_batch(settings, batch, fragment, more):
            return more
    return 0


def more_envs(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    if more := _more_envs_each(recent):
        action = f"{more} envs per runner, so that one pass through the model serves them all"
        yield _fix(recent, action, num_envs_per_env_runner=more)


def wait_side_by_side(recent: RecentIterations, env: Node) -> Iterator[Fix]:
    if env.split.mostly != "blocked" or recent.settings["multi_agent"]:
        return  # RLlib cannot give a multi-agent env a process of its own
    if more := _more_envs_each(recent):
        action = f"{more} envs per runner, each in its own process, so that they wait together"
        mode = vector_mode("async")
        yield _fix(recent, action, num_envs_per_env_runner=more, gym_env_vectorize_mode=mode)


def more_runners(recent: RecentIterations, sampling: Node) -> Iterator[Fix]:
    settings = recent.settings
    runners = settings["num_env_runners"] or 1
    most = _most_envs(recent) // settings["num_envs_per_env_runner"]
    if sampling.split.mostly == "blocked":  # these need no core, however busy the machine is
        for times in (4, 2):
            if times * runners <= most:
                cpus = settings["num_cpus_per_env_runner"] / times
                action = f"{times * runners} env runners with {count(cpus, 'CPU')} each"
                more = {"num_env_runners": times * runners, "num_cpus_per_env_runner": cpus}
                yield _fix(recent, action, "each takes memory", **more)
                return
    elif not recent.is_starved:
        cores = int(sum(node.cores for node in recent.recording.nodes.values()))
        for wanted in dict.fromkeys(min(n, cores, most) for n in (2 * runners, runners + 1)):
            if wanted > runners:
                action = count(wanted, "env runner")
                yield _fix(recent, action, "more CPUs are reserved", num_env_runners=wanted)


def measure(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    if not recent.settings.get("offline"):  # `speed_up` knows only runners
        yield MEASURE
