import copy

from helpers import codes, first_line
from hypothesis import given
from hypothesis import strategies as st
from ray.rllib.algorithms.registry import ALGORITHMS

import rlwidget
from rlwidget.common.resources import total
from rlwidget.inputs.clusters import resolve_cluster
from rlwidget.planning.placement import Placer
from rlwidget.planning.scheduler import STRATEGIES

one_of = st.sampled_from
CPUS, GPUS = one_of([0, 0.25, 0.5, 1, 1, 1.5, 2, 20]), one_of([0, 0, 0, 0.1, 0.4, 0.6, 1, 1.5, 2])
clusters = st.lists(
    st.fixed_dictionaries(
        {"CPU": st.integers(1, 24)}, optional={"GPU": st.integers(1, 4), "licence": one_of([1, 3])}
    ),
    min_size=1,
    max_size=5,
)
EDITS = {
    "num_env_runners": st.integers(0, 40),
    "num_envs_per_env_runner": one_of([1, 4, 64]),
    "num_cpus_per_env_runner": CPUS,
    "num_gpus_per_env_runner": GPUS,
    "num_learners": st.integers(0, 3),
    "num_gpus_per_learner": GPUS,
    "num_aggregator_actors_per_learner": one_of([0, 0, 2]),
    "num_cpus_for_main_process": CPUS,
    "evaluation_num_env_runners": st.integers(0, 6),
    "evaluation_interval": one_of([None, 1]),
    "evaluation_parallel_to_training": st.booleans(),
    "placement_strategy": one_of(STRATEGIES),
    "num_gpus": one_of([0, 1]),
}
settings = st.fixed_dictionaries(
    {"env": one_of(["CartPole-v1", "Pendulum-v1"])},
    optional={
        **EDITS,
        "custom_resources_per_env_runner": st.just({"licence": 1}),
        "evaluation_config": st.builds(dict, explore=st.just(False)),
        "rollout_fragment_length": one_of([50, 1000]),
        "num_cpus_per_worker": CPUS,
        "num_env_runner": st.just(3),
    },
)
algorithms, launches = one_of(["PPO", "APPO", "DQN"]), one_of(["tune", "build"])
bundles = st.fixed_dictionaries(
    {"CPU": one_of([0.3, 1, 2, 5])}, optional={"GPU": one_of([0.25, 0.6, 1, 2]), "licence": CPUS}
)


@given(st.lists(bundles, min_size=1, max_size=25), clusters, one_of([*STRATEGIES, None]))
def test_no_node_and_no_card_is_overfilled(asked, nodes, strategy):
    for attempt in Placer.of(resolve_cluster(nodes), asked, strategy).attempts():
        for position, node in enumerate(nodes):
            here = [index for index, at in enumerate(attempt.nodes) if at == position]
            for name, held in total(asked[index] for index in here).items():
                assert held <= node.get(name, 0)
            for card in range(node.get("GPU", 0)):
                shares = [min(1, asked[i]["GPU"]) for i in here if card in attempt.cards.get(i, ())]
                assert sum(shares) <= 1
            assert strategy != "STRICT_SPREAD" or len(here) <= 1
        assert strategy != "STRICT_PACK" or len(set(attempt.nodes) - {None}) <= 1


@given(settings, clusters, launches, algorithms)
def test_every_offered_change_removes_its_finding_and_adds_no_error(given, nodes, launch, name):
    plan = rlwidget.plan(given, nodes, launch, name)
    assert (plan.verdict == "fits") == (not codes(plan, "error"))
    assert len(first_line(plan).split()) <= 25
    for finding in plan.findings:
        assert len(finding.headline.split()) <= 25  # it may be the first line of a job
        for fix in finding.fixes:
            if fix.settings is not None:
                after = plan.apply(fix)
                assert finding.code not in codes(after)
                assert codes(after, "error") <= codes(plan, "error")


edits = st.fixed_dictionaries({}, optional={**EDITS, "num_cpus_per_eval_runner": CPUS})


@given(settings, edits, clusters, algorithms, one_of(["dict", "config", "frozen"]), st.booleans())
def test_the_planners_python_gives_its_config(given, edited, nodes, name, form, with_fixes):
    original = copy.deepcopy(given)
    if form != "dict":
        original.pop("num_cpus_per_worker", None)
        original = ALGORITHMS[name]()[0].get_default_config().update_from_dict(original)
        original = original.copy(copy_frozen=form == "frozen")
    planner = rlwidget.Planner(original, nodes, algorithm=name)
    for setting, value in edited.items():
        setattr(planner, setting, value)
    fixes = [fix for finding in planner.plan.findings for fix in finding.fixes if fix.settings]
    for fix in fixes[:3] if with_fixes else ():
        planner.apply(fix)
    names = {"config": original}
    exec(planner.python, names)
    result = names["config"]
    if form == "dict":
        result = rlwidget.plan(result, nodes, algorithm=name).config
    assert result.to_dict() == planner.config.to_dict()
    planner.close()


@given(settings, clusters, launches, algorithms)
def test_fit_to_cluster_makes_it_start(given, nodes, launch, name):
    planner = rlwidget.Planner(given, nodes, launch, name)
    planner.fit_to_cluster()
    assert planner.plan.verdict == "fits"
    planner.close()
