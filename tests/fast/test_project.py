import re
import runpy

from helpers import ROOT

PACKAGE = ROOT / "rlwidget"


def test_the_front_ends_types_are_those_of_python():
    generator = runpy.run_path(str(ROOT / "js" / "generate_types.py"))
    assert generator["TARGET"].read_text() == generator["typescript"](), "run `make bundle`"


def test_the_docs_list_exactly_the_findings_that_exist():
    source = "".join(path.read_text() for path in (PACKAGE / "advice").rglob("*.py"))
    raised = set(re.findall(r'Diagnosis\(\s*"([a-z-]+)"', source))
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.M)
    assert sorted(documented) == sorted(raised)
