import gc
import os

import pytest
from helpers import start_ray
from hypothesis import settings

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
RAYS_CLIENTS = []


def hold_rays_clients():
    """An async env's fork crashes if it frees the client of an earlier test's cluster.

    It would when it collects garbage, and when Python 3.13 clears `atexit`, which holds old nodes.
    """
    RAYS_CLIENTS.extend(one for one in gc.get_objects() if type(one).__name__ == "GcsClient")


os.register_at_fork(
    before=hold_rays_clients, after_in_parent=RAYS_CLIENTS.clear, after_in_child=gc.freeze
)


def pytest_collection_modifyitems(items):
    """The longest file starts first, so that two test processes end at about the same time."""
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")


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
