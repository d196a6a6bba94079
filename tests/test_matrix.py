"""docs/agents.md, the recorded outcomes and the agents' flags must agree."""

import pytest

from teamster import Capability
from teamster.testing.scenarios import SCENARIOS, Scenario, Verdict
from tests.agents import matrix

RECORDED = {id: record for id, record in matrix.records().items() if record}


def test_the_page_is_current():
    page = matrix.PAGE.read_text(encoding="utf-8")
    assert page == matrix.regenerated(page), "run: python -m tests.agents.matrix"


def test_every_capability_has_a_scenario():
    assert {scenario.flag for scenario in SCENARIOS} - {None} == set(Capability)


def test_every_record_is_of_a_catalog_agent():
    assert {path.stem for path in matrix.RECORDS.glob("*.json")} == set(RECORDED)


@pytest.mark.parametrize("id", RECORDED)
def test_a_flag_is_reported_exactly_when_its_scenario_works(id):
    record = RECORDED[id]
    wrong = {}
    for scenario in (each for each in SCENARIOS if each.flag):
        verdict, reason = matrix.outcome(record, scenario)
        needs_account = scenario.flag == Capability.PLAN_USAGE and verdict == Verdict.NOT_RUN and reason
        if (scenario.flag in record["flags"]) != (verdict == Verdict.WORKS) and not needs_account:
            wrong[scenario.name] = verdict
    assert wrong == {}


def test_the_table_shows_versions_gaps_and_notes(monkeypatch, tmp_path):
    monkeypatch.setattr(matrix, "PAGE", tmp_path / "agents.md")
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "one.md").touch()
    scenarios = [Scenario(name, "Does\n    a|b.", None, None) for name in "abcd"]
    outcomes = {"a": "works", "b": "unsupported", "c": "not run: why: because"}
    records = {"one": {"version": "1.2", "gated": ["edit", "mcp"], "scenarios": outcomes}, "two": None}
    assert matrix.block(records, scenarios).splitlines() == [
        "| Scenario | What is checked | one | two |",
        "|---|---|---|---|",
        "| Version |  | 1.2 | not run |",
        r"| `a` | Does a\|b. | ✓ | not run |",
        r"| `b` | Does a\|b. | - | not run |",
        r"| `c` | Does a\|b. | not run (1) | not run |",
        r"| `d` | Does a\|b. | not run | not run |",
        "| Gated | The kinds of tool that ask first. | edit, mcp | not run |",
        "",
        "Notes:",
        "",
        "1. why: because",
        "",
        "More on each agent: [one](agents/one.md).",
    ]
