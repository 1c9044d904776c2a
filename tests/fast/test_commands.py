import json
import os
import random
import time

import pytest
from generated import add_iteration, generated
from helpers import RECORDINGS, assert_same, eventually, first_line, python
from rich.console import Console

import rlwidget
from rlwidget.cli import main
from rlwidget.common.signs import Ending
from rlwidget.recording.endings import end_run
from rlwidget.recording.following import FollowedFile
from rlwidget.recording.growing import GrowingFile
from rlwidget.ui.terminal.screen import screen

RULES = RECORDINGS / "rules"


def grow(recording):
    trial = recording.trials["trial"]
    add_iteration(recording, trial, len(trial.iterations) + 1, random.Random(0))


def test_a_file_is_awaited_followed_and_read_once(tmp_path, monkeypatch):
    path, recording = tmp_path / "job.rlrun", generated()
    run = rlwidget.watch(path)
    assert run.notices == ["Waiting for job.rlrun, which is not there yet."]
    file = GrowingFile(recording, path)
    for count in (6, 7):
        grow(recording)
        file.update()
        assert (len(run.iterations), run.notices, run.is_attached) == (count, ["trial"], True)
    assert run._session.target.file.bytes_read < path.stat().st_size
    assert rlwidget.watch(str(path)) is run
    with monkeypatch.context() as later:
        then = time.time() + 21
        later.setattr(time, "time", lambda: then)
        assert run.notices[-1].startswith("The job has written nothing for 20 s")
    end_run(recording, Ending("finished"))
    file.finish()
    eventually(lambda: not run.is_attached)
    assert run._recording.notices.pop().text == "The job has ended."
    assert_same(run, rlwidget.load(path))


def test_a_frame_that_arrives_in_pieces_counts_once(tmp_path):
    recording = generated()
    file = GrowingFile(recording, tmp_path / "theirs.rlrun")
    for _ in range(3):
        grow(recording)
        file.update()
    content, followed, counts = file.path.read_bytes(), FollowedFile(tmp_path / "a.rlrun"), []
    for start in range(0, len(content), 97):
        with followed.path.open("ab") as copy:
            copy.write(content[start : start + 97])
        followed.update()
        counts += [len(trial.iterations) for trial in followed.recording.trials.values()]
    assert (list(dict.fromkeys(counts)), followed.status) == ([5, 6, 7, 8], "")
    file.release()


@pytest.mark.parametrize("name", ["slow-reset", "stuck-constructor", "asha-sweep", "many workers"])
def test_top_fits_a_terminal_and_leads_with_the_views_first_line(name):
    run = (
        rlwidget.Run(generated(runners=90))
        if " " in name
        else rlwidget.load(RULES / f"{name}.rlrun")
    )
    console = Console(width=80, height=24, record=True, file=open(os.devnull, "w"))  # noqa: SIM115
    console.print(screen(run._recording, "", 80, 24, is_over=False))
    text = console.export_text()
    assert len(text.splitlines()) <= 24
    assert " ".join(text.split()).startswith(first_line(run)[:100])
    assert ("Busy.load_level (" in text) == (name == "slow-reset")


def test_top_and_report_import_neither_ray_nor_pandas():
    code = "import sys; from rlwidget.cli import main; main(['top', sys.argv[1]]); "
    code += "main(['report', sys.argv[1]]); print({'ray', 'pandas'} & set(sys.modules))"
    assert python(code, RULES / "slow-reset.rlrun").endswith("set()\n")


def test_report_tells_by_its_exit_code(tmp_path, capsys):
    page = tmp_path / "run.html"
    assert main(["report", str(RULES / "slow-reset.rlrun"), "--json", "--html", str(page)]) == 0
    data = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert data["hotspots"][0]["function"] == data["first_line"].split()[0] == "Busy.load_level"
    assert main(["report", str(RULES / "evaluation-raises.rlrun")]) == 1
    assert main(["report", str(page)]) == main(["top", str(tmp_path / "absent.rlrun")]) == 2
    assert "run.html: it is not an rlwidget recording" in capsys.readouterr().err


def test_a_name_cannot_steer_the_terminal(tmp_path, capsys):
    recording = generated()
    recording.trial("\x1b[2J[bold]x", "tune")
    recording.set_state(recording.trials["\x1b[2J[bold]x"], "running")
    del recording.trials["trial"]
    rlwidget.Run(recording).save(tmp_path / "a.rlrun")
    for command in ("top", "report"):
        main([command, str(tmp_path / "a.rlrun")])
        assert r"\x1b[2J[bold]x" in capsys.readouterr().out


def test_plan_exits_with_0_only_if_it_fits(tmp_path, capsys):
    (path := tmp_path / "a.yaml").write_text("env: CartPole-v1\nnum_env_runners: 2")
    command = ["plan", str(path), "--algorithm", "PPO", "--cluster", "-c 2"]
    assert main([*command, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0]["code"] == "exceeds-cluster"
    assert (main([*command, "--launch", "build"]), main(command[:2])) == (0, 2)
