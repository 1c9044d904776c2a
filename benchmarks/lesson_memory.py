"""Peak memory of each notebook as Binder runs it: on one CPU, told of a limit of 2 GB. Linux only.

It is the summed proportional set size of JupyterLab, the kernel and all of Ray, twice a second.
"""

import contextlib
import os
import sys
import time

import nbformat
import psutil
from harness import ROOT, jupyterlab

os.environ |= {"MEM_LIMIT": str(2 << 30), "OMP_NUM_THREADS": "1"}


def footprint(server):
    total = 0
    for process in [server, *server.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


for path in sorted((ROOT / "notebooks").glob(f"{''.join(sys.argv[1:])}*.ipynb")):
    cells = [c.source for c in nbformat.read(path, as_version=4).cells if c.cell_type == "code"]
    with jupyterlab(cells) as notebook:
        server = next(p for p in psutil.Process().children() if "jupyterlab" in p.cmdline())
        for process in [server, *server.children(recursive=True)]:
            for thread in process.threads():
                os.sched_setaffinity(thread.id, [max(os.sched_getaffinity(0))])
        peak, start = 0, time.time()
        for index in range(len(cells)):
            notebook.start(index)
            while notebook.is_busy(index):
                peak = max(peak, footprint(server))
                notebook.page.wait_for_timeout(500)
            notebook.finish(index)
        replays = notebook.page.get_by_text("This is a recording").count()
    took = time.time() - start
    print(f"{path.name}: {peak / 1e9:.2f} GB, {took:.0f} s, {replays} replayed", flush=True)
