"""The notebooks and the README's examples, run from an installed package."""

import json
import os
import re
import subprocess
import sys
import sysconfig

import pytest
from helpers import ROOT, python_path

from rlwidget.cli import main

LESSONS = sorted(path.name for path in (ROOT / "notebooks").glob("[0-9]-*.ipynb"))
EXECUTE = """import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], as_version=4)
notebook.cells.append(nbformat.v4.new_code_cell(sys.argv[2]))
notebook.cells.append(nbformat.v4.new_code_cell("import rlwidget; print(rlwidget.__file__)"))
nbclient.execute(notebook, timeout=500, coalesce_streams=True)
nbformat.write(notebook, sys.argv[1])"""


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]


def shortened(notebook):
    """Every cell stays, but trains for two iterations of 500 steps."""
    notebook = re.sub(r"(iterations=|for _ in range\()\d+(?=, recording|\):)", r"\g<1>2", notebook)
    return re.sub(r"(train_batch_size_per_learner=)\d+", r"\g<1>500", notebook)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder / '.git'}", "-c", "user.name=t", "-c", "user.email=t@t"]
    call("git", "init", "-q", folder)
    call(*git, f"--work-tree={ROOT}", "add", "-A", cwd=ROOT)
    call(*git, f"--work-tree={ROOT}", "commit", "-qm", "Working tree", cwd=ROOT)
    return folder


def install(source, folder):
    """Outside the checkout, borrowing only the dependencies. Returns a notebook runner."""
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    call(*pip, "--target", folder / "site", source)
    # As on Binder, so that the heavy lessons replay their recordings.
    environment = os.environ | {"MEM_LIMIT": str(2 << 30)}
    environment["PYTHONPATH"] = python_path(folder / "site")
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + environment["PATH"]
    options = {"cwd": folder, "env": environment}
    call(sys.executable, "-m", "rlwidget", "demo", ".", "--no-open", **options)

    def execute(name, exercise=""):
        (folder / name).write_text(shortened((folder / name).read_text()))
        call(sys.executable, "-c", EXECUTE, name, exercise, **options)
        cells = json.loads((folder / name).read_text())["cells"]
        outputs = json.dumps([cell.get("outputs") for cell in cells], ensure_ascii=False)
        assert str(folder / "site" / "rlwidget") in outputs
        assert not re.search("cannot be|are unknown", outputs)
        return outputs

    execute.folder = folder
    return execute


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", ROOT)
    return install(next((folder / "dist").glob("*.whl")), folder)


@pytest.mark.long
def test_the_quickstart_from_a_wheel(from_wheel):
    assert "PPO · CartPole-v1: iteration 2" in from_wheel("quickstart.ipynb")


def test_a_git_url_installs_the_same_files_as_the_wheel(from_wheel, repository, tmp_path):
    def files(folder):
        package = folder / "site" / "rlwidget"
        paths = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(package).as_posix(): path.read_bytes() for path in paths}

    install(f"git+{repository.as_uri()}", tmp_path)
    assert "ui/static/widget.js" in files(tmp_path)
    assert files(tmp_path) == files(from_wheel.folder)


# Solutions of the exercises that name a result, as a student would click or type them. Each has a
# planner of its own, since an edit also changes what the lesson's cell shows.
EXERCISES = {
    "1-the-slurm-job": """import rlwidget
planner = rlwidget.Planner(job, planner.cluster, "build", "PPO")
planner.apply(planner.plan.findings[0].fixes[0])
planner.num_cpus_per_env_runner = 1
found = {finding.code: finding for finding in planner.plan.findings}
staying = sorted(found.keys() - {"renamed-setting", "short-fragments"})
print("exercise:", planner.plan.verdict, staying)
ray.shutdown()
exec(found["cpus-miscounted"].fixes[0].python.replace("init(", "init('local', "))
planner.cluster = None
print("exercise:", planner.plan.verdict)""",
    "3-idle-evaluators": """planner = rlwidget.Planner(config, planner.cluster)
planner.num_cpus_per_env_runner, planner.evaluation_parallel_to_training = 0.5, True
print("exercise:", planner.plan.trials_that_fit)""",
    "5-is-my-gpu-used": """fifth = small.copy().learners(num_gpus_per_learner=0.2)
print("exercise:", rlwidget.plan(fifth, "CPU=16 GPU=1").trials_that_fit)""",
    "6-tune-before-you-fit": """planner = rlwidget.Planner(small, "4 x CPU=64 GPU=8")
planner.fit_to_cluster()
planner.num_env_runners += 9
print("exercise:", [finding.code for finding in planner.plan.findings])""",
    "8-a-whole-sweep": """held_up = sweep_of(config, max_concurrent_trials=2, num_samples=2)
print("exercise:", rlwidget.plan(held_up, "CPU=2").headline)""",
    "4-gpus-minus-one": """planner = rlwidget.Planner(wide, planner.cluster)
planner.num_gpus_per_env_runner = planner.num_gpus_per_learner = 0.6
print("exercise:", planner.plan.verdict, planner.plan.findings[0].message)""",
}
# What each lesson's text says that the screen will show, in the order of its cells.
SHOWN = {
    "1-the-slurm-job": [
        "Ray counts 48 CPUs on node 1, but the allocation allows 8",
        "This is a recording",
        "6 env runners spend .* waiting for a core",
        r"after is [\d.]+× as fast as before",
        r"exercise: fits \['cpus-miscounted', 'too-many-threads'\]",
        "exercise: never",
    ],
    "2-the-big-node": [
        "torch starts as many threads",
        "returns stay NaN",
        r"before: \[nan, nan\]",
        r"after:  \[(nan, )?\d",
    ],
    "3-idle-evaluators": [
        "Training and evaluation take turns",
        "1 eval runner: CPUs used",
        "whole CPUs: 21 reserved, room for 1 at once",
        "half CPUs: 11 reserved, room for 2 at once",
        r"after is [\d.]+× as fast as before",
        "exercise: 2",
    ],
    "4-gpus-minus-one": [
        "it needs 5 GPUs, and the cluster has 4",
        "PPO_.*never started.*cannot start: it needs 2 GPUs",
        "No GPUs for runners",
        "before: 0 iterations, bundles were [^}]*PENDING",
        "after: 2 iterations, bundles were [^}]*CREATED",
        "exercise: never.*must fit on one GPU",
    ],
    "5-is-my-gpu-used": [
        r"GPUs 'in use': (0\.9+|1\.0)",
        "accelerator_type:G free: 1.0",
        "It says nothing about whether the GPU is used",
        r"after: the learner works \d+% of the time",
        "Room for 10 trials at once",
        "exercise: 5",
    ],
    "6-tune-before-you-fit": [
        r"small.env_runners\(num_env_runners=0\)",
        r"main process × \d+ envs.*: [\d,]+ env steps/s",
        r"PPO_.*: iteration 2",
        "exercise: .*short-fragments",
    ],
    "7-why-is-my-env-slow": [
        r"Maze.load_level takes .*\(Cell In\[3\], line 13\)",
        "Where the wall time went",
        r"after is [\d.]+× as fast as before. The largest change is in sampling",
    ],
    "8-a-whole-sweep": [
        "3 trials: 3 can start, 1 at a time, in 3 waves",
        "3 trials: 3 finished",
        "Best: lr=",
        "exercise: 12 trials: 3 can start.*hold up 3 more",
    ],
    "9-why-has-it-stopped-learning": [
        "Updates change no weight of module default_policy: its lr is 0",
        "vnd.vegalite",
        "(Nothing stands out|takes? \\d+% of the time)",
    ],
}


@pytest.mark.long
@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_shows_what_it_teaches(from_wheel, name):
    rest = outputs = from_wheel(name, EXERCISES.get(name.removesuffix(".ipynb"), ""))
    for shown in SHOWN[name.removesuffix(".ipynb")]:
        found = re.search(shown, rest)
        assert found, f"{shown!r} is missing"
        rest = rest[found.start() :]
    assert "https://cdn" not in outputs
    assert ("This is a recording" in outputs) == name.startswith("1-")


@pytest.mark.long
def test_the_lessons_replay_where_memory_is_short(from_wheel):
    """In one kernel, since each would take long to import RLlib."""
    import nbformat

    lessons = [nbformat.read(ROOT / "notebooks" / name, as_version=4) for name in LESSONS[:6]]
    sources = ["%env MEM_LIMIT=1000000000"]
    for lesson in lessons:
        sources += ["%reset -f", *(one.source for one in lesson.cells if one.cell_type == "code")]
    cells = [
        nbformat.v4.new_code_cell(re.sub(r"budget_s=\d+", "budget_s=1", one)) for one in sources
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), from_wheel.folder / "lessons.ipynb")
    trainings = "".join(sources).count("lessons.train(")
    assert from_wheel("lessons.ipynb").count("This is a recording") == trainings == 10


def examples_in(page, folder):
    """As cells. A block that names a file in its first lines is written to that file."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if named := re.match(r"(?:#!.*\n)?# (\w+\.\w+)\n", code):
            (folder / named[1]).write_text(code)
        elif language == "python":  # one search is enough, and the others get no time
            yield re.sub(r"budget_s=(?!45)\d+", "budget_s=1", code)
        elif not code.startswith("make "):
            script = code.replace("sbatch job", "sh job")
            yield f"import subprocess\nsubprocess.run({script!r}, shell=True, check=True)"


def test_every_example_in_the_docs_runs(from_wheel):
    """In one kernel, each page with names of its own."""
    import nbformat

    sources = []
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"), reverse=True)]:
        sources += ["%reset -f\nimport rlwidget", *examples_in(page, from_wheel.folder)]
    cells = list(map(nbformat.v4.new_code_cell, sources))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), from_wheel.folder / "docs.ipynb")
    outputs = from_wheel("docs.ipynb")
    for shown in (
        "2 trials: 2 can start, 2 at a time, in 1 wave",
        "2 finished",
        "Predicted: about",
    ):
        assert shown in outputs
    assert "PPO · CartPole-v1" in (from_wheel.folder / "job.html").read_text()


def test_the_demo_command_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "quickstart.ipynb").write_text("mine")
    assert main(["demo", str(tmp_path), "--no-open"]) == 0
    assert (tmp_path / "quickstart.ipynb").read_text() == "mine"
    assert (tmp_path / LESSONS[0]).exists()
    assert "left 1 that were there" in capsys.readouterr().out
