import os

import pytest
from helpers import start_ray
from hypothesis import settings

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest file starts first, so that two test processes end at about the same time."""
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")


@pytest.fixture(scope="session", autouse=True)
def nodes_of_earlier_clusters_stay():
    """Only `atexit` holds them. Python 3.13 clears it in a fork, where freeing one crashes."""
    from ray._private.node import Node

    nodes, construct = [], Node.__init__

    def construct_and_keep(node, *args, **kwargs):
        nodes.append(node)
        construct(node, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Node, "__init__", construct_and_keep)
        yield


@pytest.fixture(scope="module")
def ray_8():
    """One node with 8 logical CPUs, 2 logical GPUs and an accelerator label."""
    import ray

    start_ray(num_cpus=8, num_gpus=2, resources={"accelerator_type:G": 1})
    yield
    ray.shutdown()


@pytest.fixture
def own_ray():
    """For a test that starts and stops Ray itself."""
    import ray

    yield start_ray
    ray.shutdown()


@pytest.fixture(autouse=True)
def nothing_stays_attached():
    yield
    from rlwidget.runs import attached_runs

    for run in attached_runs():
        run.detach()


@pytest.fixture(autouse=True)
def fast_tests_start_no_ray(request, monkeypatch):
    if request.path.parent.name == "fast":
        why = "A test in tests/fast must not start Ray."
        monkeypatch.setattr("ray._private.node.Node.__init__", lambda *_, **__: pytest.fail(why))
