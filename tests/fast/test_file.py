import os
import struct
import zlib

import numpy as np
import pytest
from generated import HOSTILE, add_iteration, generated
from helpers import RECORDINGS, assert_same, python
from hypothesis import given
from hypothesis import strategies as st

import rlwidget
from rlwidget.recording.writing import GrowingFile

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
        (lambda good: b"", "cut short"),
        (lambda good: good[:15], "cut short"),
        (lambda good: good[:25], "cut short"),
        (lambda good: good[:-1], "cut short"),
        (lambda good: b"PK\x03\x04" + good, "no rlwidget recording"),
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
