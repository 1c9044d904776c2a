"""Before the run: will the learners land where they can work?"""

from collections.abc import Iterator

from ...common.findings import SHARED_GPU, Fix, make_fix
from ...common.settings import settings_fix
from ...common.words import ROLE_NAMES, count, listing
from ...planning.hazards import aggregator_leaves_main, learners_share_a_card
from ...planning.needs import learner_gpus, learner_is_local
from ...planning.outcome import Outcome
from ...planning.resizing import CHANGES_BATCH, LEARN_ON_CPU, NO_RUNNER_GPUS, without_runner_gpus
from ..diagnosis import Diagnosis

# Warnings, since Ray does place these configs. Still, no fix may lead to one.
RAISE_ONCE_PLACED = {"learners-share-gpu", "aggregators-stray"}


def learners_share_gpu(outcome: Outcome) -> Diagnosis | None:
    learners, share = outcome.needs["num_learners"], learner_gpus(outcome.needs)
    if learner_is_local(outcome.needs) or learners < 2 or not 0 < share <= 0.5:
        return None
    # Older Rays have one bundle for all learners, and Ray fills a card before it takes the next.
    are_bundled = sum(bundle.role == "learner" for bundle in outcome.bundles) < learners
    attempts = outcome.placer.emptied().attempts()
    if not are_bundled and not any(learners_share_a_card(outcome.bundles, one) for one in attempts):
        return None
    headline = (
        f"With {count(share, 'GPU')} for each of {learners:,} learners, Ray puts several on one "
        "GPU."
    )
    details = "NCCL refuses that, so the learners raise an error as they start."

    def options() -> Iterator[Fix]:
        fewer = min(learners, int(outcome.cluster.total.get("GPU", 0)))
        if fewer == learners:
            yield settings_fix("A whole GPU for each learner", num_gpus_per_learner=1)
        elif fewer > 1:
            action, cost = f"{fewer:,} learners with a GPU each", CHANGES_BATCH
            yield settings_fix(action, cost, num_learners=fewer, num_gpus_per_learner=1)
        yield settings_fix("1 learner", CHANGES_BATCH, num_learners=1)
        yield settings_fix(*LEARN_ON_CPU, num_gpus_per_learner=0)

    return Diagnosis("learners-share-gpu", "warning", headline, options(), details=details)


def gpu_unreserved(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    if outcome.launch != "build" or not learner_is_local(needs) or not learner_gpus(needs):
        return None
    # The old stack takes the first cards, whatever the index.
    card = outcome.source.config.local_gpu_idx if outcome.is_new_stack else 0
    here = [
        (outcome.bundles[index].role, cards)
        for attempt in outcome.placer.emptied().attempts()
        for index, cards in attempt.cards.items()
        if attempt.nodes[index] == 0
    ]
    sharers = dict.fromkeys(f"{ROLE_NAMES[role]}s" for role, cards in here if card in cards)
    if not sharers:
        return None
    headline = "The learner runs in the notebook's own process, which reserves nothing."
    details = f"It uses GPU {card}, and Ray gives that GPU to {listing(sharers)} too. {SHARED_GPU}."

    def options() -> Iterator[Fix]:
        if outcome.is_new_stack:
            taken = {one for _, cards in here for one in cards}
            if free := set(range(outcome.notebook_gpus)) - taken:
                action = f"Learn on GPU {max(free)}, which these workers leave free"
                yield settings_fix(action, local_gpu_idx=max(free))
            yield settings_fix("A remote learner, whose GPU Ray reserves", num_learners=1)
        yield settings_fix(*NO_RUNNER_GPUS, **without_runner_gpus(outcome))

    return Diagnosis("gpu-unreserved", "warning", headline, options(), details=details)


def _built_aggregators_may_stray(outcome: Outcome) -> bool:
    """Each takes 1 CPU on whichever node Ray picks, and that pick is partly random."""
    nodes = outcome.cluster.nodes
    hosts = {at for at, node in enumerate(nodes) if node.total.get("CPU", 0) >= 1}
    if len(hosts) != 1 or outcome.awaits_autoscaler:
        return bool(hosts) or outcome.awaits_autoscaler
    if learner_is_local(outcome.needs):
        return hosts != {0}
    return any(
        bundle.role == "learner" and at is not None and at not in hosts
        for attempt in outcome.placer.emptied().attempts()
        for bundle, at in zip(outcome.bundles, attempt.nodes, strict=True)
    )


def aggregators_stray(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    has_any = needs["num_aggregator_actors_per_learner"] and outcome.is_new_stack
    if not has_any or not outcome.family.is_pipeline:
        return None
    is_local = learner_is_local(needs)
    options = [
        settings_fix(
            "No aggregators", "batches are built more slowly", num_aggregator_actors_per_learner=0
        )
    ]
    if outcome.launch == "tune":
        attempts = outcome.placer.emptied().attempts()
        if not any(aggregator_leaves_main(outcome.bundles, attempt) for attempt in attempts):
            return None
        why = "Ray may put an aggregator's bundle on another node than the main process's"
        action = "A remote learner, whose bundle holds its aggregators"
        options.insert(0, settings_fix(action, num_learners=1))
    elif _built_aggregators_may_stray(outcome):
        why = "build_algo() lets Ray put them on any node"
        # Learners are not pinned to their bundles, so only a GPU keeps several of them apart.
        if not is_local and (needs["num_learners"] == 1 or learner_gpus(needs)):
            code = f"tune.Tuner({outcome.source.algorithm.__name__!r}, param_space=config).fit()"
            action = "Launch with Tune, which bundles them with a learner"
            options.append(make_fix(action, python=code))
    else:
        return None
    headline = "An aggregator may land on a node with no learner, and then RLlib raises an error."
    details = f"Each learner needs its aggregators on its own node, but {why}."
    return Diagnosis("aggregators-stray", "warning", headline, options, details=details)
