"""Real notebook servers and a real browser."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import psutil
from helpers import ROOT, eventually, python_path
from playwright.sync_api import expect

AXE = ROOT / "js" / "node_modules" / "axe-core" / "axe.min.js"
PRELUDE = """%load_ext rlwidget
import os, time, ray, rlwidget
from envs import small_ppo
from ray import tune

def hold(name):
    "Keeps the cell busy until the test has seen what it came for."
    while not os.path.exists(name):
        time.sleep(0.05)
"""


def launch_chromium(playwright):
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    return playwright.chromium.launch(executable_path=path)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(arguments, folder):
    """Yields the server's address. `{port}` in an argument stands for a free port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {
        name: str(folder / f".{name}") for name in (*homes, "XDG_CONFIG_HOME")
    }
    environment["PYTHONPATH"] = python_path(ROOT / "tests")
    command = [sys.executable, "-m", *(argument.format(port=port) for argument in arguments)]
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        eventually(lambda: _is_listening(port), 90)
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
        server.wait()


def jupyter(module, folder):
    settings = folder / ".JUPYTER_CONFIG_DIR" / "lab" / "user-settings" / "@jupyterlab"
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        path = settings / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    app = "LabApp" if module == "jupyterlab" else "JupyterNotebookApp"
    options = ["--no-browser", "--port={port}", "--ip=127.0.0.1", "--IdentityProvider.token="]
    options += [f"--{app}.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    options += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    return serving([module, *options], folder)


class Notebook:
    """A notebook that is open in JupyterLab or Notebook 7, with an idle kernel."""

    def __init__(self, page, url, path, cells):
        kernel = {"name": "python3", "display_name": "Python 3"}
        code = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), path)
        self.page, self.path = page, Path(path)
        page.goto(url)
        self.wait_until_idle()

    def wait_until_idle(self):
        status = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
        self.page.wait_for_function(f"{status} === 'idle'", timeout=120_000)

    def command(self, name, arguments=None):
        self.page.evaluate(
            "([n, a]) => { jupyterapp.commands.execute(n, a) }", [name, arguments or {}]
        )

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def start(self, index):
        self.page.evaluate(
            "i => { jupyterapp.shell.currentWidget.content.activeCellIndex = i }", index
        )
        before = self._prompt(index)
        self.command("notebook:run-cell")
        eventually(lambda: self._prompt(index) != before)
        return self.cell(index)

    def _prompt(self, index):
        return self.cell(index).locator(".jp-InputPrompt").inner_text()

    def is_busy(self, index):
        return "*" in self._prompt(index)

    def finish(self, index, printing=""):
        """A cell's output may arrive after it has ended, so name what to wait for."""
        eventually(lambda: self.page.wait_for_timeout(50) or not self.is_busy(index), 200)
        output = self.cell(index).locator(".jp-OutputArea")
        if printing:
            expect(output).to_contain_text(printing)
        text = output.inner_text()
        assert "Traceback (most recent call last)" not in text or "KeyboardInterrupt" in text, text
        return text

    def run(self, index, printing=""):
        self.start(index)
        return self.finish(index, printing)

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    def release(self, name):
        (self.path.parent / name).touch()

    def set_theme(self, name):
        self.command("apputils:change-theme", {"theme": f"JupyterLab {name}"})
        self.page.locator(f".rlwidget.{name.lower()}").first.wait_for()
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")


_CLIPPED = """view => [...view.querySelectorAll("*")].filter(element => {
    const [own, frame] = [element.getBoundingClientRect(), view.getBoundingClientRect()];
    const hides = getComputedStyle(element).overflowX !== "visible" && !element.matches("input");
    const isCut = hides && element.scrollWidth > element.clientWidth + 1;
    return element.textContent && own.width && (isCut || own.right > frame.right + 1);
}).map(element => element.textContent)"""


def clipped_labels(place):
    return [text for view in place.locator(".rlwidget").all() for text in view.evaluate(_CLIPPED)]


def serious_accessibility_faults(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ const define = undefined; {AXE.read_text()} }}")
    found = page.evaluate("axe.run('.rlwidget-host').then(result => result.violations)")
    grave = (fault for fault in found if fault["impact"] in ("serious", "critical"))
    return [(fault["id"], [node["html"][:150] for node in fault["nodes"][:3]]) for fault in grave]
