import os
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from generated import HOSTILE, add_iteration, generated
from helpers import RECORDINGS, assert_same, python
from hypothesis import given
from hypothesis import strategies as st

import rlwidget
from rlwidget.recording.growing import GrowingFile
from rlwidget.recording.model import SPANS

VERSION_1 = RECORDINGS / "version-1.rlrun"


@given(st.text(min_size=1), st.integers(0, 4), st.integers(0, 40), st.integers(0, 99))
def test_save_and_load_give_equal_frames(tmp_path_factory, name, runners, iterations, seed):
    path = tmp_path_factory.getbasetemp() / "equal.rlrun"
    run = rlwidget.Run(generated(name, runners, iterations, seed))
    run.save(path)
    assert_same(rlwidget.load(path), run)


def test_a_growing_file_is_whole_after_each_update_and_up_to_a_torn_one(tmp_path):
    recording, random = generated(), np.random.default_rng(0)
    file, trial = GrowingFile(recording, tmp_path / "a.rlrun"), recording.trials["trial"]
    for number in range(6, 60):
        add_iteration(recording, trial, number, random)
        if number % 7 == 0:
            file.update()
            assert_same(rlwidget.load(file.path), rlwidget.Run(recording))
    file.update()
    file.path.write_bytes(file.path.read_bytes()[:-10])
    assert len(rlwidget.load(file.path).iterations) == 56


def test_the_version_1_file_opens_without_ray():
    code = """import sys, rlwidget
run = rlwidget.load(sys.argv[1])
run.chart("phases").to_dict(); run.to_html(); repr(run)
print(len(run.iterations), run.iterations.env_steps.sum(), run.spans.worker.nunique(),
      len(run.usage) > 0, list(run.bundles.role.unique()),
      run.findings[0].code, "ray" in sys.modules)"""
    expected = "6 6000.0 3 True ['env_runner', 'eval_runner'] sampling-bound False"
    assert python(code, VERSION_1).strip() == expected


def frame(document, claimed=None):
    packed = zlib.compress(document)
    return struct.pack("<QQQ", len(packed), claimed or len(document), 0) + packed


WHOLE = b"rlwidget run 1 whole\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda good: b"", "empty"),
        (lambda good: good[:15], "cut short"),
        (lambda good: good[:25], "cut short"),
        (lambda good: good[:-1], "cut short"),
        (lambda good: b"PK\x03\x04" + good, "not an rlwidget recording"),
        (lambda good: good.replace(b"run 1", b"run 3", 1), "version 3, from a newer rlwidget"),
        (lambda good: good[:200] + b"\0\0\0\0" + good[204:], "damaged"),
        (lambda good: WHOLE + frame(b"{}", claimed=1 << 40), "more than the limit of 512 MiB"),
        (lambda good: WHOLE + frame(b" " * 10**7, claimed=10), "stated size"),
        (lambda good: WHOLE + frame(b'{"series": []}'), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    path = tmp_path / "bad.rlrun"
    path.write_bytes(content(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match=f"bad.rlrun: .*{cause}"):
        rlwidget.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "a.rlrun"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*a\.rlrun"):
        rlwidget.Run(generated()).save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.rlrun", b"old")]


def test_names_stay_text_in_static_html():
    from rlwidget.ui.static.summary import run_summary

    settings = {"env": HOSTILE, "custom_resources_per_env_runner": {HOSTILE: 1}, HOSTILE: 1}
    plan = rlwidget.plan(settings, [{"CPU": 8, HOSTILE: 1}], algorithm="PPO")
    recording = generated(HOSTILE)
    pages = [plan._repr_html_(), plan.to_html(), run_summary(recording)]
    for html in [*pages, rlwidget.Run(recording).to_html()]:
        assert "onerror" in html
        assert "<img" not in html


def grown(path, frames=4):
    """A growing file with one more iteration in each frame. Returns where each frame ends."""
    recording, random = generated(iterations=1), np.random.default_rng(0)
    file = GrowingFile(recording, path)
    ends = [path.stat().st_size]
    for number in range(2, frames + 1):
        add_iteration(recording, recording.trials["trial"], number, random)
        file.update()
        ends.append(path.stat().st_size)
    return ends


def test_any_one_damaged_byte_of_a_growing_file_costs_its_frame_alone_and_is_told(tmp_path):
    path = tmp_path / "a.rlrun"
    ends, good = grown(path), path.read_bytes()
    starts = [good.index(b"\n") + 1, *ends[:-1]]
    for frame, (start, end) in enumerate(zip(starts, ends, strict=True), start=1):
        for at in [*range(start, start + 26), *range(start + 26, end, 211), end - 1]:
            path.write_bytes(good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :])
            run = rlwidget.load(path)
            assert list(run.iterations.iteration) == [n for n in (1, 2, 3, 4) if n != frame], at
            assert "This file is damaged" in run.notices[-1]


def test_a_damaged_growing_file_of_format_1_keeps_its_later_frames(tmp_path):
    original = RECORDINGS / "version-1" / "growing.rlrun"
    good, path = original.read_bytes(), tmp_path / "a.rlrun"
    second = good.index(b"\0\0\0\0x\x01", 100) + 4 - 24
    path.write_bytes(good[: second + 2] + b"\x7f" + good[second + 3 :])
    run = rlwidget.load(path)
    assert run.iterations.iteration.max() == rlwidget.load(original).iterations.iteration.max()
    assert "This file is damaged" in run.notices[-1]


def test_loading_takes_about_the_size_of_the_data(tmp_path):
    recording, rows = generated(), np.zeros(1_000_000, SPANS.dtype)
    recording.trials["trial"].workers["main"].spans["learn"].extend(rows)
    rlwidget.Run(recording).save(tmp_path / "a.rlrun")
    tracemalloc.start()
    rlwidget.load(tmp_path / "a.rlrun")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.nbytes < peak < 1.3 * rows.nbytes


def test_what_was_there_is_moved_aside_unless_it_is_empty_and_its_mode_stays(tmp_path):
    path = tmp_path / "a.rlrun"
    path.touch(mode=0o600)
    for iterations in (1, 2, 3):
        recording = generated(iterations=iterations)
        GrowingFile(recording, path).finish()
    kept = {file.name: len(rlwidget.load(file).iterations) for file in tmp_path.iterdir()}
    assert kept == {"a.rlrun": 3, "a.1.rlrun": 1, "a.2.rlrun": 2}
    assert recording.notices[-1].text == "The file that was at a.rlrun is now a.2.rlrun."
    rlwidget.Run(recording).save(path)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


def test_a_file_that_something_else_puts_in_its_place_is_left_alone(tmp_path):
    path, recording = tmp_path / "a.rlrun", generated()
    file = GrowingFile(recording, path)
    rlwidget.Run(generated(iterations=1)).save(path)
    file.update()
    file.finish()
    assert len(rlwidget.load(path).iterations) == 1
    assert_same(rlwidget.load(tmp_path / "a.1.rlrun"), rlwidget.Run(recording))
    assert "goes on in a.1.rlrun" in recording.notices[-1].text


def test_a_folder_or_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(OSError, match="not a file"):
            rlwidget.Run(generated()).save(path)


def test_merged_iterations_keep_their_count():
    recording = generated(iterations=100)
    recording.trials["trial"].iterations.trim(20)
    counts = rlwidget.Run(recording).iterations["count"]
    assert (counts.sum(), counts.iloc[-1], len(counts) <= 20) == (100, 1, True)
