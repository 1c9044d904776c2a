"""Before the run: is there room for it, in Ray's resources and in memory?"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from ...common.findings import CHANGES_LEARNING, Fix, make_fix
from ...common.resources import covers, shortfall
from ...common.settings import settings_fix
from ...common.words import ROLE_NAMES, amount, amounts, count, listing, number, size
from ...planning.outcome import Outcome
from ...planning.resizing import ways_to_start, with_runners
from ..diagnosis import END_ALL_WORKERS, STOP_ALGORITHM, Diagnosis
from .cpus import cpu_count_code

# A worker that has imported RLlib and torch, before any env or model of size.
PROCESS_BYTES = 400e6


def _hang(outcome: Outcome) -> str:
    return "The trial stays PENDING" if outcome.launch == "tune" else "build_algo() waits"


def _for_ever(outcome: Outcome) -> str:
    limit = ": the autoscaler may not add enough nodes" if outcome.cluster.can_autoscale else ""
    return f"{_hang(outcome)} forever{limit}."


def _ways(outcome: Outcome) -> Iterator[Fix]:
    found = False
    for fix in ways_to_start(outcome):
        found = True
        yield fix
    if not found and outcome.cluster.is_busy and outcome.placement_verdict == "never":
        yield from ways_to_start(Outcome(outcome.source, outcome.cluster.emptied(), outcome.launch))


def other_cluster(outcome: Outcome) -> Diagnosis | None:
    if outcome.cluster.kind != "machine" or not outcome.cluster.init_would_join:
        return None
    headline = "This plan is for this machine, since Ray is not started."
    details = (
        "But training would join another cluster: the one in RAY_ADDRESS, or the last one that "
        "`ray start` has started."
    )
    options = [
        make_fix("Join that cluster, and plan again", python="ray.init()"),
        make_fix("Train on this machine", python='ray.init(address="local")'),
    ]
    return Diagnosis("other-cluster", "warning", headline, options, details=details)


def exceeds_cluster(outcome: Outcome) -> Diagnosis | None:
    has = outcome.cluster.total
    short = shortfall(outcome.demand, has)
    if not short or outcome.awaits_autoscaler:
        return None
    scarce = next(iter(short))
    by_role: dict[str, float] = defaultdict(float)
    for role, resources in outcome.bundles:
        by_role[role] += resources.get(scarce, 0)
    members = Counter(bundle.role for bundle in outcome.bundles)
    users = listing(
        f"{number(used)} for "
        + ("the main process" if role == "main" else count(members[role], ROLE_NAMES[role]))
        for role, used in by_role.items()
        if used
    )

    def options() -> Iterator[Fix]:
        yield from _ways(outcome)
        if set(short) == {"CPU"} and outcome.cluster.is_only_this_machine:
            cpus = math.ceil(outcome.demand["CPU"])
            action = f"Tell Ray that there are {cpus} CPUs"
            cost = "workers then share the real cores"
            yield make_fix(action, cost, python=cpu_count_code(outcome, cpus))

    headline = (
        f"It needs {amount(scarce, outcome.demand[scarce])}, and the cluster has "
        f"{number(has.get(scarce, 0))}."
    )
    details = f"That is {users}. The cluster is {amounts(short)} short. {_for_ever(outcome)}"
    return Diagnosis("exceeds-cluster", "error", headline, options(), details=details)


def no_node_fits(outcome: Outcome) -> Diagnosis | None:
    if outcome.placement_verdict != "never" or shortfall(outcome.demand, outcome.cluster.total):
        return None
    nodes = outcome.cluster.nodes
    attempt = next(outcome.placer.emptied().attempts())
    role, need = outcome.bundles[attempt.nodes.index(None)]
    name = ROLE_NAMES[role]
    if not any(covers(node.total, need) for node in nodes):
        why = f"One {name} needs {amounts(need)} on a single node, and no node has that."
    elif outcome.strategy == "STRICT_SPREAD":
        why = (
            f"STRICT_SPREAD needs a suitable node for each of {len(outcome.bundles):,} bundles, "
            f"and the cluster has {count(len(nodes), 'node')}."
        )
    elif outcome.strategy == "STRICT_PACK" and not any(
        covers(node.total, outcome.demand) for node in nodes
    ):
        why = f"STRICT_PACK needs one node with {amounts(outcome.demand)}, and there is none."
    elif need.get("GPU", 0) % 1:
        share = number(need["GPU"])
        why = f"A fraction must fit on one GPU, and none has {share} left for one {name}."
    else:
        why = f"After Ray has placed the others, no node has {amounts(need)} left for one {name}."
    details = f"The cluster's total would be enough. {_for_ever(outcome)}"
    return Diagnosis("no-node-fits", "error", why, _ways(outcome), details=details)


def resources_busy(outcome: Outcome) -> Diagnosis | None:
    if outcome.placement_verdict != "waits" or outcome.awaits_autoscaler:
        return None
    cluster = outcome.cluster
    wanted = shortfall(outcome.demand, cluster.free) or outcome.demand
    holders = listing(
        f"{holder.name} ({amounts(holder.resources)})"
        for holder in cluster.holders
        if wanted.keys() & holder.resources.keys()
    )
    free = amounts({name: cluster.free.get(name, 0) for name in wanted})
    needed = amounts({name: outcome.demand[name] for name in wanted})
    headline = f"It needs {needed}, and the cluster has {free} free."
    details = (
        f"{_hang(outcome)} until more is free. The rest is held by {holders or 'running tasks'}."
    )

    if cluster.holders and all(holder.is_own_trial for holder in cluster.holders):
        headline = f"Your own running trials hold the {needed} that it needs."
        return Diagnosis("resources-busy", "info", headline, details="It can start once they end.")
    options = chain([STOP_ALGORITHM, END_ALL_WORKERS], _ways(outcome))
    return Diagnosis("resources-busy", "warning", headline, options, details=details)


def placement_tie(outcome: Outcome) -> Diagnosis | None:
    if not outcome.rests_on_tie:
        return None
    if outcome.launch == "tune":
        headline = "Whether it fits depends on which nodes Ray picks, and Ray picks at random."
        details = "Ray tries again after a bad pick, so the trial may start late."
    else:
        headline = "Whether it fits depends on which nodes Ray picks for the first actors."
        details = "It does not move them after a bad pick, so build_algo() may hang."
    return Diagnosis("placement-tie", "warning", headline, details=details)


def autoscaler_may_help(outcome: Outcome) -> Diagnosis | None:
    asked = [bundle.resources for bundle in outcome.bundles]
    if outcome.placement_verdict != "waits" or not outcome.cluster.may_grow_for(asked):
        return None
    headline = "It does not fit the nodes that run now."
    details = (
        f"{_hang(outcome)} until this cluster's autoscaler adds some, if its limits allow; "
        "`ray status` shows what it does."
    )
    options = _ways(outcome) if outcome.awaits_autoscaler else ()
    return Diagnosis("autoscaler-may-help", "info", headline, options, details=details)


def unreserved_data_workers(outcome: Outcome) -> Diagnosis | None:
    if not outcome.starves_data_workers:
        return None
    left = outcome.cpus_left
    headline = (
        f"Ray Data needs {amount('CPU', outcome.data_worker_cpus)} to read the offline data, and "
        f"the algorithm leaves {number(left)} free."
    )
    details = "RLlib reserves nothing for Ray Data's workers, so training waits forever."
    one = {**outcome.source.config.map_batches_kwargs, "concurrency": 1}
    cost = "batches are prepared more slowly"
    options = chain([settings_fix("1 data worker", cost, map_batches_kwargs=one)], _ways(outcome))
    return Diagnosis("unreserved-data-workers", "error", headline, options, details=details)


def _observation_bytes(outcome: Outcome) -> float:
    """Of a full buffer or else of a batch, where the config states their space."""
    config = outcome.source.config
    space, buffer = config.observation_space, getattr(config, "replay_buffer_config", None) or {}
    if not getattr(space, "shape", None):
        return 0
    steps = buffer.get("capacity", 0) if outcome.family.replays else outcome.batch_size or 0
    return float(steps * math.prod(space.shape) * space.dtype.itemsize)


def exceeds_memory(outcome: Outcome) -> Diagnosis | None:
    nodes = outcome.cluster.nodes
    placed = outcome.placement.nodes
    if len(nodes) == 1 and not outcome.cluster.can_autoscale:
        placed = [0] * len(placed)  # room for more CPUs would bring no more memory
    has_main = bool(outcome.bundles) and outcome.bundles[0].role == "main"
    main_node = placed[0] if has_main else 0
    processes = Counter(placed if has_main else [*placed, main_node])
    observations, replays = _observation_bytes(outcome), outcome.family.replays
    for position, running in processes.items():
        memory = None if position is None else nodes[position].memory
        data = observations if position == main_node else 0
        needed = running * PROCESS_BYTES + data
        if position is None or not memory or needed <= memory:
            continue
        holder = "a full replay buffer" if replays else "a batch"
        extra = f", and {holder} of {size(data)}" if data > PROCESS_BYTES / 10 else ""
        limiter = outcome.cluster.memory_limited_by if position == 0 else ""
        has = f"{limiter} allows" if limiter else f"{nodes[position].name} has"
        headline = f"It needs about {size(needed)} of memory, and {has} {size(memory)}."
        details = (
            f"That is {running:,} processes of about {size(PROCESS_BYTES)} each{extra}. "
            "Workers are killed when memory runs out."
        )
        options = []
        keep = outcome.needs["num_env_runners"] - math.ceil((needed - memory) / PROCESS_BYTES)
        if keep > 0:
            action, cost = count(keep, "env runner"), "sampling may take longer"
            options.append(settings_fix(action, cost, **with_runners(outcome, keep)))
        spare = 0.8 * memory - running * PROCESS_BYTES
        if data > spare > 0 and not replays and outcome.batch_size:
            # RLlib holds a batch as episodes, and again as tensors.
            steps = int(
                outcome.batch_size * spare / data / 3 / (outcome.needs["num_learners"] or 1)
            )
            action, cost = f"A batch of {steps:,} steps", CHANGES_LEARNING
            smaller = (
                {"minibatch_size": steps} if (outcome.needs["minibatch_size"] or 0) > steps else {}
            )
            options.append(
                settings_fix(action, cost, train_batch_size_per_learner=steps, **smaller)
            )
        elif data and spare > 0 and replays:
            capacity = int(outcome.source.config.replay_buffer_config["capacity"] * spare / data)
            action, cost = f"Keep {capacity:,} steps for replay", CHANGES_LEARNING
            code = f'config["replay_buffer_config"]["capacity"] = {capacity}'
            options.append(make_fix(action, cost, python=code))
        return Diagnosis("exceeds-memory", "warning", headline, options, details=details)
    return None
