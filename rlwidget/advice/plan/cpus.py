"""Before the run: will it use the cores well?"""

from collections import Counter

from ...adapter.configs import is_async_mode
from ...common.findings import Fix, Severity, make_fix
from ...common.settings import settings_fix
from ...common.words import ROLE_NAMES, count, listing, number
from ...planning.cluster import Cluster
from ...planning.needs import eval_value, learner_cpus, learner_gpus, learner_is_local
from ...planning.outcome import Outcome
from ...planning.resizing import with_runners
from ..diagnosis import Diagnosis

# RLlib's default networks are small: past this, more threads only add overhead.
USEFUL_THREADS = 8
_MORE_GAIN_NOTHING = (
    f"A network of usual size gets no faster beyond about {USEFUL_THREADS} threads."
)
_CROWDED = 2  # busy threads per core


def cpu_count_code(outcome: Outcome, cpus: int) -> str:
    cluster = outcome.cluster
    if cluster.was_joined:  # where `ray.init` refuses `num_cpus`
        is_head = "node:__internal_head__" in cluster.nodes[0].total
        role = "--head" if is_head else "--address=..."
        return (
            "# In a shell on this node, with its other options. This ends all that runs on it:\n"
            f"# ray stop && ray start {role} --num-cpus={cpus}"
        )
    return _init(cluster, f"num_cpus={cpus}")


def _init(cluster: Cluster, argument: str) -> str:
    """Code that connects to the same cluster anew."""
    restart = "ray.shutdown()\n" if cluster.kind == "connected" else ""
    if cluster.was_joined:
        argument = f'address="auto", {argument}'
    elif cluster.init_would_join:
        argument = f'address="local", {argument}'
    return f"{restart}ray.init({argument})"


def _one_thread_each(cluster: Cluster) -> Fix:
    code = _init(cluster, 'runtime_env={"env_vars": {"OMP_NUM_THREADS": "1"}}')
    return make_fix("1 thread per worker", "a very large model may learn more slowly", python=code)


def cpus_miscounted(outcome: Outcome) -> Diagnosis | None:
    for node in outcome.cluster.nodes:
        counts, counted = node.cpus, node.total.get("CPU", 0)
        if not counts.allowed or counted < counts.allowed + 1:
            continue
        allowed = max(1, int(counts.allowed))
        headline = (
            f"Ray counts {count(counted, 'CPU')} on {node.name}, but {counts.limited_by} allows "
            f"{number(counts.allowed)}."
        )
        details = (
            "Workers beyond that take turns on the same cores (physical cores: "
            f"{counts.physical or 'unknown'}, logical: {counts.logical or 'unknown'})."
        )
        fix = make_fix("Tell Ray the real count", python=cpu_count_code(outcome, allowed))
        return Diagnosis("cpus-miscounted", "warning", headline, [fix], details=details)
    return None


def _wide_by_export(outcome: Outcome) -> Diagnosis | None:
    threads = outcome.cluster.worker_threads
    if threads < 2 * USEFUL_THREADS or not outcome.bundles:
        return None
    headline = (
        f"OMP_NUM_THREADS is set, so each worker may start {threads:,} threads, whatever it "
        "reserves."
    )
    fix = _one_thread_each(outcome.cluster)
    return Diagnosis("too-many-threads", "warning", headline, [fix], details=_MORE_GAIN_NOTHING)


def _wide_processes(outcome: Outcome) -> Diagnosis | None:
    if outcome.cluster.worker_threads:
        return _wide_by_export(outcome)
    needs = outcome.needs
    asked = {
        "num_cpus_for_main_process": ("main", needs["num_cpus_for_main_process"]),
        "num_cpus_per_env_runner": ("env_runner", needs["num_cpus_per_env_runner"]),
        "num_cpus_per_learner": ("learner", learner_cpus(needs)),
    }
    present = {bundle.role for bundle in outcome.bundles}
    if "main" in present:
        present.add("learner")
    wide = {
        setting: (role, cpus)
        for setting, (role, cpus) in asked.items()
        if role in present and cpus >= 2 * USEFUL_THREADS
    }
    if is_async_mode(needs["gym_env_vectorize_mode"]):
        wide.pop("num_cpus_per_env_runner", None)  # its envs are processes of their own
    if not wide:
        return None
    who = listing(
        f"the {ROLE_NAMES[role]} gets {count(cpus, 'CPU')}" for role, cpus in wide.values()
    )
    headline = f"{who[0].upper()}{who[1:]}, and torch starts as many threads."
    settings = {setting: 1 if role == "env_runner" else 4 for setting, (role, _) in wide.items()}
    fix = settings_fix("Fewer CPUs for it", "a very large model may learn more slowly", **settings)
    return Diagnosis("too-many-threads", "warning", headline, [fix], details=_MORE_GAIN_NOTHING)


def _crowded_cores(outcome: Outcome) -> Diagnosis | None:
    threads: Counter[str] = Counter()
    for role, resources in outcome.bundles:
        threads[role] += outcome.cluster.threads_with(resources.get("CPU", 0))
    train, evaluate = threads["env_runner"], threads["eval_runner"]
    parallel = outcome.needs["evaluation_parallel_to_training"]
    busy = train + evaluate if parallel else max(train, evaluate)
    cores = outcome.cluster.cores
    if outcome.placement_verdict != "fits" or not cores or busy <= _CROWDED * cores:
        return None
    headline = f"{busy:,} runner threads work at once on {count(cores, 'core')}."
    details = (
        "That helps only if the env mostly waits. Otherwise it is slower than one runner per core."
    )
    options, each = [], outcome.cluster.worker_threads
    if each > 1:
        details += f" OMP_NUM_THREADS gives each runner {each:,}."
        if busy / each <= _CROWDED * cores:
            options.append(_one_thread_each(outcome.cluster))
    keep = max(1, (int(cores) - 1) // max(1, each))
    settings = with_runners(outcome, min(keep, outcome.needs["num_env_runners"]))
    if outcome.needs["evaluation_num_env_runners"] > keep:
        settings["evaluation_num_env_runners"] = keep
    share = "a core for each thread" if each > 1 else "one per core"
    options.append(settings_fix(f"At most {count(keep, 'runner')}", share, **settings))
    return Diagnosis("too-many-threads", "warning", headline, options, details=details)


def _unlimited_notebook(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    if outcome.launch != "build" or not learner_is_local(needs) or learner_gpus(needs):
        return None
    threads = outcome.notebook_threads
    if threads < 2 * USEFUL_THREADS:
        return None
    headline = (
        f"The learner runs in the notebook's own process, where torch uses {threads} threads."
    )
    fix = make_fix("Limit torch's threads", python="torch.set_num_threads(4)")
    return Diagnosis("too-many-threads", "info", headline, [fix], details=_MORE_GAIN_NOTHING)


def too_many_threads(outcome: Outcome) -> Diagnosis | None:
    return _wide_processes(outcome) or _crowded_cores(outcome) or _unlimited_notebook(outcome)


def idle_eval_runners(outcome: Outcome) -> Diagnosis | None:
    needs = outcome.needs
    evaluators = needs["evaluation_num_env_runners"]
    each = eval_value(needs, "num_cpus_per_eval_runner")
    held = f"{count(evaluators, 'eval runner')} with {count(evaluators * each, 'CPU')}"
    if not evaluators:
        return None
    if not needs["evaluation_interval"]:
        headline = f"train() never uses the {held}, because evaluation_interval is not set."
        options = [
            settings_fix(
                "No eval runners",
                evaluation_num_env_runners=0,
                evaluation_parallel_to_training=False,
            ),
            settings_fix(
                "Evaluate in every iteration, in parallel to training",
                evaluation_interval=1,
                evaluation_parallel_to_training=True,
            ),
        ]
        return Diagnosis("idle-eval-runners", "warning", headline, options)
    if needs["evaluation_parallel_to_training"] or each < 1:
        return None
    reserved = outcome.demand.get("CPU", 0)
    headline = f"Training and evaluation take turns, so the {held} do nothing while training runs."
    details = (
        f"The env runners in turn do nothing during evaluation. All {number(reserved)} CPUs stay "
        "reserved."
    )
    halved = {"num_cpus_per_env_runner": 0.5}
    if "num_cpus_per_eval_runner" in needs:
        halved["num_cpus_per_eval_runner"] = 0.5
    options = [
        settings_fix(
            "Evaluate in parallel to training",
            "iterations get shorter on the same CPUs, "
            "but each evaluation uses the weights from before its iteration",
            evaluation_parallel_to_training=True,
        ),
        settings_fix(
            "0.5 CPU per runner",
            "env runners and eval runners share cores, so fewer CPUs are reserved, "
            "but iterations get no shorter",
            **halved,
        ),
    ]
    is_large = evaluators * each >= max(4, reserved / 4)
    severity: Severity = "warning" if is_large else "info"
    return Diagnosis("idle-eval-runners", severity, headline, options, details=details)
