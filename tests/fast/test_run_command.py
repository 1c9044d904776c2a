"""`rlwidget run` against plain `python`, on scripts that train nothing."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import RECORDINGS, eventually, python_path

import rlwidget

RUN = ["-m", "rlwidget", "run"]
SCRIPT = """import os, signal, sys
print(__name__, __file__, sys.argv, sys.path, os.environ.get("PYTHONPATH"), "numpy" in sys.modules)
print(sorted(os.environ), sys.flags, sys.stdout.write_through, signal.set_wakeup_fd(-1))
print([signal.getsignal(number) for number in signal.valid_signals()])
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), sorted(os.listdir("/dev/fd")), flush=True)
exec(sys.argv[1])
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(SCRIPT)


def both(*words):
    """Plain, and under `rlwidget run`."""
    commands = ([sys.executable, *first, *words] for first in ([], RUN))
    return [subprocess.run(one, capture_output=True, text=True, timeout=90) for one in commands]


def notices():
    with open("job.rlrun", "rb") as file:
        assert file.readline() == b"rlwidget run 2 whole\n"
    return rlwidget.load("job.rlrun").notices


@pytest.mark.parametrize(
    ("how", "ending", "code", "said"),
    [
        (["train.py"], "pass", 0, None),
        (["-u", "train.py"], "sys.exit(3)", 3, "exited with code 3"),
        (["-m", "train"], "1 / 0", 1, "exited with code 1"),
        (["-mtrain"], "os.kill(os.getpid(), 15); signal.pause()", -15, "was ended by SIGTERM"),
        (["-W", "ignore", "train.py"], "raise KeyboardInterrupt", -2, "was ended by SIGINT"),
        (["train.py"], "os.kill(os.getpid(), 9)", -9, "was ended by SIGKILL"),
    ],
)
def test_a_script_runs_as_it_does_without(how, ending, code, said):
    plain, ours = both(*how, ending, "--save-to", "-h", "--", "-m")
    assert (ours.returncode, plain.returncode, ours.stdout) == (code, code, plain.stdout)
    assert ours.stderr.startswith(plain.stderr)
    endings = {0: "finished", 1: "failed", 3: "failed", -2: "interrupted"}
    assert rlwidget.load("job.rlrun").ending == endings.get(code, "killed")
    assert ("The run " if code else "Nothing was built, trained or fitted.") in ours.stderr
    assert notices() == ([f"The script {said}."] if said else [])


def test_an_isolated_python_runs_unwatched_and_says_so():
    plain, ours = both("-uI", "train.py", "pass")
    assert (ours.returncode, ours.stdout) == (0, plain.stdout)
    assert "-I keeps rlwidget out" in ours.stderr
    assert "-I keeps rlwidget out" in notices()[0]


def test_the_scripts_own_modules_threads_and_files_are_its_own(tmp_path, monkeypatch):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts" / "json.py").write_text("print('its own json')")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.customised = True")
    monkeypatch.setenv("PYTHONPATH", python_path(tmp_path / "site"))
    (tmp_path / "scripts" / "a.py").write_text(
        "import json, os, signal, sys, threading\n"
        "os.closerange(3, 1000)\n"
        "files = [open(f'{number}.txt', 'w+') for number in range(9)]\n"
        "signal.signal(signal.SIGUSR1, lambda *_: None)\n"
        "signal.raise_signal(signal.SIGUSR1)\n"
        "print(sys.customised, threading.active_count(), [file.tell() for file in files])"
    )
    plain, ours = both("scripts/a.py")
    assert ours.stdout == plain.stdout == f"its own json\nTrue 1 {[0] * 9}\n"


def started(code):
    command = [sys.executable, *RUN, "-uc", code]
    job = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    assert job.stdout.readline() == "ready\n"
    return job


@pytest.mark.parametrize("busy", ["import numpy, torch", "sum(range(10**12))"])
def test_sigterm_ends_a_script_at_any_moment(busy):
    with started(f"print('ready'); {busy}; import time; time.sleep(60)") as job:
        job.terminate()
        assert job.wait(20) == -signal.SIGTERM
    assert notices() == ["The job got SIGTERM, perhaps at its time limit or from scancel."]


COUNTS_SIGNALS = """import signal, sys, time
heard = []
for number in (signal.SIGTERM, signal.SIGUSR1):
    if signal.getsignal(number) == signal.SIG_DFL:
        signal.signal(number, lambda number, _: heard.append(number))
print("ready")
while signal.SIGTERM not in heard:
    time.sleep(0.01)
time.sleep(1)  # saves a checkpoint
print(*heard)
sys.exit(7)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_script_gets_each_signal_once_and_may_finish_its_checkpoint(send):
    with started(COUNTS_SIGNALS) as job:
        send(job.pid, signal.SIGUSR1)
        time.sleep(0.5)
        send(job.pid, signal.SIGTERM)
        assert (job.stdout.read(), job.wait()) == (f"{signal.SIGUSR1:d} {signal.SIGTERM:d}\n", 7)
    assert [notice[:19] for notice in notices()] == ["The job got SIGTERM", "The script exited w"]


def test_sigkill_leaves_no_process_behind():
    with started("print('ready'); import time; time.sleep(60)") as job:
        eventually(lambda: len(psutil.Process(job.pid).children()) == 2)
        children = psutil.Process(job.pid).children()
        job.kill()

    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    eventually(lambda: not any(map(runs, children)), 10)
    assert rlwidget.load("job.rlrun").ending == "cut-off"


def test_a_script_that_has_not_imported_rllib_yet_is_starting():
    with started("print('ready'); import time; time.sleep(60)") as job:
        os.utime("job.rlrun", (0, 0))
        eventually(lambda: os.stat("job.rlrun").st_mtime)
        with rlwidget.watch("job.rlrun") as run:
            assert (run.ending, run.notices) == (None, [])
            assert repr(run).startswith("The job is starting")
        job.terminate()


FORKS = """import os, sys, time
from ray import tune
began = time.time()
if not (child := os.fork()):
    sys.exit(0)
os.waitpid(child, 0)
print(time.time() - began)
raise KeyboardInterrupt
"""


def test_a_fork_of_a_watched_script_exits_at_once():
    plain, ours = both("-c", FORKS)
    assert (float(ours.stdout) < 10, ours.returncode) == (True, plain.returncode)
    assert len(notices()) == 1


def test_ten_jobs_that_start_at_once_leave_ten_whole_files(tmp_path):
    rlwidget.load(RECORDINGS / "version-2.rlrun").save("job.rlrun")
    waits = "import os, time\nopen(str(os.getpid()), 'w')\n"
    waits += "while not os.path.exists('go'): time.sleep(0.1)"
    command = [sys.executable, *RUN, "-c", waits]
    jobs = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(10)]
    eventually(lambda: len(list(tmp_path.glob("[0-9]*"))) == 10, 90)
    (tmp_path / "go").touch()
    named = {re.search(r"the run is in (\S+)", job.communicate()[1])[1] for job in jobs}
    assert [rlwidget.load(path).ending for path in named] == ["finished"] * 10
    (earlier,) = set(map(str, tmp_path.glob("*.rlrun"))) - named
    assert len(rlwidget.load(earlier).iterations)


@pytest.mark.parametrize(
    "words", [["--save-to", "train.py", "job.rlrun"], ["trian.py"], ["-m", "trian"]]
)
def test_a_slip_is_refused_before_anything_is_moved(tmp_path, words):
    rlwidget.load(RECORDINGS / "version-2.rlrun").save("job.rlrun")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert subprocess.run([sys.executable, *RUN, *words]).returncode == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_one_of_rays_jobs_writes_outside_its_working_directory(tmp_path):
    (cache := tmp_path / "runtime_resources" / "working_dir_files").mkdir(parents=True)
    job = json.dumps({"metadata": {"job_submission_id": "raysubmit_a1"}})
    environment = os.environ | {"HOME": str(tmp_path), "RAY_JOB_CONFIG_JSON_ENV_VAR": job}
    subprocess.run([sys.executable, *RUN, "-c", "pass"], cwd=cache, env=environment, check=True)
    assert rlwidget.load(tmp_path / "ray_results" / "job-raysubmit_a1.rlrun").ending == "finished"


FULL_DISK = """import resource, signal, time
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (10, usual[1]))
from ray import tune
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
time.sleep(2)
"""


def test_a_first_write_that_fails_is_a_notice():
    log = subprocess.run(
        [sys.executable, *RUN, "-Bc", FULL_DISK], capture_output=True, text=True
    ).stderr
    assert ("Traceback" in log, "cannot be saved" in notices()[0]) == (False, True)
