"""Every format that was ever released opens whole, and so does what a later release adds."""

import hashlib
import json
import re
import struct
import zlib

import numpy as np
import pytest
from helpers import FRAMES, RECORDINGS, assert_same

import rlwidget
from rlwidget.common.findings import Finding, Fix
from rlwidget.recording.model import FindingPeriod
from rlwidget.ui.state.findings import finding_state

# What the release that wrote format 1 read from each file: the rows, and a hash of their values.
AS_FIRST_READ = json.loads((RECORDINGS / "version-1" / "as-first-read.json").read_text())
HEADER = b"rlwidget run 2 whole\n"


def digest(rows, text):
    return f"{len(rows)} rows, {hashlib.sha256(text.encode()).hexdigest()[:16]}"


def unpacked(path):
    content = path.read_bytes()
    assert content.startswith(HEADER)
    _, document_size, _ = struct.unpack_from("<QQQ", content, len(HEADER))
    frame = zlib.decompress(content[len(HEADER) + 24 :])
    return json.loads(frame[:document_size]), frame[document_size:]


def write(path, document, numbers):
    text = json.dumps(document).encode()
    packed = zlib.compress(text + numbers)
    path.write_bytes(HEADER + struct.pack("<QQQ", len(packed), len(text), len(numbers)) + packed)


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, one in inner for leaf in leaves(one, (*path, key))}


def blocks_of(document, numbers):
    """Each series' table, labels and rows, read as `docs/format.md` says."""
    offset = 0
    for block in document["series"]:
        columns = [(name, "<f8") for name in document["tables"][block["table"]]]
        rows = np.frombuffer(numbers, columns, block["rows"], offset)
        offset += rows.nbytes
        yield block["table"], block["labels"], rows


@pytest.mark.parametrize("name", AS_FIRST_READ)
def test_a_format_1_file_opens_as_it_did_and_survives_being_saved_again(name, tmp_path):
    run = rlwidget.load(RECORDINGS / name)
    read = {"notices": run.notices, "started_at": run.started_at.isoformat()}
    read["findings"] = digest(run.findings, repr(run.findings))
    for frame in FRAMES:
        rows = getattr(run, frame)
        if frame == "iterations":
            rows = rows.drop(columns="count")  # format 1 held it, but the frame did not
        read[frame] = digest(rows, rows.to_csv(lineterminator="\n"))
    assert read == AS_FIRST_READ[name]
    run.save(tmp_path / "again.rlrun")
    assert_same(rlwidget.load(tmp_path / "again.rlrun"), run)


@pytest.mark.parametrize("name", ["version-2.rlrun", "version-2-profiled.rlrun"])
def test_a_format_2_file_holds_nothing_that_this_release_does_not_know(tmp_path, name):
    """So a field or a column that is renamed or dropped fails here."""
    run = rlwidget.load(RECORDINGS / name)
    assert run._recording.unknown_series == {}
    run._recording.document_as_read = {}
    run.save(tmp_path / "again.rlrun")
    before, after = unpacked(RECORDINGS / name), unpacked(tmp_path / "again.rlrun")
    assert before[0]["tables"].keys() >= {"iterations", "spans", "usage"}
    assert leaves(before[0]) <= leaves(after[0])
    for (_, _, rows), (_, _, again) in zip(blocks_of(*before), blocks_of(*after), strict=True):
        assert all(rows[name].tobytes() == again[name].tobytes() for name in rows.dtype.names)
    assert {"gpu-idle", "slow-code"} & {finding.code for finding in run.findings}


OLD_FILES = [*AS_FIRST_READ, "version-2.rlrun", "version-2-profiled.rlrun"]


def test_an_old_file_shows_the_headlines_and_costs_that_its_release_showed():
    runs = [rlwidget.load(RECORDINGS / name) for name in OLD_FILES]
    findings = [period.finding for run in runs for period in run._recording.findings]
    for finding in findings:
        shown = finding_state(finding)
        assert shown["headline"] == re.split(r"(?<=\.) (?=[A-Z])", finding.message)[0]
        for fix, state in zip(finding.fixes, shown["fixes"], strict=True):
            assert (state["action"], state["cost"]) == fix.summary.partition(": ")[::2]
    assert any(finding.headline != finding.message for finding in findings)
    assert any(fix.cost for finding in findings for fix in finding.fixes)


@pytest.mark.parametrize(
    "finding",
    [
        Finding("odd", "info", "One. Two.", (Fix("Do: this", None, ""),)),
        Finding("odd", "info", "One. Two.", (Fix("A: b: c", None, "", "c"),), None, "Two.", 0.5),
    ],
)
def test_a_headline_and_a_cost_are_read_as_they_were_saved_even_if_empty(tmp_path, finding):
    run = rlwidget.load(RECORDINGS / "version-2.rlrun")
    run._recording.findings[0] = FindingPeriod(finding, 0)
    run.save(tmp_path / "again.rlrun")
    assert rlwidget.load(tmp_path / "again.rlrun")._recording.findings == run._recording.findings


def test_what_a_later_release_adds_is_kept_and_changes_nothing_else(tmp_path):
    document, numbers = unpacked(RECORDINGS / "version-2.rlrun")
    (trial,) = document["trials"]
    later = b""
    for table, _, rows in blocks_of(document, numbers):
        values = rows.view("<f8").reshape(len(rows), -1)
        later += (np.insert(values, 0, 7, axis=1) if table == "iterations" else values).tobytes()
    tables = document["tables"]
    tables["iterations"] = {"checkpoint_s": "sum", **tables["iterations"]}
    tables["losses"] = {"start_s": "min", "end_s": "max", "episode_return": "mean"}
    labels = {"trial": trial, "module": "left"}
    document["series"].append({"table": "losses", "labels": labels, "rows": 1})
    document["stacks"] = [["Maze.load_level", "maze.py", 88]]
    document["trials"][trial]["varied"] = {"lr": 3e-4}
    document["trials"][trial]["changes"][0]["by"] = "ASHA"
    write(tmp_path / "later.rlrun", document, later + struct.pack("<3d", 0, 1, 412))

    run = rlwidget.load(tmp_path / "later.rlrun")
    assert_same(run, rlwidget.load(RECORDINGS / "version-2.rlrun"))
    run.save(tmp_path / "again.rlrun")
    kept, numbers = unpacked(tmp_path / "again.rlrun")
    assert leaves([document["stacks"], document["trials"]]) <= leaves(
        [kept["stacks"], kept["trials"]]
    )
    rows = {table: (labels, rows) for table, labels, rows in blocks_of(kept, numbers)}
    assert set(rows["iterations"][1]["checkpoint_s"]) == {7}
    assert (rows["losses"][0], rows["losses"][1].tolist()) == (labels, [(0, 1, 412)])


def test_a_column_that_a_file_lacks_is_unknown(tmp_path):
    document, numbers = unpacked(RECORDINGS / "version-2.rlrun")
    usage = document["tables"]["usage"]
    document["tables"]["usage"] = {name.replace("cpu_wait", "other"): usage[name] for name in usage}
    write(tmp_path / "fewer.rlrun", document, numbers)
    read = rlwidget.load(tmp_path / "fewer.rlrun").usage
    assert read.cpu_wait_cores.isna().all()
    assert read.cpu_cores.notna().all()
