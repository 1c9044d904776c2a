"""Settings that make learning and replay faster. Most of them change what is learned."""

from collections.abc import Iterator

from ....accounting.node import Node
from ....common.findings import CHANGES_LEARNING, Fix, make_fix
from ....common.nodes import node_name
from ....common.settings import settings_fix
from ....common.words import count
from ....planning.needs import learner_gpus, learner_is_local
from ..recent import RecentIterations


def _could_learn_on_a_gpu(recent: RecentIterations) -> bool:
    """On the notebook's node a card must show in NVML and in torch: Ray counts Apple's too."""
    recording, own = recent.recording, node_name(0)
    if recording.torch_gpus != 0 and any(card.node == own for card in recording.cards.values()):
        return True
    others = (node for name, node in recording.nodes.items() if name != own)
    stays_here = recent.trial.launch == "build" and learner_is_local(recent.settings)
    return not stays_here and any("GPU" in node.total for node in others)


def on_a_gpu(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    settings = recent.settings
    has_none = settings["enable_rl_module_and_learner"] and not learner_gpus(settings)
    if has_none and _could_learn_on_a_gpu(recent):
        cost = "that helps with large models and batches"
        yield settings_fix("1 GPU for the learner", cost, num_gpus_per_learner=1)


def fewer_updates(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    settings = recent.settings
    if not settings["enable_rl_module_and_learner"]:
        return
    minibatch, batch = settings["minibatch_size"], settings["batch_size"]
    if recent.family.splits_batch and minibatch and batch:
        per_learner = batch // (settings["num_learners"] or 1)
        if (larger := min(4 * minibatch, per_learner)) > minibatch:
            action = f"Minibatches of {larger:,}, and so fewer updates"
            yield settings_fix(action, CHANGES_LEARNING, minibatch_size=larger)
    if fewer := (settings["num_epochs"] or 1) // 2:
        yield settings_fix(count(fewer, "epoch"), CHANGES_LEARNING, num_epochs=fewer)


def lighter_replay(recent: RecentIterations, _: Node) -> Iterator[Fix]:
    settings = recent.settings
    half = (settings["batch_size"] or 0) // (settings["num_learners"] or 1) // 2
    if half and settings["enable_rl_module_and_learner"]:
        action = f"Draw batches of {half:,} from the buffer"
        yield settings_fix(action, CHANGES_LEARNING, train_batch_size_per_learner=half)
    yield make_fix(
        "If the buffer is prioritized, a uniform one is faster",
        CHANGES_LEARNING,
        python='config.training(replay_buffer_config={"type": "EpisodeReplayBuffer"})',
    )
