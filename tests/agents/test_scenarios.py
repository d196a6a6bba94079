"""The scenario suite on the pinned CLIs. Each outcome must be the one in fixtures/matrix/, which `--record` writes."""

import json

import pytest

from teamster.testing.scenarios import SCENARIOS
from tests.agents.install import ROOT

MATRIX = ROOT / "fixtures" / "matrix"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_scenario(agent, scenario, on_stage, pytestconfig):
    details, outcome = on_stage(scenario)
    found = ": ".join(filter(None, [outcome.verdict, outcome.detail]))
    path = MATRIX / f"{agent}.json"
    if pytestconfig.getoption("--record"):
        known = json.loads(path.read_text(encoding="utf-8"))["scenarios"] if path.exists() else {}
        known[scenario.name] = found
        row = {
            "version": details.version,
            "flags": sorted(details.capabilities.native),
            "gated": sorted(details.gated),
            "scenarios": {each.name: known[each.name] for each in SCENARIOS if each.name in known},
        }
        MATRIX.mkdir(exist_ok=True)
        path.write_text(json.dumps(row, indent=2) + "\n", encoding="utf-8")
    row = json.loads(path.read_text(encoding="utf-8"))
    assert (details.version, sorted(details.capabilities.native)) == (row["version"], row["flags"])
    assert found == row["scenarios"][scenario.name]
