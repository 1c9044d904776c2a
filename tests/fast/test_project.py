import re
import runpy

from helpers import ROOT

from rlwidget.advice.run.speed import CODES

PACKAGE = ROOT / "rlwidget"


def test_the_front_ends_types_are_those_of_python():
    generator = runpy.run_path(str(ROOT / "js" / "generate_types.py"))
    assert generator["TARGET"].read_text() == generator["typescript"](), "run `make bundle`"


def test_the_docs_list_exactly_the_findings_that_exist():
    source = "".join(path.read_text() for path in (PACKAGE / "advice").rglob("*.py"))
    raised = set(re.findall(r'Diagnosis\(\s*"([a-z-]+)"', source))
    raised |= {*CODES.values(), *re.findall(r'code="([a-z-]+)"', source)}
    documented = re.findall(r"^`([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.M)
    assert sorted(documented) == sorted(raised)


def test_the_oldest_tests_use_the_declared_floors():
    declared = (ROOT / "pyproject.toml").read_text().partition("\ndependencies = [")[2]
    floors = dict(re.findall(r'"(\S+)>=([\d.]+)"', declared.partition("\n]")[0]))
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / ".ci/oldest.txt").read_text(), re.M))
    del floors["torch"]  # its oldest builds are too large to install for each run
    for name, floor in floors.items():
        assert f"{pins[name]}.".startswith(f"{floor}."), name
