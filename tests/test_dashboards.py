"""What a watched run passes on: to TensorBoard, to the user's functions, and to a comparison."""

import struct
import subprocess
import threading

import pytest
from envs import small_ppo
from helpers import built, eventually, faults, our_threads, watched
from ray import tune
from tensorboardX.proto.event_pb2 import Event

import rlwidget

pytestmark = pytest.mark.usefixtures("ray_8")


def logged(folder):
    """Each tag's values by step."""
    found = {}
    for path in folder.rglob("events.out.tfevents.*"):
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                text = b"".join(value.tensor.string_val).decode()
                found.setdefault(value.tag, {})[event.step] = text or value.simple_value
    return found


def test_each_iteration_and_finding_is_passed_on_once_and_never_by_the_training_thread(tmp_path):
    rows, findings, threads = [], [], set()

    def on_iteration(row):
        rows.append(row)
        threads.add(threading.current_thread())

    asked = {"tensorboard": tmp_path, "on_iteration": on_iteration, "on_finding": findings.append}
    with built(small_ppo(runners=1, wait_s=0.01)) as algo:
        keys = set(algo.train())
        with rlwidget.watch(algo, **asked) as run:
            assert rlwidget.watch(algo, **asked) is run
            results = [algo.train() for _ in range(4)]
            eventually(lambda: rows and findings)
    assert (set(results[-1]), faults(run), our_threads()) == (keys, [], [])
    assert threading.current_thread() not in threads
    assert [row["rlwidget/iteration"] for row in rows] == [2, 3, 4, 5]
    assert [row["rlwidget/phases/sample_s"] for row in rows] == list(run.iterations.sample_s)
    assert {type(value) for row in rows for value in row.values()} <= {int, float}
    slept_s = 0.01 * rows[-1]["rlwidget/env_steps"]
    assert slept_s <= rows[-1]["rlwidget/parts/env_step_s"] <= rows[-1]["rlwidget/phases/sample_s"]
    assert rows[-1]["rlwidget/memory_bytes/env_runner"] > 1e8
    assert "rlwidget/gpu_util/main" not in rows[-1]
    assert [one.code for one in findings].count("slow-code") == 1

    events = logged(tmp_path)
    assert events["rlwidget/total_s"] == pytest.approx(
        dict(zip(run.iterations.iteration, run.iterations.total_s, strict=True))
    )
    assert "Scripted.step takes" in " ".join(events["rlwidget/findings/text_summary"].values())


def test_a_function_that_raises_or_hangs_costs_only_itself(tmp_path):
    release, calls = threading.Event(), []

    def fail(row):
        calls.append(row)
        raise SystemExit("token=hunter2")

    asked = {"tensorboard": tmp_path, "on_iteration": fail, "on_finding": lambda _: release.wait()}
    try:
        with built(small_ppo(wait_s=0.005)) as algo, rlwidget.watch(algo, **asked) as run:
            for _ in range(4):
                algo.train()
    finally:
        release.set()
    assert len(calls) == len(logged(tmp_path)["rlwidget/total_s"]) == 4
    assert sorted(faults(run)) == [
        "on_finding had not returned when watching ended.",
        "on_iteration raised SystemExit.",
    ]
    eventually(lambda: not our_threads())


@pytest.mark.parametrize("is_old_stack", [False, pytest.param(True, marks=pytest.mark.long)])
def test_under_tune_the_curves_have_tunes_steps(tmp_path, is_old_stack):
    config = small_ppo()
    if is_old_stack:  # there Tune's step is the number of env steps
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
    ending = tune.RunConfig(
        stop={"training_iteration": 3}, storage_path=tmp_path / "tune", verbose=0
    )
    tuner = tune.Tuner("PPO", param_space=config, run_config=ending)
    with rlwidget.watch(tuner, tensorboard=tmp_path / "ours"):
        tuner.fit()
    ours = logged(tmp_path / "ours")["rlwidget/total_s"]
    assert len(ours) == 3
    assert ours.keys() == logged(tmp_path / "tune")["ray/tune/time_this_iter_s"].keys()


def test_what_cannot_work_is_refused_before_anything_is_attached(tmp_path):
    (file := tmp_path / "file").touch()
    with pytest.raises(FileExistsError):
        rlwidget.watch(tensorboard=file)
    with pytest.raises(ValueError, match="a folder on this machine"):
        rlwidget.watch(tensorboard="s3://bucket")
    with pytest.raises(TypeError, match="on_finding must be a function"):
        rlwidget.watch(on_finding="https://chat")
    assert our_threads() == []


def test_a_comparison_names_the_function_the_setting_and_the_commit(tmp_path, monkeypatch):
    def commit():
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "A change"], check=True)
        return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True)[:12]

    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("__main__.__file__", raising=False)  # as in a notebook
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "https://hunter2@example.com"], check=True)
    commits, runs = [], []
    for wait_s in (0, 0.01):
        commits.append(commit())
        watched(small_ppo(wait_s=wait_s, token="hunter2"), 5).save("a.rlrun")
        runs.append(rlwidget.load("a.rlrun"))
        assert "hunter2" not in repr(runs[-1]._recording)
    for comparison in (runs[0].compare(runs[1]), runs[1].compare(runs[0])):
        assert "The largest change is in sampling, in Scripted.step (envs.py:" in repr(comparison)
    comparison = runs[0].compare(runs[1])
    assert comparison.settings.values.tolist() == [
        ["env_config/wait_s", 0, 0.01],
        ["git commit", *commits],
    ]
    step = comparison.changes[comparison.changes.name.str.startswith("Scripted.step")].iloc[0]
    assert 9.5 < step.after_s - step.before_s < 15  # it sleeps for 10 s in 1,000 steps
