import ast
import re

from helpers import ROOT

PACKAGE = ROOT / "rlwidget"
LAYERS = [
    "ui",
    "search",
    "advice",
    "watching",
    "remote",
    "recording",
    "planning",
    "adapter",
    "common",
]
# Shipped to other nodes, where only these exist.
SHIPPED = re.compile(r"(common|adapter|remote)(\.|$)|planning\.needs")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == 2:
            yield node.module


def test_imports_point_down_the_layers():
    for position, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).glob("*.py"):
            for module in imports_of(path):
                assert module.partition(".")[0] in LAYERS[position + 1 :], path
                assert layer != "remote" or SHIPPED.match(module), path
                assert layer != "recording" or module.startswith("common"), path


def test_the_docs_list_exactly_the_findings_that_exist():
    source = "".join(path.read_text() for path in (PACKAGE / "advice").rglob("*.py"))
    raised = set(re.findall(r'Diagnosis\(\s*"([a-z-]+)"', source))
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.M)
    assert sorted(documented) == sorted(raised)
