"""The scenario suite on the pinned CLIs. Each outcome must be the one in fixtures/matrix/, which `--record` writes."""

import json

import pytest

from teamster.testing.scenarios import SCENARIOS, play
from tests.agents.install import ROOT

MATRIX = ROOT / "fixtures" / "matrix"
PROBED = {}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
async def test_scenario(agent, scenario, runtime, scripted, pytestconfig):
    if agent not in PROBED:
        PROBED[agent] = await runtime.probe(agent, **scripted([]).options(agent))
    details = PROBED[agent]
    outcome = await play(scenario, runtime, runtime.discover().require(agent), details)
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
