"""What the benchmarks share. They borrow the tests' envs and browser helpers."""

import statistics
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
sys.path += [str(ROOT / "tests"), str(ROOT / "tests" / "browser")]


def start_ray(**options):
    import ray

    options = {"include_dashboard": False, "log_to_driver": False, **options}
    return ray.init(address="local", logging_level="ERROR", **options)


def spread(values, digits=2):
    """The median, then the lowest and the highest."""
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}, n={len(values)})"


@contextmanager
def browser_page():
    from hosts import launch_chromium
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 1300})
        page.set_default_timeout(180_000)
        yield page


@contextmanager
def jupyterlab(cells):
    from hosts import Notebook, jupyter

    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with jupyter("jupyterlab", folder) as address, browser_page() as page:
            yield Notebook(page, f"{address}/lab/tree/a.ipynb", folder / "a.ipynb", cells)
