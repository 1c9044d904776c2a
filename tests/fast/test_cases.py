"""Recorded cases. Placement and launch outcomes are from real Ray; findings are model-labelled."""

import json

import pytest
from helpers import ROOT

import rlwidget


def cases(name):
    return json.loads((ROOT / "tests" / "cases" / f"{name}.json").read_text())


def plan_of(case, nodes):
    settings = {"env": "CartPole-v1", **case["settings"]}
    return rlwidget.plan(settings, nodes, case.get("launch", "tune"), algorithm=case["algo"])


@pytest.mark.parametrize("case", cases("placement"))
def test_placement_agrees_with_ray(case):
    plan = plan_of(case, case["nodes"])
    amounts = plan.bundles.drop(columns=["bundle", "role", "node"]).to_dict("records")
    assert [{name: v for name, v in row.items() if v} for row in amounts] == case["bundles"]
    assert min(plan.trials_that_fit, 4) == case["trials_placed"]
    assert plan.verdict == ("fits" if case["trials_placed"] else "never")
    assert "other" not in set(plan.bundles.role)


@pytest.mark.parametrize("case", cases("launch"), ids=lambda case: case["name"])
def test_verdict_agrees_with_a_real_launch(case):
    verdicts = {"trains": "fits", "hangs": "never", "raises": "invalid"}
    assert plan_of(case, [case["node"]]).verdict == verdicts[case["outcome"]]


@pytest.mark.parametrize("case", cases("findings"), ids=lambda case: case["name"])
def test_findings(case):
    plan = plan_of(case, case["nodes"])
    assert plan.verdict == case["verdict"]
    assert set(case["codes"]) <= {finding.code for finding in plan.findings}
    assert all(finding.fixes for finding in plan.findings if finding.code in case["codes"])
